//! A job in one SQLite file, worked by one process and read by any number.

mod db;
mod keys;
mod open;

use std::path::Path;
use std::sync::Arc;

use forbear_common::db::THREAD_STOPPED;
use forbear_common::error::{Context, Result};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::Mutex;

use self::keys::KeyMerger;
pub use self::open::JobAccess;
use super::sql::db::Db;
use super::sql::{Backend, Intent};

#[derive(Debug)]
pub struct SqliteStore {
    /// This lock is fair, so that a long import cannot keep results from being committed.
    database: Arc<Mutex<JobFile>>,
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
        let (connection, lock) = open::file(path, access)?;
        // Large bodies spill into the job's folder, because the temporary folder may be in memory.
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Ok(SqliteStore::new(connection, lock, folder))
    }

    pub fn temporary() -> Result<SqliteStore> {
        Ok(SqliteStore::new(open::temporary()?, None, &std::env::temp_dir()))
    }

    fn new(connection: Connection, lock: Option<open::JobLock>, spill_dir: &Path) -> SqliteStore {
        let database = JobFile { connection, key_merger: KeyMerger::new(), _lock: lock };
        SqliteStore { database: Arc::new(Mutex::new(database)), spill_dir: spill_dir.into() }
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
        let behavior = if intent == Intent::Read {
            TransactionBehavior::Deferred
        } else {
            TransactionBehavior::Immediate
        };
        let mut database = self.database.clone().lock_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let JobFile { connection, key_merger, .. } = &mut *database;
            let transaction = connection.transaction_with_behavior(behavior)?;
            let value = work(&*transaction)?;
            if intent == Intent::Write {
                key_merger.merge_excess(&*transaction)?;
            }
            transaction.commit()?;
            Ok(value)
        });
        task.await.context(|| THREAD_STOPPED)?
    }
}
