//! Where in a database a job is: in a schema of its own.

use std::fmt;
use std::panic::resume_unwind;
use std::thread;
use std::time::Duration;

use forbear_core::Time;
use postgres::Client;

use crate::error::{Context, Result, bail};
use crate::postgres::{Address, Tables, Timeouts, connect};

const TABLES: Tables<'_> = Tables { noun: "job", migrations: &[include_str!("sql/001_job.sql")] };
const DEFAULT_NAME: &str = "default";
/// PostgreSQL cuts a schema's name at 63 bytes.
const LONGEST_NAME: usize = 50;
/// A statement may rightly rewrite every item, or wait for one that does. A frozen worker loses its
/// locks well before its lease.
const TIMEOUTS: Timeouts =
    Timeouts { statement: Duration::ZERO, idle_in_transaction: Duration::from_secs(5) };
/// Every statement has an index, and a plan made for a new job's empty tables must serve for millions of rows.
/// The last setting frees the locks of a worker that froze while a result was being sent to it.
const SETTINGS: &str = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
    SET enable_bitmapscan = off; SET enable_mergejoin = off; SET enable_hashjoin = off; SET jit = off;
    SET enable_sort = off; SET tcp_user_timeout = '8s'";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub address: Address,
    name: String,
}

impl Place {
    pub fn new(address: Address, name: Option<&str>) -> Result<Place> {
        let name = name.unwrap_or(DEFAULT_NAME);
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        if !is_plain || !(1..=LONGEST_NAME).contains(&name.len()) {
            bail!("--name takes up to {LONGEST_NAME} letters, digits, dots, hyphens and underscores");
        }
        Ok(Place { address, name: name.to_owned() })
    }

    /// Whether a run has given the job an input.
    pub fn exists(&self) -> Result<bool> {
        self.visit(|client| {
            Ok(TABLES.version_in(&self.schema(), client)? > 0
                && client.query_opt("SELECT FROM inputs LIMIT 1", &[])?.is_some())
        })
    }

    /// Makes the job's tables ready, and returns the database's time.
    pub(super) fn prepare(&self) -> Result<Time> {
        self.visit(|client| {
            TABLES.migrate_in(&self.schema(), client)?;
            let now =
                client.query_one("SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint", &[])?;
            Ok(Time::from_micros(now.try_get(0)?))
        })
    }

    /// On a thread of its own, since the driver cannot run on one of tokio's.
    fn visit<T: Send>(&self, work: impl FnOnce(&mut Client) -> Result<T> + Send) -> Result<T> {
        let visited = thread::scope(|scope| scope.spawn(|| work(&mut self.connect()?)).join());
        visited.unwrap_or_else(|panic| resume_unwind(panic)).context(|| format!("cannot use {self}"))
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

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the job `{}` at {}", self.name, self.address)
    }
}
