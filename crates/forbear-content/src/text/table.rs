//! Counts a table's columns as its cells stream by, so that each value stays under its heading.

use crate::markup::{self, Tag};

/// Spans count only within this many columns. Each costs a tab in every row, and the page chooses them.
const MAX_SPANNED_COLUMNS: usize = 128;

#[derive(Default)]
pub(super) struct Columns {
    /// For each column, how many rows a cell covers, from this one on.
    covered: Vec<u64>,
    /// The column of the row's latest cell.
    current: Option<usize>,
}

impl Columns {
    /// Places a cell, and returns how many columns it lies after the cell before it, or the row's start.
    pub(super) fn place(&mut self, cell: &Tag) -> usize {
        let mut column = self.current.map_or(0, |current| current + 1);
        while self.covered.get(column).is_some_and(|&rows| rows > 0) {
            column += 1;
        }
        let span = |name| markup::integer(cell.attribute(name)?).and_then(|span| u64::try_from(span).ok());
        let columns = span("colspan").unwrap_or(1).clamp(1, MAX_SPANNED_COLUMNS as u64) as usize;
        let rows = span("rowspan").map_or(1, |rows| if rows == 0 { u64::MAX } else { rows });
        let end = (column + columns).min(MAX_SPANNED_COLUMNS);
        self.covered.resize(self.covered.len().max(end), 0);
        self.covered[column.min(end)..end].fill(rows);
        column - self.current.replace(column).unwrap_or(0)
    }

    pub(super) fn is_in_row(&self) -> bool {
        self.current.is_some()
    }

    pub(super) fn end_row(&mut self) {
        if self.current.take().is_some() {
            self.covered.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
        }
    }
}
