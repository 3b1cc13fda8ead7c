//! Finds the text that a reader of a page sees, without building a tree.

use std::io::{self, Read};
use std::ops::ControlFlow;

use crate::markup::{self, AfterTag, MarkupVisitor, State, Syntax, Tag};
use crate::reading::{self, Reading};

const RUN_BYTES: usize = 512;

/// Passes the visible text to `sink` in pieces, with a space at each block boundary, until `sink` breaks.
/// Returns whether a fuller reading would differ.
pub(crate) fn text(
    reader: impl Read,
    syntax: Syntax,
    reading: Reading,
    sink: impl FnMut(&str) -> ControlFlow<()>,
) -> io::Result<bool> {
    let mut visitor = VisibleText { sink, run: String::new(), syntax, elements: OpenElements::default() };
    let would_differ = match syntax {
        Syntax::Xml => markup::scan(reader, syntax, &mut visitor).map(|()| false),
        Syntax::Html | Syntax::Xhtml => reading::scan(reader, syntax, reading, &mut visitor),
    };
    let _ = (visitor.sink)(&visitor.run);
    would_differ
}

/// Tracks, in constant space, the open elements that hide text or change how it is tokenized.
#[derive(Default)]
pub(crate) struct OpenElements {
    templates: usize,
    /// How many `svg` and `math` elements are open.
    foreign: usize,
    /// Whether the scan is inside a script, a style or other raw text that is never shown.
    unseen: bool,
}

impl OpenElements {
    /// Records `tag`, and returns the state in which the tokenizer must read what follows it.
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

struct VisibleText<F> {
    sink: F,
    /// Text comes a few letters at a time, which the sink would be slow to take.
    run: String,
    syntax: Syntax,
    elements: OpenElements,
}

impl<F: FnMut(&str) -> ControlFlow<()>> MarkupVisitor for VisibleText<F> {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        // XML does not say which elements are inline. Most XML holds records, so every tag separates words.
        let is_xml = self.syntax == Syntax::Xml;
        if tag.name == b"span" && !is_xml {
            return ControlFlow::Continue(None);
        }
        let state = if is_xml { None } else { self.elements.advance(tag) };
        if is_xml || breaks_text(&tag.name) {
            self.text(" ")?;
        }
        ControlFlow::Continue(state)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        if !self.elements.is_hidden() {
            self.run.push_str(text);
        }
        if self.run.len() >= RUN_BYTES {
            let flow = (self.sink)(&self.run);
            self.run.clear();
            return flow;
        }
        ControlFlow::Continue(())
    }

    fn in_foreign_content(&self) -> bool {
        self.elements.is_foreign()
    }
}

/// Whether an element holds raw text that browsers do not show.
pub(crate) fn is_unseen(name: &[u8]) -> bool {
    matches!(name, b"script" | b"style" | b"iframe" | b"noembed" | b"noframes")
}

/// Whether the text on either side of an element's tags is read as separate words.
pub(crate) fn breaks_text(name: &[u8]) -> bool {
    Gap::around(name) != Gap::None
}

/// What comes between two pieces of text. Where several meet, the widest counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gap {
    #[default]
    None,
    Space,
    Line,
    Paragraph,
}

impl Gap {
    #[rustfmt::skip]
    pub(crate) fn around(element: &[u8]) -> Self {
        match element {
            b"address" | b"article" | b"aside" | b"blockquote" | b"dl" | b"fieldset" | b"figure"
            | b"footer" | b"form" | b"h1" | b"h2" | b"h3" | b"h4" | b"h5" | b"h6" | b"header" | b"hr"
            | b"listing" | b"main" | b"nav" | b"p" | b"plaintext" | b"pre" | b"section" | b"table"
            | b"xmp" => Self::Paragraph,
            b"caption" | b"center" | b"dd" | b"details" | b"dialog" | b"dir" | b"div" | b"dt"
            | b"figcaption" | b"hgroup" | b"legend" | b"li" | b"menu" | b"ol" | b"option" | b"search"
            | b"summary" | b"tr" | b"ul" => Self::Line,
            // `text` is an SVG element.
            b"body" | b"br" | b"button" | b"select" | b"td" | b"text" | b"textarea" | b"th"
            | b"title" => Self::Space,
            _ => Self::None,
        }
    }
}
