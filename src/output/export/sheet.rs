//! The format `sheet`: the user's own table, row for row, with the fields and the outcome as new columns.

use std::collections::HashSet;
use std::path::Path;

use forbear_common::error::{Context, Result};
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::json;

use super::columns::{OwnColumns, RecordColumns, distinct};
use super::csv::{CsvWriter, cell_of, safe_cell};
#[cfg(feature = "xlsx")]
use super::table::xlsx::WorkbookWriter;
use super::table::{CANNOT_SPOOL, Value, flatten, scratch_database};
use super::{ExportCursor, ExportFormat};
use crate::input::{Cell, Sheet, SheetRow, TableStyle};
use crate::model::StoredItem;
use crate::output::JobView;

const OUTCOME: [&str; 3] = ["state", "reason", "detail"];
const NO_ITEM: &str = "the row repeats one of another input";

/// What is known of the table after a first reading.
struct Outline {
    width: usize,
    header: Vec<String>,
    has_decimal_comma: bool,
}

/// The new cells of each row, as a JSON list, by the row's line and by its keys.
struct Results(Connection);

pub async fn write(mut cursor: ExportCursor<'_>, sheet: &Sheet, path: &Path) -> Result<()> {
    let fields = RecordColumns::of(cursor.again()).await?.fields;
    let results = Results(scratch_database(
        "CREATE TABLE lines (line INTEGER PRIMARY KEY, cells TEXT); CREATE TABLE keys (key INTEGER PRIMARY KEY, line INTEGER)",
    )?);
    while let Some(item) = cursor.next_item().await? {
        if item.parent.is_none() && item.file.as_ref() == Some(&sheet.name) {
            results
                .add(item.position.line, &new_cells(&item, &fields, cursor.view))
                .context(|| CANNOT_SPOOL)?;
        }
    }
    let outline = Outline::of(sheet, &results)?;
    let mut taken: HashSet<_> = outline.header.iter().map(|name| name.to_lowercase()).collect();
    let outcome = distinct(OUTCOME.map(str::to_owned).into_iter(), "forbear.", &mut taken);
    let names = [distinct(fields.names("fields"), "fields.", &mut taken), outcome].concat();
    let unknown = [vec!["null".to_owned(); names.len() - 1], vec![json!(NO_ITEM).to_string()]].concat();

    let (style, rows) = sheet.read()?;
    let rows = rows.map(|row| {
        let row = row?;
        let added = match row.keys {
            _ if row.is_header => names.iter().map(|name| json!(name).to_string()).collect(),
            Some(keys) => {
                results.find(row.line, keys).context(|| CANNOT_SPOOL)?.unwrap_or_else(|| unknown.clone())
            }
            None => Vec::new(),
        };
        Ok((row, added))
    });
    match ExportFormat::of(path) {
        #[cfg(feature = "xlsx")]
        Ok(ExportFormat::Xlsx) => write_workbook(rows, &style, &outline, path),
        _ => write_text(rows, &style, &outline, path),
    }
}

/// The fields and the outcome of an item, each as JSON.
fn new_cells(item: &StoredItem, fields: &OwnColumns, view: &JobView<'_>) -> Vec<String> {
    let mut detail = item.detail.iter().chain(&item.findings.warnings).cloned().collect::<Vec<_>>();
    detail.extend(
        view.is_too_stale(item)
            .then(|| "the document is over --max-stale, so its fields are withheld".to_owned()),
    );
    let outcome = [json!(item.outcome.state), json!(item.outcome.reason), json!(detail.join("; "))];
    fields
        .values(flatten(view.fields_of(item)))
        .into_iter()
        .chain(outcome.map(|value| value.to_string()))
        .collect()
}

impl Results {
    fn add(&self, line: u64, cells: &[String]) -> rusqlite::Result<()> {
        self.0
            .prepare_cached("INSERT OR IGNORE INTO lines VALUES (?, ?)")?
            .execute(params![line, json!(cells).to_string()])
            .map(drop)
    }

    /// Notes the keys of a row that has an item, so that the rows that repeat it find its cells.
    fn add_keys(&self, line: u64, keys: [i64; 2]) -> rusqlite::Result<()> {
        let mut insert =
            self.0.prepare_cached("INSERT OR IGNORE INTO keys SELECT ?, line FROM lines WHERE line = ?")?;
        keys.iter().try_for_each(|key| insert.execute(params![key, line]).map(drop))
    }

    fn find(&self, line: u64, [of_cells, of_meaning]: [i64; 2]) -> rusqlite::Result<Option<Vec<String>>> {
        let sql = "SELECT cells FROM lines WHERE line = coalesce(
            (SELECT line FROM lines WHERE line = ?), (SELECT line FROM keys WHERE key = ?), (SELECT line FROM keys WHERE key = ?))";
        let cells = self
            .0
            .prepare_cached(sql)?
            .query_row(params![line, of_cells, of_meaning], |row| row.get::<_, String>(0));
        Ok(cells.optional()?.and_then(|cells| serde_json::from_str(&cells).ok()))
    }
}

impl Outline {
    fn of(sheet: &Sheet, results: &Results) -> Result<Outline> {
        let (style, rows) = sheet.read()?;
        let (mut width, mut header, mut comma_votes) = (0, Vec::new(), 0_i64);
        for row in rows {
            let row = row?;
            width = width.max(row.cells.len());
            if row.is_header {
                header = row.cells.iter().map(|cell| cell.text.clone()).collect();
            }
            if let Some(keys) = row.keys {
                results.add_keys(row.line, keys).context(|| CANNOT_SPOOL)?;
                comma_votes += row
                    .cells
                    .iter()
                    .filter_map(|cell| decimal_mark(&cell.text))
                    .map(|mark| if mark == ',' { 1 } else { -1 })
                    .sum::<i64>();
            }
        }
        // Spreadsheets separate cells with semicolons where the comma is the decimal mark.
        let has_decimal_comma = comma_votes > 0 || comma_votes == 0 && style == TableStyle::Text(Some(';'));
        Ok(Outline {
            width,
            header,
            has_decimal_comma: has_decimal_comma && matches!(style, TableStyle::Text(_)),
        })
    }
}

/// The decimal mark of a number such as `1.234,5`. In `1,234` it is unclear, and `1.2.2026` is no number.
fn decimal_mark(text: &str) -> Option<char> {
    let number = text.trim_matches(|c: char| c.is_whitespace() || "-€$£%".contains(c));
    let at = number.rfind([',', '.'])?;
    let (whole, mark, fraction) = (&number[..at], number[at..].chars().next()?, &number[at + 1..]);
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_number =
        is_digits(fraction) && !whole.contains(mark) && whole.split([',', '.', ' ', '\'']).all(is_digits);
    (is_number && (fraction.len() != 3 || !is_digits(whole) || whole == "0")).then_some(mark)
}

fn write_text(
    rows: impl Iterator<Item = Result<(SheetRow, Vec<String>)>>,
    style: &TableStyle,
    outline: &Outline,
    path: &Path,
) -> Result<()> {
    let delimiter = match style {
        TableStyle::Text(Some(own)) => *own,
        _ if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tsv")) => '\t',
        _ => ',',
    };
    let (mut out, mut last_line) = (CsvWriter::open(path, delimiter)?, 0);
    // A cell of a text file means what it did there. A workbook's text must not become a formula.
    let is_workbook = matches!(style, TableStyle::Workbook(_));
    let own = |cell: Cell| {
        let text = cell.untrimmed.unwrap_or(cell.text);
        if is_workbook && cell.number.is_none() { safe_cell(&text) } else { text }
    };
    for row in rows {
        let (SheetRow { line, mut cells, comment, .. }, added) = row?;
        if is_workbook {
            (std::mem::replace(&mut last_line, line) + 1..line).try_for_each(|_| out.line(""))?;
        }
        if added.is_empty() && cells.iter().all(|cell| cell.text.is_empty()) && cells.len() <= 1 {
            out.line(comment.as_deref().unwrap_or_default())?;
            continue;
        }
        cells.resize(if added.is_empty() { cells.len() } else { outline.width }, Cell::default());
        let added = added.iter().map(|json| match Value::of(json) {
            Value::Float(_, text) | Value::Digits(text) if outline.has_decimal_comma => {
                text.replace('.', ",")
            }
            value => cell_of(&value, safe_cell),
        });
        out.row(cells.into_iter().map(own).chain(added))?;
    }
    out.finish()
}

#[cfg(feature = "xlsx")]
fn write_workbook(
    rows: impl Iterator<Item = Result<(SheetRow, Vec<String>)>>,
    style: &TableStyle,
    outline: &Outline,
    path: &Path,
) -> Result<()> {
    let mut workbook = WorkbookWriter::open(path)?;
    let (is_workbook, name) =
        if let TableStyle::Workbook(name) = style { (true, &**name) } else { (false, "Sheet1") };
    let mut sheet = workbook.sheet(name)?;
    for (count, row) in (0..).zip(rows) {
        let (SheetRow { line, cells, comment, is_header, .. }, added) = row?;
        let at = if is_workbook { line.saturating_sub(1) as u32 } else { count };
        comment.iter().try_for_each(|text| sheet.value(at, 0, &Value::Text(text.into())))?;
        for (column, cell) in (0..u16::MAX).zip(&cells) {
            let text = cell.untrimmed.as_ref().unwrap_or(&cell.text);
            match (&cell.number, cell.flag) {
                (Some((number, format)), _) => sheet.number(at, column, *number, format)?,
                (_, Some(flag)) => sheet.value(at, column, &Value::Bool(flag))?,
                _ if is_header => sheet.heading(at, column, text)?,
                _ => sheet.text_with_link(at, column, text, cell.link.as_deref())?,
            }
        }
        for (column, json) in (outline.width.try_into().unwrap_or(u16::MAX)..=u16::MAX).zip(&added) {
            let value = Value::of(json);
            if is_header {
                sheet.heading(at, column, &value.text())
            } else {
                sheet.value(at, column, &value)
            }?;
        }
    }
    workbook.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_number_shows_its_decimal_mark() {
        for (text, expected) in
            [("12,5", Some(',')), ("1.234,567", Some(',')), ("-0.125", Some('.')), ("9,99 €", Some(','))]
        {
            assert_eq!(decimal_mark(text), expected, "{text}");
        }
        assert!(["1,234", "1.2.2026", "v1.2", "12", "a, b"].iter().all(|text| decimal_mark(text).is_none()));
    }
}
