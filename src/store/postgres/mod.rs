//! A job in a PostgreSQL schema, worked by any number of processes.
//!
//! A transaction that writes takes the job's advisory lock. The lock is shared if the transaction changes
//! only its own leased requests, as claims and most results do, or if it only adds items. Those that add take
//! turns by a second lock. For any other transaction, the job's lock is exclusive.

mod address;
mod batch;
mod connection;
mod dialect;
mod handle;
mod workers;

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use forbear_common::clock::Clock;
use forbear_common::db::postgres::NO_ANSWER;
use forbear_common::error::{Context, Error, Fault, Result, bail};

pub use self::address::JobAddress;
use self::handle::{JobHandle, MAX_OUTAGE};
use super::sql::db::Db;
use super::sql::{Backend, Intent};
use super::{Fleet, FleetStatus, JobAccess, Joined, RunInfo, RunPlan, WorkerActivity};
use crate::model::Input;

/// After a deadline or a signal, the process must end soon even if the database is unreachable.
const MAX_OUTAGE_AT_SHUTDOWN: Duration = Duration::from_secs(3);
/// A command that only reads gives up early, since a person is waiting.
const MAX_OUTAGE_FOR_READERS: Duration = Duration::from_secs(10);
/// A renewal that is refused fails first, so that its error can tell the cause.
const RENEWAL_GRACE: Duration = Duration::from_secs(1);

type WaitWarning = Box<dyn FnOnce(Error) + Send>;

pub struct PostgresStore {
    job: JobAddress,
    handle: JobHandle,
    /// Renewals have their own connection, so that no long transaction can cost a worker its lease.
    heartbeat: JobHandle,
    clock: Clock,
    on_wait: Mutex<Option<WaitWarning>>,
}

impl PostgresStore {
    pub fn open(job: &JobAddress, access: JobAccess) -> Result<PostgresStore> {
        if access != JobAccess::CreateAndWork && !job.exists()? {
            bail!(
                MissingJob: "cannot find {job}; start it with `forbear run INPUT`, \
                 or pick another with --name"
            );
        }
        let (identity, now) = job.prepare()?;
        let session = RandomState::new().hash_one(std::process::id()).cast_signed();
        let handle = JobHandle::start(job.clone(), identity, session)?;
        if access == JobAccess::Read {
            handle.set_max_outage(MAX_OUTAGE_FOR_READERS);
        }
        Ok(PostgresStore {
            job: job.clone(),
            handle,
            heartbeat: JobHandle::start(job.clone(), identity, session)?,
            clock: Clock::start_at(now),
            on_wait: Mutex::default(),
        })
    }

    /// A clock that was set from the database's, so that the times which workers record agree.
    pub fn clock(&self) -> Clock {
        self.clock
    }
}

impl Backend for PostgresStore {
    /// This worker's claims and commits wait while it imports, so each transaction is kept short.
    const MAX_IMPORT_ROWS: usize = 2048;

    fn spill_dir(&self) -> Arc<Path> {
        std::env::temp_dir().into()
    }

    async fn transact<T: Send + 'static>(
        &self,
        intent: Intent,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.handle.transact(intent, move |connection| work(connection)).await
    }
}

#[async_trait]
impl Fleet for PostgresStore {
    async fn join(&self, plan: RunPlan, inputs: Vec<Input>, is_edited: bool) -> Result<Option<Joined>> {
        let joined = self
            .handle
            .transact(Intent::Write, move |connection| connection.join(&plan, &inputs, is_edited))
            .await?;
        let warn = self.on_wait.lock().unwrap_or_else(PoisonError::into_inner).take_if(|_| joined.is_none());
        if let Some(warn) = warn {
            warn(Error::new("another worker is reading an input, so this one waits for its turn to read"));
        }
        Ok(joined)
    }

    fn on_wait(&self, warn: WaitWarning) {
        *self.on_wait.lock().unwrap_or_else(PoisonError::into_inner) = Some(warn);
    }

    async fn renew(&self, run: RunInfo) -> Result<bool> {
        // A server that is frozen keeps its connections open, and answers nothing.
        let renewal = self.heartbeat.repeatable(move |connection| connection.renew(run));
        let renewed = tokio::time::timeout(MAX_OUTAGE + RENEWAL_GRACE, renewal).await;
        let renewed = renewed.map_err(|_| NO_ANSWER).context(|| self.job.lost_message());
        renewed.map_err(|error| error.about(Fault::Storage))?
    }

    async fn status(&self, run: RunInfo, activity: WorkerActivity) -> Result<FleetStatus> {
        if self.handle.repeatable(move |connection| connection.needs_cleanup(run, activity)).await? {
            self.handle.transact(Intent::Write, move |connection| connection.clean_up(run, activity)).await?;
        }
        self.handle.transact(Intent::Read, move |connection| connection.fleet_status(run)).await
    }

    fn begin_shutdown(&self) {
        self.handle.set_max_outage(MAX_OUTAGE_AT_SHUTDOWN);
        self.heartbeat.set_max_outage(MAX_OUTAGE_AT_SHUTDOWN);
    }
}
