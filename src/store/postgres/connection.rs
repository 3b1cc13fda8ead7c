//! One connection to a job's schema, and the transactions on it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Instant;

use forbear_common::error::{Error, Result};
use postgres::fallible_iterator::FallibleIterator;
use postgres::{Client, Row, Statement};

use super::address::JobAddress;
use super::dialect::translate;
use crate::store::sql::Intent;
use crate::store::sql::db::{Db, RowVisitor, SqlParams};
use crate::store::sql::value::SqlValue;

/// The key of the job's advisory lock. The id of one of its tables is unique to the job.
const LOCK: &str = "'workers'::regclass::oid::bigint";

pub struct JobConnection {
    client: RefCell<Client>,
    prepared: RefCell<HashMap<String, Statement>>,
    /// Identifies this process. All of its connections have the same value.
    pub session: i64,
    /// When this connection replaced one that was lost.
    pub reconnected_at: Option<Instant>,
}

impl JobConnection {
    pub fn open(job: &JobAddress, session: i64, reconnected_at: Option<Instant>) -> Result<JobConnection> {
        Ok(JobConnection {
            client: job.connect()?.into(),
            prepared: RefCell::default(),
            session,
            reconnected_at,
        })
    }

    /// Begins a transaction, and writes a receipt with its `serial` if it is a write. Returns false if the
    /// receipt exists, which means that an earlier try was committed before its connection broke.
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

    fn bind<'a>(&self, sql: &str, values: SqlParams<'a>) -> Result<(Statement, Vec<SqlValue<'a>>)> {
        let values = values.iter().map(|&value| value.to_value()).collect::<Result<_>>()?;
        if let Some(statement) = self.prepared.borrow().get(sql) {
            return Ok((statement.clone(), values));
        }
        let statement = self.client.borrow_mut().prepare(&translate(sql))?;
        self.prepared.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok((statement, values))
    }

    fn rows(&self, sql: &str, values: SqlParams<'_>) -> Result<Vec<Row>> {
        let (statement, values) = self.bind(sql, values)?;
        Ok(self.client.borrow_mut().query_raw(&statement, values)?.collect()?)
    }
}

impl Db for JobConnection {
    fn execute(&self, sql: &str, values: SqlParams<'_>) -> Result<u64> {
        let (statement, values) = self.bind(sql, values)?;
        let values: Vec<_> = values.iter().map(|value| value as _).collect();
        Ok(self.client.borrow_mut().execute(&statement, &values)?)
    }

    fn insert(&self, sql: &str, key: &str, values: SqlParams<'_>) -> Result<i64> {
        let rows = self.rows(&format!("{sql} RETURNING {key}"), values)?;
        Ok(rows.first().ok_or_else(|| Error::new("the job did not take a row"))?.try_get(0)?)
    }

    fn query(&self, sql: &str, values: SqlParams<'_>, visit: &mut RowVisitor<'_>) -> Result<()> {
        self.rows(sql, values)?.iter().try_for_each(|row| visit(row))
    }

    fn claim_clause(&self) -> &'static str {
        "FOR UPDATE OF queue SKIP LOCKED"
    }
}
