//! Lists with columns: CSV, TSV and xlsx.

mod columns;
mod csv;
mod row;
mod workbook;

use std::{io, vec};

use self::columns::TableColumns;
use self::csv::{CsvDialect, CsvReader};
pub use self::row::MAX_HEAD_ROWS;
use self::row::{TableReader, TableRow};
use super::bytes::ByteStream;
use super::lines::{Line, Lines};
use super::list::{List, ListEntry};
use crate::model::Layout;

/// Reads text as a table if it looks like one, and else line by line. `head` was already read from `lines`.
pub fn of_text(
    mut lines: Lines,
    mut head: Vec<Line>,
    is_named_csv: bool,
    layout: &Layout,
) -> io::Result<Box<dyn List>> {
    let dialect =
        CsvDialect::take_stated(&mut head).or_else(|| CsvDialect::guess(&head, is_named_csv, layout));
    lines.put_back(head);
    match dialect {
        Some(dialect) => open(CsvReader { lines, dialect }, layout, false),
        None => Ok(Box::new(lines)),
    }
}

pub fn of_workbook(bytes: ByteStream, layout: &Layout) -> io::Result<Box<dyn List>> {
    open(workbook::open(bytes, layout.sheet.as_deref())?, layout, true)
}

fn open(
    mut reader: impl TableReader + 'static,
    layout: &Layout,
    is_workbook: bool,
) -> io::Result<Box<dyn List>> {
    let mut head = reader.head()?;
    let (columns, first_data_row) = TableColumns::find(&head, layout).map_err(io::Error::other)?;
    Ok(Box::new(TableList { columns, head: head.split_off(first_data_row).into_iter(), reader, is_workbook }))
}

struct TableList<R> {
    columns: TableColumns,
    /// The rows of data that were read to find the columns. They come before the reader's.
    head: vec::IntoIter<TableRow>,
    reader: R,
    is_workbook: bool,
}

impl<R: TableReader> List for TableList<R> {
    fn next_entry(&mut self) -> io::Result<Option<ListEntry>> {
        let row = match self.head.next() {
            None => self.reader.next_row()?,
            row => row,
        };
        Ok(row.map(|row| self.columns.entry(row, R::CAN_SHIFT)))
    }

    fn would_wait(&self) -> bool {
        self.head.len() == 0 && self.reader.would_wait()
    }

    fn is_workbook(&self) -> bool {
        self.is_workbook
    }
}
