//! The fast path, which reads the common kind of markup without the tokenizer: text with nothing to decode,
//! and lower-case tags with quoted values. Anything else, or anything incomplete, is left to the tokenizer.

use memchr::{memchr, memchr3};

/// A plain loop finds a byte this near sooner than a vector search can begin.
const NEAR_BYTES: usize = 8;

pub(super) struct PlainTag<'a> {
    pub(super) name: &'a [u8],
    pub(super) is_end: bool,
    pub(super) self_closing: bool,
    /// What is between the name and the end of the tag.
    pub(super) attributes: &'a [u8],
    pub(super) has_style: bool,
    /// What follows the tag.
    pub(super) rest: &'a [u8],
}

/// Splits `bytes` before the first byte that needs more than copying.
pub(super) fn text(bytes: &[u8]) -> (&[u8], &[u8]) {
    let near = bytes.iter().take(NEAR_BYTES).position(|byte| matches!(byte, b'<' | b'&' | b'\r'));
    bytes.split_at(near.or_else(|| memchr3(b'<', b'&', b'\r', bytes)).unwrap_or(bytes.len()))
}

/// The character that one of the commonest entities stands for, and what follows it.
pub(super) fn entity(bytes: &[u8]) -> Option<(&'static [u8], &[u8])> {
    const COMMON: [(&[u8], &[u8]); 5] =
        [(b"&amp;", b"&"), (b"&gt;", b">"), (b"&lt;", b"<"), (b"&quot;", b"\""), (b"&#39;", b"'")];
    COMMON.into_iter().find_map(|(name, text)| Some((text, bytes.strip_prefix(name)?)))
}

/// The tag with which `bytes` starts, if it is plain.
pub(super) fn tag(bytes: &[u8]) -> Option<PlainTag<'_>> {
    let (is_end, bytes) = match bytes {
        [b'<', b'/', b'a'..=b'z', ..] => (true, &bytes[2..]),
        [b'<', b'a'..=b'z', ..] => (false, &bytes[1..]),
        _ => return None,
    };
    let len = bytes.iter().position(|byte| !matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b':'))?;
    let (name, mut rest) = bytes.split_at(len);
    let has_attributes = rest.first().is_some_and(u8::is_ascii_whitespace);
    // Only straight after an attribute's name is `=` sure to begin a value.
    let (mut in_name, mut has_style) = (false, false);
    let (self_closing, rest) = loop {
        match rest {
            [b'>', after @ ..] => break (false, after),
            [b'/', b'>', after @ ..] => break (true, after),
            [b'=', quote @ (b'"' | b'\''), value @ ..] if in_name => {
                in_name = false;
                let name_end = bytes[..bytes.len() - rest.len()].last_chunk::<5>();
                has_style |= name_end.is_some_and(|name| name.eq_ignore_ascii_case(b"style"));
                let near = value.iter().take(NEAR_BYTES).position(|byte| byte == quote);
                rest = &value[near.or_else(|| memchr(*quote, value))? + 1..];
            }
            [byte, after @ ..] if has_attributes && !matches!(byte, b'=' | b'/') => {
                in_name = !byte.is_ascii_whitespace();
                rest = after;
            }
            _ => return None,
        }
    };
    let attributes = &bytes[len..bytes.len() - rest.len() - if self_closing { 2 } else { 1 }];
    Some(PlainTag { name, is_end, self_closing, attributes, has_style, rest })
}

/// The name and the value with which a plain tag's attributes start, and the rest, if they need only copying.
pub(super) fn attribute(bytes: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let is_in_name = |byte: &&u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b':' | b'_');
    let (name, rest) = bytes.split_at(bytes.iter().take_while(is_in_name).count());
    let (value, rest) = match rest {
        _ if name.is_empty() => return None,
        [b'=', quote @ (b'"' | b'\''), rest @ ..] => {
            let len = memchr(*quote, rest)?;
            (&rest[..len], &rest[len + 1..])
        }
        [byte, ..] if !byte.is_ascii_whitespace() => return None,
        _ => (&rest[..0], rest),
    };
    memchr3(b'&', b'\r', 0, value).is_none().then_some((name, value, rest))
}
