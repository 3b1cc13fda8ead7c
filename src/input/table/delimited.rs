//! CSV and its kin. It is read from [`Lines`], which brings their numbers, their encoding and their limit.

use std::io;

use super::{Cell, Record, Records};
use crate::input::address;
use crate::input::lines::{LONGEST_LINE, Line, Lines};
use crate::input::list::is_remark;
use crate::input::names::{self, URL_NAMES};
use crate::model::Layout;

/// The likelier to be meant, where a line has several, the earlier.
pub const DELIMITERS: [char; 4] = ['\t', ';', ',', '|'];

/// A table's delimiter. One with a single column has none, so its URLs may hold commas.
#[derive(Clone, Copy)]
pub struct Dialect(Option<char>);

impl Dialect {
    /// Takes the `sep=;` line that Excel knows.
    pub fn stated(head: &mut Vec<Line>) -> Option<Dialect> {
        let delimiter = head.first()?.text.trim_matches('"').strip_prefix("sep=")?.parse().ok()?;
        head.remove(0);
        Some(Dialect(Some(delimiter)))
    }

    /// `None` for a plain list of URLs.
    pub fn guess(head: &[Line], is_named_table: bool, layout: &Layout) -> Option<Dialect> {
        let lines: Vec<_> = head
            .iter()
            .map(|line| line.text.as_str())
            .filter(|text| !is_remark(address::trim(text)))
            .collect();
        let has_url = |line: &str| line.split(DELIMITERS).any(address::is_url);
        let (above, rows) =
            lines.split_at(lines.iter().position(|line| has_url(line)).unwrap_or(lines.len()));
        let given = layout.columns.get("url").map(|name| names::plain(name));
        let names_url = |cell: &Cell| {
            let name = names::plain(&cell.text);
            URL_NAMES.contains(&name.as_str())
                || given.as_ref().is_some_and(|given| *given == name && !name.is_empty())
        };
        let delimited = || DELIMITERS.into_iter().map(|delimiter| Dialect(Some(delimiter)));

        let by_header =
            lines.iter().filter(|line| !has_url(line) && !line.starts_with('{')).find_map(|line| {
                delimited().find(|dialect| {
                    let cells = dialect.cells(line);
                    cells.len() > 1 && cells.iter().any(names_url)
                })
            });
        let alone = Dialect(None);
        let is_one_column = above.last().is_some_and(|line| alone.cells(line).iter().any(names_url));
        by_header
            .or(is_one_column.then_some(alone))
            .or_else(|| {
                delimited().find(|dialect| dialect.parts_most(rows, above.last().copied(), is_named_table))
            })
            .or_else(|| {
                delimited().find(|dialect| {
                    is_named_table
                        && rows.is_empty()
                        && above.iter().any(|line| dialect.cells(line).len() > 1)
                })
            })
            .or((is_named_table && !rows.is_empty()).then_some(alone))
    }

    /// Whether it parts a URL from other cells in most rows. Unless something says that this is a
    /// table, a comma after the start of a URL belongs to the URL.
    fn parts_most(self, rows: &[&str], header: Option<&str>, is_named_table: bool) -> bool {
        let width = header.map(|line| self.cells(line).len());
        let is_parted = |line: &&&str| {
            let cells = self.cells(line);
            let is_table = is_named_table || self.0 == Some('\t') || width == Some(cells.len());
            cells.len() > 1
                && cells.iter().any(Cell::is_url)
                && !line.starts_with('{')
                && (is_table || line.starts_with('"') || !cells[0].is_url())
        };
        let with_urls = rows.iter().filter(|line| line.split(DELIMITERS).any(address::is_url));
        rows.iter().filter(is_parted).count() * 2 > with_urls.count()
    }

    fn cells(self, line: &str) -> Vec<Cell> {
        let mut splitter = Splitter::new(self);
        splitter.feed(line);
        splitter.finish()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    Bare,
    Quoted,
    /// After a quote that either closes the cell or is the first of a pair.
    Closed,
}

struct Splitter {
    delimiter: Option<char>,
    cells: Vec<Cell>,
    text: String,
    place: Place,
    /// Whether text has followed a closing quote.
    has_stray_quote: bool,
}

impl Splitter {
    fn new(Dialect(delimiter): Dialect) -> Splitter {
        Splitter {
            delimiter,
            cells: Vec::new(),
            text: String::new(),
            place: Place::Start,
            has_stray_quote: false,
        }
    }

    fn feed(&mut self, text: &str) {
        for c in text.chars() {
            match (self.place, c) {
                (Place::Quoted, '"') => self.place = Place::Closed,
                (Place::Quoted, _) => self.text.push(c),
                _ if Some(c) == self.delimiter => self.end_cell(),
                (Place::Start, '"') => self.place = Place::Quoted,
                (Place::Start, ' ' | '\u{feff}') => {}
                (Place::Closed, '"') => {
                    self.text.push('"');
                    self.place = Place::Quoted;
                }
                (place, _) => {
                    self.has_stray_quote |= place == Place::Closed && c != ' ';
                    self.text.push(c);
                    self.place = Place::Bare;
                }
            }
        }
    }

    fn end_cell(&mut self) {
        self.cells.push(Cell { text: address::trim(&self.text).to_owned(), link: None });
        self.text.clear();
        self.place = Place::Start;
    }

    fn finish(mut self) -> Vec<Cell> {
        self.end_cell();
        self.cells
    }
}

pub struct Delimited {
    pub lines: Lines,
    pub dialect: Dialect,
}

impl Records for Delimited {
    const CAN_SHIFT: bool = true;

    fn next_record(&mut self) -> io::Result<Option<Record>> {
        let Some(Line { number, text, mut flaw }) = self.lines.next()? else { return Ok(None) };
        if is_remark(address::trim(&text)) {
            return Ok(Some(Record::default()));
        }
        // Such a quote takes in the rows after it, and nothing tells where they begin.
        let unclosed = || io::Error::other(format!("line {number} opens a quote that is not closed"));
        let (mut splitter, mut size) = (Splitter::new(self.dialect), text.len());
        splitter.feed(&text);
        while splitter.place == Place::Quoted && flaw.is_none() {
            let line = self.lines.next()?.ok_or_else(unclosed)?;
            (flaw, size) = (line.flaw, size + 1 + line.text.len());
            splitter.feed("\n");
            splitter.feed(&line.text);
            if size > LONGEST_LINE || splitter.has_stray_quote {
                return Err(unclosed());
            }
        }
        Ok(Some(Record { line: number, cells: splitter.finish(), flaw }))
    }

    fn would_wait(&self) -> bool {
        self.lines.would_wait()
    }
}
