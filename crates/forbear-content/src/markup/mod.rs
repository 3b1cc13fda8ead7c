//! Scans markup as a stream of tags and text. html5gum tokenizes and leaves all buffering to us, so a huge
//! comment, script or attribute that no visitor wants costs no memory.

mod assemble;
mod input;
mod plain;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::ControlFlow;

pub(crate) use html5gum::State;
use html5gum::Tokenizer;

use self::assemble::TokenAssembler;
use self::input::InputBuffer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    Html,
    /// HTML's elements, but `<script/>` is complete and CDATA is text.
    Xhtml,
    Xml,
}

#[derive(Clone, Default)]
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

    pub(crate) fn text(&self, attribute: &str) -> Option<&str> {
        str::from_utf8(self.attribute(attribute)?).ok()
    }
}

/// Reads a number in an attribute as browsers do, which ignore whatever follows its digits.
pub(crate) fn integer(value: &[u8]) -> Option<i64> {
    let value = value.trim_ascii_start();
    let len = value.iter().skip(1).take_while(|byte| byte.is_ascii_digit()).count() + 1;
    str::from_utf8(value.get(..len)?).ok()?.parse().ok()
}

/// What follows a tag: the scan stops, or it continues, in the given state if raw text comes next.
pub(crate) type AfterTag = ControlFlow<(), Option<State>>;

/// Receives a document's tags and text in order. It ends the scan by returning `Break`.
pub(crate) trait MarkupVisitor {
    fn tag(&mut self, tag: &Tag) -> AfterTag;

    /// Receives text with its entities decoded and without NUL.
    fn text(&mut self, _text: &str) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    fn wants_attributes(&self, _tag: &[u8]) -> bool {
        false
    }

    /// Whether it wants this element's `style`. One that has none then still takes the fast path.
    fn wants_style(&self, _tag: &[u8]) -> bool {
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

/// Passes the markup in `reader` to `visitor`, until the input ends or the visitor stops.
pub(crate) fn scan(reader: impl Read, syntax: Syntax, visitor: &mut impl MarkupVisitor) -> io::Result<()> {
    let stopped = &Cell::new(false);
    let mut input = InputBuffer::new(reader, stopped);
    let mut assembler = TokenAssembler::new(visitor, syntax, stopped);
    loop {
        let (len, state) = assembler.take_plain(input.buffered());
        input.consume(len);
        // The tokenizer yields after the next tag, when it has no state to keep, so the fast path can resume.
        let mut tokenizer = Tokenizer::new_with_emitter(&mut input, &mut assembler);
        tokenizer.set_state(state);
        if tokenizer.next().transpose()?.is_none() || stopped.get() {
            return Ok(());
        }
    }
}
