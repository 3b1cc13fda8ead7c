//! A table's rows and cells, as both the CSV reader and the xlsx reader give them.

use std::io;
use std::sync::Arc;

use crate::input::address;
use crate::input::lines::MAX_LINE_BYTES;

/// How many rows are searched for the header, and for the column that has the URLs.
pub const MAX_HEAD_ROWS: usize = 100;

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    /// The target of a workbook cell's hyperlink.
    pub link: Option<String>,
    /// The text with the white space around it, if it has any.
    pub untrimmed: Option<String>,
    /// A workbook cell's truth value.
    #[cfg_attr(not(feature = "xlsx"), allow(dead_code))]
    pub flag: Option<bool>,
    /// A workbook cell's number and its format, if formats are read. The text is then the number as it is displayed.
    pub number: Option<(f64, Arc<str>)>,
}

impl Cell {
    pub fn of(text: &str) -> Cell {
        let trimmed = address::trim(text);
        Cell {
            text: trimmed.to_owned(),
            untrimmed: (trimmed.len() < text.len()).then(|| text.to_owned()),
            ..Cell::default()
        }
    }

    /// The link, unless the cell shows a whole URL itself: editing such a cell often leaves its link stale.
    pub fn address(&self) -> &str {
        let is_whole =
            address::has_scheme(&self.text) && !self.text.ends_with('…') && !self.text.ends_with("...");
        self.link.as_deref().filter(|_| !is_whole).unwrap_or(&self.text)
    }

    pub fn is_url(&self) -> bool {
        address::is_url(self.address())
    }

    pub fn size(&self) -> usize {
        self.text.len() + self.link.as_ref().map_or(0, String::len)
    }
}

#[derive(Clone, Default)]
pub struct TableRow {
    pub line: u64,
    pub cells: Vec<Cell>,
    /// Why the row cannot be used.
    pub error: Option<String>,
    /// The text of a line that is a comment.
    pub comment: Option<String>,
}

impl TableRow {
    /// How many cells are not empty.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.address().is_empty()).count()
    }

    pub fn has_url(&self) -> bool {
        self.cells.iter().any(Cell::is_url)
    }

    pub fn has_url_at(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(Cell::is_url)
    }

    pub fn texts(&self) -> Vec<String> {
        self.cells.iter().map(|cell| cell.text.clone()).collect()
    }
}

pub trait TableReader: Send {
    /// Whether a stray delimiter can shift a row's cells.
    const CAN_SHIFT: bool;

    fn next_row(&mut self) -> io::Result<Option<TableRow>>;

    /// Whether the next row has yet to arrive through a pipe.
    fn would_wait(&self) -> bool;

    /// Reads the first rows. `is_data` says whether a row is enough to go on with, if more would mean waiting.
    fn head(&mut self, is_data: impl Fn(&TableRow) -> bool) -> io::Result<Vec<TableRow>> {
        let (mut head, mut filled, mut bytes, mut has_data) = (Vec::new(), 0, 0, false);
        while filled < MAX_HEAD_ROWS && bytes < MAX_LINE_BYTES && !(has_data && self.would_wait()) {
            let Some(row) = self.next_row()? else { break };
            bytes += 1
                + row.cells.len()
                + row.cells.iter().map(Cell::size).sum::<usize>()
                + row.comment.as_ref().map_or(0, String::len);
            filled += usize::from(row.filled() > 0);
            has_data = has_data || is_data(&row);
            head.push(row);
        }
        Ok(head)
    }
}
