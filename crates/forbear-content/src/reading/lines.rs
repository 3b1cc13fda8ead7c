//! Turns the blocks inside code into line breaks. Highlighters often make each line a `<div>` or a table row.

use std::ops::ControlFlow;

use crate::markup::{AfterTag, MarkupVisitor, Tag};
use crate::visible::Gap;

pub(super) struct CodeLines<'a, V> {
    visitor: &'a mut V,
    /// How many `pre` and `code` elements are open.
    depth: usize,
    /// Whether the current line has text.
    in_line: bool,
    /// What separates that text from the next.
    gap: Gap,
    /// Whether a block has just ended. A line break in the source there is the same break.
    after_block: bool,
    /// Whether the scan is in a table but in none of its cells, where white space is not shown.
    between_cells: bool,
    in_raw_text: bool,
}

impl<'a, V: MarkupVisitor> CodeLines<'a, V> {
    pub(super) fn new(visitor: &'a mut V) -> Self {
        let gap = Gap::None;
        Self {
            visitor,
            depth: 0,
            in_line: false,
            gap,
            after_block: false,
            between_cells: false,
            in_raw_text: false,
        }
    }

    fn write_gap(&mut self) -> ControlFlow<()> {
        match std::mem::take(&mut self.gap) {
            _ if !self.in_line => ControlFlow::Continue(()),
            Gap::None => ControlFlow::Continue(()),
            Gap::Space => self.visitor.text(" "),
            Gap::Line | Gap::Paragraph => self.visitor.text("\n"),
        }
    }
}

impl<V: MarkupVisitor> MarkupVisitor for CodeLines<'_, V> {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        let (name, gap) = (&*tag.name, Gap::around(&tag.name));
        if self.depth == 0 {
            (self.in_line, self.gap, self.after_block, self.between_cells) = (false, Gap::None, false, false);
        } else if name == b"br" {
            self.write_gap()?;
            (self.in_line, self.after_block) = (false, false);
        } else if gap != Gap::None {
            self.gap = self.gap.max(gap);
            self.after_block = tag.is_end && gap >= Gap::Line;
            self.between_cells = match name {
                b"td" | b"th" => tag.is_end,
                b"table" => !tag.is_end,
                name => name == b"tr",
            };
        }
        if matches!(name, b"code" | b"listing" | b"pre") {
            self.depth = self.depth.saturating_add_signed(if tag.is_end { -1 } else { 1 });
        }
        let state = self.visitor.tag(tag)?;
        self.in_raw_text = state.is_some();
        ControlFlow::Continue(state)
    }

    fn text(&mut self, mut text: &str) -> ControlFlow<()> {
        if self.depth == 0 || self.in_raw_text {
            return self.visitor.text(text);
        }
        if std::mem::take(&mut self.after_block) {
            text = text.strip_prefix('\n').unwrap_or(text);
        }
        if text.is_empty() || self.between_cells && text.trim_ascii().is_empty() {
            return ControlFlow::Continue(());
        }
        self.write_gap()?;
        self.in_line = !text.ends_with('\n');
        self.visitor.text(text)
    }

    fn wants_attributes(&self, tag: &[u8]) -> bool {
        self.visitor.wants_attributes(tag)
    }

    fn in_foreign_content(&self) -> bool {
        self.visitor.in_foreign_content()
    }
}
