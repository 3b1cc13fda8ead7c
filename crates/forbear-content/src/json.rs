//! Checks, compacts and unescapes JSON as text, without building a tree. Depth therefore needs no stack, and
//! numbers, key order and repeated keys stay as the server wrote them.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use memchr::memchr;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// The UTF-16 code units that make up the first and the second half of a surrogate pair.
const HIGH_SURROGATES: Range<u16> = 0xd800..0xdc00;
const LOW_SURROGATES: Range<u16> = 0xdc00..0xe000;

/// Says what is wrong and where, unless `reader` holds exactly one JSON value.
pub(crate) fn syntax_error(reader: impl Read) -> io::Result<Option<String>> {
    // serde_json skips an ignored value with a loop, so its recursion limit does not apply.
    match serde_json::from_reader::<_, IgnoredAny>(BufReader::new(reader)) {
        Ok(_) => Ok(None),
        Err(error) if error.is_io() => Err(error.into()),
        Err(error) => Ok(Some(error.to_string())),
    }
}

/// Reads JSON Lines. Returns how many lines hold a value, and what is wrong with the first that does not.
pub(crate) fn check_lines(reader: impl Read) -> io::Result<(usize, Option<String>)> {
    let (mut reader, mut values, mut line) = (BufReader::new(reader), 0, 1_u64);
    while let Some(&byte) = reader.fill_buf()?.first() {
        if byte.is_ascii_whitespace() {
            line += u64::from(byte == b'\n');
            reader.consume(1);
        } else if let Some(error) = syntax_error(RestOfLine(&mut reader))? {
            return Ok((values, Some(error.replace("at line 1 ", &format!("at line {line} ")))));
        } else {
            values += 1;
        }
    }
    Ok((values, None))
}

/// Ends before the next line break.
struct RestOfLine<R>(R);

impl<R: BufRead> Read for RestOfLine<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let available = self.0.fill_buf()?;
        let len = (&available[..memchr(b'\n', available).unwrap_or(available.len())]).read(buffer)?;
        self.0.consume(len);
        Ok(len)
    }
}

/// The array of the lines of `text`, if it is JSON Lines. One line counts only if it `is_labelled` so.
pub(crate) fn lines_as_array(text: &str, is_labelled: bool) -> Option<String> {
    let lines = || text.lines().filter(|line| !line.trim_ascii().is_empty());
    lines().nth(if is_labelled { 0 } else { 1 })?;
    let mut array = String::new();
    for line in lines() {
        serde_json::from_str::<IgnoredAny>(line).ok()?;
        array.extend([if array.is_empty() { "[" } else { "," }, line]);
    }
    Some(array + "]")
}

/// `text` without the white space between its tokens, if it is JSON.
pub(crate) fn compact(text: &str) -> Option<Box<RawValue>> {
    // It must be parsed first, or `[1 2]` would become the valid `[12]`.
    let mut json = serde_json::from_str::<&RawValue>(text).ok()?.get().to_owned();
    let (mut in_string, mut escaped) = (false, false);
    json.retain(|c| {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    });
    RawValue::from_string(json).ok()
}

/// Replaces each escaped surrogate that lacks its partner with U+FFFD. JavaScript writes one when it cuts a
/// string inside an emoji, and no Rust string can hold it.
pub fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE_LEN: usize = r"\ud800".len();
    let unit = |at| u16::from_str_radix(json.get(at..at + ESCAPE_LEN)?.strip_prefix(r"\u")?, 16).ok();
    let is_in = |range: Range<u16>, at| unit(at).is_some_and(|unit| range.contains(&unit));
    let (mut fixed, mut at) = (Cow::Borrowed(json), 0);
    while let Some(distance) = json.as_bytes().get(at..).and_then(|rest| memchr(b'\\', rest)) {
        at += distance;
        let is_high = is_in(HIGH_SURROGATES, at);
        if is_high && is_in(LOW_SURROGATES, at + ESCAPE_LEN) {
            at += 2 * ESCAPE_LEN;
        } else if is_high || is_in(LOW_SURROGATES, at) {
            fixed.to_mut().replace_range(at..at + ESCAPE_LEN, r"\ufffd");
            at += ESCAPE_LEN;
        } else {
            at += r"\n".len();
        }
    }
    fixed
}

/// Decodes string escapes in JSON that comes in pieces, and leaves the rest as it is.
#[derive(Default)]
pub(crate) struct Unescaper {
    state: Escape,
    high_surrogate: Option<u16>,
}

#[derive(Clone, Copy, Default)]
enum Escape {
    #[default]
    Outside,
    Backslash,
    Unicode {
        digits: u8,
        unit: u16,
    },
}

impl Unescaper {
    pub(crate) fn unescape(&mut self, text: &str) -> String {
        let mut out = String::with_capacity(text.len());
        out.extend(text.chars().filter_map(|c| self.step(c)));
        out
    }

    fn step(&mut self, c: char) -> Option<char> {
        let (state, decoded) = match (self.state, c) {
            (Escape::Outside, '\\') => (Escape::Backslash, None),
            (Escape::Backslash, 'u') => (Escape::Unicode { digits: 0, unit: 0 }, None),
            // A search normalises all of these to a space.
            (Escape::Backslash, 'b' | 'f' | 'n' | 'r' | 't') => (Escape::Outside, Some(' ')),
            (Escape::Outside | Escape::Backslash, _) => (Escape::Outside, Some(c)),
            (Escape::Unicode { digits, unit }, _) => match c.to_digit(16).map(|d| unit << 4 | d as u16) {
                Some(unit) if digits == 3 => (Escape::Outside, self.code_unit(unit)),
                Some(unit) => (Escape::Unicode { digits: digits + 1, unit }, None),
                None => (Escape::Outside, Some(c)),
            },
        };
        self.state = state;
        if decoded.is_some() {
            self.high_surrogate = None;
        }
        decoded
    }

    /// A surrogate without its partner is dropped.
    fn code_unit(&mut self, unit: u16) -> Option<char> {
        if HIGH_SURROGATES.contains(&unit) {
            self.high_surrogate = Some(unit);
            return None;
        }
        char::decode_utf16(self.high_surrogate.take().into_iter().chain([unit])).find_map(Result::ok)
    }
}
