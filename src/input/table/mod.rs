//! Lists with columns: CSV, TSV and xlsx.

mod columns;
mod csv;
mod formats;
mod row;
mod workbook;

use std::{io, vec};

use self::columns::TableColumns;
use self::csv::{CsvDialect, CsvReader};
use self::row::TableReader;
pub use self::row::{Cell, MAX_HEAD_ROWS, TableRow};
use super::bytes::ByteStream;
use super::lines::{Line, Lines};
use super::list::{List, ListEntry, skipped_lines};
use crate::model::Layout;

/// Reads text as a table if it looks like one, and else line by line. `head` was already read from `lines`.
pub fn of_text(
    mut lines: Lines,
    mut head: Vec<Line>,
    is_named_csv: bool,
    layout: &Layout,
) -> io::Result<Box<dyn List>> {
    let dialect = CsvDialect::take_stated(&mut head).or_else(|| match layout.is_templated() {
        true => Some(CsvDialect::guess_by_names(&head, &layout.placeholders)),
        false => CsvDialect::guess(&head, is_named_csv, layout),
    });
    lines.put_back(head);
    let Some(dialect) = dialect else { return Ok(Box::new(lines)) };
    open(CsvReader { lines, dialect, is_skipped: skipped_lines(layout) }, layout, TableStyle::Text(dialect.0))
}

pub fn of_workbook(bytes: ByteStream, layout: &Layout) -> io::Result<Box<dyn List>> {
    let reader = workbook::open(bytes, layout)?;
    let style = TableStyle::Workbook(reader.name.clone());
    open(reader, layout, style)
}

fn open(
    mut reader: impl TableReader + 'static,
    layout: &Layout,
    style: TableStyle,
) -> io::Result<Box<dyn List>> {
    let mut above = reader.head(|row| layout.is_templated() || row.has_url())?;
    let filled: Vec<_> = above.iter().filter(|row| row.filled() > 0).cloned().collect();
    let (columns, first_data_row) = TableColumns::find(&filled, layout).map_err(io::Error::other)?;
    let header_line = first_data_row.checked_sub(1).map_or(0, |at| filled[at].line);
    let head = above.split_off(above.partition_point(|row| row.line <= header_line)).into_iter();
    Ok(Box::new(TableList { columns, above, head, reader, style }))
}

/// How a table is saved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TableStyle {
    /// With this delimiter, unless it has one column.
    Text(Option<char>),
    /// As the sheet of this name.
    Workbook(String),
}

/// A table as it stands in its file.
pub struct WholeTable {
    pub style: TableStyle,
    /// The header, if there is one, and the rows above it.
    pub above: Vec<TableRow>,
    /// Each further row, with what an import makes of it.
    pub rows: Box<dyn Iterator<Item = io::Result<(TableRow, ListEntry)>> + Send>,
}

struct TableList<R> {
    columns: TableColumns,
    above: Vec<TableRow>,
    /// The rows of data that were read to find the columns. They come before the reader's.
    head: vec::IntoIter<TableRow>,
    reader: R,
    style: TableStyle,
}

impl<R: TableReader> TableList<R> {
    fn next_row(&mut self) -> io::Result<Option<TableRow>> {
        self.head.next().map_or_else(|| self.reader.next_row(), |row| Ok(Some(row)))
    }
}

impl<R: TableReader + 'static> List for TableList<R> {
    fn next_entry(&mut self) -> io::Result<Option<ListEntry>> {
        Ok(self.next_row()?.map(|row| self.columns.entry(row, R::CAN_SHIFT)))
    }

    fn would_wait(&self) -> bool {
        self.head.len() == 0 && self.reader.would_wait()
    }

    fn is_workbook(&self) -> bool {
        matches!(self.style, TableStyle::Workbook(_))
    }

    fn into_table(mut self: Box<Self>) -> Option<WholeTable> {
        let (style, above) = (self.style.clone(), std::mem::take(&mut self.above));
        let rows = std::iter::from_fn(move || {
            let row = self.next_row().transpose()?;
            Some(row.map(|row| (row.clone(), self.columns.entry(row, R::CAN_SHIFT))))
        });
        Some(WholeTable { style, above, rows: Box::new(rows) })
    }
}
