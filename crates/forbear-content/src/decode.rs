//! Decodes a body into a stream of UTF-8. The body is read in blocks of one size, so that no result can
//! depend on how the reader happened to split the bytes.

use std::io::{self, Read};
use std::ops::ControlFlow;

use encoding_rs::{CoderResult, Decoder, Encoding, UTF_8};

use crate::charset;

/// The first block is also all that is searched for the body's kind and its `<meta>` charset.
pub(crate) const BLOCK_BYTES: usize = 8 * 1024;

/// How much the encoding detector sees, starting at the first block that is not ASCII.
const SAMPLE_BYTES: usize = 64 * 1024;

/// Reads until `buffer` holds `len` bytes. Returns true if the reader ended first.
pub(crate) fn fill(reader: &mut dyn Read, buffer: &mut Vec<u8>, len: usize) -> io::Result<bool> {
    let wanted = len.saturating_sub(buffer.len());
    buffer.reserve(wanted);
    Ok(reader.take(wanted as u64).read_to_end(buffer)? < wanted)
}

/// A body's text, read either block by block or through [`Read`].
pub(crate) struct DecodedText<'a> {
    reader: Box<dyn Read + 'a>,
    url: &'a str,
    /// `None` while the encoding is unknown and all bytes so far were ASCII.
    decoder: Option<Decoder>,
    bytes: Vec<u8>,
    text: String,
    /// How much of `text` has been handed out by `read`.
    taken: usize,
    ended: bool,
}

impl<'a> DecodedText<'a> {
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
    fn next_block(&mut self) -> io::Result<Option<&str>> {
        if self.ended {
            return Ok(None);
        }
        self.ended = fill(&mut self.reader, &mut self.bytes, BLOCK_BYTES)?;
        if self.decoder.is_none() && !self.bytes.is_ascii() {
            self.ended = self.ended || fill(&mut self.reader, &mut self.bytes, SAMPLE_BYTES)?;
            let encoding = charset::detect(&self.bytes, self.ended, self.url);
            self.decoder = Some(encoding.new_decoder_without_bom_handling());
        }

        let mut ascii = UTF_8.new_decoder_without_bom_handling();
        let decoder = self.decoder.as_mut().unwrap_or(&mut ascii);
        self.text.clear();
        self.taken = 0;
        let mut rest = &self.bytes[..];
        loop {
            // The decoder needs room for at least one character, or it makes no progress.
            self.text.reserve(rest.len() + char::MAX_LEN_UTF8);
            let (result, read, _) = decoder.decode_to_string(rest, &mut self.text, self.ended);
            rest = &rest[read..];
            if result == CoderResult::InputEmpty {
                break;
            }
        }
        self.bytes.clear();
        Ok(Some(&self.text))
    }

    /// Passes each block to `sink`, until the text ends or `sink` breaks.
    pub(crate) fn for_each_block(mut self, mut sink: impl FnMut(&str) -> ControlFlow<()>) -> io::Result<()> {
        while self.next_block()?.is_some_and(|block| sink(block).is_continue()) {}
        Ok(())
    }

    /// Reads on until the encoding is known.
    pub(crate) fn into_encoding(mut self) -> io::Result<&'static Encoding> {
        while self.decoder.is_none() && self.next_block()?.is_some() {}
        Ok(self.decoder.map_or(UTF_8, |decoder| decoder.encoding()))
    }

    pub(crate) fn into_string(mut self) -> io::Result<String> {
        let mut text = String::new();
        while let Some(block) = self.next_block()? {
            text.push_str(block);
        }
        Ok(text)
    }
}

impl Read for DecodedText<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.text.len() && self.next_block()?.is_some() {}
        let read = (&self.text.as_bytes()[self.taken..]).read(buffer)?;
        self.taken += read;
        Ok(read)
    }
}
