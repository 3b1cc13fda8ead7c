//! The thread that works the ledger's file, so that a caller can stop waiting whatever it is stuck on.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rusqlite::ErrorCode;
use tokio::sync::oneshot;

use super::sqlite::LedgerFile;
use crate::error::{Context, Error, Result, causes};

/// Waits are counted in ticks, so that time which this process spends suspended is not held against another.
const TICK: Duration = Duration::from_millis(250);
const TICKS: u32 = 8;
/// Why a call went unanswered.
pub(super) const LOCKED: &str = "another process keeps it locked";

type Errand = Box<dyn FnOnce(&mut Desk) + Send>;

#[derive(Debug)]
pub struct Clerk {
    errands: mpsc::Sender<Errand>,
    is_hurried: AtomicBool,
}

impl Clerk {
    /// The file is opened by the first call.
    pub fn start(path: PathBuf) -> Result<Clerk> {
        let (errands, inbox) = mpsc::channel::<Errand>();
        let work = move || {
            let mut desk = Desk { path, file: None };
            for errand in inbox {
                errand(&mut desk);
                // It can wait for another time, and a real fault will show in the next call.
                let _ = desk.file.as_mut().map(LedgerFile::tidy);
            }
        };
        thread::Builder::new().name("ledger".into()).spawn(work).context(|| "cannot start a thread")?;
        Ok(Clerk { errands, is_hurried: AtomicBool::new(false) })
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
                match desk.file().and_then(&work) {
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

struct Desk {
    path: PathBuf,
    file: Option<LedgerFile>,
}

impl Desk {
    fn file(&mut self) -> Result<&mut LedgerFile> {
        match &mut self.file {
            Some(file) => Ok(file),
            closed => Ok(closed.insert(LedgerFile::open(&self.path)?)),
        }
    }
}

fn is_busy(error: &Error) -> bool {
    causes(error)
        .filter_map(|cause| cause.downcast_ref::<rusqlite::Error>()?.sqlite_error_code())
        .any(|code| matches!(code, ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed))
}
