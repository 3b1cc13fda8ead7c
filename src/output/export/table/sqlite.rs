//! The format `sqlite`: a database that holds all the tables.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use forbear_common::db::sqlite::beside;
use forbear_common::error::{Context, Result, bail};
use rusqlite::types::Value as SqlValue;
use rusqlite::{Connection, params_from_iter};

use super::{Column, Kind, Table, Value};
use crate::output::file::{CANNOT_WRITE, OutputFile};

/// "frbx", which marks a database as an export.
const APPLICATION_ID: u32 = 0x6672_6278;
/// Where SQLite's header has the count of changes to the file, `user_version`, and `application_id`.
const CHANGE_COUNT_AT: usize = 24;
const USER_VERSION_AT: usize = 60;
const APPLICATION_ID_AT: usize = 68;

pub fn write(tables: &[Table<'_>], path: &Path) -> Result<()> {
    let mut out = open(path)?;
    let scratch = tempfile::NamedTempFile::new().context(|| CANNOT_WRITE)?;
    let db = Connection::open(scratch.path()).context(|| CANNOT_WRITE)?;
    // The file is made in one transaction, so its count of changes is 1 until someone edits it.
    let begin = format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1"
    );
    db.execute_batch(&begin).context(|| CANNOT_WRITE)?;
    for table in tables {
        let columns: Vec<_> = table
            .columns()
            .iter()
            .map(|Column { name, kind }| format!("{} {}", quoted(name), type_of(*kind)))
            .collect();
        let (name, marks) = (quoted(table.name), vec!["?"; columns.len()].join(", "));
        db.execute(&format!("CREATE TABLE {name} ({})", columns.join(", ")), ()).context(|| CANNOT_WRITE)?;
        let mut insert =
            db.prepare(&format!("INSERT INTO {name} VALUES ({marks})")).context(|| CANNOT_WRITE)?;
        table.each_row(|row| {
            let values = row.iter().zip(table.columns()).map(|(value, column)| to_sql(value, column.kind));
            insert.execute(params_from_iter(values)).map(drop).context(|| CANNOT_WRITE)
        })?;
    }
    db.execute_batch("COMMIT").context(|| CANNOT_WRITE)?;
    io::copy(&mut scratch.as_file(), out.writer()).context(|| CANNOT_WRITE)?;
    out.finish()
}

/// An earlier export may be replaced, unless it has been changed since or is in use.
pub fn open(path: &Path) -> Result<OutputFile> {
    let mut header = [0; 100];
    let has_header =
        path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    let number = |at: usize| u32::from_be_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
    if !has_header || number(APPLICATION_ID_AT) != APPLICATION_ID {
        return OutputFile::open(path);
    }
    if number(CHANGE_COUNT_AT) != number(USER_VERSION_AT) || beside(path, "-wal").exists() {
        bail!(
            "{} has been changed since it was exported, and an export would replace all of it; delete it, or name another file",
            path.display()
        );
    }
    OutputFile::replacing(path)
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn type_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Bool => "BOOLEAN",
        Kind::Integer => "INTEGER",
        Kind::Float => "REAL",
        Kind::Text => "TEXT",
    }
}

fn to_sql(value: &Value<'_>, kind: Kind) -> SqlValue {
    match (value, kind) {
        (Value::Null, _) => SqlValue::Null,
        (_, Kind::Text) | (Value::Digits(_) | Value::Text(_), _) => SqlValue::Text(value.text().into_owned()),
        (Value::Bool(flag), _) => SqlValue::Integer((*flag).into()),
        (Value::Integer(number), _) => SqlValue::Integer(*number),
        (Value::Float(number, _), _) => SqlValue::Real(*number),
    }
}
