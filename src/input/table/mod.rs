//! Lists with columns: CSV, TSV and xlsx.

mod columns;
mod delimited;
mod workbook;

use std::collections::VecDeque;
use std::io;

use self::columns::Columns;
pub use self::delimited::DELIMITERS;
use self::delimited::{Delimited, Dialect};
use super::address;
use super::bytes::Bytes;
use super::lines::{LONGEST_LINE, Line, Lines};
use super::list::{Entry, List};
use crate::model::Layout;

/// How many rows may pass before the header, and show which column has the URLs.
pub const HEAD_ROWS: usize = 100;

#[derive(Clone, Default)]
struct Cell {
    text: String,
    /// Where a workbook's cell leads.
    link: Option<String>,
}

impl Cell {
    /// A whole URL that one can read outranks the link behind it, which an edit often leaves stale.
    fn address(&self) -> &str {
        let is_whole =
            address::has_scheme(&self.text) && !self.text.ends_with('…') && !self.text.ends_with("...");
        self.link.as_deref().filter(|_| !is_whole).unwrap_or(&self.text)
    }

    fn is_url(&self) -> bool {
        address::is_url(self.address())
    }
}

#[derive(Default)]
struct Record {
    line: u64,
    cells: Vec<Cell>,
    flaw: Option<String>,
}

impl Record {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.address().is_empty()).count()
    }

    fn has_url(&self) -> bool {
        self.cells.iter().any(Cell::is_url)
    }

    fn has_url_at(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(Cell::is_url)
    }

    fn size(&self) -> usize {
        self.cells.iter().map(|cell| 1 + cell.text.len() + cell.link.as_ref().map_or(0, String::len)).sum()
    }
}

trait Records: Send {
    /// Whether a stray delimiter can shift a row's cells.
    const CAN_SHIFT: bool;

    fn next_record(&mut self) -> io::Result<Option<Record>>;

    fn would_wait(&self) -> bool;

    /// The first records that are not empty.
    fn head(&mut self) -> io::Result<Vec<Record>> {
        let (mut head, mut size, mut has_url) = (Vec::new(), 0, false);
        while head.len() < HEAD_ROWS && size < LONGEST_LINE && !(has_url && self.would_wait()) {
            let Some(record) = self.next_record()? else { break };
            if record.filled() > 0 {
                (size, has_url) = (size + record.size(), has_url || record.has_url());
                head.push(record);
            }
        }
        Ok(head)
    }
}

struct Table<R> {
    columns: Columns,
    /// The rows that were read to find the columns.
    first: VecDeque<Record>,
    rest: R,
}

impl<R: Records + 'static> Table<R> {
    fn open(mut records: R, layout: &Layout) -> io::Result<Box<dyn List>> {
        let head = records.head()?;
        let (columns, start) = Columns::find(&head, layout).map_err(io::Error::other)?;
        Ok(Box::new(Table { columns, first: head.into_iter().skip(start).collect(), rest: records }))
    }
}

impl<R: Records> List for Table<R> {
    fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        let record = self.first.pop_front().map_or_else(|| self.rest.next_record(), |first| Ok(Some(first)));
        Ok(record?.map(|record| self.columns.entry(record, R::CAN_SHIFT)))
    }

    fn would_wait(&self) -> bool {
        self.first.is_empty() && self.rest.would_wait()
    }
}

/// A table, or else the lines as they are. `head` holds those that have been read.
pub fn of_text(
    mut lines: Lines,
    mut head: Vec<Line>,
    is_named_table: bool,
    layout: &Layout,
) -> io::Result<Box<dyn List>> {
    let dialect = Dialect::stated(&mut head).or_else(|| Dialect::guess(&head, is_named_table, layout));
    lines.put_back(head);
    match dialect {
        Some(dialect) => Table::open(Delimited { lines, dialect }, layout),
        None => Ok(Box::new(lines)),
    }
}

pub fn of_workbook(bytes: Bytes, layout: &Layout) -> io::Result<Box<dyn List>> {
    Table::open(workbook::open(bytes, layout.sheet.as_deref())?, layout)
}
