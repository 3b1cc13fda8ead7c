//! One connection to a job's schema, and the transactions on it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Instant;

use forbear_common::db::postgres::Session;
use forbear_common::error::{Error, Result, bail};
use forbear_core::Time;
use postgres::fallible_iterator::FallibleIterator;
use postgres::{Row, SimpleQueryMessage, Statement};

use super::address::{IDENTITY, JobAddress};
use super::dialect::translate;
use crate::store::sql::Intent;
use crate::store::sql::db::{Db, RowVisitor, SqlParams};
use crate::store::sql::value::SqlValue;

pub struct JobConnection {
    job: JobAddress,
    /// The job's [`IDENTITY`] when it was opened. It is also the key of the job's advisory lock.
    identity: i64,
    server: RefCell<Session>,
    /// Without a pooler, statements stay prepared. That saves each a round trip and a plan in every transaction.
    is_direct: bool,
    prepared: RefCell<HashMap<String, Statement>>,
    /// For each scope, the end of the last hold that this worker recorded.
    pub own_holds: RefCell<HashMap<String, Time>>,
    /// Identifies this process. All of its connections have the same value.
    pub session: i64,
    /// When this connection replaced one that was lost.
    pub reconnected_at: Option<Instant>,
}

impl JobConnection {
    pub fn open(
        job: &JobAddress,
        identity: i64,
        session: i64,
        reconnected_at: Option<Instant>,
    ) -> Result<JobConnection> {
        let mut server = job.connect()?;
        Ok(JobConnection {
            job: job.clone(),
            identity,
            is_direct: server.is_direct()?,
            server: server.into(),
            prepared: RefCell::default(),
            own_holds: RefCell::default(),
            session,
            reconnected_at,
        })
    }

    /// Runs `work` in a transaction that takes no lock on the job and leaves no receipt.
    pub fn without_lock<T>(&self, work: impl FnOnce(&JobConnection) -> Result<T>) -> Result<T> {
        self.start("READ COMMITTED")?;
        let value = work(self)?;
        self.end("COMMIT").map(|()| value)
    }

    /// Begins a transaction, and writes a receipt with its `serial` if it is a write. Returns false if the
    /// receipt exists, which means that an earlier try was committed before its connection broke.
    pub fn begin(&self, intent: Intent, serial: u64) -> Result<bool> {
        let lock = match intent {
            Intent::Read => {
                return self.start("REPEATABLE READ READ ONLY").map(|()| true);
            }
            Intent::WriteLeased => "pg_advisory_xact_lock_shared",
            Intent::Write => "pg_advisory_xact_lock",
        };
        self.start("READ COMMITTED")?;
        // This waits for an earlier try that the server is still finishing.
        let receipt = format!(
            "INSERT INTO receipts SELECT ?, ? FROM {lock}({})
             ON CONFLICT (session) DO UPDATE SET serial = excluded.serial, written = now()
             WHERE receipts.serial < excluded.serial",
            self.identity
        );
        Ok(self.execute(&receipt, &[&self.session, &serial])? > 0)
    }

    pub fn commit(&self, intent: Intent) -> Result<()> {
        self.end(if intent == Intent::Read { "COMMIT" } else { "SELECT settle_tallies(); COMMIT" })
    }

    fn start(&self, isolation: &str) -> Result<()> {
        let mut server = self.server.borrow_mut();
        let sql = format!("{} SELECT WHERE {IDENTITY} = {}", server.begin(isolation), self.identity);
        if !server.client.simple_query(&sql)?.iter().any(|it| matches!(it, SimpleQueryMessage::Row(_))) {
            bail!("{} was deleted or replaced while it was in use", self.job);
        }
        Ok(())
    }

    fn end(&self, statements: &str) -> Result<()> {
        // Dropping a statement closes it, which must happen while a pooler still lends us this connection.
        if !self.is_direct {
            self.prepared.borrow_mut().clear();
        }
        Ok(self.server.borrow_mut().client.batch_execute(statements)?)
    }

    fn bind<'a>(&self, sql: &str, values: SqlParams<'a>) -> Result<(Statement, Vec<SqlValue<'a>>)> {
        let values = values.iter().map(|&value| value.to_value()).collect::<Result<_>>()?;
        if let Some(statement) = self.prepared.borrow().get(sql) {
            return Ok((statement.clone(), values));
        }
        let statement = self.server.borrow_mut().client.prepare(&translate(sql))?;
        self.prepared.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok((statement, values))
    }

    fn rows(&self, sql: &str, values: SqlParams<'_>) -> Result<Vec<Row>> {
        let (statement, values) = self.bind(sql, values)?;
        Ok(self.server.borrow_mut().client.query_raw(&statement, values)?.collect()?)
    }
}

impl Db for JobConnection {
    fn execute(&self, sql: &str, values: SqlParams<'_>) -> Result<u64> {
        let (statement, values) = self.bind(sql, values)?;
        let values: Vec<_> = values.iter().map(|value| value as _).collect();
        Ok(self.server.borrow_mut().client.execute(&statement, &values)?)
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
