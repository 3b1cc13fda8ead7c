//! The buffer that the tokenizer and the fast path take turns to read.

use std::cell::Cell;
use std::io::{self, Read};

use html5gum::{Readable, Reader};

/// Larger than a decoded block of ASCII, so that one read usually takes a whole block.
const BUFFER_BYTES: usize = 16 * 1024;
/// The buffer has this size until a read fills it, since clearing a whole one costs more than a small page does.
const FIRST_BUFFER_BYTES: usize = 512;

pub(super) struct InputBuffer<'a, R> {
    reader: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Ends the input when set. The tokenizer yields only between tokens, so nothing else stops it in long
    /// text.
    stopped: &'a Cell<bool>,
}

impl<'a, R: Read> InputBuffer<'a, R> {
    pub(super) fn new(reader: R, stopped: &'a Cell<bool>) -> Self {
        Self { reader, buffer: vec![0; FIRST_BUFFER_BYTES], start: 0, end: 0, stopped }
    }

    /// What has been read and not yet consumed.
    pub(super) fn buffered(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub(super) fn consume(&mut self, len: usize) {
        self.start += len;
    }

    /// At least `len` bytes, unless the input ends first.
    #[inline(always)]
    fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        if self.end - self.start < len {
            self.refill(len)?;
        }
        Ok(self.buffered())
    }

    #[cold]
    fn refill(&mut self, len: usize) -> io::Result<()> {
        if self.end == self.buffer.len() {
            self.buffer.resize(BUFFER_BYTES, 0);
        }
        self.buffer.copy_within(self.start..self.end, 0);
        self.end -= self.start;
        self.start = 0;
        while self.end < len && !self.stopped.get() {
            match self.reader.read(&mut self.buffer[self.end..])? {
                0 => break,
                read => self.end += read,
            }
        }
        Ok(())
    }
}

// The tokenizer passes constants to these methods, and their searches are fast only when inlined with them.
impl<R: Read> Reader for &mut InputBuffer<'_, R> {
    type Error = io::Error;

    #[inline(always)]
    fn read_byte(&mut self) -> io::Result<Option<u8>> {
        let byte = self.peek(1)?.first().copied();
        self.consume(byte.is_some().into());
        Ok(byte)
    }

    #[inline(always)]
    fn try_read_string(&mut self, wanted: &[u8], case_sensitive: bool) -> io::Result<bool> {
        let Ok(found) = self.peek(wanted.len())?.to_reader().try_read_string(wanted, case_sensitive);
        self.consume(if found { wanted.len() } else { 0 });
        Ok(found)
    }

    #[inline(always)]
    fn read_until<'b>(&'b mut self, stops: &[u8], spare: &'b mut [u8; 4]) -> io::Result<Option<&'b [u8]>> {
        let Ok(len) = self.peek(1)?.to_reader().read_until(stops, spare).map(|run| run.map(<[u8]>::len));
        Ok(len.map(|len| {
            self.consume(len);
            &self.buffer[self.start - len..self.start]
        }))
    }
}
