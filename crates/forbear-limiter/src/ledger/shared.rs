//! The ledger that a user's processes share. When its file fails, a process goes on by itself.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use forbear_common::clock::system_time;
use forbear_common::error::{Error, Result};
use forbear_core::round::{Round, RoundReply};
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{Mutex, oneshot};

use super::Ledger;
use super::clerk::{LOCKED, SqliteLedgerHandle};
use super::memory::States;

pub struct SharedLedger {
    clerk: SqliteLedgerHandle,
    own: Mutex<Own>,
}

struct Own {
    link: Link,
    /// Each scope as last seen, which is where going on alone starts from.
    states: States,
    warn: Option<Box<dyn FnOnce(Error) + Send>>,
}

enum Link {
    Up,
    /// Until this call gets the lock.
    LockedOut(oneshot::Receiver<Result<()>>),
    Broken,
}

impl SharedLedger {
    /// `warn` hears why, the first time that limits cease to be shared.
    pub fn new(path: PathBuf, warn: impl FnOnce(Error) + Send + 'static) -> Result<SharedLedger> {
        let failed = format!("cannot use the ledger {}", path.display());
        let warn = move |why| warn(Error::caused(failed, why));
        let own = Own { link: Link::Up, states: States::default(), warn: Some(Box::new(warn)) };
        Ok(SharedLedger { clerk: SqliteLedgerHandle::start(path)?, own: Mutex::new(own) })
    }

    /// The file's answer, if it gives one.
    async fn share(&self, own: &mut Own, round: &Arc<Round>) -> Option<RoundReply> {
        let holds = match &mut own.link {
            Link::Up => Vec::new(),
            Link::LockedOut(knock) => match knock.try_recv() {
                Err(TryRecvError::Empty) => return None,
                // The others have yet to hear of the waits that were stated in the meantime.
                _ => own.states.holds(system_time()),
            },
            Link::Broken => return None,
        };
        let asked = round.clone();
        let settled = self.clerk.try_call(move |file| {
            if !holds.is_empty() {
                file.extend_holds(&holds)?;
            }
            file.settle(&asked)
        });
        let (link, why) = match settled.await {
            Ok(Some((answer, states))) => {
                own.link = Link::Up;
                own.states.keep(round, states);
                return Some(answer);
            }
            Ok(None) => (Link::LockedOut(self.clerk.send(|file| file.extend_holds(&[]))), Error::new(LOCKED)),
            Err(error) => (Link::Broken, error),
        };
        own.link = link;
        if let Some(warn) = own.warn.take() {
            warn(why);
        }
        None
    }
}

#[async_trait]
impl Ledger for SharedLedger {
    async fn apply(&self, round: Round) -> Result<RoundReply> {
        let (mut own, round) = (self.own.lock().await, Arc::new(round));
        // A run that had nothing to send leaves the file alone.
        let answer = if round.updates.is_empty() { None } else { self.share(&mut own, &round).await };
        Ok(answer.unwrap_or_else(|| own.states.settle(&round, system_time())))
    }

    fn begin_shutdown(&self) {
        self.clerk.hurry();
    }
}
