//! Reads JSON that is not one value to a line: an array, or indented objects one after another.

use std::io;

use serde_json::Value;

use super::address;
use super::lines::{Line, Lines, MAX_LINE_BYTES, too_long};
use super::list::{List, ListEntry};

/// Splits JSON into its values without parsing them. So an array of any length streams, and a bad
/// value does not spoil the others.
pub struct JsonValues {
    lines: Lines,
    line: u64,
    /// The number given to the last value. Values that share a line count on from it, to keep their order.
    last_number: u64,
    is_in_array: bool,
    /// Whether `--url` makes the requests, so that a string or a number is a value for it.
    is_templated: bool,
}

/// The bytes of a value so far, without the white space between its tokens.
#[derive(Default)]
struct PartialValue {
    bytes: Vec<u8>,
    line: u64,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl PartialValue {
    /// Adds a byte, and returns whether it closes the value.
    fn push(&mut self, byte: u8) -> bool {
        self.bytes.push(byte);
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' if self.is_in_string => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        !self.is_open() && matches!(byte, b'"' | b'}' | b']')
    }

    fn is_open(&self) -> bool {
        self.is_in_string || self.depth > 0
    }
}

impl JsonValues {
    /// Whether these bytes begin such JSON, and not JSON Lines or a title like `[Draft]`.
    pub fn begins(bytes: &[u8], is_templated: bool) -> bool {
        let line = bytes.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
        match line.trim_ascii() {
            [b'[', rest @ ..] if is_templated && begins_with_number(rest) => true,
            [b'[', rest @ ..] => matches!(rest.trim_ascii(), [] | [b'{' | b'"' | b']', ..]),
            b"{" => bytes[line.len()..].trim_ascii_start().starts_with(b"\""),
            _ => false,
        }
    }

    pub fn new(lines: Lines, is_templated: bool) -> JsonValues {
        JsonValues { line: lines.count + 1, lines, last_number: 0, is_in_array: false, is_templated }
    }

    /// Reads the next value. It is empty at the end of the list.
    fn next_value(&mut self) -> io::Result<PartialValue> {
        let mut value = PartialValue::default();
        loop {
            let buffer = self.lines.upcoming()?;
            if buffer.is_empty() {
                if self.is_in_array || value.is_open() {
                    return Err(io::Error::other(format!("the JSON is cut short at line {}", self.line)));
                }
                return Ok(value);
            }
            let end = buffer.iter().position(|&byte| {
                self.line += u64::from(byte == b'\n');
                match byte {
                    _ if byte.is_ascii_whitespace() && !value.is_in_string => return false,
                    _ if value.is_open() => return value.push(byte),
                    b'[' if !self.is_in_array => self.is_in_array = true,
                    b']' => self.is_in_array = false,
                    b',' => {}
                    _ => {
                        value.line = self.line;
                        return value.push(byte);
                    }
                }
                // A bare value, such as a number, ends at the comma or bracket after it.
                !value.bytes.is_empty()
            });
            let taken = end.map_or(buffer.len(), |end| end + 1);
            self.lines.consume(taken);
            if value.bytes.len() > MAX_LINE_BYTES {
                return Err(io::Error::other(too_long(format!("the JSON value on line {}", value.line))));
            }
            if end.is_some() {
                return Ok(value);
            }
        }
    }
}

impl List for JsonValues {
    fn next_entry(&mut self) -> io::Result<Option<ListEntry>> {
        let value = self.next_value()?;
        if value.bytes.is_empty() {
            return Ok(None);
        }
        self.last_number = value.line.max(self.last_number + 1);
        let line = self.lines.decode(self.last_number, value.bytes);
        if self.is_templated
            && let Some(text) = as_first_column(&line.text)
        {
            return Ok(Some(ListEntry::Line(Line { text, ..line })));
        }
        Ok(Some(ListEntry::Line(match serde_json::from_str::<String>(&line.text) {
            Ok(text) => Line { text, ..line },
            Err(_) if line.text.starts_with('{') => line,
            Err(_) => Line { error: Some("the value is neither a URL nor an object".to_owned()), ..line },
        })))
    }

    fn would_wait(&self) -> bool {
        self.lines.would_wait_for(*b"\"}")
    }
}

/// Whether the inside of an array begins with a whole number, unlike that of a title such as `[2024] Sales`.
fn begins_with_number(inside: &[u8]) -> bool {
    let inside = inside.trim_ascii();
    let digits = inside.iter().take_while(|byte| byte.is_ascii_digit()).count();
    digits > 0 && matches!(inside[digits..].trim_ascii(), [] | [b']'] | [b',', ..])
}

/// Makes a string or a number into a row's object. A number then stays one, and `#12` is no comment.
fn as_first_column(json: &str) -> Option<String> {
    let value = match serde_json::from_str(json).ok()? {
        Value::String(text) => Value::from(address::trim(&text)).to_string(),
        Value::Number(_) => json.to_owned(),
        _ => return None,
    };
    Some(format!(r#"{{"column 1":{value}}}"#))
}
