//! Extracts the main content of a page. The Readability algorithm chooses the nodes that belong to it. The
//! modules here then restore structure that it loses, and remove clutter that it leaves. The page's tree is
//! only pruned, so what remains is written just as in the whole page's Markdown.

mod clutter;
mod outline;
mod readability;
mod structure;

use std::io;

use dom_query::Document;

use self::outline::Outline;
use crate::markdown::{self, Converted};
use crate::source::BodySource;

/// An article has at least this many letters outside links, which is about a sentence.
const MIN_LETTERS: usize = 60;

/// Converts the main content of an HTML page to Markdown, without the headline that repeats the
/// page's title. A page in which none is found, or that is too large to search, is converted whole.
/// Other bodies come as they do from [`markdown`](crate::markdown()).
pub fn article(source: &BodySource<'_>) -> io::Result<Converted> {
    markdown::of_part(source, keep_main_content)
}

fn keep_main_content(document: &Document) {
    let Some(mut outline) = Outline::new(document) else { return };
    readability::choose(&mut outline);
    structure::restore(&mut outline);
    clutter::remove(&mut outline, document);
    let found = outline.kept_text()[0];
    if found.all - found.linked >= MIN_LETTERS {
        outline.prune();
    }
}
