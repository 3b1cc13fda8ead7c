//! Numbered lines from a stream of bytes, in bounded memory.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader};

use encoding_rs::WINDOWS_1252;
use memchr::memchr2;

use super::bytes::Bytes;
use crate::model::units::Size;

/// Also of a table's row, and of a value in a JSON array.
pub const LONGEST_LINE: usize = 1_000_000;
/// A line that has not ended by now may never end.
const ENDLESS_LINE: usize = 50 * LONGEST_LINE;

#[derive(Clone)]
pub struct Line {
    pub number: u64,
    pub text: String,
    /// Why the text is not what was written.
    pub flaw: Option<String>,
}

pub struct Lines {
    reader: BufReader<Bytes>,
    /// Whether the next line may be long in coming, as from a pipe.
    may_stall: bool,
    put_back: VecDeque<Line>,
    number: u64,
    /// Whether a line feed would only finish the last line's ending.
    after_return: bool,
    /// Whether some line has shown the list to be UTF-8, so that no other is windows-1252.
    is_utf8: bool,
}

impl Lines {
    pub fn new(bytes: Bytes, may_stall: bool) -> Lines {
        let reader = BufReader::with_capacity(256 * 1024, bytes);
        Lines { reader, may_stall, put_back: VecDeque::new(), number: 0, after_return: false, is_utf8: false }
    }

    pub fn next(&mut self) -> io::Result<Option<Line>> {
        if let Some(line) = self.put_back.pop_front() {
            return Ok(Some(line));
        }
        let (mut bytes, mut length) = (Vec::new(), 0);
        loop {
            let buffer = self.upcoming()?;
            if buffer.is_empty() {
                return Ok((length > 0).then(|| self.line(bytes, length)));
            }
            let end = memchr2(b'\n', b'\r', buffer);
            let (taken, ending) = (end.unwrap_or(buffer.len()), end.map(|end| buffer[end]));
            bytes.extend_from_slice(&buffer[..taken.min(LONGEST_LINE - bytes.len())]);
            length += taken;
            self.reader.consume(taken + usize::from(ending.is_some()));
            if self.number == 0 && bytes.contains(&0) {
                return Err(io::Error::other("it is not text, CSV, JSON or an xlsx workbook"));
            }
            if length > ENDLESS_LINE {
                return Err(io::Error::other(too_long(format!("line {}", self.number + 1))));
            }
            if let Some(ending) = ending {
                self.after_return = ending == b'\r';
                return Ok(Some(self.line(bytes, length)));
            }
        }
    }

    /// Some of the bytes that no line has taken yet. None at all means the end.
    pub fn upcoming(&mut self) -> io::Result<&[u8]> {
        if std::mem::take(&mut self.after_return) && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        self.reader.fill_buf()
    }

    /// Passes over bytes that [`Lines::upcoming`] showed.
    pub fn consume(&mut self, count: usize) {
        self.reader.consume(count);
    }

    pub fn put_back(&mut self, lines: Vec<Line>) {
        self.put_back.extend(lines);
    }

    pub fn would_wait(&self) -> bool {
        let buffer = self.reader.buffer();
        let buffer = buffer.strip_prefix(b"\n").filter(|_| self.after_return).unwrap_or(buffer);
        self.may_stall && self.put_back.is_empty() && memchr2(b'\n', b'\r', buffer).is_none()
    }

    /// Whether none of these bytes can be had without waiting.
    pub fn would_wait_for(&self, bytes: [u8; 2]) -> bool {
        self.may_stall && memchr2(bytes[0], bytes[1], self.reader.buffer()).is_none()
    }

    fn line(&mut self, bytes: Vec<u8>, length: usize) -> Line {
        self.number += 1;
        if length > LONGEST_LINE {
            let text = String::from_utf8_lossy(&bytes).into_owned();
            return Line { number: self.number, text, flaw: Some(too_long("the line")) };
        }
        self.decode(self.number, bytes)
    }

    pub fn decode(&mut self, number: u64, bytes: Vec<u8>) -> Line {
        let (text, flaw) = match String::from_utf8(bytes) {
            Ok(text) => {
                self.is_utf8 = self.is_utf8 || !text.is_ascii();
                (text, None)
            }
            Err(error) if self.is_utf8 => (
                String::from_utf8_lossy(error.as_bytes()).into_owned(),
                Some("the line is not UTF-8, as earlier lines are".to_owned()),
            ),
            Err(error) => (WINDOWS_1252.decode_without_bom_handling(error.as_bytes()).0.into_owned(), None),
        };
        Line { number, text, flaw }
    }
}

pub fn too_long(what: impl AsRef<str>) -> String {
    format!("{} is longer than {}", what.as_ref(), Size(LONGEST_LINE as u64))
}
