//! Opens a job file. It refuses a foreign file, migrates an old one, and locks out a second run.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use forbear_common::db::sqlite::{FileFormat, beside, connect, private_file};
use forbear_common::error::{Context, Result, bail};
use rusqlite::Connection;

use super::files::{WatchedFiles, file_id};
use super::read_only;

const FORMAT: FileFormat<'_> = FileFormat {
    noun: "job",
    // "frbr"
    application_id: 0x6672_6272,
    migrations: &[include_str!("sql/001_job.sql"), include_str!("sql/002_changes.sql")],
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
const CACHE_KIB: u32 = 16_000;
/// After a checkpoint, the write-ahead log is cut back to this size.
const MAX_IDLE_LOG_BYTES: u32 = 64 << 20;

/// What a command will do with a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobAccess {
    Read,
    Work,
    CreateAndWork,
}

pub struct OpenedFile {
    pub connection: Connection,
    pub lock: Option<JobLock>,
    pub watched: WatchedFiles,
    /// The folder for large bodies. The job's own is best, because the temporary one may be in memory.
    pub spill_dir: PathBuf,
}

pub fn file(path: &Path, access: JobAccess) -> Result<OpenedFile> {
    let name = path.display();
    if !path.exists() {
        if access != JobAccess::CreateAndWork {
            bail!(
                MissingJob: "there is no job at {name}; start one with `forbear run INPUT`, \
                 or name another with --job"
            );
        }
        // The file is private because rows may hold credentials.
        private_file(path).context(|| format!("cannot create the job {name}"))?;
    }
    let real = fs::canonicalize(path).context(|| format!("cannot open the job {name}"))?;
    let cannot_use = || format!("cannot use {name}");
    FORMAT.inspect(&real).context(cannot_use)?;
    if read_only::is_read_only(&real) {
        if access != JobAccess::Read {
            bail!("the job {name} or its folder is read-only; to work on the job, copy it to another folder");
        }
        let (connection, watched) = read_only::open(&real).context(cannot_use)?;
        FORMAT
            .imitate_current(&connection)
            .and_then(|()| prepare_reading(&connection))
            .context(cannot_use)?;
        return Ok(OpenedFile { connection, lock: None, watched, spill_dir: std::env::temp_dir() });
    }
    let lock = match access {
        JobAccess::Read => None,
        _ => match JobLock::take(beside(&real, "-lock")).context(|| format!("cannot lock the job {name}"))? {
            None => bail!(
                BusyJob: "the job {name} is busy: another forbear is working it \
                 (`forbear status` shows how far it is)"
            ),
            lock => lock,
        },
    };
    let connection =
        connect(&real).and_then(|connection| prepare(connection, PAGE_SIZE)).context(cannot_use)?;
    let watched = if lock.is_some() { WatchedFiles::of_run(&real) } else { WatchedFiles::default() };
    Ok(OpenedFile { connection, lock, watched, spill_dir: real.parent().unwrap_or(&real).to_owned() })
}

/// A job that is gone once it is closed. SQLite moves it to disk if it outgrows the cache.
pub fn temporary() -> Result<Connection> {
    prepare(Connection::open("")?, TEMPORARY_PAGE_SIZE)
}

fn prepare(mut connection: Connection, page_size: u32) -> Result<Connection> {
    connection.pragma_update(None, "page_size", page_size)?;
    prepare_reading(&connection)?;
    FORMAT.migrate(&mut connection)?;
    // The last statement reads, which makes SQLite create a new job's log.
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA journal_size_limit = {MAX_IDLE_LOG_BYTES};
         PRAGMA schema_version;"
    ))?;
    Ok(connection)
}

fn prepare_reading(connection: &Connection) -> Result<()> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(MAX_PREPARED_STATEMENTS);
    Ok(connection.pragma_update(None, "cache_size", -i64::from(CACHE_KIB))?)
}

/// The right to work a job. The system takes it back when the process ends, however it ends.
#[derive(Debug)]
pub struct JobLock {
    path: PathBuf,
    file: File,
}

impl JobLock {
    fn take(path: PathBuf) -> io::Result<Option<JobLock>> {
        loop {
            let file = private_file(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
                // The last holder removed the file between our opening and locking it.
                Ok(()) if !is_at(&file, &path)? => {}
                Ok(()) => return Ok(Some(JobLock { path, file })),
            }
        }
    }
}

fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let id = file_id(&file.metadata()?);
    Ok(fs::metadata(path).is_ok_and(|named| file_id(&named) == id))
}

impl Drop for JobLock {
    fn drop(&mut self) {
        // If the job was deleted, the name may belong to the lock of a new one.
        if cfg!(unix) && is_at(&self.file, &self.path).unwrap_or(false) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
