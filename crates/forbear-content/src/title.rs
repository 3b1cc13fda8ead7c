//! Finds a page's title. Every record has one, so this must not cost a parse of the whole page.

use std::io::{self, Read};
use std::ops::ControlFlow;

use crate::markup::{self, AfterTag, MarkupVisitor, Syntax, Tag};
use crate::media::BodyKind;
use crate::source::BodySource;
use crate::visible::OpenElements;

/// Browsers accept a title anywhere, but a huge page without one is not worth reading to its end.
const MAX_SEARCH_BYTES: u64 = 4 * 1024 * 1024;

/// An unclosed `<title>` would otherwise be the rest of the page.
const MAX_TITLE_BYTES: usize = 1024;

/// The title of an HTML page, with its white space collapsed. Reads no further than it must.
pub fn title(source: &BodySource<'_>) -> io::Result<Option<String>> {
    let (BodyKind::Markup(syntax @ (Syntax::Html | Syntax::Xhtml)), text) = source.decode()? else {
        return Ok(None);
    };
    let mut finder = TitleFinder::default();
    markup::scan(text.take(MAX_SEARCH_BYTES), syntax, &mut finder)?;

    let raw = finder.title.unwrap_or_default();
    let mut title = raw.split_whitespace().collect::<Vec<_>>().join(" ");
    title.truncate(title.floor_char_boundary(MAX_TITLE_BYTES));
    Ok(Some(title).filter(|title| !title.is_empty()))
}

#[derive(Default)]
struct TitleFinder {
    elements: OpenElements,
    /// The text so far, once the title's start tag has been seen.
    title: Option<String>,
}

impl MarkupVisitor for TitleFinder {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        if self.title.is_some() {
            return ControlFlow::Break(());
        }
        let state = self.elements.advance(tag);
        // An icon's `<title>` is its tooltip.
        if tag.name == b"title" && !tag.is_end && !self.elements.is_hidden() && !self.elements.is_foreign() {
            self.title = Some(String::new());
        }
        ControlFlow::Continue(state)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        if let Some(title) = &mut self.title {
            title.push_str(if title.is_empty() { text.trim_start() } else { text });
            if title.len() > MAX_TITLE_BYTES {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    fn in_foreign_content(&self) -> bool {
        self.elements.is_foreign()
    }
}
