//! Tables of JSON objects, on their way to a file.
//!
//! A column's type is known only after the last row, and a later object may replace an earlier one. So the rows
//! wait in a temporary database, and memory does not grow with their number.

#[cfg(feature = "parquet")]
pub mod parquet;
mod schema;
pub mod sqlite;
mod value;
#[cfg(feature = "xlsx")]
pub mod xlsx;

use forbear_common::error::{Context, Result};
use forbear_core::Time;
use rusqlite::{Connection, OptionalExtension, params};

pub use self::schema::{Column, Kind};
use self::schema::{Schema, SchemaBuilder};
pub use self::value::{Value, flatten, is_under};
use crate::model::json::canonical;

pub const CANNOT_SPOOL: &str =
    "cannot use a temporary file for the export; SQLITE_TMPDIR names the folder for it";

/// A database on disk that is deleted when it is closed.
pub fn scratch_database(schema: &str) -> Result<Connection> {
    let db = Connection::open("").context(|| CANNOT_SPOOL)?;
    db.execute_batch(&format!("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; BEGIN; {schema}"))
        .context(|| CANNOT_SPOOL)?;
    Ok(db)
}

pub struct Spool {
    db: Connection,
    /// In the order in which they first appear.
    names: Vec<String>,
}

/// What identifies an object, and which of several such objects to keep.
pub struct Identity {
    pub key: [u8; 16],
    pub fetched_at: Time,
    pub keeps_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Added {
    New,
    /// An equal object has the key.
    Repeated,
    Different,
}

pub struct Table<'a> {
    pub name: &'a str,
    #[cfg_attr(not(feature = "xlsx"), allow(dead_code))]
    pub rows: u64,
    spool: &'a Spool,
    schema: Schema,
}

impl Spool {
    pub fn new() -> Result<Spool> {
        let schema = "CREATE TABLE rows (tbl INTEGER, key BLOB, fetched_at INTEGER, json TEXT);
            CREATE UNIQUE INDEX rows_by_key ON rows (key) WHERE key NOTNULL;";
        Ok(Spool { db: scratch_database(schema)?, names: Vec::new() })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of the table with this name in any case. It is made if it is new.
    pub fn open_table(&mut self, name: &str) -> usize {
        self.names.iter().position(|other| other.to_lowercase() == name.to_lowercase()).unwrap_or_else(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }

    pub fn add(&mut self, table: usize, identity: Option<&Identity>, json: &str) -> Result<Added> {
        self.try_add(table, identity, json).context(|| CANNOT_SPOOL)
    }

    fn try_add(&self, table: usize, identity: Option<&Identity>, json: &str) -> rusqlite::Result<Added> {
        let (key, fetched_at) = identity.map(|it| (it.key, it.fetched_at.micros())).unzip();
        let mut insert =
            self.db.prepare_cached("INSERT INTO rows VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING")?;
        if insert.execute(params![table, key, fetched_at, json])? > 0 {
            return Ok(Added::New);
        }
        let mut select = self.db.prepare_cached("SELECT json FROM rows WHERE key = ?")?;
        let kept: String = select.query_row([key], |row| row.get(0)).optional()?.unwrap_or_default();
        if identity.is_some_and(|it| it.keeps_last) {
            let sql = "UPDATE rows SET json = ?1, fetched_at = ?2 WHERE key = ?3 AND fetched_at <= ?2";
            self.db.prepare_cached(sql)?.execute(params![json, fetched_at, key])?;
        }
        Ok(if kept == json || canonical(&kept) == canonical(json) {
            Added::Repeated
        } else {
            Added::Different
        })
    }

    /// Gives `visit` each object of a table, in the order in which their keys first appeared.
    pub fn each_object(&self, name: &str, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut select =
            self.db.prepare("SELECT json FROM rows WHERE tbl = ? ORDER BY rowid").context(|| CANNOT_SPOOL)?;
        let mut rows =
            select.query([self.names.iter().position(|other| other == name)]).context(|| CANNOT_SPOOL)?;
        while let Some(row) = rows.next().context(|| CANNOT_SPOOL)? {
            visit(row.get_ref(0).context(|| CANNOT_SPOOL)?.as_str().unwrap_or_default())?;
        }
        Ok(())
    }

    pub fn table<'a>(&'a self, name: &'a str) -> Result<Table<'a>> {
        let (mut builder, mut rows) = (SchemaBuilder::default(), 0);
        self.each_object(name, |json| {
            builder.see(json);
            rows += 1;
            Ok(())
        })?;
        Ok(Table { name, rows, spool: self, schema: builder.finish() })
    }
}

impl Table<'_> {
    pub fn columns(&self) -> &[Column] {
        &self.schema.columns
    }

    pub fn each_row(&self, mut visit: impl FnMut(&[Value<'_>]) -> Result<()>) -> Result<()> {
        self.spool.each_object(self.name, |json| visit(&self.schema.row(json)))
    }
}
