//! A job in a PostgreSQL schema, worked by any number of processes.
//!
//! A transaction that writes holds the job's advisory lock: shared if it keeps to its own leased
//! requests, as claims and most results do, and otherwise alone.

mod connection;
mod dialect;
mod line;
mod place;
mod workers;

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use forbear_common::clock::Clock;
use forbear_common::error::{Context, Error, Result, bail};

use self::line::{Line, PATIENCE};
pub use self::place::JobAddress;
use super::sql::db::Db;
use super::sql::{Backend, Intent};
use super::{Access, Fleet, FleetStatus, Input, Joined, LEASE, RunInfo, RunPlan, WorkerActivity};

/// How long the database may stay away after a deadline or a signal.
const PATIENCE_IN_A_HURRY: Duration = Duration::from_secs(3);
/// The same for a command that only reads, since a person is waiting.
const PATIENCE_OF_A_READER: Duration = Duration::from_secs(10);

type Warn = Box<dyn FnOnce(Error) + Send>;

pub struct PostgresStore {
    place: JobAddress,
    line: Line,
    /// Apart, so that no long transaction or wait for the lock can cost a worker its lease.
    heartbeat: Line,
    clock: Clock,
    on_wait: Mutex<Option<Warn>>,
}

impl PostgresStore {
    pub fn open(place: &JobAddress, access: Access) -> Result<PostgresStore> {
        if access != Access::CreateAndWork && !place.exists()? {
            bail!("cannot find {place}; start it with `forbear run INPUT`, or pick another with --name");
        }
        let now = place.prepare()?;
        let session = RandomState::new().hash_one(std::process::id()).cast_signed();
        let line = Line::start(place.clone(), session)?;
        if access == Access::Read {
            line.set_patience(PATIENCE_OF_A_READER);
        }
        Ok(PostgresStore {
            place: place.clone(),
            line,
            heartbeat: Line::start(place.clone(), session)?,
            clock: Clock::start_at(now),
            on_wait: Mutex::default(),
        })
    }

    /// Set by the database, so that the times which workers record agree.
    pub fn clock(&self) -> Clock {
        self.clock
    }
}

fn lost(place: &JobAddress) -> String {
    format!("lost {place}; what it holds is safe, and the same command resumes it")
}

impl Backend for PostgresStore {
    /// The others wait meanwhile.
    const ROWS_AT_ONCE: usize = 128;

    fn spill_dir(&self) -> Arc<Path> {
        std::env::temp_dir().into()
    }

    async fn transact<T: Send + 'static>(
        &self,
        intent: Intent,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.line.transact(intent, move |connection| work(connection)).await
    }
}

#[async_trait]
impl Fleet for PostgresStore {
    async fn join(&self, plan: RunPlan, inputs: Vec<Input>, is_edited: bool) -> Result<Option<Joined>> {
        let joined = self
            .line
            .transact(Intent::Write, move |connection| connection.join(&plan, &inputs, is_edited))
            .await?;
        let warn = self.on_wait.lock().unwrap_or_else(PoisonError::into_inner).take_if(|_| joined.is_none());
        if let Some(warn) = warn {
            warn(Error::new("another worker is reading an input, so this one waits for its turn to read"));
        }
        Ok(joined)
    }

    fn on_wait(&self, warn: Warn) {
        *self.on_wait.lock().unwrap_or_else(PoisonError::into_inner) = Some(warn);
    }

    async fn renew(&self, run: RunInfo) -> Result<bool> {
        // A server that is frozen keeps its connections open, and answers nothing.
        let renewal = self.heartbeat.repeatable(move |connection| connection.renew(run));
        tokio::time::timeout(PATIENCE + LEASE, renewal).await.context(|| lost(&self.place))?
    }

    async fn status(&self, run: RunInfo, activity: WorkerActivity) -> Result<FleetStatus> {
        if self.line.repeatable(move |connection| connection.is_untidy(run, activity)).await? {
            self.line.transact(Intent::Write, move |connection| connection.tidy(run, activity)).await?;
        }
        self.line.transact(Intent::Read, move |connection| connection.survey(run)).await
    }

    fn begin_shutdown(&self) {
        [&self.line, &self.heartbeat].iter().for_each(|line| line.set_patience(PATIENCE_IN_A_HURRY));
    }
}
