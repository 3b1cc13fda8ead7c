//! Where in a database a job is: in a schema of its own.

use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, thread};

use forbear_common::db::postgres::{Address, Tables, Timeouts, connect};
use forbear_common::error::{Context, Error, Result, bail};
use forbear_core::Time;
use postgres::Client;
use tokio::sync::oneshot;

const TABLES: Tables<'_> = Tables { noun: "job", migrations: &[include_str!("sql/001_job.sql")] };
const DEFAULT_NAME: &str = "default";
/// PostgreSQL cuts a schema's name at 63 bytes.
const LONGEST_NAME: usize = 50;
/// A frozen server's machine still accepts connections, so only time tells that it will not answer.
const LONGEST_VISIT: Duration = Duration::from_secs(15);
const LONGEST_GREETING: Duration = Duration::from_secs(5);
pub(super) const SILENT: &str = "it does not answer";
/// A statement may rightly rewrite every item, or wait for one that does. A frozen worker loses its
/// locks well before its lease.
const TIMEOUTS: Timeouts =
    Timeouts { statement: Duration::ZERO, idle_in_transaction: Duration::from_secs(5) };
/// Every statement has an index,
/// and a plan made for a new job's empty tables must serve for millions of rows.
/// The last setting frees the locks of a worker that froze while a result was being sent to it.
const SETTINGS: &str = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
    SET enable_bitmapscan = off; SET enable_mergejoin = off; SET enable_hashjoin = off; SET jit = off;
    SET enable_sort = off; SET tcp_user_timeout = '8s'";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobAddress {
    pub address: Address,
    name: String,
}

impl JobAddress {
    pub fn new(address: Address, name: Option<&str>) -> Result<JobAddress> {
        let name = name.unwrap_or(DEFAULT_NAME);
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        if !is_plain || !(1..=LONGEST_NAME).contains(&name.len()) {
            bail!("--name takes up to {LONGEST_NAME} letters, digits, dots, hyphens and underscores");
        }
        Ok(JobAddress { address, name: name.to_owned() })
    }

    /// Whether a run has given the job an input.
    pub fn exists(&self) -> Result<bool> {
        let schema = self.schema();
        self.visit(move |client| {
            Ok(TABLES.version_in(&schema, client)? > 0
                && client.query_opt("SELECT FROM inputs LIMIT 1", &[])?.is_some())
        })
    }

    /// Makes the job's tables ready, and returns the database's time.
    pub(super) fn prepare(&self) -> Result<Time> {
        let schema = self.schema();
        self.visit(move |client| {
            TABLES.migrate_in(&schema, client)?;
            let now =
                client.query_one("SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint", &[])?;
            Ok(Time::from_micros(now.try_get(0)?))
        })
    }

    /// On a thread of its own, since the driver cannot run on one of tokio's.
    fn visit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Client) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (place, (reply, replied)) = (self.clone(), mpsc::channel());
        let visit = move || drop(reply.send(place.connect().and_then(|mut client| work(&mut client))));
        thread::Builder::new().spawn(visit).context(|| "cannot start a thread")?;
        let visited = replied.recv_timeout(LONGEST_VISIT).unwrap_or_else(|_| Err(Error::new(SILENT)));
        visited.context(|| format!("cannot use {self}"))
    }

    /// Whether a new connection is neither taken nor refused.
    pub(super) async fn is_silent(&self) -> bool {
        let (place, (reply, replied)) = (self.clone(), oneshot::channel());
        let greeting = thread::Builder::new().spawn(move || reply.send(place.connect().is_ok()));
        greeting.is_ok() && tokio::time::timeout(LONGEST_GREETING, replied).await.is_err()
    }

    pub(super) fn connect(&self) -> Result<Client> {
        let mut client = connect(&self.address, TIMEOUTS)?;
        client.batch_execute(&format!("SET search_path = \"{}\"; {SETTINGS}", self.schema()))?;
        Ok(client)
    }

    fn schema(&self) -> String {
        format!("forbear_job_{}", self.name)
    }
}

impl fmt::Display for JobAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the job `{}` at {}", self.name, self.address)
    }
}
