//! The interface through which the job's logic runs statements and reads rows, in either database.
//!
//! Statements are in the SQL that SQLite and PostgreSQL share, with SQLite's placeholders, its
//! `iif`, `max` and `json_each`, and its hints `INDEXED BY` and `CROSS JOIN … ON`.

use std::str::FromStr;

use forbear_common::error::{Error, Result};
use forbear_core::{Outcome, State};
use serde::de::DeserializeOwned;

use super::batch::BatchStatements;
pub use super::value::{AsJson, outcome_columns};
use super::value::{FromValue, SqlValue, ToValue};
use super::workers::WorkerRegistry;

pub type SqlParams<'a> = &'a [&'a dyn ToValue];

/// An open transaction. A statement that it repeats is prepared only once.
pub trait Db: BatchStatements + WorkerRegistry {
    /// Returns the number of rows changed.
    fn execute(&self, sql: &str, values: SqlParams<'_>) -> Result<u64>;

    /// Inserts one row, and returns what the database has chosen for its `key` column.
    fn insert(&self, sql: &str, key: &str, values: SqlParams<'_>) -> Result<i64>;

    /// `visit` may run other statements.
    fn query(&self, sql: &str, values: SqlParams<'_>, visit: &mut RowVisitor<'_>) -> Result<()>;

    /// Takes hashed keys with their places in a list. It may leave out those that no item or request has, and
    /// puts the rest in the best order.
    fn worth_looking_up(&self, keys: Vec<(i64, usize)>) -> Result<Vec<(i64, usize)>> {
        Ok(keys)
    }

    /// The clause that ends a query of the queue and keeps other processes from claiming the same rows.
    fn claim_clause(&self) -> &'static str;
}

pub type RowVisitor<'a> = dyn FnMut(&dyn SqlRow) -> Result<()> + 'a;

impl dyn Db + '_ {
    pub fn run(&self, sql: &str, params: impl Params) -> Result<u64> {
        params.with_values(|values| self.execute(sql, values))
    }

    /// Reads every row.
    pub fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&dyn SqlRow) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        params.with_values(|values| {
            self.query(sql, values, &mut |row| read(row).map(|value| all.push(value)))
        })?;
        Ok(all)
    }

    /// Reads the first row, if there is one. A query that can match many rows needs its own `LIMIT 1`.
    pub fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&dyn SqlRow) -> Result<T>,
    ) -> Result<Option<T>> {
        let (mut read, mut first) = (Some(read), None);
        let mut visit = |row: &dyn SqlRow| {
            if let Some(read) = read.take() {
                first = Some(read(row)?);
            }
            Ok(())
        };
        params.with_values(|values| self.query(sql, values, &mut visit))?;
        Ok(first)
    }

    /// Reads the first row, which must exist.
    pub fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&dyn SqlRow) -> Result<T>,
    ) -> Result<T> {
        self.first(sql, params, read)?.ok_or_else(|| Error::new("the job lacks a row that it refers to"))
    }

    pub fn all_values<T: FromValue>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.get(0))
    }

    pub fn first_value<T: FromValue>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        self.first(sql, params, |row| row.get(0))
    }

    pub fn one_value<T: FromValue>(&self, sql: &str, params: impl Params) -> Result<T> {
        self.one(sql, params, |row| row.get(0))
    }

    pub fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.first(sql, params, |_| Ok(()))?.is_some())
    }
}

/// A statement's parameters: `()`, an array of one type, or [`params!`].
pub trait Params {
    fn with_values<T>(self, run: impl FnOnce(SqlParams<'_>) -> T) -> T;
}

impl Params for () {
    fn with_values<T>(self, run: impl FnOnce(SqlParams<'_>) -> T) -> T {
        run(&[])
    }
}

impl<V: ToValue, const N: usize> Params for [V; N] {
    fn with_values<T>(self, run: impl FnOnce(SqlParams<'_>) -> T) -> T {
        run(&self.each_ref().map(|value| value as &dyn ToValue))
    }
}

impl Params for SqlParams<'_> {
    fn with_values<T>(self, run: impl FnOnce(SqlParams<'_>) -> T) -> T {
        run(self)
    }
}

macro_rules! params {
    ($($value:expr),+ $(,)?) => {
        &[$(&$value as &dyn $crate::store::sql::value::ToValue),+] as $crate::store::sql::db::SqlParams<'_>
    };
}
pub(crate) use params;

/// One row of a result.
pub trait SqlRow {
    fn position(&self, name: &str) -> Result<usize>;
    fn value(&self, position: usize) -> Result<SqlValue<'_>>;
}

/// A column's name, or its position.
pub trait ColumnIndex {
    fn position_in(self, row: &dyn SqlRow) -> Result<usize>;
}

impl ColumnIndex for usize {
    fn position_in(self, _: &dyn SqlRow) -> Result<usize> {
        Ok(self)
    }
}

impl ColumnIndex for &str {
    fn position_in(self, row: &dyn SqlRow) -> Result<usize> {
        row.position(self)
    }
}

impl dyn SqlRow + '_ {
    pub fn get<T: FromValue>(&self, column: impl ColumnIndex) -> Result<T> {
        T::from_value(self.value(column.position_in(self)?)?)
    }

    pub fn pair<A: FromValue, B: FromValue>(&self) -> Result<(A, B)> {
        Ok((self.get(0)?, self.get(1)?))
    }

    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        self.get(column).map(|AsJson(value)| value)
    }

    pub fn optional_json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        Ok(self.get::<Option<_>>(column)?.map(|AsJson(value)| value))
    }

    /// Reads an enum that is stored by its name.
    pub fn named<T: FromStr<Err = String>>(&self, column: &str) -> Result<Option<T>> {
        match self.value(self.position(column)?)? {
            SqlValue::Text(name) => name.parse().map(Some).map_err(Error::new),
            _ => Ok(None),
        }
    }

    /// Reads an outcome from the columns `state`, `reason` and `not_before`.
    pub fn outcome(&self) -> Result<Outcome> {
        Ok(Outcome {
            state: self.named("state")?.unwrap_or(State::Pending),
            reason: self.named("reason")?,
            not_before: self.get("not_before")?,
        })
    }
}
