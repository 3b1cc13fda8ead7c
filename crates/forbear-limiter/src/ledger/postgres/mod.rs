//! The ledger that machines share. While its database is away, a process starts nothing.

mod lateness;
mod line;
mod session;
#[cfg(test)]
#[cfg(unix)]
pub(super) mod tests;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use forbear_common::clock::in_words;
use forbear_common::db::postgres::{Address, is_transient};
use forbear_common::error::{Error, Result};
use forbear_core::Time;
use forbear_core::round::{self, Round, RoundReply};
use forbear_core::scope::ScopeState;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use self::lateness::{Lateness, slack};
pub use self::line::PostgresLedgerHandle;
use self::session::Committed;
use super::{Ledger, stored};

/// Waits are counted in ticks, so that time spent suspended is not held against the database.
const TICK: Duration = Duration::from_millis(250);
/// Longer than a frozen process can keep a lock.
const WARN_AFTER: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(120);

pub struct PostgresLedger {
    address: Address,
    line: PostgresLedgerHandle,
    patience: Duration,
    is_hurried: AtomicBool,
    own: Mutex<Own>,
}

struct Own {
    lateness: Lateness,
    /// Set once a round is given up, which ends the run. Its last rounds then wait no more.
    has_given_up: bool,
    warn: Option<Box<dyn FnOnce(Error) + Send>>,
}

/// One round's wait for the database.
#[derive(Default)]
struct Outage {
    length: Duration,
    cause: Option<Error>,
}

impl PostgresLedger {
    /// `warn` hears why, the first time that the database keeps this process waiting.
    pub fn new(address: Address, warn: impl FnOnce(Error) + Send + 'static) -> Result<PostgresLedger> {
        let own = Own { lateness: Lateness::default(), has_given_up: false, warn: Some(Box::new(warn)) };
        Ok(PostgresLedger {
            line: PostgresLedgerHandle::start(address.clone())?,
            address,
            patience: PATIENCE,
            is_hurried: AtomicBool::new(false),
            own: Mutex::new(own),
        })
    }

    /// Repeats a round until it has a fresh answer, or gives none if the run ends first.
    ///
    /// A round that is applied twice errs on the safe side: the first one's starts stay spent but unused,
    /// its slots are freed, and a stated wait counts from the second.
    async fn insist(&self, own: &mut Own, round: &Arc<Round>) -> Result<Option<RoundReply>> {
        let mut outage = Outage::default();
        loop {
            let mut attempt = pin!(self.attempt(round.clone()));
            let result = loop {
                match timeout(TICK, &mut attempt).await {
                    Ok(result) => break result,
                    Err(_) if self.waits_on(own, &mut outage)? => {}
                    Err(_) => return Ok(None),
                }
            };
            match result {
                Ok(Committed { value: answer, states, now, decided }) => {
                    let slack = states.iter().map(|state| slack(&state.view(now))).min().unwrap_or_default();
                    if !own.lateness.is_late(decided.elapsed(), slack) {
                        return Ok(Some(answer));
                    }
                }
                Err(error) if is_transient(&error) => {
                    outage.cause = Some(error);
                    sleep(TICK).await;
                    if !self.waits_on(own, &mut outage)? {
                        return Ok(None);
                    }
                }
                Err(error) => {
                    return Err(Error::caused(format!("cannot use the ledger {}", self.address), error));
                }
            }
        }
    }

    async fn attempt(&self, round: Arc<Round>) -> Result<Committed<RoundReply>> {
        let settled = self.line.call(move |session| {
            let names: Vec<_> = round.updates.iter().map(|visit| &*visit.scope).collect();
            session.transact(&names, |states, now| round::apply(&round, states, now))
        });
        settled.await
    }

    /// Counts a tick without an answer, and says whether to wait for another.
    fn waits_on(&self, own: &mut Own, outage: &mut Outage) -> Result<bool> {
        if self.is_hurried.load(Ordering::Relaxed) {
            return Ok(false);
        }
        outage.length += TICK;
        let address = &self.address;
        if outage.length >= self.patience {
            return Err(
                outage.told(format!("the ledger {address} has been away for {}", in_words(self.patience)))
            );
        }
        if let Some(warn) = own.warn.take_if(|_| outage.length >= WARN_AFTER) {
            warn(outage.told(format!("nothing is sent until the ledger {address} is back")));
        }
        Ok(true)
    }
}

impl Outage {
    fn told(&mut self, message: String) -> Error {
        Error::caused(message, self.cause.take().unwrap_or_else(|| Error::new("it does not answer")))
    }
}

#[async_trait]
impl Ledger for PostgresLedger {
    async fn apply(&self, round: Round) -> Result<RoundReply> {
        let (mut own, round) = (self.own.lock().await, Arc::new(round));
        if own.has_given_up || round.updates.is_empty() {
            return Ok(refusal(&round));
        }
        let answer = self.insist(&mut own, &round).await;
        own.has_given_up = !matches!(answer, Ok(Some(_)));
        Ok(answer?.unwrap_or_else(|| refusal(&round)))
    }

    fn begin_shutdown(&self) {
        self.is_hurried.store(true, Ordering::Relaxed);
    }
}

/// An answer that grants nothing, for a run that is ending.
fn refusal(round: &Round) -> RoundReply {
    let held = stored::held(ScopeState::default(), Time::EPOCH + TICK);
    round::apply(round, &mut vec![held; round.updates.len()], Time::EPOCH)
}
