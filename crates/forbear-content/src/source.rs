//! The way into every body, so that all readers agree on what it is and how it is encoded.

use std::fmt;
use std::io::{self, Read};

use crate::charset;
use crate::decode::{self, Decoded};
use crate::media::{self, Kind};

/// A body and what the response said of it.
#[derive(Clone, Copy)]
pub struct BodySource<'a> {
    /// The `Content-Type` header, as it was sent.
    pub content_type: Option<&'a str>,
    /// The final URL, after redirects.
    pub url: &'a str,
    /// The URL that was asked for, before redirects.
    pub requested_url: &'a str,
    /// The body's length in bytes.
    pub len: u64,
    /// Reads the body from its start. It may be called more than once.
    pub open: &'a dyn Fn() -> Box<dyn Read + 'a>,
}

impl<'a> BodySource<'a> {
    /// Looks at the start of the body to tell its kind, and returns that with the whole of it as text.
    pub(crate) fn decode(&self) -> io::Result<(Kind, Decoded<'a>)> {
        let mut reader = (self.open)();
        let mut head = Vec::new();
        let whole = decode::fill(&mut reader, &mut head, decode::BLOCK)?;

        let stated = charset::stated(&head, self.content_type);
        let kind = Kind::sniff(self.content_type, &charset::preview(&head, stated), whole);
        let encoding = stated.or_else(|| charset::declared(&head, kind));
        Ok((kind, Decoded::new(head, reader, encoding, self.url)))
    }
}

/// Whether the body is a PDF file, whatever its label says, unless that is [`MARKDOWN`](crate::MARKDOWN).
pub fn is_pdf(source: &BodySource<'_>) -> io::Result<bool> {
    let mut head = Vec::new();
    decode::fill(&mut (source.open)(), &mut head, media::PDF_HEADER_WITHIN)?;
    Ok(media::starts_pdf(source.content_type, &head))
}

impl fmt::Debug for BodySource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The URL stays out, since it can carry credentials.
        f.debug_struct("Source")
            .field("content_type", &self.content_type)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
