//! Reads a `<span>` whose `style` carries meaning as the element that means the same. Editors write
//! superscripts and struck text in this way.

use std::ops::ControlFlow;

use crate::markup::{AfterTag, MarkupVisitor, Tag};
use crate::visible::Gap;

/// A span inside this many such spans is read as a plain one.
const MAX_OPEN: usize = 8;

/// Puts that element just inside the span. It ends with the span, or else at the edge of a block.
pub(super) struct StyledSpans<'a, V> {
    visitor: &'a mut V,
    /// Each element that was put in, and how many plain spans are open inside it.
    open: Vec<(&'static [u8], usize)>,
}

impl<'a, V: MarkupVisitor> StyledSpans<'a, V> {
    pub(super) fn new(visitor: &'a mut V) -> Self {
        Self { visitor, open: Vec::new() }
    }

    fn insert(&mut self, name: &[u8], is_end: bool) -> ControlFlow<()> {
        self.visitor.tag(&Tag { name: name.to_vec(), is_end, ..Tag::default() }).map_continue(drop)
    }

    fn begin_span(&mut self, span: &Tag) -> AfterTag {
        let state = self.visitor.tag(span)?;
        if let Some(name) = span.text("style").and_then(element_for).filter(|_| self.open.len() < MAX_OPEN) {
            self.open.push((name, 0));
            self.insert(name, false)?;
        } else if let Some((_, plain)) = self.open.last_mut() {
            *plain += 1;
        }
        ControlFlow::Continue(state)
    }

    fn end_span(&mut self) -> ControlFlow<()> {
        if let Some((name, _)) = self.open.pop_if(|(_, plain)| *plain == 0) {
            self.insert(name, true)?;
        } else if let Some((_, plain)) = self.open.last_mut() {
            *plain -= 1;
        }
        ControlFlow::Continue(())
    }
}

/// The element that means what `style` does. `small` only keeps numbers apart, so any other counts before it.
fn element_for(style: &str) -> Option<&'static [u8]> {
    let style = style.to_ascii_lowercase();
    let elements = style.split(';').filter_map(|declaration| {
        let (property, value) = declaration.split_once(':')?;
        let name: &[u8] = match (property.trim(), value.split('!').next()?.trim()) {
            ("text-decoration" | "text-decoration-line", value) if value.contains("line-through") => b"s",
            ("vertical-align", "super") => b"sup",
            ("vertical-align", "sub") => b"sub",
            ("display", "block") => b"div",
            ("vertical-align", "top" | "text-top") | ("display", "none") => b"small",
            _ => return None,
        };
        Some(name)
    });
    elements.min_by_key(|&name| name == b"small")
}

impl<V: MarkupVisitor> MarkupVisitor for StyledSpans<'_, V> {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        match &*tag.name {
            b"span" if !tag.is_end => return self.begin_span(tag),
            _ if self.open.is_empty() => {}
            b"span" => self.end_span()?,
            name if Gap::around(name) >= Gap::Line || matches!(name, b"td" | b"th") => {
                while let Some((name, _)) = self.open.pop() {
                    self.insert(name, true)?;
                }
            }
            _ => {}
        }
        self.visitor.tag(tag)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        self.visitor.text(text)
    }

    fn wants_attributes(&self, tag: &[u8]) -> bool {
        self.visitor.wants_attributes(tag)
    }

    fn wants_style(&self, tag: &[u8]) -> bool {
        tag == b"span"
    }

    fn in_foreign_content(&self) -> bool {
        self.visitor.in_foreign_content()
    }
}
