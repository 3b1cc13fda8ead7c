//! The address of a job, which is a database and a schema of its own in it.

use std::fmt;
use std::sync::mpsc;
use std::time::Duration;

use forbear_common::db::postgres::{
    NO_ANSWER, PostgresAddress, Session, TableSet, Timeouts, connect, is_timeout,
};
use forbear_common::db::{DbActor, DbHandle};
use forbear_common::error::{Context, Error, Result, bail};
use forbear_core::Time;
use postgres::Client;

const TABLES: TableSet<'_> = TableSet {
    noun: "job",
    migrations: &[include_str!("sql/001_job.sql"), include_str!("sql/002_changes.sql")],
};
const DEFAULT_NAME: &str = "default";
/// PostgreSQL cuts a schema's name at 63 bytes, and the prefix takes some of them.
const MAX_NAME_BYTES: usize = 50;
/// A frozen server's machine still accepts connections, so only time tells that it will not answer.
/// This much is allowed beyond the login.
const SETUP_TIMEOUT: Duration = Duration::from_secs(10);
/// A statement may rightly rewrite every item, or wait for one that does. A frozen worker loses its
/// locks well before its lease.
const TIMEOUTS: Timeouts =
    Timeouts { statement: Duration::ZERO, idle_in_transaction: Duration::from_secs(5) };
/// These settings force the planner to use indexes. Every statement has one, and a plan that was made for
/// a new job's empty tables must still serve for millions of rows.
/// The last setting frees the locks of a worker that froze while a result was being sent to it.
const SETTINGS: [(&str, &str); 8] = [
    ("plan_cache_mode", "force_generic_plan"),
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("enable_mergejoin", "off"),
    ("enable_hashjoin", "off"),
    ("enable_sort", "off"),
    ("jit", "off"),
    ("tcp_user_timeout", "'8s'"),
];
/// The id of one of the job's tables, or null. A job that is dropped and made again gets another.
pub(super) const IDENTITY: &str = "to_regclass('workers')::oid::bigint";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobAddress {
    pub address: PostgresAddress,
    name: String,
}

impl JobAddress {
    pub fn new(address: PostgresAddress, name: Option<&str>) -> Result<JobAddress> {
        let name = name.unwrap_or(DEFAULT_NAME);
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            bail!("--name takes up to {MAX_NAME_BYTES} letters, digits, dots, hyphens and underscores");
        }
        Ok(JobAddress { address, name: name.to_owned() })
    }

    /// Whether a run has given the job an input.
    pub fn exists(&self) -> Result<bool> {
        let schema = self.schema();
        self.run_once(move |client| {
            Ok(TABLES.version_in(&schema, client)? > 0
                && client.query_opt("SELECT FROM inputs LIMIT 1", &[])?.is_some())
        })
    }

    /// Makes the job's tables ready, and returns their [`IDENTITY`] and the database's time.
    pub(super) fn prepare(&self) -> Result<(i64, Time)> {
        let schema = self.schema();
        self.run_once(move |client| {
            TABLES.migrate_in(&schema, client)?;
            let sql = format!("SELECT {IDENTITY}, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint");
            let row = client.query_one(&sql, &[])?;
            Ok((row.try_get(0)?, Time::from_micros(row.try_get(1)?)))
        })
    }

    /// Runs a transaction on a new connection and waits for it. The driver cannot run on tokio's threads.
    fn run_once<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Client) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = mpsc::channel();
        DbHandle::spawn("job", self.clone())?.submit(move |job| {
            drop(sender.send(job.connect().and_then(|mut session| session.transact(work))))
        });
        let limit = self.address.max_login_time() + SETUP_TIMEOUT;
        let result = receiver.recv_timeout(limit).unwrap_or_else(|_| Err(Error::new(NO_ANSWER)));
        result.context(|| format!("cannot use {self}"))
    }

    /// Whether a new connection is neither accepted nor refused.
    pub(super) async fn is_frozen(&self) -> bool {
        let Ok(thread) = DbHandle::spawn("job", self.clone()) else { return false };
        // A pooler takes a login by itself, so it takes a transaction to reach the server.
        let probe = thread.call(|job| job.connect()?.transact(|_| Ok(())));
        let result = tokio::time::timeout(self.address.max_login_time(), probe).await;
        result.map_or(true, |result| result.is_err_and(|error| is_timeout(&error)))
    }

    pub(super) fn connect(&self) -> Result<Session> {
        let mut session = connect(&self.address, TIMEOUTS)?;
        session.set("search_path", format!("\"{}\"", self.schema()));
        for (name, value) in SETTINGS {
            session.set(name, value);
        }
        Ok(session)
    }

    pub(super) fn lost_message(&self) -> String {
        format!("lost {self}; what it holds is safe, and the same command resumes it")
    }

    fn schema(&self) -> String {
        format!("forbear_job_{}", self.name)
    }
}

/// A thread for a single call needs only the address, since the call makes its own connection.
impl DbActor for JobAddress {}

impl fmt::Display for JobAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the job `{}` at {}", self.name, self.address)
    }
}
