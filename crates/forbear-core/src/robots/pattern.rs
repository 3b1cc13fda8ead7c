//! The path of a rule, and the one spelling in which paths are compared.

use std::fmt::Write;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pattern {
    /// Normalised, so that each `*` left in it is a wildcard.
    text: String,
    /// Whether it ended in `$`.
    is_anchored: bool,
}

impl Pattern {
    /// An empty value is no rule.
    pub fn parse(value: &[u8]) -> Option<Pattern> {
        let root = if matches!(value.first()?, b'/' | b'*') { "" } else { "/" };
        let unanchored = value.strip_suffix(b"$");
        let pieces: Vec<_> = unanchored.unwrap_or(value).split(|byte| *byte == b'*').map(normalise).collect();
        Some(Pattern { text: root.to_owned() + &pieces.join("*"), is_anchored: unanchored.is_some() })
    }

    /// How specific it is.
    pub fn len(&self) -> usize {
        self.text.len() + usize::from(self.is_anchored)
    }

    /// Taking each piece at its first chance never loses a match, so nothing is tried twice.
    pub fn matches(&self, path: &str) -> bool {
        let mut pieces = self.text.split('*');
        let Some(rest) = pieces.next().and_then(|first| path.strip_prefix(first)) else { return false };
        let rest = match self.is_anchored.then(|| pieces.next_back()) {
            None => Some(rest),
            Some(None) => return rest.is_empty(),
            Some(Some(last)) => rest.strip_suffix(last),
        };
        rest.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
    }
}

/// Decodes every escape that means the same as its character, and escapes all that a URL cannot
/// hold. A literal `*` or `$` is escaped too, which is how a rule names one.
pub(super) fn normalise(mut bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    let mut in_query = false;
    while let Some((&first, rest)) = bytes.split_first() {
        let escaped = escape(bytes);
        let byte = escaped.unwrap_or(first);
        bytes = if escaped.is_some() { &rest[2..] } else { rest };
        in_query |= first == b'?';
        // `%2F` is no `/` in a path, but the RFC has `?to=https://` match its escaped form.
        let is_plain = byte.is_ascii_alphanumeric()
            || b"-._~:@!'(),;[]".contains(&byte)
            || (escaped.is_none() && b"/?&=+".contains(&byte))
            || (in_query && byte == b'/');
        if is_plain {
            text.push(char::from(byte));
        } else {
            let _ = write!(text, "%{byte:02X}");
        }
    }
    text
}

/// The byte that `bytes` starts by escaping.
fn escape(bytes: &[u8]) -> Option<u8> {
    let [b'%', high, low, ..] = *bytes else { return None };
    let digit = |byte| char::from(byte).to_digit(16);
    u8::try_from(digit(high)? << 4 | digit(low)?).ok()
}
