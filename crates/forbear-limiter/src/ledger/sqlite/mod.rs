//! The ledger that one user's processes share through a SQLite file.
//!
//! If the file is locked or broken, a process warns once and goes on with its own copy of the states,
//! until the file can be used again.

mod file;
mod handle;
#[cfg(test)]
pub(super) mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use forbear_common::clock::system_time;
use forbear_common::error::{Error, Result};
use forbear_core::round::{Round, RoundReply};
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{Mutex, oneshot};
use tokio::time::Instant;

use self::handle::LOCKED;
pub use self::handle::SqliteLedgerHandle;
use super::scope_map::ScopeMap;
use super::{Ledger, WarnOnce};

/// How long a file that failed is left alone. It trades failing calls against how soon sharing resumes.
const BROKEN_RETRY_DELAY: Duration = Duration::from_secs(60);

pub struct SqliteLedger {
    handle: SqliteLedgerHandle,
    fallback: Mutex<FallbackState>,
}

/// What a process needs in order to go on without the file.
struct FallbackState {
    file_status: FileStatus,
    /// Each scope as this process last saw it.
    scopes: ScopeMap,
    warn: WarnOnce,
}

enum FileStatus {
    Usable,
    /// Another process keeps the lock. The receiver completes when a call in the background gets it.
    Locked(oneshot::Receiver<Result<()>>),
    Broken {
        retry_at: Instant,
    },
}

impl SqliteLedger {
    /// `warn` is called with the cause, the first time that limits cease to be shared.
    pub fn new(path: PathBuf, warn: impl FnOnce(Error) + Send + 'static) -> Result<SqliteLedger> {
        let message = format!("cannot use the ledger {}", path.display());
        let fallback = FallbackState {
            file_status: FileStatus::Usable,
            scopes: ScopeMap::default(),
            warn: Some(Box::new(move |cause| warn(Error::caused(message, cause)))),
        };
        Ok(SqliteLedger { handle: SqliteLedgerHandle::start(path)?, fallback: Mutex::new(fallback) })
    }

    /// Returns `None` if the file cannot be used for this round.
    async fn apply_to_file(&self, fallback: &mut FallbackState, round: &Arc<Round>) -> Option<RoundReply> {
        let unshared_holds = match &mut fallback.file_status {
            FileStatus::Usable => Vec::new(),
            FileStatus::Locked(unlocked) => match unlocked.try_recv() {
                Err(TryRecvError::Empty) => return None,
                // Other processes have not seen the holds that began while the file was locked.
                _ => fallback.scopes.holds(system_time()),
            },
            FileStatus::Broken { retry_at } if Instant::now() < *retry_at => return None,
            FileStatus::Broken { .. } => fallback.scopes.holds(system_time()),
        };
        let sent = round.clone();
        let applied = self.handle.try_call(move |file| {
            if !unshared_holds.is_empty() {
                file.extend_holds(&unshared_holds)?;
            }
            file.apply(&sent)
        });
        let cause = match applied.await {
            Ok(Some((reply, states))) => {
                fallback.file_status = FileStatus::Usable;
                fallback.scopes.store(round, states, system_time());
                return Some(reply);
            }
            Ok(None) => {
                // An empty write succeeds as soon as the lock is free.
                fallback.file_status = FileStatus::Locked(self.handle.submit(|file| file.extend_holds(&[])));
                Error::new(LOCKED)
            }
            Err(error) => {
                fallback.file_status = FileStatus::Broken { retry_at: Instant::now() + BROKEN_RETRY_DELAY };
                error
            }
        };
        if let Some(warn) = fallback.warn.take() {
            warn(cause);
        }
        None
    }
}

#[async_trait]
impl Ledger for SqliteLedger {
    async fn apply(&self, round: Round) -> Result<RoundReply> {
        let mut fallback = self.fallback.lock().await;
        let round = Arc::new(round);
        // A process that has nothing to send must not create the file.
        if !round.updates.is_empty()
            && let Some(reply) = self.apply_to_file(&mut fallback, &round).await
        {
            return Ok(reply);
        }
        Ok(fallback.scopes.apply(&round, system_time()))
    }

    fn begin_shutdown(&self) {
        self.handle.begin_shutdown();
    }
}
