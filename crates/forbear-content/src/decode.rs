//! A body as a stream of UTF-8. It is read in blocks of one size, so that nothing downstream can
//! depend on how the reader happened to split the bytes.

use std::io::{self, Read};

use encoding_rs::{CoderResult, Decoder, Encoding, UTF_8};

use crate::charset;

/// Also how much of a body is searched for its kind and its `<meta>` declaration.
pub(crate) const BLOCK: usize = 8 * 1024;

/// How much the detector sees, from the first block that is not ASCII.
const SAMPLE: usize = 64 * 1024;

/// Reads until `buffer` holds `len` bytes. Returns true if the reader ended first.
pub(crate) fn fill(reader: &mut dyn Read, buffer: &mut Vec<u8>, len: usize) -> io::Result<bool> {
    let wanted = len.saturating_sub(buffer.len());
    buffer.reserve(wanted);
    Ok(reader.take(wanted as u64).read_to_end(buffer)? < wanted)
}

pub(crate) struct Decoded<'a> {
    reader: Box<dyn Read + 'a>,
    url: &'a str,
    /// `None` while the encoding is unknown and has not mattered, because all so far was ASCII.
    decoder: Option<Decoder>,
    bytes: Vec<u8>,
    text: String,
    /// How much of `text` has been handed out by `read`.
    taken: usize,
    ended: bool,
}

impl<'a> Decoded<'a> {
    /// `head` is what has been taken from `reader` already.
    pub(crate) fn new(
        head: Vec<u8>,
        reader: Box<dyn Read + 'a>,
        encoding: Option<&'static Encoding>,
        url: &'a str,
    ) -> Self {
        let decoder = encoding.map(Encoding::new_decoder_with_bom_removal);
        Self { reader, url, decoder, bytes: head, text: String::new(), taken: 0, ended: false }
    }

    /// The next piece of text, which may be empty, or `None` at the end.
    pub(crate) fn next_block(&mut self) -> io::Result<Option<&str>> {
        if self.ended {
            return Ok(None);
        }
        self.ended = fill(&mut self.reader, &mut self.bytes, BLOCK)?;
        if self.decoder.is_none() && !self.bytes.is_ascii() {
            self.ended = self.ended || fill(&mut self.reader, &mut self.bytes, SAMPLE)?;
            let encoding = charset::detect(&self.bytes, self.ended, self.url);
            self.decoder = Some(encoding.new_decoder_without_bom_handling());
        }

        let mut ascii = UTF_8.new_decoder_without_bom_handling();
        let decoder = self.decoder.as_mut().unwrap_or(&mut ascii);
        self.text.clear();
        self.taken = 0;
        let mut rest = &self.bytes[..];
        loop {
            // The spare room is for one more character, whatever its length.
            self.text.reserve(rest.len() + 4);
            let (result, read, _) = decoder.decode_to_string(rest, &mut self.text, self.ended);
            rest = &rest[read..];
            if result == CoderResult::InputEmpty {
                break;
            }
        }
        self.bytes.clear();
        Ok(Some(&self.text))
    }

    pub(crate) fn into_string(mut self) -> io::Result<String> {
        let mut text = String::new();
        while let Some(block) = self.next_block()? {
            text.push_str(block);
        }
        Ok(text)
    }
}

impl Read for Decoded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.text.len() && self.next_block()?.is_some() {}
        let read = (&self.text.as_bytes()[self.taken..]).read(buffer)?;
        self.taken += read;
        Ok(read)
    }
}
