//! Helpers that shorten, normalise and split text from a server, which can have any length and spelling.

/// Bounds a code, an id or a budget's name, each of which is stored.
pub(super) const MAX_NAME_CHARS: usize = 96;

/// Bounds an error message, which is stored and shown on one line.
pub(super) const MAX_MESSAGE_CHARS: usize = 240;

/// Makes one printable line of at most `max_chars` characters. Returns `None` if nothing is left.
///
/// A word is dropped rather than cut, because redaction would not recognise half of an echoed secret.
pub(super) fn clip(text: &str, max_chars: usize) -> Option<String> {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut line = String::new();
    let mut used = 0;
    for word in words {
        used += word.chars().count() + usize::from(used > 0);
        if used > max_chars {
            break;
        }
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    (!line.is_empty()).then_some(line)
}

/// The lower-case words of a code or a sentence, so that `rateLimit` and `RATE_LIMIT` read alike.
pub(super) struct NormalizedWords(String);

impl NormalizedWords {
    pub(super) fn new(text: &str) -> NormalizedWords {
        let mut words = String::from(" ");
        let mut after_lower = false;
        for c in text.chars().chain([' ']) {
            let breaks = !c.is_ascii_alphanumeric() || (after_lower && c.is_ascii_uppercase());
            if breaks && !words.ends_with(' ') {
                words.push(' ');
            }
            if c.is_ascii_alphanumeric() {
                words.push(c.to_ascii_lowercase());
            }
            after_lower = c.is_ascii_lowercase();
        }
        NormalizedWords(words)
    }

    /// Whether a phrase occurs at the start of a word. It may end inside a word, unless it ends in a space.
    pub(super) fn contains_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.0.match_indices(phrase).any(|(at, _)| self.0[..at].ends_with(' ')))
    }
}

/// A field's name without case or separators, so that `retryAfter` and `retry_after` read alike.
pub(super) fn normalize_key(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// Splits at each `separator` that is outside double quotes, and trims the parts.
pub(super) fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |c| {
        quoted ^= c == '"';
        c == separator && !quoted
    })
    .map(str::trim)
}

/// The members of a comma-separated list. A date's weekday is dropped, so the date stays one member.
pub(super) fn members(list: &str) -> impl Iterator<Item = &str> {
    split_unquoted(list, ',').filter(|member| !is_weekday(member))
}

pub(super) fn is_weekday(word: &str) -> bool {
    const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    DAYS.iter().any(|day| word.eq_ignore_ascii_case(day) || word.eq_ignore_ascii_case(&day[..3]))
}

/// Parses `true` or `false` in any case, or the digit that some servers send instead.
pub(super) fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_keeps_whole_words_on_one_line() {
        assert_eq!(clip(" bad\r\n\u{1b}kéy sk-12345", 12).as_deref(), Some("bad kéy"));
        assert_eq!(clip("sk-12345", 4), None);
    }

    #[test]
    fn phrases_match_from_the_start_of_a_word() {
        assert!(NormalizedWords::new("userRateLimitExceeded").contains_any(&["rate limit"]));
        assert!(!NormalizedWords::new("a moderate limit").contains_any(&["rate limit"]));
        assert!(!NormalizedWords::new("capacity").contains_any(&["cap "]));
    }
}
