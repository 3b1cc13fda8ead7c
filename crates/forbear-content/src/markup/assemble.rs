//! Joins the tokenizer's fragments into whole tags and runs of text.

use std::cell::Cell;

use html5gum::{Emitter, State};

use super::{MarkupVisitor, Syntax, Tag, plain};

/// A longer tag or attribute name is cut here. No name with a meaning comes close.
const MAX_NAME_BYTES: usize = 64;

/// A tag's further attributes are dropped, because building a tree is quadratic in their number.
const MAX_ATTRIBUTES: usize = 128;

/// A value is cut here if the visitor wants only the tag's `style`.
const MAX_STYLE_BYTES: usize = 1024;

/// Text goes to the visitor at each tag, or once this much has collected.
const TEXT_RUN_BYTES: usize = 8 * 1024;

/// The tokenizer's emitter, which calls a visitor with each whole tag or run of text.
pub(super) struct TokenAssembler<'a, V> {
    visitor: &'a mut V,
    syntax: Syntax,
    stopped: &'a Cell<bool>,
    text: Vec<u8>,
    tag: Tag,
    /// The buffers of earlier tags' attributes, to be used again.
    spare_attributes: Vec<(Vec<u8>, Vec<u8>)>,
    /// How much of the current attribute's value is kept, if the attribute is.
    kept_bytes: Option<usize>,
    /// The element whose end tag will close the raw text being read.
    raw_element: Vec<u8>,
    /// Whether the last token was a tag with markup after it, which is when the tokenizer should yield.
    after_tag: bool,
}

impl<'a, V: MarkupVisitor> TokenAssembler<'a, V> {
    pub(super) fn new(visitor: &'a mut V, syntax: Syntax, stopped: &'a Cell<bool>) -> Self {
        Self {
            visitor,
            syntax,
            stopped,
            text: Vec::new(),
            tag: Tag::default(),
            spare_attributes: Vec::new(),
            kept_bytes: None,
            raw_element: Vec::new(),
            after_tag: false,
        }
    }

    /// The fast path: does the tokenizer's work for as long as `bytes` is plain. Returns how many bytes it
    /// consumed, and the state in which the tokenizer must continue.
    pub(super) fn take_plain(mut self: &mut Self, bytes: &[u8]) -> (usize, State) {
        let (mut rest, mut state) = (bytes, None);
        while state.is_none() && !self.stopped.get() {
            let (text, after_text) = plain::text(rest);
            rest = after_text;
            self.emit_string(text);
            let Some(tag) = plain::tag(rest) else {
                let Some((text, after_entity)) = plain::entity(rest) else { break };
                self.emit_string(text);
                rest = after_entity;
                continue;
            };
            self.init_tag(tag.is_end);
            self.push_tag_name(tag.name);
            let is_wanted = !tag.attributes.is_empty() && self.visitor.wants_attributes(&self.tag.name)
                || tag.has_style && self.visitor.wants_style(&self.tag.name);
            if is_wanted && !self.take_attributes(tag.attributes) {
                break;
            }
            self.tag.self_closing = tag.self_closing;
            rest = tag.rest;
            state = self.emit_current_tag();
        }
        self.after_tag = false;
        (bytes.len() - rest.len(), state.unwrap_or(State::Data))
    }

    /// Returns false if one of them needs the tokenizer, which then begins the tag again.
    fn take_attributes(mut self: &mut Self, mut bytes: &[u8]) -> bool {
        while let Some((name, value, rest)) = plain::attribute(bytes.trim_ascii_start()) {
            self.init_attribute();
            self.push_attribute_name(name);
            self.push_attribute_value(value);
            bytes = rest;
        }
        bytes.trim_ascii_start().is_empty()
    }

    fn flush_text(&mut self, len: usize) {
        if len == 0 {
            return;
        }
        if !self.stopped.get() {
            let text = &self.text[..len];
            // Only the search for `<meta>` reads bytes that are not yet UTF-8, and it ignores text.
            let flow = match str::from_utf8(text).unwrap_or_default() {
                text if text.bytes().fold(false, |found, byte| found | (byte == 0)) => {
                    self.visitor.text(&text.replace('\0', ""))
                }
                text => self.visitor.text(text),
            };
            self.stopped.set(flow.is_break());
        }
        self.text.drain(..len);
    }

    fn init_tag(&mut self, is_end: bool) {
        self.tag.name.clear();
        self.spare_attributes.append(&mut self.tag.attributes);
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
        self.tag.attributes.last_mut().filter(|_| self.kept_bytes.is_some())
    }
}

fn push_name(name: &mut Vec<u8>, more: &[u8]) {
    name.extend_from_slice(&more[..more.len().min(MAX_NAME_BYTES - name.len())]);
}

impl<V: MarkupVisitor> Emitter for &mut TokenAssembler<'_, V> {
    /// The only token is the signal for the tokenizer to yield.
    type Token = ();

    fn pop_token(&mut self) -> Option<()> {
        (std::mem::take(&mut self.after_tag) || self.stopped.get()).then_some(())
    }

    fn emit_string(&mut self, text: &[u8]) {
        self.text.extend_from_slice(text);
        if self.text.len() >= TEXT_RUN_BYTES {
            // The last character may be incomplete, so it is kept for the next run.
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
        self.kept_bytes = match &self.tag.name {
            _ if self.tag.attributes.len() >= MAX_ATTRIBUTES => None,
            name if self.visitor.wants_attributes(name) => Some(usize::MAX),
            name => self.visitor.wants_style(name).then_some(MAX_STYLE_BYTES),
        };
        if self.kept_bytes.is_some() {
            let (mut name, mut value) = self.spare_attributes.pop().unwrap_or_default();
            name.clear();
            value.clear();
            self.tag.attributes.push((name, value));
        }
    }

    fn push_attribute_name(&mut self, more: &[u8]) {
        if let Some((name, _)) = self.attribute() {
            push_name(name, more);
        }
    }

    fn push_attribute_value(&mut self, more: &[u8]) {
        if let (Some(limit), Some((_, value))) = (self.kept_bytes, self.attribute()) {
            value.extend_from_slice(&more[..more.len().min(limit - value.len())]);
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
        self.after_tag = state.is_none();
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

    // Errors, comments, doctypes and processing instructions are invisible, so they are ignored.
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
