//! Makes text that reads the same compare the same: Unicode's NFKC, one space for any run of
//! white space, and no invisible characters. Rules and bodies both pass through here.

use icu_normalizer::ComposingNormalizerBorrowed;

const NFKC: ComposingNormalizerBorrowed<'static> = ComposingNormalizerBorrowed::new_nfkc();

/// Text is normalised in batches of this many bytes, since it arrives a few words at a time.
const BATCH: usize = 1024;

/// The end of a batch waits for combining marks that may follow. This covers the 30 in a row that
/// Unicode's stream-safe format allows.
const UNSETTLED: usize = 128;

pub(crate) fn fold(text: &str) -> String {
    let mut folded = String::new();
    let mut folder = Folder::default();
    folder.push(text, &mut folded);
    folder.finish(&mut folded);
    folded
}

/// Gives a regex's characters the forms that folded text has. `（` stays a literal as it becomes `(`.
pub(crate) fn fold_regex(regex: &str) -> String {
    let mut folded = String::new();
    for c in regex.chars() {
        if c.is_ascii() {
            folded.push(c);
        } else {
            folded.push_str(&regex::escape(&NFKC.normalize(c.encode_utf8(&mut [0; 4]))));
        }
    }
    NFKC.normalize(&folded).into_owned()
}

/// Folds text that comes in pieces. The result neither starts nor ends with a space.
#[derive(Default)]
pub(crate) struct Folder {
    pending: String,
    started: bool,
    owes_space: bool,
}

impl Folder {
    /// Appends to `out` as much as can no longer change.
    pub(crate) fn push(&mut self, text: &str, out: &mut String) {
        if text.is_ascii() {
            self.pending.push_str(text);
        } else {
            self.pending.extend(text.split(is_invisible));
        }
        if self.pending.len() >= BATCH {
            self.settle(UNSETTLED, out);
        }
    }

    pub(crate) fn finish(&mut self, out: &mut String) {
        self.settle(0, out);
    }

    fn settle(&mut self, keep: usize, out: &mut String) {
        let normal = NFKC.normalize(&self.pending);
        let (settled, rest) = normal.split_at(normal.floor_char_boundary(normal.len().saturating_sub(keep)));
        let words = single_spaced(settled);
        self.owes_space |= words.starts_with(' ');
        let trimmed = words.trim_matches(' ');
        if !trimmed.is_empty() {
            if self.owes_space && self.started {
                out.push(' ');
            }
            out.push_str(trimmed);
            (self.started, self.owes_space) = (true, words.ends_with(' '));
        }
        // The buffer keeps its room for the next batch.
        rest.to_owned().as_str().clone_into(&mut self.pending);
    }
}

/// Normal text, with one space for each run of white space.
fn single_spaced(normal: &str) -> String {
    // The white space beyond ASCII that NFKC does not turn into a space.
    const OTHERS: [&str; 4] = ["\u{85}", "\u{1680}", "\u{2028}", "\u{2029}"];
    let mut text = normal.to_owned();
    for other in OTHERS.into_iter().filter(|other| normal.contains(other)) {
        text = text.replace(other, " ");
    }
    // No branch depends on the text, since the ends of words cannot be predicted.
    let (mut bytes, mut len, mut after_space) = (text.into_bytes(), 0, false);
    for at in 0..bytes.len() {
        let byte = bytes[at];
        let is_space = (byte == b' ') | (b'\t'..=b'\r').contains(&byte);
        bytes[len] = std::hint::select_unpredictable(is_space, b' ', byte);
        len += usize::from(!(is_space & after_space));
        after_space = is_space;
    }
    bytes.truncate(len);
    String::from_utf8(bytes).expect("only ASCII was changed")
}

/// Hints about line breaking and direction, which publishers put inside words and prices.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}')
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_white_space_folds() {
        for space in ('\0'..=char::MAX).filter(|c| c.is_whitespace()) {
            assert_eq!(fold(&format!("{space}a{space}b {space}c{space}")), "a b c", "{space:?}");
        }
    }
}
