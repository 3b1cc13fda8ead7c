//! Which row is a table's header, and what each column means.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::row::{Cell, TableRow};
use crate::input::address;
use crate::input::fields::Fields;
use crate::input::lines::Line;
use crate::input::list::ListEntry;
use crate::input::names::{self, URL_NAMES};
use crate::model::Layout;

/// A column counts as one of URLs if it has more than this share of the URLs of the best column.
const MIN_URL_SHARE: f64 = 0.25;
/// Keeps the error for an unknown column short.
const MAX_LISTED_COLUMNS: usize = 30;

pub struct TableColumns {
    /// The header's cells, if there is one.
    header: Vec<String>,
    /// The key of each of the header's columns in `meta`.
    meta_keys: Vec<String>,
    /// The column of the URLs. There is none beside `--url`, where every cell is data.
    url: Option<usize>,
    /// The other fields and their columns.
    fields: BTreeMap<String, FieldColumn>,
}

struct FieldColumn {
    column: usize,
    /// Whether `--column` chose it. A value that does not fit is then an error, and not `meta`.
    is_given: bool,
}

impl TableColumns {
    /// Returns the columns, and the index in `head` of the first row of data.
    pub fn find(head: &[TableRow], layout: &Layout) -> Result<(TableColumns, usize), String> {
        if layout.is_templated() {
            return TableColumns::find_by_placeholders(head, layout);
        }
        let given = layout.columns.get("url").filter(|name| !name.is_empty());
        let wanted = given.map_or(URL_NAMES.map(Into::into).to_vec(), |name| vec![names::normalize(name)]);
        let (header_at, url) = match header_by_name(head, &wanted) {
            Some((at, url)) => (Some(at), url),
            None => {
                let url = match given {
                    Some(name) => column_called(name, &likely_names(head))?,
                    None => column_of_urls(head)?,
                };
                (header_above_urls(head, url), url)
            }
        };
        let header = header_at.map(|at| head[at].texts()).unwrap_or_default();
        let fields = choose_fields(&header, Some(url), layout)?;
        Ok((
            TableColumns { meta_keys: meta_keys(&header), header, url: Some(url), fields },
            header_at.map_or(0, |at| at + 1),
        ))
    }

    /// The header is the first row that has every name. If all are numbers, the table has no header.
    fn find_by_placeholders(head: &[TableRow], layout: &Layout) -> Result<(TableColumns, usize), String> {
        let width = head.iter().map(|row| row.cells.len()).max().unwrap_or_default();
        let is_number = |name: &&String| name.parse::<usize>().is_ok_and(|number| number <= width);
        let wanted: Vec<_> = layout.placeholders.iter().filter(|name| !is_number(name)).collect();
        let lacking = |row: &TableRow| {
            let cells = row.cells.iter().map(|cell| cell.text.as_str());
            wanted
                .iter()
                .filter(|name| names::column_of_placeholder(name, cells.clone()).is_none())
                .collect::<Vec<_>>()
        };
        // A title or a row of data may have the names too. Those tend to have a number, or nothing beside the name.
        let has_number = |row: &TableRow| row.cells.iter().any(|cell| cell.text.parse::<f64>().is_ok());
        let is_title = |row: &TableRow| row.cells.iter().skip(1).all(|cell| cell.text.is_empty());
        let best = head
            .iter()
            .enumerate()
            .min_by_key(|(_, row)| (lacking(row).len(), has_number(row), is_title(row)));
        let header_at = best.filter(|_| !wanted.is_empty()).map(|(at, _)| at);
        let header = header_at.map(|at| head[at].texts()).unwrap_or_default();
        if let Some(name) = header_at.and_then(|at| lacking(&head[at]).first().copied()) {
            let listed = header[..header.len().min(MAX_LISTED_COLUMNS)].join(", ");
            return Err(format!(
                "it has no column `{name}`, only {listed}; if it has no header, give the column's number, as in {{{{1}}}}"
            ));
        }
        let fields = choose_fields(&header, None, layout)?;
        Ok((
            TableColumns { meta_keys: meta_keys(&header), header, url: None, fields },
            header_at.map_or(0, |at| at + 1),
        ))
    }

    pub fn entry(&self, row: TableRow, can_shift: bool) -> ListEntry {
        let width = self.header.len();
        // Files that were joined repeat their header.
        let is_header = width > usize::from(self.url.is_none())
            && row.cells.iter().map(|cell| &cell.text).eq(&self.header);
        let is_comment = self.url.is_some() && row.filled() == 1 && row.cells[0].address().starts_with("# ");
        if row.error.is_none() && row.filled() == 0 || is_header || is_comment {
            return ListEntry::Blank;
        }
        let mut error = row.error;
        if can_shift && width > 0 && row.cells.iter().skip(width).any(|cell| !cell.text.is_empty()) {
            error.get_or_insert(format!(
                "the row has more cells than the header's {width}; quote any cell that holds the delimiter"
            ));
        }
        if error.is_some() {
            let url = self
                .url
                .and_then(|url| row.cells.get(url))
                .map(Cell::address)
                .filter(|url| address::is_url(url));
            let text = url.map_or_else(|| format!("row {}", row.line), str::to_owned);
            return ListEntry::Line(Line { number: row.line, text, error });
        }
        ListEntry::Fields(row.line, self.fields_of(&row.cells))
    }

    fn fields_of(&self, cells: &[Cell]) -> Fields {
        let mut fields = Fields::default();
        let empty = Cell::default();
        for column in 0..cells.len().max(self.header.len()) {
            let cell = cells.get(column).unwrap_or(&empty);
            let name = self.header.get(column).filter(|name| !name.is_empty());
            let mut is_meta = name.is_some() || !cell.text.is_empty();
            if Some(column) == self.url {
                if !cell.address().is_empty() {
                    fields.set("url", cell.address());
                }
                // A link's label is data, unless the column is there for its links alone.
                is_meta = cell.link.is_some()
                    && !address::is_url(&cell.text)
                    && name.is_some_and(|name| !names::is_url_name(name));
            }
            for (field, choice) in self.fields.iter().filter(|(_, choice)| choice.column == column) {
                is_meta = !cell.text.is_empty() && !choice.is_given && !names::fits(field, &cell.text);
                if !is_meta && !cell.text.is_empty() {
                    fields.set(field, &cell.text);
                }
            }
            is_meta |= self.url.is_none();
            match self.meta_keys.get(column) {
                Some(key) if is_meta => fields.set_meta(key, &cell.text),
                None if is_meta => fields.set_meta(&numbered_key(column), &cell.text),
                _ => {}
            }
        }
        fields
    }
}

/// Finds the header by the name of its URL column, and returns the index of each.
///
/// If several rows above the data have such a name, the fullest is the header and the others are titles.
fn header_by_name(head: &[TableRow], url_names: &[String]) -> Option<(usize, usize)> {
    let has_urls = head.iter().any(TableRow::has_url);
    let candidates = head.iter().enumerate().filter(|(_, row)| !row.has_url()).filter_map(|(at, row)| {
        let names: Vec<_> = row.cells.iter().map(|cell| names::normalize(&cell.text)).collect();
        let rank = url_names.iter().position(|name| names.contains(name))?;
        let url = names.iter().position(|name| *name == url_names[rank])?;
        let is_data =
            |above: &TableRow| above.has_url_at(url) && (url == 0 || above.filled() >= row.filled());
        let is_title = row.filled() == 1 && has_urls && !head[at..].iter().any(|below| below.has_url_at(url));
        (!is_title && !head[..at].iter().any(is_data)).then_some((Reverse(row.filled()), rank, at, url))
    });
    candidates.min().map(|(_, _, at, url)| (at, url))
}

/// Finds a header that has no known name. Of the rows above the URLs that have a word in the URL column,
/// it is the one with the most non-empty cells.
fn header_above_urls(head: &[TableRow], url: usize) -> Option<usize> {
    let above = head.iter().take_while(|row| !row.has_url_at(url)).enumerate();
    let is_name = |cell: &Cell| cell.text.contains(char::is_alphabetic) && !cell.text.contains(['/', '@']);
    let named = above.filter(|(_, row)| row.cells.get(url).is_some_and(is_name));
    named.min_by_key(|(_, row)| Reverse(row.filled())).map(|(at, _)| at)
}

/// The one column that holds URLs. Prefers cells with a scheme, since the others may be file names.
fn column_of_urls(head: &[TableRow]) -> Result<usize, String> {
    let columns_with = |is_url: fn(&Cell) -> bool| {
        let mut counts = BTreeMap::<usize, usize>::new();
        let cells = head.iter().flat_map(|row| row.cells.iter().enumerate());
        for (column, _) in cells.filter(|(_, cell)| is_url(cell)) {
            *counts.entry(column).or_default() += 1;
        }
        let best = counts.values().copied().max().unwrap_or_default();
        counts.retain(|_, count| *count as f64 > best as f64 * MIN_URL_SHARE);
        counts.into_keys().collect::<Vec<_>>()
    };
    let whole = columns_with(|cell| address::has_scheme(cell.address()));
    let columns = if whole.is_empty() { columns_with(Cell::is_url) } else { whole };
    match columns[..] {
        [] if head.is_empty() => Ok(0),
        [] => {
            Err("no column holds URLs or is called `url` or `link`; name one with --column url=NAME".into())
        }
        [column] => Ok(column),
        [first, second, ..] => {
            let header = header_above_urls(head, first).map(|at| head[at].texts()).unwrap_or_default();
            let [first, second] =
                [first, second].map(|at| header.get(at).cloned().unwrap_or((at + 1).to_string()));
            Err(format!(
                "the columns `{first}` and `{second}` both hold URLs; choose one, as in --column 'url={first}'"
            ))
        }
    }
}

/// The columns of the fields other than `url`: first those that `--column` gives, then those known by name.
fn choose_fields(
    header: &[String],
    url: Option<usize>,
    layout: &Layout,
) -> Result<BTreeMap<String, FieldColumn>, String> {
    let mut fields = BTreeMap::new();
    for (field, name) in layout.columns.iter().filter(|(field, name)| *field != "url" && !name.is_empty()) {
        fields.insert(field.clone(), FieldColumn { column: column_called(name, header)?, is_given: true });
    }
    for (column, name) in header.iter().enumerate().filter(|(column, _)| Some(*column) != url) {
        let automatic =
            if url.is_some() { names::automatic_field } else { names::automatic_field_beside_template };
        let Some(field) = automatic(name) else { continue };
        if layout.columns.contains_key(field) || fields.values().any(|choice| choice.column == column) {
            continue;
        }
        if field == "url"
            || fields.insert(field.to_owned(), FieldColumn { column, is_given: false }).is_some()
        {
            return Err(format!(
                "two columns are called `{field}`; choose one, as in --column {field}={}",
                column + 1
            ));
        }
    }
    Ok(fields)
}

/// The column with this name, or else with this number.
fn column_called(name: &str, header: &[String]) -> Result<usize, String> {
    let normalized = names::normalize(name);
    let exact = header.iter().position(|cell| cell == name);
    let similar =
        header.iter().position(|cell| !normalized.is_empty() && names::normalize(cell) == normalized);
    let index = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    let by_number = index.filter(|&index| header.is_empty() || index < header.len());
    exact.or(similar).or(by_number).ok_or_else(|| match &header[..header.len().min(MAX_LISTED_COLUMNS)] {
        [] => format!("it has no header, so it has no column `{name}`; give the column's number"),
        listed => format!("it has no column `{name}`, only {}", listed.join(", ")),
    })
}

/// The likely column names: of the rows above the first URL, the one with the most non-empty cells.
fn likely_names(head: &[TableRow]) -> Vec<String> {
    let above = head.iter().take_while(|row| !row.has_url());
    above.min_by_key(|row| Reverse(row.filled())).map(TableRow::texts).unwrap_or_default()
}

/// A column with no name, or with the name of an earlier one, is told apart by its number.
fn meta_keys(header: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    let key = |(column, name): (usize, &String)| match name.as_str() {
        "" => numbered_key(column),
        _ if seen.insert(name.clone()) => name.clone(),
        _ => format!("{name} ({})", numbered_key(column)),
    };
    header.iter().enumerate().map(key).collect()
}

fn numbered_key(column: usize) -> String {
    format!("column {}", column + 1)
}
