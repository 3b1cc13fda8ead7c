//! Searches streaming text for phrases and regexes. For phrases it holds only a window a little wider than
//! the longest. A regex can match any length, so while one is unmatched the window holds the whole text.

use std::ops::{ControlFlow, Range};
use std::rc::Rc;

use regex::Regex;

use crate::normalize::{Normalizer, normalize};

/// How many bytes an excerpt shows on each side of a match.
const CONTEXT_BYTES: usize = 40;

/// Room for the context and one more character, which shows whether the text goes on.
const MARGIN_BYTES: usize = CONTEXT_BYTES + char::MAX_LEN_UTF8;

/// How many bytes are shown of a match that may be of any length.
pub(crate) const MAX_SHOWN_BYTES: usize = 120;

/// The most text that is held for a regex.
pub(crate) const MAX_HELD_BYTES: usize = 64 * 1024 * 1024;

#[derive(Default)]
pub(crate) struct TextSearch {
    /// Normalised, as the text is.
    phrases: Vec<String>,
    regexes: Vec<Rc<Regex>>,
    min_chars: u64,
    normalizer: Normalizer,
    window: String,
    /// What the window keeps when it slides: enough for any match to be seen whole, with its margins.
    overlap: usize,
    /// The characters of the current text. Counting stops at `min_chars`.
    chars: u64,
    pub(crate) found: SearchResults,
}

/// What a search has found so far.
#[derive(Default)]
pub(crate) struct SearchResults {
    /// For each phrase in order, its first match in context.
    pub(crate) phrases: Vec<Option<String>>,
    pub(crate) regexes: Vec<Option<String>>,
    /// The characters of the longest text that has ended. It is exact only below the minimum.
    pub(crate) chars: u64,
    /// Whether a text was too long for the regexes to be tried.
    pub(crate) overflowed: bool,
}

impl TextSearch {
    pub(crate) fn new<'a>(
        phrases: impl IntoIterator<Item = &'a String>,
        regexes: Vec<Rc<Regex>>,
        min_chars: u64,
    ) -> Self {
        let phrases: Vec<_> = phrases.into_iter().map(|text| normalize(text)).collect();
        let overlap = phrases.iter().map(String::len).max().unwrap_or(0) + 2 * MARGIN_BYTES;
        let mut found = SearchResults::default();
        found.phrases.resize(phrases.len(), None);
        found.regexes.resize(regexes.len(), None);
        Self { phrases, regexes, min_chars, overlap, found, ..Self::default() }
    }

    /// Searches the next piece of text. Breaks when further text could not change the results.
    pub(crate) fn push(&mut self, text: &str) -> ControlFlow<()> {
        let seen = self.window.len();
        self.normalizer.push(text, &mut self.window);
        self.count_from(seen);
        self.found.overflowed |= self.window.len() > MAX_HELD_BYTES;
        if self.window.len() >= 2 * self.overlap && !self.has_unmatched_regex() {
            self.find_phrases(MARGIN_BYTES);
            self.window.drain(..self.window.floor_char_boundary(self.window.len() - self.overlap));
            if self.is_done() {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    /// Ends one text. Another may follow, and no match will span the two.
    pub(crate) fn end_text(&mut self) {
        let seen = self.window.len();
        std::mem::take(&mut self.normalizer).finish(&mut self.window);
        self.count_from(seen);
        self.found.chars = self.found.chars.max(std::mem::take(&mut self.chars));
        self.find_phrases(0);
        for (regex, first) in self.regexes.iter().zip(&mut self.found.regexes) {
            if first.is_none() && !self.found.overflowed {
                *first = regex.find(&self.window).map(|found| {
                    let end =
                        self.window.floor_char_boundary(found.end().min(found.start() + MAX_SHOWN_BYTES));
                    excerpt(&self.window, found.start()..end)
                });
            }
        }
        self.window.clear();
    }

    pub(crate) fn is_done(&self) -> bool {
        self.found.phrases.iter().all(Option::is_some)
            && self.chars.max(self.found.chars) >= self.min_chars
            && !self.has_unmatched_regex()
    }

    fn has_unmatched_regex(&self) -> bool {
        !self.found.overflowed && self.found.regexes.contains(&None)
    }

    fn count_from(&mut self, start: usize) {
        if self.chars < self.min_chars {
            self.chars += self.window[start..].chars().count() as u64;
        }
    }

    /// A match that ends within `margin` of the window's end is left until its context has arrived.
    fn find_phrases(&mut self, margin: usize) {
        // `contains` is vectorised and `find` is not, and most windows hold no match.
        for (phrase, first) in self.phrases.iter().zip(&mut self.found.phrases) {
            if first.is_none() && self.window.contains(phrase) {
                *first = (self.window.find(phrase))
                    .map(|start| start..start + phrase.len())
                    .filter(|found| found.end + margin <= self.window.len())
                    .map(|found| excerpt(&self.window, found));
            }
        }
    }
}

/// The match at `found`, with some context on each side.
fn excerpt(text: &str, found: Range<usize>) -> String {
    let start = text.ceil_char_boundary(found.start.saturating_sub(CONTEXT_BYTES));
    let end = text.floor_char_boundary(found.end + CONTEXT_BYTES);
    let (mut before, mut after) = (&text[start..found.start], &text[found.end..end]);
    let (mut opening, mut closing) = ("", "");
    // Cut between words, in scripts that have spaces.
    if start > 0 {
        opening = "… ";
        before = before.split_once(' ').map_or(before, |(_, words)| words);
    }
    if end < text.len() {
        closing = " …";
        after = after.rsplit_once(' ').map_or(after, |(words, _)| words);
    }
    [opening, before, &text[found], after, closing].concat()
}

/// Cuts `text` to the length that is shown of a match.
pub(crate) fn shorten(text: &str) -> String {
    match text.floor_char_boundary(MAX_SHOWN_BYTES) {
        end if end < text.len() => format!("{} …", text[..end].trim_end()),
        _ => text.to_owned(),
    }
}
