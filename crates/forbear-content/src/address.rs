//! Reads the addresses in a page as a browser does.

use std::borrow::Cow;

use encoding_rs::{EncoderResult, Encoding, UTF_8};
use url::Url;

/// Resolves an address in a page whose encoding is `encoding`. A query is sent in that encoding.
pub(crate) fn parse(text: &str, base: Option<&Url>, encoding: &'static Encoding) -> Option<Url> {
    let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|query| encode_query(query, encoding);
    Url::options().base_url(base).encoding_override(Some(encode)).parse(text).ok()
}

/// `Encoding::encode` would write a missing character as `&#N;`, whose `&` would begin another parameter.
fn encode_query<'a>(mut query: &'a str, encoding: &'static Encoding) -> Cow<'a, [u8]> {
    if query.is_ascii() || encoding.output_encoding() == UTF_8 {
        return query.as_bytes().into();
    }
    let (mut encoder, mut bytes, mut buffer) = (encoding.new_encoder(), Vec::new(), [0; 256]);
    loop {
        let (result, read, written) = encoder.encode_from_utf8_without_replacement(query, &mut buffer, true);
        query = &query[read..];
        bytes.extend_from_slice(&buffer[..written]);
        match result {
            EncoderResult::InputEmpty => return bytes.into(),
            EncoderResult::OutputFull => {}
            EncoderResult::Unmappable(c) => bytes.extend(format!("%26%23{}%3B", u32::from(c)).bytes()),
        }
    }
}

/// Whether a fragment looks like a view of a single-page application, such as `/case/7` or `!inbox`, and not
/// like a place in a page. `#/` and `#!` alone name the first view, or nothing.
pub fn is_route(fragment: &str) -> bool {
    (fragment.starts_with('!') || fragment.contains('/')) && !fragment.trim_matches(['!', '/']).is_empty()
}
