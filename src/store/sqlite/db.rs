//! The job's statements on a SQLite connection.

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, Row};

use crate::error::{Context, Result};
use crate::store::sql::db::{Columns, Db, Values, Visitor};
use crate::store::sql::roster::Roster;
use crate::store::sql::value::Value;

/// The lock on the file keeps other runs out.
impl Roster for Connection {}

impl Db for Connection {
    fn execute(&self, sql: &str, values: Values<'_>) -> Result<u64> {
        Ok(bound(self, sql, values)?.raw_execute()? as u64)
    }

    fn insert(&self, sql: &str, _: &str, values: Values<'_>) -> Result<i64> {
        Db::execute(self, sql, values).map(|_| self.last_insert_rowid())
    }

    fn query(&self, sql: &str, values: Values<'_>, visit: &mut Visitor<'_>) -> Result<()> {
        let mut statement = bound(self, sql, values)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    fn claiming(&self) -> &'static str {
        ""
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

impl Columns for Row<'_> {
    fn position(&self, name: &str) -> Result<usize> {
        Ok(self.as_ref().column_index(name)?)
    }

    fn value(&self, position: usize) -> Result<Value<'_>> {
        Ok(match self.get_ref(position)? {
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
