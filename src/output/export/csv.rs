//! The format `csv`: a table that a spreadsheet opens directly, and in which no cell can run as a formula.

use std::io::Write;
use std::path::Path;

use forbear_common::error::{Context, Result};

use super::columns::RecordColumns;
use super::table::{Table, Value};
use super::{CANNOT_WRITE, ExportCursor, OutputFile};

/// Without this, Excel reads the file in the machine's legacy code page and not as UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// An Excel cell holds 32,767 UTF-16 units. Two are kept for a leading `'` and a closing `…`.
const MAX_CELL_UNITS: usize = 32_767 - 2;

pub struct CsvWriter {
    out: OutputFile,
    delimiter: char,
}

impl CsvWriter {
    pub fn open(path: &Path, delimiter: char) -> Result<CsvWriter> {
        let mut out = OutputFile::open(path)?;
        out.writer().write_all(BYTE_ORDER_MARK.as_bytes()).context(|| CANNOT_WRITE)?;
        Ok(CsvWriter { out, delimiter })
    }

    /// The cells must be safe already.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) -> Result<()> {
        let cells: Vec<_> = cells.into_iter().map(|cell| self.quoted(cell)).collect();
        // A reader would skip the empty line of a lone empty cell.
        self.line(&if cells == [""] { "\"\"".to_owned() } else { cells.join(&self.delimiter.to_string()) })
    }

    pub fn line(&mut self, text: &str) -> Result<()> {
        write!(self.out.writer(), "{text}\r\n").context(|| CANNOT_WRITE)
    }

    /// A comma or a semicolon is quoted wherever a reader might take it for the delimiter.
    fn quoted(&self, cell: String) -> String {
        let is_split = cell.contains(self.delimiter) || self.delimiter == ',' && cell.contains([';', '\t']);
        if is_split || cell.contains(['"', '\n', '\r']) {
            format!("\"{}\"", cell.replace('"', "\"\""))
        } else {
            cell
        }
    }

    pub fn finish(self) -> Result<()> {
        self.out.finish()
    }
}

pub async fn write_records(cursor: ExportCursor<'_>, path: &Path) -> Result<()> {
    let mut out = CsvWriter::open(path, ',')?;
    let columns = RecordColumns::of(cursor.again()).await?;
    out.row(columns.names().iter().map(|name| safe_cell(name)))?;
    let form = cursor.export.form;
    let mut records = cursor.records(form);
    while let Some(pending) = records.next().await? {
        out.row(
            columns.values(&pending.with_content()?)?.iter().map(|json| cell_of(&Value::of(json), safe_cell)),
        )?;
    }
    out.finish()
}

/// An API's objects are data for programs too, so no text is cut.
pub fn write_table(table: &Table<'_>, path: &Path) -> Result<()> {
    let mut out = CsvWriter::open(path, ',')?;
    out.row(table.columns().iter().map(|column| safe_cell(&column.name)))?;
    table.each_row(|row| {
        out.row(row.iter().map(|value| cell_of(value, |text| without_formula(text.to_owned()))))
    })?;
    out.finish()
}

/// A number needs no guard, whatever its sign.
pub fn cell_of(value: &Value<'_>, guard: impl Fn(&str) -> String) -> String {
    match value {
        Value::Text(text) => guard(text),
        other => other.text().into_owned(),
    }
}

/// Cuts a value to fit a cell, drops control characters, and guards it against running as a formula.
pub fn safe_cell(value: &str) -> String {
    without_formula(fitted(value.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t'))))
}

/// Cuts a text to what a spreadsheet's cell holds.
pub fn fitted(text: impl Iterator<Item = char>) -> String {
    let (mut cell, mut units) = (String::new(), 0);
    for c in text {
        units += c.len_utf16();
        if units > MAX_CELL_UNITS {
            cell.push('…');
            break;
        }
        cell.push(c);
    }
    cell
}

/// Puts `'` before what could be a formula.
fn without_formula(mut cell: String) -> String {
    let is_negative_number = cell.strip_prefix('-').is_some_and(|digits| {
        digits.bytes().all(|b| b.is_ascii_digit() || b == b'.') && digits.parse::<f64>().is_ok()
    });
    let start = cell.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    let may_run =
        cell.starts_with(['\t', '\r']) || start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if may_run && !is_negative_number {
        cell.insert(0, '\'');
    }
    cell
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_becomes_text_and_a_number_stays_a_number() {
        for formula in ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t1", "\n=1", "＝1", "-inf"] {
            assert_eq!(safe_cell(formula), format!("'{formula}"));
        }
        assert_eq!(safe_cell("\r\0=1"), "'=1");
        assert_eq!(safe_cell("-12.5"), "-12.5");
    }

    #[test]
    fn a_cell_is_cut_to_what_excel_counts() {
        for filler in ["a", "😀"] {
            let cell = safe_cell(&format!("={}", filler.repeat(40_000)));
            assert!(cell.ends_with('…') && (32_766..=32_767).contains(&cell.encode_utf16().count()));
        }
    }
}
