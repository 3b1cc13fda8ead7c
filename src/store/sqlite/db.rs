//! Runs the job's statements on a SQLite connection.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};

use forbear_common::error::{Context, Error, Result};
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, Row, Statement};

use super::bulk::BulkInsert;
use super::keys;
use crate::store::sql::batch::{Batch, BatchStatements, BatchVisitor};
use crate::store::sql::db::{Db, RowVisitor, SqlParams, SqlRow};
use crate::store::sql::value::SqlValue;
use crate::store::sql::workers::WorkerRegistry;

/// The defaults apply, because the lock on the file keeps other runs out.
impl WorkerRegistry for Connection {}

impl Db for Connection {
    fn execute(&self, sql: &str, values: SqlParams<'_>) -> Result<u64> {
        Ok(bind(self, &without_journal(sql), values)?.raw_execute()? as u64)
    }

    fn insert(&self, sql: &str, _: &str, values: SqlParams<'_>) -> Result<i64> {
        Db::execute(self, sql, values).map(|_| self.last_insert_rowid())
    }

    fn query(&self, sql: &str, values: SqlParams<'_>, visit: &mut RowVisitor<'_>) -> Result<()> {
        let mut statement = bind(self, sql, values)?;
        visit_rows(&mut statement, &Columns::default(), visit)
    }

    fn worth_looking_up(&self, keys: Vec<(i64, usize)>) -> Result<Vec<(i64, usize)>> {
        keys::only_indexed(self, keys)
    }

    fn claim_clause(&self) -> &'static str {
        ""
    }
}

impl BatchStatements for Connection {
    fn insert_each(&self, sql: &str, batch: &Batch<'_>) -> Result<()> {
        match BulkInsert::of(sql, batch) {
            Some(bulk) => bulk.run(self, batch).map(drop),
            None => self.change_each(sql, batch).map(drop),
        }
    }

    fn create_each(&self, sql: &str, _: &str, batch: &Batch<'_>) -> Result<Vec<i64>> {
        if let Some(bulk) = BulkInsert::of(sql, batch) {
            return bulk.run(self, batch).map(|last| (last + 1 - batch.len as i64..=last).collect());
        }
        for_each(self, &without_journal(sql), batch, |_, statement| {
            Ok(statement.raw_execute().map(|_| self.last_insert_rowid())?)
        })
    }

    fn change_each(&self, sql: &str, batch: &Batch<'_>) -> Result<Vec<bool>> {
        for_each(self, &without_journal(sql), batch, |_, statement| Ok(statement.raw_execute()? > 0))
    }

    fn query_each(&self, sql: &str, batch: &Batch<'_>, visit: &mut BatchVisitor<'_>) -> Result<()> {
        let columns = Columns::default();
        for_each(self, sql, batch, |index, statement| {
            visit_rows(statement, &columns, &mut |row| visit(index, row))
        })
        .map(drop)
    }
}

fn for_each<T>(
    connection: &Connection,
    sql: &str,
    batch: &Batch<'_>,
    mut run: impl FnMut(usize, &mut Statement<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    if batch.len == 0 {
        return Ok(Vec::new());
    }
    let mut statement = connection.prepare_cached(sql)?;
    let results = (0..batch.len).map(|index| {
        (batch.bind)(index, &mut |values| bind_all(&mut statement, values))?;
        run(index, &mut statement)
    });
    results.collect()
}

fn visit_rows(statement: &mut Statement<'_>, columns: &Columns, visit: &mut RowVisitor<'_>) -> Result<()> {
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        visit(&NamedRow { row, columns, asked: Cell::new(0) })?;
    }
    Ok(())
}

/// SQLite copies every page that a statement touches, so that it can undo that statement alone. Here any
/// error undoes the whole transaction, so `OR FAIL` is added to spare it the copies.
pub(super) fn without_journal(sql: &str) -> Cow<'_, str> {
    match sql.split_once(' ') {
        Some((verb @ ("INSERT" | "UPDATE"), rest)) => [verb, " OR FAIL ", rest].concat().into(),
        _ => sql.into(),
    }
}

fn bind<'c>(connection: &'c Connection, sql: &str, values: SqlParams<'_>) -> Result<CachedStatement<'c>> {
    let mut statement = connection.prepare_cached(sql)?;
    bind_all(&mut statement, values).map(|()| statement)
}

fn bind_all(statement: &mut Statement<'_>, values: SqlParams<'_>) -> Result<()> {
    debug_assert_eq!(statement.parameter_count(), values.len(), "{statement:?}");
    bind_values(statement, 0, values)
}

/// Binds the parameters that follow the first `skipped`.
pub(super) fn bind_values(
    statement: &mut Statement<'_>,
    skipped: usize,
    values: SqlParams<'_>,
) -> Result<()> {
    for (number, value) in (skipped + 1..).zip(values) {
        let value = value.to_value()?;
        let value = match &value {
            SqlValue::Null => ValueRef::Null,
            SqlValue::Integer(number) => ValueRef::Integer(*number),
            SqlValue::Real(number) => ValueRef::Real(*number),
            SqlValue::Text(text) => ValueRef::Text(text.as_bytes()),
            SqlValue::Blob(bytes) => ValueRef::Blob(bytes),
        };
        statement.raw_bind_parameter(number, value)?;
    }
    Ok(())
}

/// What the rows of one statement have in common.
#[derive(Default)]
struct Columns {
    names: OnceCell<Vec<String>>,
    /// The positions that the last row was asked for, in turn. The next is likely to be asked for the same.
    asked: RefCell<Vec<usize>>,
}

struct NamedRow<'a> {
    row: &'a Row<'a>,
    columns: &'a Columns,
    /// How many positions this row has been asked for.
    asked: Cell<usize>,
}

impl SqlRow for NamedRow<'_> {
    fn position(&self, name: &str) -> Result<usize> {
        let names =
            self.columns.names.get_or_init(|| self.row.as_ref().column_names().map(str::to_owned).collect());
        let (mut asked, turn) = (self.columns.asked.borrow_mut(), self.asked.replace(self.asked.get() + 1));
        if let Some(&likely) = asked.get(turn).filter(|&&likely| names[likely] == name) {
            return Ok(likely);
        }
        let position = names.iter().position(|column| column == name);
        asked.truncate(turn);
        asked.extend(position);
        position.ok_or_else(|| Error::new(format!("the job lacks the column {name}")))
    }

    fn value(&self, position: usize) -> Result<SqlValue<'_>> {
        Ok(match self.row.get_ref(position)? {
            ValueRef::Null => SqlValue::Null,
            ValueRef::Integer(number) => SqlValue::Integer(number),
            ValueRef::Real(number) => SqlValue::Real(number),
            ValueRef::Text(text) => {
                SqlValue::Text(str::from_utf8(text).context(|| "the job is damaged")?.into())
            }
            ValueRef::Blob(bytes) => SqlValue::Blob(bytes.into()),
        })
    }
}
