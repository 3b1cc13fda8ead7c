//! Opens a job file: refuses what is not ours, migrates what is old, and keeps a second run out.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use url::Url;

use crate::error::{Context, Result, bail};

/// "frbr", in the header of every job file.
const APPLICATION_ID: i32 = 0x6672_6272;
/// The format's version is the number of these that have been applied. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("sql/001_job.sql")];
/// A compressed page of the web fits several times, so little of each database page is wasted.
const PAGE_SIZE: u32 = 32 * 1024;

/// What a command will do with a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Work,
    CreateAndWork,
}

pub fn file(path: &Path, access: Access) -> Result<(Connection, Option<Lock>)> {
    let name = path.display();
    if !path.exists() {
        if access != Access::CreateAndWork {
            bail!(
                "there is no job at {name}; start one with `forbear run INPUT`, or name another with --job"
            );
        }
        private_file(path).context(|| format!("cannot create the job {name}"))?;
    }
    let real = fs::canonicalize(path).context(|| format!("cannot open the job {name}"))?;
    inspect(&real).context(|| format!("cannot use {name}"))?;
    let lock = match access {
        Access::Read => None,
        _ => match Lock::take(beside(&real, "-lock")).context(|| format!("cannot lock the job {name}"))? {
            None => bail!(
                "the job {name} is busy: another forbear is working it (`forbear status` shows how far it is)"
            ),
            lock => lock,
        },
    };
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(&real, flags)
        .map_err(Into::into)
        .and_then(|connection| prepare(connection, MIGRATIONS));
    Ok((connection.context(|| format!("cannot use {name}"))?, lock))
}

/// A job that is gone once it is closed. SQLite moves it to disk if it outgrows the cache.
pub fn temporary() -> Result<Connection> {
    prepare(Connection::open("")?, MIGRATIONS)
}

/// Looks at a file in a way that cannot change it, or leave anything beside it.
fn inspect(path: &Path) -> Result<()> {
    if !path.is_file() {
        bail!("it is not a file");
    }
    let Ok(mut uri) = Url::from_file_path(path) else { return Ok(()) };
    uri.set_query(Some("immutable=1"));
    let connection = Connection::open_with_flags(
        uri.as_str(),
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?;
    // This view takes no locks and skips the journal, so a job that is being written can look torn.
    match version(&connection, MIGRATIONS) {
        Err(error)
            if error.is_from_storage()
                && ["-journal", "-wal"].iter().any(|end| beside(path, end).exists()) =>
        {
            Ok(())
        }
        version => version.map(drop),
    }
}

fn version(connection: &Connection, migrations: &[&str]) -> Result<usize> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let application = match pragma("application_id") {
        Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::NotADatabase) => None,
        application => Some(application?),
    };
    let is_blank = application == Some(0) && pragma("schema_version")? == 0;
    if application != Some(APPLICATION_ID.into()) && !is_blank {
        bail!("it is not a forbear job, and was left as it is; name another file with --job");
    }
    let version = pragma("user_version")?;
    match usize::try_from(version) {
        Ok(version) if version <= migrations.len() => Ok(version),
        _ => bail!(
            "a newer forbear wrote it (format {version}; this one reads up to {}), so upgrade forbear",
            migrations.len()
        ),
    }
}

fn prepare(mut connection: Connection, migrations: &[&str]) -> Result<Connection> {
    connection.busy_timeout(Duration::from_secs(30))?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.pragma_update(None, "page_size", PAGE_SIZE)?;
    if version(&connection, migrations)? < migrations.len() {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have got there first.
        for migration in &migrations[version(&transaction, migrations)?..] {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", migrations.len())?;
        transaction.commit()?;
    }
    connection.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA cache_size = -32000;
         PRAGMA journal_size_limit = 67108864;",
    )?;
    Ok(connection)
}

/// Rows may hold credentials. SQLite gives its side files the same mode.
fn private_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).write(true).truncate(false).open(path)
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// The right to work a job. The system takes it back when the process ends, however it ends.
#[derive(Debug)]
pub struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    fn take(path: PathBuf) -> io::Result<Option<Lock>> {
        loop {
            let file = private_file(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
                Ok(()) if is_unlinked(&file)? => {}
                Ok(()) => return Ok(Some(Lock { path, _file: file })),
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

impl Drop for Lock {
    fn drop(&mut self) {
        if cfg!(unix) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_migration_applies_whole_or_not_at_all_and_keeps_the_data() {
        let folder = tempfile::tempdir().unwrap();
        let open = |more: &[&str]| {
            prepare(Connection::open(folder.path().join("job")).unwrap(), &[MIGRATIONS, more].concat())
        };
        open(&[]).unwrap().execute("INSERT INTO holds VALUES ('scope', 1, 2)", []).unwrap();

        let add = "ALTER TABLE holds ADD COLUMN note TEXT DEFAULT 'new'";
        assert!(open(&[add, "nonsense"]).is_err());
        assert!(open(&[]).is_ok());

        let migrated = open(&[add]).unwrap();
        let row: String =
            migrated.query_one("SELECT scope || note FROM holds", [], |row| row.get(0)).unwrap();
        assert_eq!(row, "scopenew");
        assert!(open(&[]).unwrap_err().to_string().contains("newer"));
    }
}
