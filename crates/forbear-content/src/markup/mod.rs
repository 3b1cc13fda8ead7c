//! Markup as a stream of tags and text. html5gum tokenizes and leaves all buffering to us, so a
//! huge comment, script or attribute that nobody asked for costs no memory.

mod gather;
mod input;
mod plain;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::ControlFlow;

use html5gum::{State, Tokenizer};

use self::gather::Gatherer;
use self::input::Input;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    Html,
    /// HTML's elements, but `<script/>` is complete and CDATA is text.
    Xhtml,
    Xml,
}

#[derive(Default)]
pub(crate) struct Tag {
    /// In lower case.
    pub(crate) name: Vec<u8>,
    pub(crate) is_end: bool,
    pub(crate) self_closing: bool,
    /// Names and values, if the visitor asked for them.
    pub(crate) attributes: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Tag {
    pub(crate) fn attribute(&self, name: &str) -> Option<&[u8]> {
        self.attributes.iter().find(|(key, _)| key == name.as_bytes()).map(|(_, value)| &value[..])
    }
}

/// Receives a document in order, and ends the scan by breaking.
pub(crate) trait Visitor {
    /// Continues with the state in which to read what follows, if that is not markup.
    fn tag(&mut self, tag: &Tag) -> ControlFlow<(), Option<State>>;

    /// Entities are decoded, and NUL is gone.
    fn text(&mut self, _text: &str) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    fn wants_attributes(&self, _tag: &[u8]) -> bool {
        false
    }

    /// Whether the scan is inside SVG or MathML, where CDATA is text.
    fn in_foreign_content(&self) -> bool {
        false
    }
}

/// How the content of an HTML element is read, if not as markup. `noscript` is markup, as it is
/// in any browser that runs no scripts.
pub(crate) fn content_state(name: &[u8]) -> Option<State> {
    match name {
        b"title" | b"textarea" => Some(State::RcData),
        b"script" => Some(State::ScriptData),
        b"style" | b"xmp" | b"iframe" | b"noembed" | b"noframes" => Some(State::RawText),
        b"plaintext" => Some(State::PlainText),
        _ => None,
    }
}

/// Shows `visitor` the markup in `reader`, until one of them ends.
pub(crate) fn scan(reader: impl Read, syntax: Syntax, visitor: &mut impl Visitor) -> io::Result<()> {
    let stopped = &Cell::new(false);
    let mut input = Input::new(reader, stopped);
    let mut gatherer = Gatherer::new(visitor, syntax, stopped);
    loop {
        let (len, state) = gatherer.take_plain(input.buffered());
        input.consume(len);
        // It yields after the next tag, where it has nothing to remember.
        let mut tokenizer = Tokenizer::new_with_emitter(&mut input, &mut gatherer);
        tokenizer.set_state(state);
        if tokenizer.next().transpose()?.is_none() || stopped.get() {
            return Ok(());
        }
    }
}
