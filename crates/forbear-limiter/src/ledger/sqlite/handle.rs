//! Runs calls on the ledger's file, and waits out other processes' locks for a bounded time.
//!
//! A call normally runs on a database thread, so that the caller can stop waiting. Handing a call over
//! costs more than running it, so while calls are frequent and succeed, the caller runs them itself.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use forbear_common::db::{DbActor, DbHandle, THREAD_STOPPED};
use forbear_common::error::{Context, Error, Result, causes};
use rusqlite::ErrorCode;
use tokio::sync::oneshot;

use super::file::LedgerFile;

/// Waits are counted in ticks, so that time which this process spends suspended does not count as waiting.
const TICK: Duration = Duration::from_millis(250);
/// A caller waits two seconds for a lock. A process that keeps it longer is probably frozen.
const MAX_TICKS: u32 = 8;
/// The pause between tries on a locked file grows by this much, up to one tick.
const RETRY_PAUSE_STEP: Duration = Duration::from_millis(1);
/// A call runs on the caller's thread if the last one succeeded and began no longer ago than this.
const MAX_INLINE_GAP: Duration = Duration::from_millis(5);
/// The cause of the error for a call that timed out.
pub(super) const LOCKED: &str = "another process keeps it locked";

#[derive(Debug)]
pub struct SqliteLedgerHandle {
    thread: DbHandle<SharedFile>,
    file: SharedFile,
    is_shutting_down: AtomicBool,
}

/// The file, which the caller's thread and the database thread use in turn.
#[derive(Clone, Debug)]
struct SharedFile(Arc<Mutex<LazyFile>>);

impl SharedFile {
    fn lock(&self) -> MutexGuard<'_, LazyFile> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl DbActor for SharedFile {
    fn maintain(&mut self) {
        // Maintenance can wait for another time, and a lasting fault will show in the next call.
        let _ = self.lock().opened.as_mut().map(LedgerFile::maintain);
    }
}

impl SqliteLedgerHandle {
    /// Starts the thread. The first call opens the file.
    pub fn start(path: PathBuf) -> Result<SqliteLedgerHandle> {
        let file = SharedFile(Arc::new(Mutex::new(LazyFile { path, opened: None, last_success: None })));
        let thread = DbHandle::spawn("ledger", file.clone())?;
        Ok(SqliteLedgerHandle { thread, file, is_shutting_down: AtomicBool::new(false) })
    }

    /// Queues `work`, and retries it while the file is locked, until the receiver is dropped.
    pub(super) fn submit<T: Send + 'static>(
        &self,
        work: impl Fn(&mut LedgerFile) -> Result<T> + Send + 'static,
    ) -> oneshot::Receiver<Result<T>> {
        let (sender, receiver) = oneshot::channel();
        self.thread.submit(move |file| {
            let mut file = file.lock();
            let mut pause = Duration::ZERO;
            while !sender.is_closed() {
                match file.run(&work) {
                    Err(error) if is_busy(&error) => thread::sleep(pause),
                    result => return drop(sender.send(result)),
                }
                pause = TICK.min(pause + RETRY_PAUSE_STEP);
            }
        });
        receiver
    }

    /// Returns the result of `work`, or `None` if the file stays locked.
    pub(super) async fn try_call<T: Send + 'static>(
        &self,
        work: impl Fn(&mut LedgerFile) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        if let Some(result) = self.call_inline(&work) {
            return result.map(Some);
        }
        let mut receiver = self.submit(work);
        for _ in 0..MAX_TICKS {
            if let Ok(result) = tokio::time::timeout(TICK, &mut receiver).await {
                return result.context(|| THREAD_STOPPED)?.map(Some);
            }
            if self.is_shutting_down.load(Ordering::Relaxed) {
                break;
            }
        }
        Ok(None)
    }

    /// Runs `work` on this thread. Returns `None` if the database thread must run it instead.
    fn call_inline<T>(&self, work: impl Fn(&mut LedgerFile) -> Result<T>) -> Option<Result<T>> {
        let mut file = self.file.0.try_lock().ok()?;
        if file.needs_maintenance() || file.last_success?.elapsed() >= MAX_INLINE_GAP {
            return None;
        }
        let result = file.run(work);
        if file.needs_maintenance() {
            // The thread does maintenance after any call, even an empty one.
            self.thread.submit(|_| {});
        }
        (!result.as_ref().is_err_and(is_busy)).then_some(result)
    }

    /// Returns the result of `work`, or an error if the file stays locked.
    pub async fn call<T: Send + 'static>(
        &self,
        work: impl Fn(&mut LedgerFile) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.try_call(work).await?.ok_or_else(|| Error::new(LOCKED))
    }

    /// Cuts the current wait and all later ones to one tick.
    pub(super) fn begin_shutdown(&self) {
        self.is_shutting_down.store(true, Ordering::Relaxed);
    }
}

/// A ledger file that is opened when it is first used.
#[derive(Debug)]
struct LazyFile {
    path: PathBuf,
    opened: Option<LedgerFile>,
    /// When the last call began, if it succeeded.
    last_success: Option<Instant>,
}

impl LazyFile {
    fn needs_maintenance(&self) -> bool {
        self.opened.as_ref().is_some_and(LedgerFile::needs_maintenance)
    }

    fn run<T>(&mut self, work: impl Fn(&mut LedgerFile) -> Result<T>) -> Result<T> {
        let began = Instant::now();
        let result = match &mut self.opened {
            Some(file) => work(file),
            None => LedgerFile::open(&self.path).and_then(|file| work(self.opened.insert(file))),
        };
        self.last_success = result.is_ok().then_some(began);
        if result.as_ref().is_err_and(|error| !is_busy(error)) {
            // A person may delete or replace a broken file, so the next call opens it again.
            self.opened = None;
        }
        result
    }
}

/// Whether a call failed only because another process has the file's lock.
fn is_busy(error: &Error) -> bool {
    causes(error)
        .filter_map(|cause| cause.downcast_ref::<rusqlite::Error>()?.sqlite_error_code())
        .any(|code| matches!(code, ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed))
}
