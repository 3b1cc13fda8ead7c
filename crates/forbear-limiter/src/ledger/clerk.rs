//! The thread that works the ledger's file, so that a caller can stop waiting whatever it is stuck on.
//!
//! Handing a call over costs more than doing it. So while calls come thick and the file keeps up, the
//! caller does them itself.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use forbear_common::error::{Context, Error, Result, causes};
use rusqlite::ErrorCode;
use tokio::sync::oneshot;

use super::sqlite::LedgerFile;

/// Waits are counted in ticks, so that time which this process spends suspended is not held against another.
const TICK: Duration = Duration::from_millis(250);
const TICKS: u32 = 8;
/// Calls that follow each other this closely, from start to start, come thick.
const BRISK: Duration = Duration::from_millis(5);
/// Why a call went unanswered.
pub(super) const LOCKED: &str = "another process keeps it locked";

type Errand = Box<dyn FnOnce(&mut Desk) + Send>;

#[derive(Debug)]
pub struct SqliteLedgerHandle {
    errands: mpsc::Sender<Errand>,
    desk: Arc<Mutex<Desk>>,
    is_hurried: AtomicBool,
}

impl SqliteLedgerHandle {
    /// The file is opened by the first call.
    pub fn start(path: PathBuf) -> Result<SqliteLedgerHandle> {
        let (errands, inbox) = mpsc::channel::<Errand>();
        let desk = Arc::new(Mutex::new(Desk { path, file: None, last_began: None }));
        let own = desk.clone();
        let work = move || {
            for errand in inbox {
                let mut desk = own.lock().unwrap_or_else(PoisonError::into_inner);
                errand(&mut desk);
                // It can wait for another time, and a real fault will show in the next call.
                let _ = desk.file.as_mut().map(LedgerFile::tidy);
            }
        };
        thread::Builder::new().name("ledger".into()).spawn(work).context(|| "cannot start a thread")?;
        Ok(SqliteLedgerHandle { errands, desk, is_hurried: AtomicBool::new(false) })
    }

    /// Has `work` done, and tried again while the file is locked, until the receiver is dropped.
    pub(super) fn send<T: Send + 'static>(
        &self,
        work: impl Fn(&mut LedgerFile) -> Result<T> + Send + 'static,
    ) -> oneshot::Receiver<Result<T>> {
        let (reply, receiver) = oneshot::channel();
        // Should the thread have died, the receiver says so.
        let _ = self.errands.send(Box::new(move |desk| {
            let mut pause = Duration::ZERO;
            while !reply.is_closed() {
                match desk.attempt(&work) {
                    Err(error) if is_busy(&error) => thread::sleep(pause),
                    result => return drop(reply.send(result)),
                }
                pause = TICK.min(pause + Duration::from_millis(1));
            }
        }));
        receiver
    }

    /// The result of `work`, or `None` if the file stays locked for two seconds.
    pub(super) async fn try_call<T: Send + 'static>(
        &self,
        work: impl Fn(&mut LedgerFile) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        if let Some(result) = self.call_here(&work) {
            return result.map(Some);
        }
        let mut reply = self.send(work);
        for _ in 0..TICKS {
            if let Ok(result) = tokio::time::timeout(TICK, &mut reply).await {
                return result.context(|| "its thread has stopped")?.map(Some);
            }
            if self.is_hurried.load(Ordering::Relaxed) {
                break;
            }
        }
        Ok(None)
    }

    fn call_here<T>(&self, work: impl Fn(&mut LedgerFile) -> Result<T>) -> Option<Result<T>> {
        let mut desk = self.desk.try_lock().ok().filter(|desk| !desk.is_untidy())?;
        desk.last_began.filter(|began| began.elapsed() < BRISK)?;
        let result = desk.attempt(work);
        if desk.is_untidy() {
            // The thread tidies after any errand.
            let _ = self.errands.send(Box::new(|_| {}));
        }
        Some(result).filter(|result| !result.as_ref().is_err_and(is_busy))
    }

    /// The result of `work`, for a caller that has no way round a locked file.
    pub async fn call<T: Send + 'static>(
        &self,
        work: impl Fn(&mut LedgerFile) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.try_call(work).await?.ok_or_else(|| Error::new(LOCKED))
    }

    /// Cuts every wait, now and later, to one tick.
    pub(super) fn hurry(&self) {
        self.is_hurried.store(true, Ordering::Relaxed);
    }
}

#[derive(Debug)]
struct Desk {
    path: PathBuf,
    file: Option<LedgerFile>,
    /// Of the last attempt, if it went well.
    last_began: Option<Instant>,
}

impl Desk {
    fn is_untidy(&self) -> bool {
        self.file.as_ref().is_some_and(LedgerFile::is_untidy)
    }

    fn attempt<T>(&mut self, work: impl Fn(&mut LedgerFile) -> Result<T>) -> Result<T> {
        let began = Instant::now();
        let result = match &mut self.file {
            Some(file) => work(file),
            closed => LedgerFile::open(&self.path).and_then(|file| work(closed.insert(file))),
        };
        self.last_began = result.is_ok().then_some(began);
        result
    }
}

fn is_busy(error: &Error) -> bool {
    causes(error)
        .filter_map(|cause| cause.downcast_ref::<rusqlite::Error>()?.sqlite_error_code())
        .any(|code| matches!(code, ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed))
}
