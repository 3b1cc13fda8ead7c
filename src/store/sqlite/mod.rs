//! A job in one SQLite file, worked by one process and read by any number.

mod bulk;
mod db;
mod files;
mod key_filter;
mod keys;
mod open;
mod read_only;

use std::path::Path;
use std::sync::Arc;

use forbear_common::db::THREAD_STOPPED;
use forbear_common::error::{Context, Fault, Result};
use futures_util::FutureExt;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::coop::unconstrained;
use tokio_util::task::AbortOnDropHandle;

use self::files::WatchedFiles;
use self::keys::KeyMerger;
pub use self::open::JobAccess;
use self::open::OpenedFile;
use super::sql::db::Db;
use super::sql::{Backend, Intent};

#[derive(Debug)]
pub struct SqliteStore {
    /// This lock is fair, so that a long import cannot keep results from being committed.
    database: Arc<Mutex<JobFile>>,
    watched: Arc<WatchedFiles>,
    spill_dir: Arc<Path>,
}

#[derive(Debug)]
struct JobFile {
    connection: Connection,
    key_merger: KeyMerger,
    /// Declared after the connection, so that it is dropped last.
    _lock: Option<open::JobLock>,
}

impl SqliteStore {
    pub fn open(path: &Path, access: JobAccess) -> Result<SqliteStore> {
        SqliteStore::new(open::file(path, access)?)
    }

    pub fn temporary() -> Result<SqliteStore> {
        let (connection, spill_dir) = (open::temporary()?, std::env::temp_dir());
        SqliteStore::new(OpenedFile { connection, lock: None, watched: WatchedFiles::default(), spill_dir })
    }

    fn new(OpenedFile { connection, lock, watched, spill_dir }: OpenedFile) -> Result<SqliteStore> {
        let database = JobFile { key_merger: KeyMerger::of(&connection)?, connection, _lock: lock };
        Ok(SqliteStore {
            database: Arc::new(Mutex::new(database)),
            watched: watched.into(),
            spill_dir: spill_dir.into(),
        })
    }

    /// Whether there is a job at `path` that this user can only read.
    pub fn is_read_only(path: &Path) -> bool {
        read_only::is_read_only(path)
    }

    /// Fails if the job's files have been deleted, moved or replaced. So does every transaction.
    pub fn check_files(&self) -> Result<()> {
        self.watched.check().map_err(|error| error.about(Fault::Storage))
    }
}

impl JobFile {
    fn transact<T>(&mut self, intent: Intent, work: impl Fn(&dyn Db) -> Result<T>) -> Result<T> {
        let behavior = if intent == Intent::Read {
            TransactionBehavior::Deferred
        } else {
            TransactionBehavior::Immediate
        };
        let transaction = self.connection.transaction_with_behavior(behavior)?;
        let value = work(&*transaction)?;
        if matches!(intent, Intent::Add | Intent::Write) {
            self.key_merger.merge_excess(&*transaction)?;
        }
        transaction.commit()?;
        Ok(value)
    }
}

impl Backend for SqliteStore {
    fn spill_dir(&self) -> Arc<Path> {
        self.spill_dir.clone()
    }

    async fn transact<T: Send + 'static>(
        &self,
        intent: Intent,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Transactions keep the order of their calls, so this one takes its place in the lock's queue now.
        let mut turn = Box::pin(unconstrained(self.database.clone().lock_owned()));
        let (at_once, watched) = ((&mut turn).now_or_never(), self.watched.clone());
        let run = move |mut database: OwnedMutexGuard<JobFile>| {
            tokio::task::spawn_blocking(move || {
                let result = database.transact(intent, &work);
                // SQLite leaves the log of a file that has moved. The moved job would then lack the results in
                // it, and the log would corrupt a file that takes the job's name.
                let empty_log =
                    |_: &_| drop(database.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"));
                let result = watched.check().inspect_err(empty_log).and(result);
                // Freeing a large batch is slow, so unlock first and let the next transaction begin.
                drop(database);
                result
            })
        };
        let result = match at_once {
            Some(database) => run(database).await,
            // A task of its own begins it as soon as the lock is free, however busy the caller is by then.
            None => AbortOnDropHandle::new(tokio::spawn(turn.then(run))).await.flatten(),
        };
        result.context(|| THREAD_STOPPED)?.map_err(|error| error.about(Fault::Storage))
    }
}
