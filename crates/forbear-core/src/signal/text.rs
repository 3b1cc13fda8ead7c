//! Text from a server is of any length and in any spelling. These helpers bound and level it.

/// The most characters kept of a code, an id or a name.
pub(super) const NAME_CHARS: usize = 96;

/// The most characters kept of a message.
pub(super) const MESSAGE_CHARS: usize = 240;

/// One printable line of at most `most` characters, or `None` if that leaves nothing.
///
/// Whole words are dropped rather than cut: half of an echoed secret would slip past redaction.
pub(super) fn clip(text: &str, most: usize) -> Option<String> {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut line = String::new();
    let mut used = 0;
    for word in words {
        used += word.chars().count() + usize::from(used > 0);
        if used > most {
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
pub(super) struct Words(String);

impl Words {
    pub(super) fn of(text: &str) -> Words {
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
        Words(words)
    }

    /// Whether one of the phrases starts at a word. It may end inside one, unless it ends in a space.
    pub(super) fn mention(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.0.match_indices(phrase).any(|(at, _)| self.0[..at].ends_with(' ')))
    }
}

/// A field's name without case or separators, so that `retryAfter` and `retry_after` read alike.
pub(super) fn squash(key: &str) -> String {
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

/// The members of a comma list. A date is one member, because its weekday is dropped.
pub(super) fn members(list: &str) -> impl Iterator<Item = &str> {
    split_unquoted(list, ',').filter(|member| !is_weekday(member))
}

pub(super) fn is_weekday(word: &str) -> bool {
    const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    DAYS.iter().any(|day| word.eq_ignore_ascii_case(day) || word.eq_ignore_ascii_case(&day[..3]))
}

/// `true` or `false` in any case, or as the digit that some servers send.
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
        assert!(Words::of("userRateLimitExceeded").mention(&["rate limit"]));
        assert!(!Words::of("a moderate limit").mention(&["rate limit"]));
        assert!(!Words::of("capacity").mention(&["cap "]));
    }
}
