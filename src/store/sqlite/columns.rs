//! How our values are written in columns.

use std::str::FromStr;

use forbear_core::{Outcome, State, Time};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, Params, Result, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, column: Assign) -> Result<()> {
        serde_json::to_string(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .into_sql(column)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(FromSqlError::other)
    }
}

struct Named<T>(T);

impl<T: FromStr<Err = String>> FromSql for Named<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map(Named).map_err(|error: String| FromSqlError::Other(error.into()))
    }
}

/// Typed access to a row's columns, by name.
pub trait Columns {
    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T>;
    fn optional_json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>>;
    fn named<T: FromStr<Err = String>>(&self, column: &str) -> Result<Option<T>>;
    fn time(&self, column: &str) -> Result<Time>;
    /// From the columns `state`, `reason` and `not_before`.
    fn outcome(&self) -> Result<Outcome>;
}

impl Columns for Row<'_> {
    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        self.get(column).map(|Json(value)| value)
    }

    fn optional_json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        Ok(self.get::<_, Option<_>>(column)?.map(|Json(value)| value))
    }

    fn named<T: FromStr<Err = String>>(&self, column: &str) -> Result<Option<T>> {
        Ok(self.get::<_, Option<_>>(column)?.map(|Named(value)| value))
    }

    fn time(&self, column: &str) -> Result<Time> {
        self.get(column).map(Time::from_micros)
    }

    fn outcome(&self) -> Result<Outcome> {
        Ok(Outcome {
            state: self.named("state")?.unwrap_or(State::Pending),
            reason: self.named("reason")?,
            not_before: self.get::<_, Option<_>>("not_before")?.map(Time::from_micros),
        })
    }
}

/// An outcome's `state`, `reason` and `not_before`.
pub fn outcome_columns(outcome: Outcome) -> (&'static str, Option<&'static str>, Option<i64>) {
    (outcome.state.name(), outcome.reason.map(|reason| reason.name()), outcome.not_before.map(Time::micros))
}

/// Statements that are prepared once for each connection.
pub trait Cached {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize>;
    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>>;
    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>>;
}

impl Cached for Connection {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.prepare_cached(sql)?.execute(params)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.prepare_cached(sql)?.query(params)?.next()?.map(read).transpose()
    }
}
