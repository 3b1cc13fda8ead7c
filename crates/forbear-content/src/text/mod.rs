//! Converts a page to plain text. It writes as the markup streams by, so no page is too deep for it.

mod list;
mod table;
mod widgets;

use std::io;
use std::ops::ControlFlow;

use self::list::ListNumbers;
use self::table::Columns;
use self::widgets::Widgets;
use crate::markdown::{self, Converted};
use crate::markup::{self, AfterTag, MarkupVisitor, Syntax, Tag};
use crate::media::BodyKind;
use crate::reading::{self, Reading};
use crate::source::BodySource;
use crate::visible::{Gap, OpenElements};

/// A cell with less text than this is put on one line. A longer one is taken to lay out a page.
const MAX_CELL_BYTES: usize = 1024;

/// A table that lies deeper than this shares the columns of the one around it.
const MAX_TABLE_DEPTH: usize = 512;

/// The body as [`TextForm::Text`](crate::TextForm::Text).
pub(crate) fn text(source: &BodySource<'_>) -> io::Result<Converted> {
    let writer = match source.decode()? {
        (BodyKind::Markup(Syntax::Xml), text) => {
            let mut xml = XmlToText::default();
            markup::scan(text, Syntax::Xml, &mut xml)?;
            xml.writer
        }
        (BodyKind::Markup(syntax), text) => {
            let mut html = HtmlToText::default();
            reading::scan(text, syntax, Reading::Text, &mut html)?;
            if let Some(lists) = std::mem::take(&mut html.lists).for_second_pass() {
                html = HtmlToText { lists, ..HtmlToText::default() };
                reading::scan(source.decode()?.1, syntax, Reading::Text, &mut html)?;
            }
            html.writer
        }
        (kind, text) => return markdown::unconverted(kind, text),
    };
    Ok(Converted::Text(writer.finish()))
}

/// Collects the output. A gap is written only when text follows it.
#[derive(Default)]
struct TextWriter {
    text: String,
    gap: Gap,
    /// How many cells have ended since the last text of their row. Each needs a tab, even if it is empty.
    cells: usize,
    /// Where the text of the current cell begins, once it has some.
    cell_text: Option<usize>,
}

impl TextWriter {
    fn widen(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    fn words(&mut self, text: &str) {
        for (index, word) in text.split(|c: char| c.is_ascii_whitespace() || c == '\u{a0}').enumerate() {
            if index > 0 {
                self.widen(Gap::Space);
            }
            self.verbatim(word);
        }
    }

    fn verbatim(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        match std::mem::take(&mut self.gap) {
            _ if self.text.is_empty() => {}
            Gap::Space if self.cells == 0 => self.text.push(' '),
            Gap::None | Gap::Space => {}
            lines => {
                self.trim_end();
                self.text.push_str(if lines == Gap::Line { "\n" } else { "\n\n" });
            }
        }
        self.text.extend(std::iter::repeat_n('\t', std::mem::take(&mut self.cells)));
        self.cell_text.get_or_insert(self.text.len());
        self.text.push_str(text);
    }

    /// Joins the lines of the cell that has ended, or the cells after it would shift to other columns.
    fn join_cell(&mut self) {
        let Some(start) = self.cell_text else { return };
        let cell = self.text.get(start..).filter(|cell| cell.len() < MAX_CELL_BYTES && cell.contains('\n'));
        if let Some(joined) = cell.map(|cell| cell.split_ascii_whitespace().collect::<Vec<_>>().join(" ")) {
            self.text.replace_range(start.., &joined);
        }
    }

    fn trim_end(&mut self) {
        self.text.truncate(self.text.trim_ascii_end().len());
    }

    fn finish(mut self) -> String {
        self.trim_end();
        self.text
    }
}

#[derive(Default)]
struct HtmlToText {
    writer: TextWriter,
    elements: OpenElements,
    in_title: bool,
    /// How many elements that preserve white space are open.
    preformatted: usize,
    /// The innermost table, and those around it.
    columns: Columns,
    outer_tables: Vec<Columns>,
    /// Whether a cell is open that holds no table or code, whose lines would matter.
    in_plain_cell: bool,
    lists: ListNumbers,
    /// The number of the list item whose text is yet to come.
    item_number: Option<i64>,
    widgets: Widgets,
    /// Whether line numbers have been left out since the last text. They take no column.
    after_numbers: bool,
}

impl HtmlToText {
    fn lay_out(&mut self, tag: &Tag) {
        let (name, writer) = (&*tag.name, &mut self.writer);
        if matches!(name, b"listing" | b"plaintext" | b"pre" | b"xmp") {
            self.preformatted = self.preformatted.saturating_add_signed(if tag.is_end { -1 } else { 1 });
        } else if self.preformatted > 0 {
            // The other blocks in code have become line breaks already.
            return writer.verbatim(if name == b"br" { "\n" } else { "" });
        }
        match name {
            b"td" | b"th" if tag.is_end => {}
            b"td" | b"th" | b"tr" | b"table" | b"tbody" | b"tfoot" | b"thead" => self.lay_out_table(tag),
            // A paragraph at the start of a cell does not break the row.
            _ if self.in_plain_cell && writer.cell_text.is_none() => {}
            b"br" => writer.widen(if writer.gap >= Gap::Line { Gap::Paragraph } else { Gap::Line }),
            name => writer.widen(Gap::around(name)),
        }
        self.in_plain_cell &= self.preformatted == 0;
        let number = self.lists.advance(tag);
        if matches!(name, b"li" | b"ol") {
            self.item_number = number;
        }
    }

    fn lay_out_table(&mut self, tag: &Tag) {
        let (name, writer) = (&*tag.name, &mut self.writer);
        let is_cell = matches!(name, b"td" | b"th");
        if self.in_plain_cell && (name != b"table" || tag.is_end) {
            writer.join_cell();
        }
        let follows_text = writer.cell_text.take().is_some() && self.columns.is_in_row();
        self.in_plain_cell = is_cell;
        if is_cell {
            if follows_text {
                // A paragraph that ends with its cell does not end the row.
                writer.gap = Gap::None;
            }
            writer.cells += self.columns.place(tag);
            return;
        }
        writer.cells = 0;
        writer.widen(Gap::around(name));
        match name {
            b"tr" => self.columns.end_row(),
            b"table" if tag.is_end => self.columns = self.outer_tables.pop().unwrap_or_default(),
            b"table" if self.outer_tables.len() < MAX_TABLE_DEPTH => {
                self.outer_tables.push(std::mem::take(&mut self.columns));
            }
            // A span ends with its section.
            _ => self.columns = Columns::default(),
        }
    }
}

impl MarkupVisitor for HtmlToText {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        let state = self.elements.advance(tag);
        self.in_title = tag.name == b"title" && state.is_some();
        if !self.elements.is_hidden() {
            self.lay_out(tag);
            if let Some(task) = self.widgets.advance(tag) {
                self.text(&format!("{} ", task.mark()))?;
            }
        }
        ControlFlow::Continue(state)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        if self.in_title || self.elements.is_hidden() {
            return ControlFlow::Continue(());
        }
        if self.widgets.is_line_numbers(text) && self.preformatted > 0 {
            self.after_numbers = true;
            return ControlFlow::Continue(());
        }
        if !text.trim_ascii().is_empty() && std::mem::take(&mut self.after_numbers) {
            self.writer.cells = 0;
        }
        if let Some(number) = self.item_number.take_if(|_| !text.trim_ascii().is_empty()) {
            self.writer.words(&format!("{number}. "));
        }
        match self.preformatted {
            0 => self.writer.words(text),
            _ if self.writer.gap >= Gap::Line => self.writer.verbatim(text.trim_start_matches('\n')),
            _ => self.writer.verbatim(text),
        }
        ControlFlow::Continue(())
    }

    fn wants_attributes(&self, tag: &[u8]) -> bool {
        matches!(tag, b"input" | b"li" | b"ol" | b"td" | b"th") || tag == b"span" && self.preformatted > 0
    }

    fn in_foreign_content(&self) -> bool {
        self.elements.is_foreign()
    }
}

/// XML does not say which elements are inline. One that follows another with no text between them
/// is taken for a field of a record.
#[derive(Default)]
struct XmlToText {
    writer: TextWriter,
    after_element: bool,
}

impl MarkupVisitor for XmlToText {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        self.writer.widen(if self.after_element && !tag.is_end { Gap::Line } else { Gap::Space });
        self.after_element = tag.is_end || tag.self_closing;
        ControlFlow::Continue(None)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        self.after_element &= text.trim_ascii().is_empty();
        self.writer.words(text);
        ControlFlow::Continue(())
    }
}
