//! A page's title. Every record has one, so finding it must not cost a parse of the page.

use std::io::{self, Read};
use std::ops::ControlFlow;

use html5gum::State;

use crate::markup::{self, Syntax, Tag, Visitor};
use crate::media::Kind;
use crate::source::BodySource;
use crate::visible::Context;

/// Browsers accept a title anywhere, but a huge page without one is not worth reading to its end.
const MAX_SEARCH: u64 = 4 * 1024 * 1024;

/// An unclosed `<title>` would otherwise be the rest of the page.
const MAX_TITLE: usize = 1024;

/// The title of an HTML page, with its white space collapsed. Reads no further than it must.
pub fn title(source: &BodySource<'_>) -> io::Result<Option<String>> {
    let (Kind::Markup(syntax @ (Syntax::Html | Syntax::Xhtml)), text) = source.decode()? else {
        return Ok(None);
    };
    let mut finder = Finder::default();
    markup::scan(text.take(MAX_SEARCH), syntax, &mut finder)?;

    let raw = finder.title.unwrap_or_default();
    let mut title = raw.split_whitespace().collect::<Vec<_>>().join(" ");
    title.truncate(title.floor_char_boundary(MAX_TITLE));
    Ok(Some(title).filter(|title| !title.is_empty()))
}

#[derive(Default)]
struct Finder {
    context: Context,
    /// `Some` from the start tag on.
    title: Option<String>,
}

impl Visitor for Finder {
    fn tag(&mut self, tag: &Tag) -> ControlFlow<(), Option<State>> {
        if self.title.is_some() {
            return ControlFlow::Break(());
        }
        let state = self.context.advance(tag);
        // An icon's `<title>` is its tooltip.
        if tag.name == b"title" && !tag.is_end && !self.context.is_hidden() && !self.context.is_foreign() {
            self.title = Some(String::new());
        }
        ControlFlow::Continue(state)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        if let Some(title) = &mut self.title {
            title.push_str(if title.is_empty() { text.trim_start() } else { text });
            if title.len() > MAX_TITLE {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    fn in_foreign_content(&self) -> bool {
        self.context.is_foreign()
    }
}
