//! Which row is a table's header, and what each column means.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::{Cell, Record};
use crate::input::address;
use crate::input::fields::Fields;
use crate::input::lines::Line;
use crate::input::list::Entry;
use crate::input::names::{self, URL_NAMES};
use crate::model::Layout;

pub struct Columns {
    /// The header's cells, if there is one.
    header: Vec<String>,
    /// What `meta` calls each of the header's columns, all different.
    keys: Vec<String>,
    url: usize,
    /// The other fields and their columns.
    fields: BTreeMap<String, Choice>,
}

struct Choice {
    column: usize,
    /// Whether `--column` chose it, so that a value that does not fit is a mistake, not `meta`.
    is_given: bool,
}

impl Columns {
    /// The columns, and the place in `head` of the first row of data.
    pub(super) fn find(head: &[Record], layout: &Layout) -> Result<(Columns, usize), String> {
        let given = layout.columns.get("url").filter(|name| !name.is_empty());
        let wanted = given.map_or(URL_NAMES.map(Into::into).to_vec(), |name| vec![names::plain(name)]);
        let (header_at, url) = match named_header(head, &wanted) {
            Some((at, url)) => (Some(at), url),
            None => {
                let url = match given {
                    Some(name) => column_called(name, &widest_names(head))?,
                    None => column_of_urls(head)?,
                };
                (unnamed_header(head, url), url)
            }
        };
        let header = header_at.map(|at| texts(&head[at])).unwrap_or_default();
        let fields = choose_fields(&header, url, layout)?;
        Ok((Columns { keys: keys(&header), header, url, fields }, header_at.map_or(0, |at| at + 1)))
    }

    pub(super) fn entry(&self, record: Record, can_shift: bool) -> Entry {
        let width = self.header.len();
        // Files that were joined repeat their header.
        let is_header = width > 0 && record.cells.iter().map(|cell| &cell.text).eq(&self.header);
        let is_comment = record.filled() == 1 && record.cells[0].address().starts_with("# ");
        if record.filled() == 0 || is_header || is_comment {
            return Entry::Blank;
        }
        let is_shifted =
            can_shift && width > 0 && record.cells.iter().skip(width).any(|cell| !cell.text.is_empty());
        let shifted = || {
            format!(
                "the row has more cells than the header's {width}; quote any cell that holds the delimiter"
            )
        };
        if let Some(flaw) = record.flaw.or_else(|| is_shifted.then(shifted)) {
            let url = record.cells.get(self.url).map(Cell::address).filter(|url| address::is_url(url));
            let text = url.map_or_else(|| format!("row {}", record.line), str::to_owned);
            return Entry::Line(Line { number: record.line, text, flaw: Some(flaw) });
        }
        Entry::Fields(record.line, self.fields_of(&record.cells))
    }

    fn fields_of(&self, cells: &[Cell]) -> Fields {
        let (mut fields, empty) = (Fields::default(), Cell::default());
        for column in 0..cells.len().max(self.header.len()) {
            let cell = cells.get(column).unwrap_or(&empty);
            let name = self.header.get(column).filter(|name| !name.is_empty());
            let mut is_meta = name.is_some() || !cell.text.is_empty();
            if column == self.url {
                if !cell.address().is_empty() {
                    fields.set("url", cell.address());
                }
                // A link's label is data, unless the column is there for its links alone.
                is_meta = cell.link.is_some()
                    && !address::is_url(&cell.text)
                    && name.is_some_and(|name| !URL_NAMES.contains(&names::plain(name).as_str()));
            }
            for (field, choice) in self.fields.iter().filter(|(_, choice)| choice.column == column) {
                is_meta = !cell.text.is_empty() && !choice.is_given && !names::fits(field, &cell.text);
                if !is_meta && !cell.text.is_empty() {
                    fields.set(field, &cell.text);
                }
            }
            match self.keys.get(column) {
                Some(key) if is_meta => fields.set_meta(key, &cell.text),
                None if is_meta => fields.set_meta(&numbered(column), &cell.text),
                _ => {}
            }
        }
        fields
    }
}

/// The fullest row above the data with one of these names, and that name's column. The others are titles.
fn named_header(head: &[Record], wanted: &[String]) -> Option<(usize, usize)> {
    let has_urls = head.iter().any(Record::has_url);
    let candidates =
        head.iter().enumerate().filter(|(_, record)| !record.has_url()).filter_map(|(at, record)| {
            let names: Vec<_> = record.cells.iter().map(|cell| names::plain(&cell.text)).collect();
            let (rank, url) = (wanted.iter().enumerate())
                .find_map(|(rank, wanted)| Some((rank, names.iter().position(|name| name == wanted)?)))?;
            let is_data =
                |above: &Record| above.has_url_at(url) && (url == 0 || above.filled() >= record.filled());
            let is_title =
                record.filled() == 1 && has_urls && !head[at..].iter().any(|below| below.has_url_at(url));
            (!is_title && !head[..at].iter().any(is_data)).then_some((
                Reverse(record.filled()),
                rank,
                at,
                url,
            ))
        });
    candidates.min().map(|(_, _, at, url)| (at, url))
}

/// The first of the fullest rows above the URLs, if it reads like names.
fn unnamed_header(head: &[Record], url: usize) -> Option<usize> {
    let above = head.iter().take_while(|record| !record.has_url_at(url)).enumerate();
    let is_name = |cell: &Cell| cell.text.contains(char::is_alphabetic) && !cell.text.contains(['/', '@']);
    let named = above.filter(|(_, record)| record.cells.get(url).is_some_and(is_name));
    named.min_by_key(|(_, record)| Reverse(record.filled())).map(|(at, _)| at)
}

/// The one column that holds URLs. Whole ones outrank what may be a domain or a file's name.
fn column_of_urls(head: &[Record]) -> Result<usize, String> {
    let columns_with = |is_url: fn(&Cell) -> bool| {
        let mut counts = BTreeMap::<usize, usize>::new();
        let cells = head.iter().flat_map(|record| record.cells.iter().enumerate());
        cells
            .filter(|(_, cell)| is_url(cell))
            .for_each(|(column, _)| *counts.entry(column).or_default() += 1);
        let most = counts.values().copied().max().unwrap_or_default();
        counts.into_iter().filter(|(_, count)| count * 4 > most).map(|(column, _)| column).collect::<Vec<_>>()
    };
    let whole = columns_with(|cell| address::has_scheme(cell.address()));
    let columns = if whole.is_empty() { columns_with(Cell::is_url) } else { whole };
    match columns[..] {
        [] if head.is_empty() => Ok(0),
        [] => {
            Err("no column is called `url` or `link`, or holds URLs; name one with --column url=NAME"
                .to_owned())
        }
        [column] => Ok(column),
        [first, second, ..] => {
            let header = unnamed_header(head, first).map(|at| texts(&head[at])).unwrap_or_default();
            let [first, second] =
                [first, second].map(|at| header.get(at).cloned().unwrap_or((at + 1).to_string()));
            Err(format!(
                "the columns `{first}` and `{second}` both hold URLs; choose one, as in --column 'url={first}'"
            ))
        }
    }
}

fn choose_fields(header: &[String], url: usize, layout: &Layout) -> Result<BTreeMap<String, Choice>, String> {
    let mut fields = BTreeMap::new();
    for (field, name) in layout.columns.iter().filter(|(field, name)| *field != "url" && !name.is_empty()) {
        fields.insert(field.clone(), Choice { column: column_called(name, header)?, is_given: true });
    }
    for (column, name) in header.iter().enumerate().filter(|(column, _)| *column != url) {
        let Some(field) = names::field(&names::plain(name)) else { continue };
        if layout.columns.contains_key(field) || fields.values().any(|choice| choice.column == column) {
            continue;
        }
        if field == "url" || fields.insert(field.to_owned(), Choice { column, is_given: false }).is_some() {
            return Err(format!(
                "two columns are called `{field}`; choose one, as in --column {field}={}",
                column + 1
            ));
        }
    }
    Ok(fields)
}

/// The column with this name, or else this number.
fn column_called(name: &str, header: &[String]) -> Result<usize, String> {
    let plain = names::plain(name);
    (header.iter().position(|cell| cell == name))
        .or_else(|| header.iter().position(|cell| !plain.is_empty() && names::plain(cell) == plain))
        .or_else(|| {
            name.parse::<usize>().ok()?.checked_sub(1).filter(|&at| header.is_empty() || at < header.len())
        })
        .ok_or_else(|| match header {
            [] => format!("it has no header, so no column `{name}`; give the column's number"),
            _ => format!("it has no column `{name}`, only {}", header[..header.len().min(30)].join(", ")),
        })
}

fn widest_names(head: &[Record]) -> Vec<String> {
    let above = head.iter().take_while(|record| !record.has_url());
    above.min_by_key(|record| Reverse(record.filled())).map(texts).unwrap_or_default()
}

fn texts(record: &Record) -> Vec<String> {
    record.cells.iter().map(|cell| cell.text.clone()).collect()
}

fn keys(header: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    let key = |(column, name): (usize, &String)| match name.as_str() {
        "" => numbered(column),
        _ if seen.insert(name.clone()) => name.clone(),
        _ => format!("{name} ({})", numbered(column)),
    };
    header.iter().enumerate().map(key).collect()
}

fn numbered(column: usize) -> String {
    format!("column {}", column + 1)
}
