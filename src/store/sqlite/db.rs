//! The job's statements on a SQLite connection.

use std::borrow::Cow;
use std::cell::OnceCell;

use forbear_common::error::{Context, Error, Result};
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, Row};

use crate::store::sql::db::{Columns, Db, Values, Visitor};
use crate::store::sql::roster::Roster;
use crate::store::sql::value::Value;

/// The lock on the file keeps other runs out.
impl Roster for Connection {}

impl Db for Connection {
    fn execute(&self, sql: &str, values: Values<'_>) -> Result<u64> {
        Ok(bound(self, &without_journal(sql), values)?.raw_execute()? as u64)
    }

    fn insert(&self, sql: &str, _: &str, values: Values<'_>) -> Result<i64> {
        Db::execute(self, sql, values).map(|_| self.last_insert_rowid())
    }

    fn query(&self, sql: &str, values: Values<'_>, visit: &mut Visitor<'_>) -> Result<()> {
        let mut statement = bound(self, sql, values)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            visit(&Named { row, names: OnceCell::new() })?;
        }
        Ok(())
    }

    fn claiming(&self) -> &'static str {
        ""
    }
}

/// To be able to undo a statement by itself, SQLite copies every page that it touches. Any error
/// undoes the whole transaction here, which `OR FAIL` lets it know.
fn without_journal(sql: &str) -> Cow<'_, str> {
    match sql.split_once(' ') {
        Some((verb @ ("INSERT" | "UPDATE"), rest)) => [verb, " OR FAIL ", rest].concat().into(),
        _ => sql.into(),
    }
}

fn bound<'c>(connection: &'c Connection, sql: &str, values: Values<'_>) -> Result<CachedStatement<'c>> {
    let mut statement = connection.prepare_cached(sql)?;
    debug_assert_eq!(statement.parameter_count(), values.len(), "{sql}");
    for (number, value) in (1usize..).zip(values) {
        let value = value.to_value()?;
        let value = match &value {
            Value::Null => ValueRef::Null,
            Value::Integer(number) => ValueRef::Integer(*number),
            Value::Real(number) => ValueRef::Real(*number),
            Value::Text(text) => ValueRef::Text(text.as_bytes()),
            Value::Blob(bytes) => ValueRef::Blob(bytes),
        };
        statement.raw_bind_parameter(number, value)?;
    }
    Ok(statement)
}

/// A row that asks SQLite for the names of its columns only once.
struct Named<'a> {
    row: &'a Row<'a>,
    names: OnceCell<Vec<&'a str>>,
}

impl Columns for Named<'_> {
    fn position(&self, name: &str) -> Result<usize> {
        let names = self.names.get_or_init(|| self.row.as_ref().column_names().collect());
        let position = names.iter().position(|column| *column == name);
        position.ok_or_else(|| Error::new(format!("the job lacks the column {name}")))
    }

    fn value(&self, position: usize) -> Result<Value<'_>> {
        Ok(match self.row.get_ref(position)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Real(number) => Value::Real(number),
            ValueRef::Text(text) => {
                Value::Text(str::from_utf8(text).context(|| "the job is damaged")?.into())
            }
            ValueRef::Blob(bytes) => Value::Blob(bytes),
        })
    }
}
