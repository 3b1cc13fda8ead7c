//! Reads a job whose file or folder this user cannot write to. It creates and changes nothing.

use std::io::ErrorKind;
use std::path::Path;

use forbear_common::db::sqlite::{beside, connect};
use forbear_common::error::{Error, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, MAIN_DB, OpenFlags};
use url::Url;

use super::files::WatchedFiles;

/// SQLite's file system that takes no locks.
const UNLOCKED: &str = if cfg!(windows) { "vfs=win32-none" } else { "vfs=unix-none" };

/// Whether the job exists, and SQLite could not write to it or make its log beside it.
pub fn is_read_only(job: &Path) -> bool {
    let Ok(job) = job.canonicalize() else { return false };
    let is_refused = |kind| matches!(kind, ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem);
    job.parent().is_some_and(|folder| tempfile::tempfile_in(folder).is_err_and(|it| is_refused(it.kind())))
        || connect(&job).is_ok_and(|connection| connection.is_readonly(MAIN_DB).unwrap_or(false))
}

/// `job` must be an absolute path.
pub fn open(job: &Path) -> Result<(Connection, WatchedFiles)> {
    let unlocked = WatchedFiles::of_unlocked_reader(job);
    let has = |ending| beside(job, ending).exists();
    let (options, locking_mode, watched) = match (has("-wal"), has("-shm")) {
        // A run may be under way, and SQLite can share its log and its locks without writing.
        (true, true) => ("readonly_shm=1", "NORMAL", WatchedFiles::default()),
        // The log holds committed results. In exclusive mode, SQLite indexes it in memory.
        (true, false) => (UNLOCKED, "EXCLUSIVE", unlocked),
        (false, _) => ("immutable=1", "NORMAL", unlocked),
    };
    let mut uri = Url::from_file_path(job).map_err(|()| Error::new("its path is not absolute"))?;
    uri.set_query(Some(options));
    let flags =
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(uri.as_str(), flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.pragma_update(None, "locking_mode", locking_mode)?;
    Ok((connection, watched))
}
