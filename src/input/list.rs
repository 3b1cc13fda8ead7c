//! What every kind of list has in common: text, JSON, CSV and xlsx all yield [`ListEntry`]s.

use std::io;

use super::address;
use super::fields::Fields;
use super::lines::{Line, Lines};
use super::table::WholeTable;
use crate::model::Layout;

/// What may separate a table's cells. If several fit a list, the first one wins.
pub const DELIMITERS: [char; 4] = ['\t', ';', ',', '|'];

pub enum ListEntry {
    /// A table's row that holds no data.
    Blank,
    /// A URL, a JSON object, a comment or an empty line.
    Line(Line),
    /// A line number, and the row's values by name.
    Fields(u64, Fields),
}

pub trait List: Send {
    fn next_entry(&mut self) -> io::Result<Option<ListEntry>>;

    /// Whether the next entry has yet to arrive through a pipe.
    fn would_wait(&self) -> bool;

    fn is_workbook(&self) -> bool {
        false
    }

    /// All the rows as they stand in the file, if the list is a table. No entry may have been read.
    fn into_table(self: Box<Self>) -> Option<WholeTable> {
        None
    }
}

impl List for Lines {
    fn next_entry(&mut self) -> io::Result<Option<ListEntry>> {
        Ok(self.next()?.map(ListEntry::Line))
    }

    fn would_wait(&self) -> bool {
        self.would_wait_for_line()
    }
}

/// Whether a line is empty, or is a comment in every kind of list. `#12,a` is not: it may be a table's row.
pub fn is_blank_or_comment(text: &str) -> bool {
    let is_comment =
        |rest: &str| rest.starts_with([' ', '#']) || rest.starts_with("http") || !rest.contains(DELIMITERS);
    // A list that was copied from Markdown still has its code fences.
    text.is_empty()
        || text.starts_with("```")
        || text.starts_with("// ")
        || text.strip_prefix('#').is_some_and(is_comment)
}

/// The same for a list that `--url` takes values from, in which `#12` and `# 12,a` may be rows.
fn is_blank_or_comment_among_values(text: &str) -> bool {
    let is_remark =
        ["```", "// ", "# "].iter().any(|mark| text.starts_with(mark)) && !text.contains(DELIMITERS);
    text.is_empty() || is_remark
}

/// The test for the lines that a list with this layout skips.
pub fn skipped_lines(layout: &Layout) -> fn(&str) -> bool {
    if layout.is_templated() { is_blank_or_comment_among_values } else { is_blank_or_comment }
}

/// Whether a line is a URL, or has one between delimiters.
pub fn has_url(line: &str) -> bool {
    line.split(DELIMITERS).any(address::is_url)
}
