//! One connection to a job's schema, and the transactions on it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Instant;

use forbear_common::error::{Error, Result};
use postgres::fallible_iterator::FallibleIterator;
use postgres::{Client, Row, Statement};

use super::dialect::translate;
use super::place::JobAddress;
use crate::store::sql::Intent;
use crate::store::sql::db::{Db, Values, Visitor};
use crate::store::sql::value::Value;

/// The job's lock is named by a number that is its own.
const LOCK: &str = "'workers'::regclass::oid::bigint";

pub struct Connection {
    client: RefCell<Client>,
    prepared: RefCell<HashMap<String, Statement>>,
    /// Names this process, through all of its connections.
    pub session: i64,
    /// When it took the place of one that was lost.
    pub regained: Option<Instant>,
}

impl Connection {
    pub fn open(place: &JobAddress, session: i64, regained: Option<Instant>) -> Result<Connection> {
        Ok(Connection { client: place.connect()?.into(), prepared: RefCell::default(), session, regained })
    }

    /// Returns false if the session's transaction with this `serial` has been committed before.
    pub fn begin(&self, intent: Intent, serial: u64) -> Result<bool> {
        let lock = match intent {
            Intent::Read => {
                return self.batch("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").map(|()| true);
            }
            Intent::WriteLeased => "pg_advisory_xact_lock_shared",
            Intent::Write => "pg_advisory_xact_lock",
        };
        self.batch("BEGIN")?;
        // This waits for an earlier try that the server is still finishing.
        let receipt = format!(
            "INSERT INTO receipts SELECT ?, ? FROM {lock}({LOCK})
             ON CONFLICT (session) DO UPDATE SET serial = excluded.serial, written = now()
             WHERE receipts.serial < excluded.serial"
        );
        Ok(self.execute(&receipt, &[&self.session, &serial])? > 0)
    }

    pub fn commit(&self, intent: Intent) -> Result<()> {
        self.batch(if intent == Intent::Read { "COMMIT" } else { "SELECT settle_tallies(); COMMIT" })
    }

    fn batch(&self, statements: &str) -> Result<()> {
        Ok(self.client.borrow_mut().batch_execute(statements)?)
    }

    fn bind<'a>(&self, sql: &str, values: Values<'a>) -> Result<(Statement, Vec<Value<'a>>)> {
        let values = values.iter().map(|&value| value.to_value()).collect::<Result<_>>()?;
        if let Some(statement) = self.prepared.borrow().get(sql) {
            return Ok((statement.clone(), values));
        }
        let statement = self.client.borrow_mut().prepare(&translate(sql))?;
        self.prepared.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok((statement, values))
    }

    fn rows(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>> {
        let (statement, values) = self.bind(sql, values)?;
        Ok(self.client.borrow_mut().query_raw(&statement, values)?.collect()?)
    }
}

impl Db for Connection {
    fn execute(&self, sql: &str, values: Values<'_>) -> Result<u64> {
        let (statement, values) = self.bind(sql, values)?;
        let values: Vec<_> = values.iter().map(|value| value as _).collect();
        Ok(self.client.borrow_mut().execute(&statement, &values)?)
    }

    fn insert(&self, sql: &str, key: &str, values: Values<'_>) -> Result<i64> {
        let rows = self.rows(&format!("{sql} RETURNING {key}"), values)?;
        Ok(rows.first().ok_or_else(|| Error::new("the job did not take a row"))?.try_get(0)?)
    }

    fn query(&self, sql: &str, values: Values<'_>, visit: &mut Visitor<'_>) -> Result<()> {
        self.rows(sql, values)?.iter().try_for_each(|row| visit(row))
    }

    fn claiming(&self) -> &'static str {
        "FOR UPDATE OF queue SKIP LOCKED"
    }
}
