//! Converts a page to plain text. It writes as the markup streams by, so no page is too deep for it.

use std::io;
use std::ops::ControlFlow;

use crate::markdown::{self, Converted};
use crate::markup::{self, AfterTag, MarkupVisitor, Syntax, Tag};
use crate::media::BodyKind;
use crate::source::BodySource;
use crate::visible::{Gap, OpenElements};

/// Converts a whole HTML page to plain text: a blank line between paragraphs, a line for each list
/// item or table row, and tabs between cells. XML comes as its text, a line for each field. JSON
/// comes as JSON if it parses, and other text as it is.
pub fn text(source: &BodySource<'_>) -> io::Result<Converted> {
    let writer = match source.decode()? {
        (BodyKind::Markup(Syntax::Xml), text) => {
            let mut xml = XmlToText::default();
            markup::scan(text, Syntax::Xml, &mut xml)?;
            xml.writer
        }
        (BodyKind::Markup(syntax), text) => {
            let mut html = HtmlToText::default();
            markup::scan(text, syntax, &mut html)?;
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
        self.text.push_str(text);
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
    /// Whether the row has a cell already.
    in_row: bool,
    /// The length of the text when the last cell began.
    cell_start: Option<usize>,
}

impl HtmlToText {
    fn lay_out(&mut self, tag: &Tag) {
        let writer = &mut self.writer;
        match &*tag.name {
            b"br" => writer.widen(if writer.gap >= Gap::Line { Gap::Paragraph } else { Gap::Line }),
            b"td" | b"th" if !tag.is_end => {
                if std::mem::replace(&mut self.in_row, true) {
                    writer.cells += 1;
                    if self.cell_start != Some(writer.text.len()) {
                        // A paragraph that ends with its cell does not end the row.
                        writer.gap = Gap::None;
                    }
                }
                self.cell_start = Some(writer.text.len());
            }
            b"tr" | b"table" => {
                self.in_row = false;
                self.cell_start = None;
                writer.cells = 0;
                writer.widen(Gap::around(&tag.name));
            }
            // A paragraph at the start of a cell does not break the row either.
            _ if self.cell_start == Some(writer.text.len()) => {}
            name => writer.widen(Gap::around(name)),
        }
        if matches!(&*tag.name, b"listing" | b"plaintext" | b"pre" | b"xmp") {
            self.preformatted = self.preformatted.saturating_add_signed(if tag.is_end { -1 } else { 1 });
        }
    }
}

impl MarkupVisitor for HtmlToText {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        let state = self.elements.advance(tag);
        self.in_title = tag.name == b"title" && state.is_some();
        if !self.elements.is_hidden() {
            self.lay_out(tag);
        }
        ControlFlow::Continue(state)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        match self.preformatted {
            _ if self.in_title || self.elements.is_hidden() => {}
            0 => self.writer.words(text),
            _ if self.writer.gap >= Gap::Line => self.writer.verbatim(text.trim_start_matches('\n')),
            _ => self.writer.verbatim(text),
        }
        ControlFlow::Continue(())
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
