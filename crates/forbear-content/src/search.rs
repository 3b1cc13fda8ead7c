//! Finds phrases in text that streams past, holding only a window a little wider than the longest.
//! A regex has no longest match, so while one is wanted the window holds the whole text.

use std::ops::{ControlFlow, Range};
use std::rc::Rc;

use regex::Regex;

use crate::fold::{Folder, fold};

/// How many bytes an excerpt shows on each side of a match.
const CONTEXT: usize = 40;

/// Room for the context, and to see whether anything lies beyond it.
const MARGIN: usize = CONTEXT + 4;

/// How many bytes are shown of a match that may be of any length.
pub(crate) const MAX_SHOWN: usize = 120;

/// The most text that is held for a regex.
pub(crate) const MAX_HELD: usize = 64 * 1024 * 1024;

#[derive(Default)]
pub(crate) struct Search {
    phrases: Vec<Phrase>,
    regexes: Vec<(Rc<Regex>, Option<String>)>,
    min_chars: u64,
    folder: Folder,
    window: String,
    /// What the window keeps when it slides: enough for any match to be seen whole, with its margins.
    overlap: usize,
    /// In the present text.
    chars: u64,
    /// In the longest text that has ended.
    most_chars: u64,
    overflowed: bool,
}

struct Phrase {
    folded: String,
    excerpt: Option<String>,
}

/// What a search saw before it stopped.
pub(crate) struct Found {
    /// For each phrase in order, its first match in context.
    pub(crate) phrases: Vec<Option<String>>,
    pub(crate) regexes: Vec<Option<String>>,
    /// Exact if it is under the minimum.
    pub(crate) chars: u64,
    /// A text was too long for the regexes to be tried.
    pub(crate) overflowed: bool,
}

impl Search {
    pub(crate) fn new<'a>(
        phrases: impl IntoIterator<Item = &'a String>,
        regexes: impl IntoIterator<Item = Rc<Regex>>,
        min_chars: u64,
    ) -> Self {
        let phrases: Vec<_> =
            phrases.into_iter().map(|text| Phrase { folded: fold(text), excerpt: None }).collect();
        let longest = phrases.iter().map(|phrase| phrase.folded.len()).max().unwrap_or(0);
        let regexes = regexes.into_iter().map(|regex| (regex, None)).collect();
        Self { phrases, regexes, min_chars, overlap: longest + 2 * MARGIN, ..Self::default() }
    }

    /// Breaks once more text could change nothing.
    pub(crate) fn push(&mut self, text: &str) -> ControlFlow<()> {
        let seen = self.window.len();
        self.folder.push(text, &mut self.window);
        self.count_from(seen);
        self.overflowed |= self.window.len() > MAX_HELD;
        if self.window.len() >= 2 * self.overlap && !self.awaits_regex() {
            self.look(MARGIN);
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
        std::mem::take(&mut self.folder).finish(&mut self.window);
        self.count_from(seen);
        self.most_chars = self.most_chars.max(std::mem::take(&mut self.chars));
        self.look(0);
        for (regex, first) in &mut self.regexes {
            if first.is_none() && !self.overflowed {
                *first = regex.find(&self.window).map(|found| {
                    let end = self.window.floor_char_boundary(found.end().min(found.start() + MAX_SHOWN));
                    excerpt(&self.window, found.start()..end)
                });
            }
        }
        self.window.clear();
    }

    pub(crate) fn is_done(&self) -> bool {
        self.phrases.iter().all(|phrase| phrase.excerpt.is_some())
            && self.chars.max(self.most_chars) >= self.min_chars
            && !self.awaits_regex()
    }

    pub(crate) fn into_found(self) -> Found {
        Found {
            phrases: self.phrases.into_iter().map(|phrase| phrase.excerpt).collect(),
            regexes: self.regexes.into_iter().map(|(_, excerpt)| excerpt).collect(),
            chars: self.most_chars,
            overflowed: self.overflowed,
        }
    }

    fn awaits_regex(&self) -> bool {
        !self.overflowed && self.regexes.iter().any(|(_, excerpt)| excerpt.is_none())
    }

    fn count_from(&mut self, start: usize) {
        if self.chars < self.min_chars {
            self.chars += self.window[start..].chars().count() as u64;
        }
    }

    /// A match that ends within `margin` of the window's end is left until its context has arrived.
    fn look(&mut self, margin: usize) {
        // `contains` is vectorised and `find` is not, and most windows hold no match.
        for phrase in &mut self.phrases {
            if phrase.excerpt.is_none() && self.window.contains(&phrase.folded) {
                phrase.excerpt = (self.window.find(&phrase.folded))
                    .map(|start| start..start + phrase.folded.len())
                    .filter(|found| found.end + margin <= self.window.len())
                    .map(|found| excerpt(&self.window, found));
            }
        }
    }
}

fn excerpt(text: &str, found: Range<usize>) -> String {
    let start = text.ceil_char_boundary(found.start.saturating_sub(CONTEXT));
    let end = text.floor_char_boundary(found.end + CONTEXT);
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

/// `text`, or as much of its start as is shown of a match.
pub(crate) fn shorten(text: &str) -> String {
    match text.floor_char_boundary(MAX_SHOWN) {
        end if end < text.len() => format!("{} …", text[..end].trim_end()),
        _ => text.to_owned(),
    }
}
