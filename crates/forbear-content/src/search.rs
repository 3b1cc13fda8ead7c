//! Finds phrases in text that streams past, holding only a window a little wider than the longest.

use std::ops::{ControlFlow, Range};

use crate::fold::{Folder, fold};

/// How many bytes an excerpt shows on each side of a match.
const CONTEXT: usize = 40;

/// Room for the context, and to see whether anything lies beyond it.
const MARGIN: usize = CONTEXT + 4;

pub(crate) struct Search {
    phrases: Vec<Phrase>,
    folder: Folder,
    window: String,
    /// What the window keeps when it slides: enough for any match to be seen whole, with its margins.
    overlap: usize,
}

struct Phrase {
    folded: String,
    excerpt: Option<String>,
}

impl Search {
    pub(crate) fn new(phrases: &[String]) -> Self {
        let phrases: Vec<_> =
            phrases.iter().map(|text| Phrase { folded: fold(text), excerpt: None }).collect();
        let longest = phrases.iter().map(|phrase| phrase.folded.len()).max().unwrap_or(0);
        Self { phrases, folder: Folder::default(), window: String::new(), overlap: longest + 2 * MARGIN }
    }

    /// Breaks once every phrase has been found.
    pub(crate) fn push(&mut self, text: &str) -> ControlFlow<()> {
        self.folder.push(text, &mut self.window);
        if self.window.len() >= 2 * self.overlap {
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
        std::mem::take(&mut self.folder).finish(&mut self.window);
        self.look(0);
        self.window.clear();
    }

    pub(crate) fn is_done(&self) -> bool {
        self.phrases.iter().all(|phrase| phrase.excerpt.is_some())
    }

    /// For each phrase in order, its first match in context.
    pub(crate) fn into_excerpts(self) -> impl Iterator<Item = Option<String>> {
        self.phrases.into_iter().map(|phrase| phrase.excerpt)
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
