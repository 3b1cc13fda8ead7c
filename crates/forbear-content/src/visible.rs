//! The text that a reader of a page sees, found without building a tree.

use std::io::{self, Read};
use std::ops::ControlFlow;

use html5gum::State;

use crate::markup::{self, Syntax, Tag, Visitor};

/// Hands `sink` the visible text in pieces, with a space at each block boundary, until it breaks.
pub(crate) fn text(
    reader: impl Read,
    syntax: Syntax,
    sink: impl FnMut(&str) -> ControlFlow<()>,
) -> io::Result<()> {
    markup::scan(reader, syntax, &mut Visible { sink, syntax, context: Context::default() })
}

/// What must be remembered of the open elements, in constant space.
#[derive(Default)]
pub(crate) struct Context {
    templates: usize,
    /// Open `svg` and `math` elements.
    foreign: usize,
    /// Inside a script, a style or other raw text that is never shown.
    unseen: bool,
}

impl Context {
    /// Takes note of `tag`, and returns the state in which to read what follows it.
    pub(crate) fn advance(&mut self, tag: &Tag) -> Option<State> {
        // Raw text holds no tags but the one that ends it.
        self.unseen = false;
        let is_empty = tag.self_closing && (self.is_foreign() || matches!(&*tag.name, b"svg" | b"math"));
        let step = if tag.is_end { -1 } else { 1 };
        match &*tag.name {
            _ if is_empty => {}
            b"template" => self.templates = self.templates.saturating_add_signed(step),
            b"svg" | b"math" => self.foreign = self.foreign.saturating_add_signed(step),
            name if !tag.is_end => {
                self.unseen = is_unseen(name);
                return markup::content_state(name);
            }
            _ => {}
        }
        None
    }

    pub(crate) fn is_hidden(&self) -> bool {
        self.unseen || self.templates > 0
    }

    pub(crate) fn is_foreign(&self) -> bool {
        self.foreign > 0
    }
}

struct Visible<F> {
    sink: F,
    syntax: Syntax,
    context: Context,
}

impl<F: FnMut(&str) -> ControlFlow<()>> Visitor for Visible<F> {
    fn tag(&mut self, tag: &Tag) -> ControlFlow<(), Option<State>> {
        // XML does not say which elements are inline, and most of it is records.
        let is_xml = self.syntax == Syntax::Xml;
        let state = if is_xml { None } else { self.context.advance(tag) };
        if is_xml || breaks_text(&tag.name) {
            self.text(" ")?;
        }
        ControlFlow::Continue(state)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        if self.context.is_hidden() { ControlFlow::Continue(()) } else { (self.sink)(text) }
    }

    fn in_foreign_content(&self) -> bool {
        self.context.is_foreign()
    }
}

/// Whether an element holds raw text that browsers do not show.
pub(crate) fn is_unseen(name: &[u8]) -> bool {
    matches!(name, b"script" | b"style" | b"iframe" | b"noembed" | b"noframes")
}

/// Whether the text on either side of an element's tags is read as separate words.
pub(crate) fn breaks_text(name: &[u8]) -> bool {
    is_block(name) || separates_words(name)
}

#[rustfmt::skip]
fn is_block(name: &[u8]) -> bool {
    matches!(
        name,
        b"address" | b"article" | b"aside" | b"blockquote" | b"body" | b"caption" | b"center" | b"dd"
            | b"details" | b"dialog" | b"dir" | b"div" | b"dl" | b"dt" | b"fieldset" | b"figcaption"
            | b"figure" | b"footer" | b"form" | b"h1" | b"h2" | b"h3" | b"h4" | b"h5" | b"h6" | b"header"
            | b"hgroup" | b"hr" | b"legend" | b"li" | b"listing" | b"main" | b"menu" | b"nav" | b"ol" | b"p"
            | b"plaintext" | b"pre" | b"search" | b"section" | b"summary" | b"table" | b"td" | b"th" | b"tr"
            | b"ul" | b"xmp"
    )
}

/// Inline elements that are drawn apart from their neighbours. `text` is SVG's.
fn separates_words(name: &[u8]) -> bool {
    matches!(name, b"br" | b"button" | b"option" | b"select" | b"text" | b"textarea" | b"title")
}
