//! What the job's logic needs of a database: statements, and the columns of the rows that they give.
//!
//! Statements are in the SQL that SQLite and PostgreSQL share, with SQLite's placeholders, its
//! `iif`, `max` and `json_each`, and its hints `INDEXED BY` and `CROSS JOIN … ON`.

use std::str::FromStr;

use forbear_common::error::{Error, Result};
use forbear_core::{Outcome, State, Time};
use serde::de::DeserializeOwned;

use super::roster::Roster;
use super::value::{FromValue, ToValue, Value};
pub use super::value::{Json, outcome_columns};

pub type Values<'a> = &'a [&'a dyn ToValue];

/// An open transaction. A statement is prepared once for each connection.
pub trait Db: Roster {
    /// Returns the number of rows changed.
    fn execute(&self, sql: &str, values: Values<'_>) -> Result<u64>;

    /// Inserts one row, and returns what the database has chosen for its `key` column.
    fn insert(&self, sql: &str, key: &str, values: Values<'_>) -> Result<i64>;

    /// `visit` may run other statements.
    fn query(&self, sql: &str, values: Values<'_>, visit: &mut Visitor<'_>) -> Result<()>;

    /// What ends a query of the queue, so that no other process gets the same rows.
    fn claiming(&self) -> &'static str;
}

pub type Visitor<'a> = dyn FnMut(&dyn Columns) -> Result<()> + 'a;

impl dyn Db + '_ {
    pub fn run(&self, sql: &str, params: impl Params) -> Result<u64> {
        params.lend(|values| self.execute(sql, values))
    }

    pub fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&dyn Columns) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        params.lend(|values| self.query(sql, values, &mut |row| read(row).map(|value| all.push(value))))?;
        Ok(all)
    }

    /// A query that can match many rows needs its own `LIMIT 1`.
    pub fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&dyn Columns) -> Result<T>,
    ) -> Result<Option<T>> {
        let (mut read, mut first) = (Some(read), None);
        let mut visit =
            |row: &dyn Columns| read.take().map_or(Ok(()), |read| read(row).map(|value| first = Some(value)));
        params.lend(|values| self.query(sql, values, &mut visit))?;
        Ok(first)
    }

    pub fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&dyn Columns) -> Result<T>,
    ) -> Result<T> {
        self.first(sql, params, read)?.ok_or_else(|| Error::new("the job lacks a row that it refers to"))
    }

    pub fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.first(sql, params, |_| Ok(()))?.is_some())
    }
}

/// A statement's parameters: `()`, an array of one type, or [`params!`].
pub trait Params {
    fn lend<T>(self, borrower: impl FnOnce(Values<'_>) -> T) -> T;
}

impl Params for () {
    fn lend<T>(self, borrower: impl FnOnce(Values<'_>) -> T) -> T {
        borrower(&[])
    }
}

impl<V: ToValue, const N: usize> Params for [V; N] {
    fn lend<T>(self, borrower: impl FnOnce(Values<'_>) -> T) -> T {
        borrower(&self.each_ref().map(|value| value as &dyn ToValue))
    }
}

impl Params for Values<'_> {
    fn lend<T>(self, borrower: impl FnOnce(Values<'_>) -> T) -> T {
        borrower(self)
    }
}

macro_rules! params {
    ($($value:expr),+ $(,)?) => {
        &[$(&$value as &dyn $crate::store::sql::value::ToValue),+] as $crate::store::sql::db::Values<'_>
    };
}
pub(crate) use params;

/// One row of a result.
pub trait Columns {
    fn position(&self, name: &str) -> Result<usize>;
    fn value(&self, position: usize) -> Result<Value<'_>>;
}

/// A column's name, or its position.
pub trait Column {
    fn position_in(self, row: &dyn Columns) -> Result<usize>;
}

impl Column for usize {
    fn position_in(self, _: &dyn Columns) -> Result<usize> {
        Ok(self)
    }
}

impl Column for &str {
    fn position_in(self, row: &dyn Columns) -> Result<usize> {
        row.position(self)
    }
}

impl dyn Columns + '_ {
    pub fn get<T: FromValue>(&self, column: impl Column) -> Result<T> {
        T::from_value(self.value(column.position_in(self)?)?)
    }

    pub fn pair<A: FromValue, B: FromValue>(&self) -> Result<(A, B)> {
        Ok((self.get(0)?, self.get(1)?))
    }

    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        self.get(column).map(|Json(value)| value)
    }

    pub fn optional_json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        Ok(self.get::<Option<_>>(column)?.map(|Json(value)| value))
    }

    pub fn named<T: FromStr<Err = String>>(&self, column: &str) -> Result<Option<T>> {
        match self.value(self.position(column)?)? {
            Value::Text(name) => name.parse().map(Some).map_err(Error::new),
            _ => Ok(None),
        }
    }

    pub fn time(&self, column: &str) -> Result<Time> {
        self.get(column).map(Time::from_micros)
    }

    /// From the columns `state`, `reason` and `not_before`.
    pub fn outcome(&self) -> Result<Outcome> {
        Ok(Outcome {
            state: self.named("state")?.unwrap_or(State::Pending),
            reason: self.named("reason")?,
            not_before: self.get::<Option<_>>("not_before")?.map(Time::from_micros),
        })
    }
}
