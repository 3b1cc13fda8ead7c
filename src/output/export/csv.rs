//! The format `csv`: a table that a spreadsheet opens directly, and in which no cell can run as a formula.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::Path;

use forbear_common::error::{Context, Result};
use serde_json::value::RawValue;

use super::{CANNOT_WRITE, ExportCursor, OutputFile};
use crate::output::content::ContentForm;
use crate::output::record::{ExportRecord, RecordDocument};

/// Without this, Excel reads the file in the machine's legacy code page and not as UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// An Excel cell holds 32,767 UTF-16 units. Two are kept for a leading `'` and a closing `…`.
const MAX_CELL_UNITS: usize = 32_767 - 2;
/// This many keys of `meta` get a column each. Any others share one column, as JSON.
const MAX_META_COLUMNS: usize = 1000;

/// A column's name, and how to read its value. The user's own columns go between the two lists below.
type CsvColumn = (&'static str, fn(&ExportRecord) -> Option<String>);

const LEADING: [CsvColumn; 2] =
    [("url", |record| Some(record.url.clone())), ("id", |record| Some(record.id.clone()))];

const TRAILING: [CsvColumn; 10] = [
    ("state", |record| Some(record.state.to_string())),
    ("reason", |record| record.reason.map(|reason| reason.to_string())),
    ("detail", |record| record.detail.clone()),
    ("next_action", |record| record.next_action.clone()),
    ("warnings", |record| Some(record.warnings.join("\n"))),
    ("final_url", |record| record.document.as_ref()?.final_url.clone()),
    ("title", |record| record.document.as_ref()?.title.clone()),
    ("content_type", |record| record.document.as_ref()?.content_type.clone()),
    ("checked_at", |record| Some(record.document.as_ref()?.checked_at.to_string())),
    ("stale", |record| Some(record.document.as_ref()?.stale.to_string())),
];

const CONTENT: CsvColumn = ("content", |record| {
    let RecordDocument { content, json, .. } = record.document.as_ref()?;
    content.clone().or_else(|| Some(json.as_ref()?.to_string()))
});

pub async fn write(mut cursor: ExportCursor<'_>, path: &Path) -> Result<()> {
    let mut out = OutputFile::open(path)?;
    // The header needs every key of `meta`, which takes a first pass over the items.
    let meta = MetaColumns::of(ExportCursor::new(cursor.view, cursor.export)).await?;
    let has_content = cursor.export.form != ContentForm::None;
    let trailing: Vec<_> = TRAILING.into_iter().chain(has_content.then_some(CONTENT)).collect();
    let name = |(name, _): &CsvColumn| (*name).to_owned();
    let meta_names = meta.names(LEADING.iter().chain(&TRAILING).chain([&CONTENT]).map(name).collect());
    let header = LEADING.iter().map(name).chain(meta_names).chain(trailing.iter().map(name));
    out.writer().write_all(BYTE_ORDER_MARK.as_bytes()).context(|| CANNOT_WRITE)?;
    write_row(out.writer(), header).context(|| CANNOT_WRITE)?;

    while let Some(pending) = cursor.next_record().await? {
        let record = pending.with_content()?;
        let value = |(_, of): &CsvColumn| of(&record).unwrap_or_default();
        let row =
            LEADING.iter().map(value).chain(meta.values(&record.meta)?).chain(trailing.iter().map(value));
        write_row(out.writer(), row).context(|| CANNOT_WRITE)?;
    }
    out.finish()
}

/// The user's own columns, in the order that they first appear.
struct MetaColumns {
    keys: Vec<String>,
    overflows: bool,
}

impl MetaColumns {
    async fn of(mut cursor: ExportCursor<'_>) -> Result<MetaColumns> {
        let (mut keys, mut seen) = (Vec::new(), HashSet::new());
        while let Some(item) = cursor.next_item().await? {
            let Some(meta) = item.meta else { continue };
            let mut unseen: Vec<_> =
                fields(&meta)?.into_iter().filter(|(key, _)| !seen.contains(key)).collect();
            // The values are slices of one text, so their addresses give their order in it.
            unseen.sort_by_key(|(_, value)| value.get().as_ptr());
            for (key, _) in unseen {
                if keys.len() == MAX_META_COLUMNS {
                    return Ok(MetaColumns { keys, overflows: true });
                }
                seen.insert(key.clone());
                keys.push(key);
            }
        }
        Ok(MetaColumns { keys, overflows: false })
    }

    /// Makes the names differ from each other and from those `taken`, even to a program that ignores case.
    fn names(&self, mut taken: HashSet<String>) -> Vec<String> {
        let wanted = self.keys.iter().cloned().chain(self.overflows.then(|| "meta".to_owned()));
        let distinct = wanted.map(|mut name| {
            while !taken.insert(safe_cell(&name).trim().to_lowercase()) {
                name.insert_str(0, "meta.");
            }
            name
        });
        distinct.collect()
    }

    fn values(&self, meta: &RawValue) -> Result<Vec<String>> {
        let mut fields = fields(meta)?;
        let mut values: Vec<_> =
            self.keys.iter().map(|key| fields.remove(key).map(plain).unwrap_or_default()).collect();
        if self.overflows {
            values.push(serde_json::to_string(&fields).context(|| "cannot write `meta`")?);
        }
        Ok(values)
    }
}

fn fields(meta: &RawValue) -> Result<BTreeMap<String, &RawValue>> {
    serde_json::from_str(meta.get()).context(|| "a stored `meta` is damaged")
}

/// A string without its quotes, nothing for null, and any other value as it was written.
fn plain(value: &RawValue) -> String {
    serde_json::from_str::<Option<String>>(value.get())
        .map_or_else(|_| value.to_string(), Option::unwrap_or_default)
}

fn write_row(out: &mut impl Write, values: impl Iterator<Item = String>) -> io::Result<()> {
    let cells: Vec<_> = values.map(|value| quoted(safe_cell(&value))).collect();
    write!(out, "{}\r\n", cells.join(","))
}

/// Cuts a value to fit a cell, drops control characters, and puts `'` before what could be a formula.
fn safe_cell(value: &str) -> String {
    let mut cell = String::new();
    let mut units = 0;
    for c in value.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')) {
        units += c.len_utf16();
        if units > MAX_CELL_UNITS {
            cell.push('…');
            break;
        }
        cell.push(c);
    }
    let is_negative_number = cell.strip_prefix('-').is_some_and(|digits| {
        digits.bytes().all(|b| b.is_ascii_digit() || b == b'.') && digits.parse::<f64>().is_ok()
    });
    let may_run =
        cell.starts_with('\t') || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if may_run && !is_negative_number {
        cell.insert(0, '\'');
    }
    cell
}

fn quoted(cell: String) -> String {
    if cell.contains([',', ';', '"', '\n', '\t']) {
        format!("\"{}\"", cell.replace('"', "\"\""))
    } else {
        cell
    }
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
