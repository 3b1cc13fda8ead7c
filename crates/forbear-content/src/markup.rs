//! Markup as a stream of tags and text. html5gum tokenizes and leaves all buffering to us, so a
//! huge comment, script or attribute that nobody asked for costs no memory.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::ControlFlow;

use html5gum::{Emitter, IoReader, State, Tokenizer};

/// A longer tag or attribute name is cut here. No name with a meaning comes close.
const MAX_NAME: usize = 64;

/// A tag's further attributes are dropped, since tree building is quadratic in their number.
const MAX_ATTRIBUTES: usize = 128;

/// Text is handed over at each tag, or once this much has gathered.
const TEXT_RUN: usize = 8 * 1024;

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
    let gatherer = Gatherer {
        visitor,
        syntax,
        stopped,
        text: Vec::new(),
        tag: Tag::default(),
        keeps_attribute: false,
        raw_element: Vec::new(),
    };
    let reader = IoReader::new(Stoppable { reader, stopped });
    Tokenizer::new_with_emitter(reader, gatherer).next().unwrap_or(Ok(()))
}

/// The tokenizer yields only between tokens, so to stop inside a long run of text, its input must end.
struct Stoppable<'a, R> {
    reader: R,
    stopped: &'a Cell<bool>,
}

impl<R: Read> Read for Stoppable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.stopped.get() { Ok(0) } else { self.reader.read(buffer) }
    }
}

/// Joins the tokenizer's fragments into whole tags and runs of text.
struct Gatherer<'a, V> {
    visitor: &'a mut V,
    syntax: Syntax,
    stopped: &'a Cell<bool>,
    text: Vec<u8>,
    tag: Tag,
    keeps_attribute: bool,
    /// The element whose end tag will close the raw text being read.
    raw_element: Vec<u8>,
}

impl<V: Visitor> Gatherer<'_, V> {
    fn flush_text(&mut self, len: usize) {
        if len > 0 && !self.stopped.get() {
            let text = &self.text[..len];
            // Only the search for `<meta>` reads bytes that are not yet UTF-8, and it ignores text.
            let flow = match str::from_utf8(text).unwrap_or_default() {
                text if text.contains('\0') => self.visitor.text(&text.replace('\0', "")),
                text => self.visitor.text(text),
            };
            self.stopped.set(flow.is_break());
        }
        self.text.drain(..len);
    }

    fn init_tag(&mut self, is_end: bool) {
        self.tag.name.clear();
        self.tag.attributes.clear();
        self.tag.is_end = is_end;
        self.tag.self_closing = false;
    }

    fn visit_tag(&mut self) -> Option<State> {
        if self.stopped.get() {
            return None;
        }
        let flow = self.visitor.tag(&self.tag);
        self.stopped.set(flow.is_break());
        flow.continue_value().flatten()
    }

    fn attribute(&mut self) -> Option<&mut (Vec<u8>, Vec<u8>)> {
        self.tag.attributes.last_mut().filter(|_| self.keeps_attribute)
    }
}

fn push_name(name: &mut Vec<u8>, more: &[u8]) {
    name.extend_from_slice(&more[..more.len().min(MAX_NAME - name.len())]);
}

impl<V: Visitor> Emitter for Gatherer<'_, V> {
    /// The only token is the news that the visitor has stopped.
    type Token = ();

    fn pop_token(&mut self) -> Option<()> {
        self.stopped.get().then_some(())
    }

    fn emit_string(&mut self, text: &[u8]) {
        self.text.extend_from_slice(text);
        if self.text.len() >= TEXT_RUN {
            // The last character may be incomplete, so it stays behind.
            let last = self.text.iter().rposition(|b| !matches!(b, 0x80..0xc0));
            self.flush_text(last.unwrap_or(0));
        }
    }

    fn emit_eof(&mut self) {
        self.flush_text(self.text.len());
    }

    fn init_start_tag(&mut self) {
        self.init_tag(false);
    }

    fn init_end_tag(&mut self) {
        self.init_tag(true);
    }

    fn push_tag_name(&mut self, name: &[u8]) {
        push_name(&mut self.tag.name, name);
    }

    fn set_self_closing(&mut self) {
        self.tag.self_closing = true;
    }

    fn init_attribute(&mut self) {
        self.keeps_attribute =
            self.visitor.wants_attributes(&self.tag.name) && self.tag.attributes.len() < MAX_ATTRIBUTES;
        if self.keeps_attribute {
            self.tag.attributes.push(Default::default());
        }
    }

    fn push_attribute_name(&mut self, more: &[u8]) {
        if let Some((name, _)) = self.attribute() {
            push_name(name, more);
        }
    }

    fn push_attribute_value(&mut self, more: &[u8]) {
        if let Some((_, value)) = self.attribute() {
            value.extend_from_slice(more);
        }
    }

    fn emit_current_tag(&mut self) -> Option<State> {
        self.flush_text(self.text.len());
        // HTML reads `</br>` as a second line break.
        if self.syntax != Syntax::Html && self.tag.self_closing && self.tag.name != b"br" {
            self.tag.self_closing = false;
            self.visit_tag();
            self.tag.is_end = true;
        }
        let state = self.visit_tag();
        if state.is_some() {
            self.raw_element.clone_from(&self.tag.name);
        }
        state
    }

    fn current_is_appropriate_end_tag_token(&mut self) -> bool {
        self.tag.is_end && self.tag.name == self.raw_element
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&mut self) -> bool {
        self.syntax != Syntax::Html || self.visitor.in_foreign_content()
    }

    fn should_emit_errors(&mut self) -> bool {
        false
    }

    // Errors, comments, doctypes and processing instructions show a reader nothing.
    fn emit_error(&mut self, _: html5gum::Error) {}
    fn set_last_start_tag(&mut self, _: Option<&[u8]>) {}
    fn init_comment(&mut self) {}
    fn push_comment(&mut self, _: &[u8]) {}
    fn emit_current_comment(&mut self) {}
    fn init_doctype(&mut self) {}
    fn set_force_quirks(&mut self) {}
    fn push_doctype_name(&mut self, _: &[u8]) {}
    fn set_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn set_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn emit_current_doctype(&mut self) {}
    fn init_processing_instruction(&mut self) {}
    fn push_processing_instruction_target(&mut self, _: &[u8]) {}
    fn push_processing_instruction_data(&mut self, _: &[u8]) {}
    fn emit_current_processing_instruction(&mut self) {}
}
