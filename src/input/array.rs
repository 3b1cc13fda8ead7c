//! JSON that is not laid out a value to a line: arrays, and indented objects one after another.

use std::io;

use super::lines::{LONGEST_LINE, Line, Lines, too_long};
use super::list::{Entry, List};

/// Finds where each value ends, so that an array of any length streams and a bad value costs only itself.
pub struct Values {
    source: Lines,
    line: u64,
    /// The line given to the last value. Values that share a line count on from it, to keep their order.
    last_line: u64,
    is_in_array: bool,
}

/// A value so far, less the white space between its tokens.
#[derive(Default)]
struct Value {
    bytes: Vec<u8>,
    line: u64,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Value {
    /// Whether the byte closes the value.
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

impl Values {
    /// Whether the line that these bytes begin opens such JSON, as opposed to a title like `[Draft]`.
    pub fn begin(bytes: &[u8]) -> bool {
        let line = bytes.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
        match line.trim_ascii() {
            [b'[', rest @ ..] => matches!(rest.trim_ascii(), [] | [b'{' | b'"' | b']', ..]),
            b"{" => bytes[line.len()..].trim_ascii_start().starts_with(b"\""),
            _ => false,
        }
    }

    pub fn new(source: Lines, line: u64) -> Values {
        Values { source, line, last_line: 0, is_in_array: false }
    }

    fn next_value(&mut self) -> io::Result<Value> {
        let mut value = Value::default();
        loop {
            let buffer = self.source.upcoming()?;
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
                !value.bytes.is_empty()
            });
            let taken = end.map_or(buffer.len(), |end| end + 1);
            self.source.consume(taken);
            if value.bytes.len() > LONGEST_LINE {
                return Err(io::Error::other(too_long(format!("the JSON value on line {}", value.line))));
            }
            if end.is_some() {
                return Ok(value);
            }
        }
    }
}

impl List for Values {
    fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        let value = self.next_value()?;
        if value.bytes.is_empty() {
            return Ok(None);
        }
        self.last_line = value.line.max(self.last_line + 1);
        let line = self.source.decode(self.last_line, value.bytes);
        Ok(Some(Entry::Line(match serde_json::from_str::<String>(&line.text) {
            Ok(text) => Line { text, ..line },
            Err(_) if line.text.starts_with('{') => line,
            Err(_) => Line { flaw: Some("the value is neither a URL nor an object".to_owned()), ..line },
        })))
    }

    fn would_wait(&self) -> bool {
        self.source.would_wait_for(*b"\"}")
    }
}
