//! Header values, which are bytes: mostly ASCII, and otherwise UTF-8 or Latin-1.

use std::borrow::Cow;

use encoding_rs::X_USER_DEFINED;
use encoding_rs::mem::{decode_latin1, encode_latin1_lossy};
use percent_encoding::{AsciiSet, percent_encode};

/// A value for people to read.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| decode_latin1(bytes), Cow::Borrowed)
}

/// Makes what [`text`] has read from `bytes`, masked or not, into text from which [`unescape`] gives bytes in the
/// same encoding.
pub fn stored(text: &str, bytes: &[u8]) -> String {
    if str::from_utf8(bytes).is_ok() {
        text.to_owned()
    } else {
        escape(&encode_latin1_lossy(text)).into_owned()
    }
}

/// A value that holds URLs. Bytes beyond ASCII are percent-encoded, so that they go back as they came.
pub fn links(bytes: &[u8]) -> String {
    percent_encode(bytes, &AsciiSet::EMPTY).to_string()
}

/// Any bytes as text, from which [`unescape`] gives them back. Each byte over 127 becomes a character for
/// private use, which no parser trims or splits at.
pub fn escape(bytes: &[u8]) -> Cow<'_, str> {
    X_USER_DEFINED.decode_without_bom_handling(bytes).0
}

/// The bytes of text in UTF-8, with each character that [`escape`] has made turned back into its byte.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\u{f780}'..='\u{f7ff}' => bytes.push(character as u8),
            _ => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}
