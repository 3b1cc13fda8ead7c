//! Matches the path pattern of a rule. Patterns and paths are first normalised to one spelling.

use std::fmt::Write;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct PathPattern {
    /// Normalised, so that each `*` left in it is a wildcard.
    text: String,
    /// Whether it ended in `$`.
    is_anchored: bool,
}

impl PathPattern {
    /// Returns `None` for an empty value, which is no rule.
    pub fn parse(value: &[u8]) -> Option<PathPattern> {
        let root = if matches!(value.first()?, b'/' | b'*') { "" } else { "/" };
        let unanchored = value.strip_suffix(b"$");
        let pieces: Vec<_> = unanchored.unwrap_or(value).split(|byte| *byte == b'*').map(normalise).collect();
        Some(PathPattern { text: root.to_owned() + &pieces.join("*"), is_anchored: unanchored.is_some() })
    }

    /// RFC 9309 measures how specific a rule is by its length.
    pub fn specificity(&self) -> usize {
        self.text.len() + usize::from(self.is_anchored)
    }

    /// Each piece between wildcards is matched as early as possible. That never loses a match, so there
    /// is no backtracking.
    pub fn matches(&self, path: &str) -> bool {
        let mut pieces = self.text.split('*');
        let Some(mut rest) = pieces.next().and_then(|first| path.strip_prefix(first)) else { return false };
        if self.is_anchored {
            let Some(last) = pieces.next_back() else { return rest.is_empty() };
            let Some(middle) = rest.strip_suffix(last) else { return false };
            rest = middle;
        }
        pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
    }
}

/// Decodes every escape that means the same as its character, and escapes all that a URL cannot
/// hold. A literal `*` or `$` is escaped too, which is how a rule names one.
pub(super) fn normalise(mut bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    let mut in_query = false;
    while let Some((&first, rest)) = bytes.split_first() {
        let escaped = leading_escape(bytes);
        let byte = escaped.unwrap_or(first);
        bytes = if escaped.is_some() { &rest[2..] } else { rest };
        in_query |= first == b'?';
        // In a path, `%2F` differs from `/`. In a query, the RFC has `?to=https://` match its escaped form.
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

/// Decodes the `%XX` escape at the start of `bytes`, if there is one.
fn leading_escape(bytes: &[u8]) -> Option<u8> {
    let [b'%', high, low, ..] = *bytes else { return None };
    let digit = |byte| char::from(byte).to_digit(16);
    u8::try_from(digit(high)? << 4 | digit(low)?).ok()
}
