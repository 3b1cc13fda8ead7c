//! Opens a job file. It refuses a foreign file, migrates an old one, and locks out a second run.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use forbear_common::db::sqlite::{FileFormat, beside, connect, private_file};
use forbear_common::error::{Context, Result, bail};
use rusqlite::Connection;

const FORMAT: FileFormat<'_> = FileFormat {
    noun: "job",
    // "frbr"
    application_id: 0x6672_6272,
    migrations: &[include_str!("sql/001_job.sql")],
};
/// A compressed page of the web fits several times, so little of each database page is wasted.
const PAGE_SIZE: u32 = 32 * 1024;
/// Most temporary jobs hold a few items, and each empty table and index takes a page.
const TEMPORARY_PAGE_SIZE: u32 = 4 * 1024;
/// How long a statement waits for another process's lock on the file before it fails.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// Leaves room for the statements that run for each item, so that none is prepared twice.
const MAX_PREPARED_STATEMENTS: usize = 128;
/// Trades memory for fewer reads of index pages in a large job.
const CACHE_KIB: u32 = 32_000;
/// After a checkpoint, the write-ahead log is cut back to this size.
const MAX_IDLE_LOG_BYTES: u32 = 64 << 20;

/// What a command will do with a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobAccess {
    Read,
    Work,
    CreateAndWork,
}

pub fn file(path: &Path, access: JobAccess) -> Result<(Connection, Option<JobLock>)> {
    let name = path.display();
    if !path.exists() {
        if access != JobAccess::CreateAndWork {
            bail!(
                "there is no job at {name}; start one with `forbear run INPUT`, or name another with --job"
            );
        }
        // The file is private because rows may hold credentials.
        private_file(path).context(|| format!("cannot create the job {name}"))?;
    }
    let real = fs::canonicalize(path).context(|| format!("cannot open the job {name}"))?;
    FORMAT.inspect(&real).context(|| format!("cannot use {name}"))?;
    let lock = match access {
        JobAccess::Read => None,
        _ => match JobLock::take(beside(&real, "-lock")).context(|| format!("cannot lock the job {name}"))? {
            None => bail!(
                "the job {name} is busy: another forbear is working it (`forbear status` shows how far it is)"
            ),
            lock => lock,
        },
    };
    let connection = connect(&real).and_then(|connection| prepare(connection, PAGE_SIZE));
    Ok((connection.context(|| format!("cannot use {name}"))?, lock))
}

/// A job that is gone once it is closed. SQLite moves it to disk if it outgrows the cache.
pub fn temporary() -> Result<Connection> {
    prepare(Connection::open("")?, TEMPORARY_PAGE_SIZE)
}

fn prepare(mut connection: Connection, page_size: u32) -> Result<Connection> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(MAX_PREPARED_STATEMENTS);
    connection.pragma_update(None, "page_size", page_size)?;
    FORMAT.migrate(&mut connection)?;
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA cache_size = -{CACHE_KIB};
         PRAGMA journal_size_limit = {MAX_IDLE_LOG_BYTES};"
    ))?;
    Ok(connection)
}

/// The right to work a job. The system takes it back when the process ends, however it ends.
#[derive(Debug)]
pub struct JobLock {
    path: PathBuf,
    _file: File,
}

impl JobLock {
    fn take(path: PathBuf) -> io::Result<Option<JobLock>> {
        loop {
            let file = private_file(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
                Ok(()) if is_unlinked(&file)? => {}
                Ok(()) => return Ok(Some(JobLock { path, _file: file })),
            }
        }
    }
}

/// Whether the last holder removed the file between our opening and locking it.
#[cfg(unix)]
fn is_unlinked(file: &File) -> io::Result<bool> {
    Ok(std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0)
}

#[cfg(not(unix))]
fn is_unlinked(_: &File) -> io::Result<bool> {
    Ok(false)
}

impl Drop for JobLock {
    fn drop(&mut self) {
        if cfg!(unix) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
