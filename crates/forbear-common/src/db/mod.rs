//! Connections, threads and migrations for the two databases that hold jobs and ledgers.

mod actor;
pub mod postgres;
pub mod sqlite;

pub use self::actor::{DbActor, DbHandle, THREAD_STOPPED};
use crate::error::{Result, bail};

/// Refuses a stored format version that this build has no migrations for.
fn check_version(stored: i64, newest: usize) -> Result<usize> {
    match usize::try_from(stored) {
        Ok(version) if version <= newest => Ok(version),
        _ => bail!(
            "a newer forbear wrote it (format {stored}; this one reads up to {newest}), so upgrade forbear"
        ),
    }
}
