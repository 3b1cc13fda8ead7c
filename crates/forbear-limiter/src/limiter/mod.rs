//! The way into the limiter for callers that send one request at a time.
//!
//! Callers change a [`PermitQueue`] under a lock, so a report or a drop takes effect at once. One
//! background task takes the queue's rounds to the ledger.

mod error;
mod queue;
mod task;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use forbear_common::clock::{Clock, in_words, system_time};
use forbear_common::error::{Context, Error, Result, bail};
use forbear_core::Reason;
use forbear_core::schedule::Completion;
use forbear_core::signal::{self, BODY_START_BYTES, ResponseClass, ResponseInfo, Signal};
use http::{HeaderMap, StatusCode};
use tokio::sync::{Mutex, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

pub use self::error::AcquireError;
use self::queue::{PermitId, PermitQueue};
use self::task::SharedQueue;
use crate::ledger::{Ledger, LedgerLocation};
use crate::route::{Credential, Router};

/// The advised delay after a failure that states no wait. It need not grow, because the limiter itself
/// pauses a scope that keeps failing.
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// How long `shutdown` waits for the ledger. It outlasts two rounds that each wait for a locked file.
const MAX_SHUTDOWN_WAIT: Duration = Duration::from_secs(5);

/// A request that wants to start.
#[derive(Clone, Debug)]
pub struct RequestInfo {
    pub url: Url,
    pub credential: Option<Credential>,
    /// The latest time at which the request is still worth starting.
    pub deadline: Option<Instant>,
}

impl RequestInfo {
    /// A request with no credential and no deadline.
    pub fn new(url: Url) -> RequestInfo {
        RequestInfo { url, credential: None, deadline: None }
    }
}

/// What to do after a response. The limiter does not count a request's attempts, so the caller must.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryAdvice {
    /// Use the response. If it is a redirect, following it needs a new permit.
    Accept,
    /// Acquire a new permit after this delay, if the request is safe to repeat.
    RetryAfter(Duration),
    /// The same request would fail again. If it only cannot be repeated in time, `not_before` is set.
    GiveUp { reason: Reason, not_before: Option<Instant> },
}

/// Hands out permits to send requests. Clones share one queue.
///
/// It can live for weeks. Scopes that are idle are evicted, and a scope that was given up for failing or
/// for refusing access is tried again after a minute. Dropping every clone and permit shuts it down,
/// but the process may exit before its last reports reach the ledger. [`shutdown`](Self::shutdown) waits for
/// them.
#[derive(Clone)]
pub struct Limiter(Arc<LimiterInner>);

struct LimiterInner {
    router: Router,
    queue: Arc<SharedQueue>,
    task: Mutex<Option<JoinHandle<Result<()>>>>,
}

impl Drop for LimiterInner {
    fn drop(&mut self) {
        self.queue.update(PermitQueue::begin_shutdown);
    }
}

impl Limiter {
    /// A limiter that shares its limits with every process that uses the ledger at `location`.
    ///
    /// `warn` is called at most once, if a file cannot be used or a database keeps this process waiting.
    ///
    /// # Panics
    ///
    /// It spawns a task, so it panics outside a Tokio runtime.
    pub fn shared(
        router: Router,
        location: &LedgerLocation,
        warn: impl Fn(Error) + Clone + Send + 'static,
    ) -> Result<Limiter> {
        Ok(Limiter::new(router, location.open(Clock::start(), warn)?))
    }

    /// A limiter on a ledger that is already open.
    ///
    /// # Panics
    ///
    /// It spawns a task, so it panics outside a Tokio runtime.
    pub fn new(router: Router, ledger: Arc<dyn Ledger>) -> Limiter {
        let (queue, task) = task::spawn(ledger);
        Limiter(Arc::new(LimiterInner { router, queue, task: Mutex::new(Some(task)) }))
    }

    /// Waits until the request may start.
    ///
    /// Requests with the same route are served in the order of their arrival, and routes that share a scope
    /// take turns. A request is refused as soon as a wait is known to outlast its deadline.
    ///
    /// Dropping the future leaves the queue. That costs nothing unless the ledger has just granted the start.
    pub async fn acquire(&self, request: RequestInfo) -> Result<Permit, AcquireError> {
        let route = self.0.router.route(&request.url, request.credential);
        let (deadline, longest_hold) = (request.deadline, route.longest_hold);
        let (sender, mut receiver) = oneshot::channel();
        let id = self.0.queue.update(|queue| queue.push(request.url, route, deadline, sender));
        // The permit exists while it waits, so that its `Drop` also covers a future that is dropped.
        let permit =
            Permit { limiter: self.clone(), id: id.ok_or(AcquireError::ShutDown)?, deadline, longest_hold };
        loop {
            let too_late = AcquireError::Refused { reason: Reason::Deadline, not_before: None };
            let decision = match deadline {
                Some(deadline) => timeout_at(deadline, receiver).await.map_err(|_| too_late)?,
                None => receiver.await,
            };
            decision.unwrap_or(Err(AcquireError::ShutDown))?;
            let requeued = self.0.queue.update(|queue| queue.requeue_if_stale(permit.id));
            match requeued.ok_or(AcquireError::ShutDown)? {
                Some(next_decision) => receiver = next_decision,
                None => return Ok(permit),
            }
        }
    }

    /// How many scopes the limiter has in memory, apart from what its ledger keeps.
    pub fn scope_count(&self) -> usize {
        self.0.queue.update(|queue| queue.scope_count()).unwrap_or(0)
    }

    /// Refuses all waiting and later requests, and sends the ledger what has been reported so far.
    ///
    /// It does not wait for permits that are still held. What they report later is not recorded, and their
    /// slots expire in the ledger after a few seconds. It fails if the ledger takes more than 5 seconds.
    pub async fn shutdown(&self) -> Result<()> {
        self.0.queue.update(PermitQueue::begin_shutdown);
        let mut slot = self.0.task.lock().await;
        let Some(task) = slot.as_mut() else { return Ok(()) };
        // Other limiters may use the same ledger, so this does not call `Ledger::begin_shutdown`.
        let result = timeout(MAX_SHUTDOWN_WAIT, &mut *task).await;
        task.abort();
        *slot = None;
        let Ok(result) = result else {
            bail!("the ledger did not take the last reports within {}", in_words(MAX_SHUTDOWN_WAIT));
        };
        result.context(|| "the limiter's task failed")?
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").finish_non_exhaustive()
    }
}

/// Permission to send one request now. It holds a slot in each of its scopes until it reports or is dropped.
#[derive(Debug)]
#[must_use]
pub struct Permit {
    limiter: Limiter,
    id: PermitId,
    deadline: Option<Instant>,
    longest_hold: Duration,
}

impl Permit {
    /// Learns from the response and frees the slot. A wait that the response states holds the whole scope.
    ///
    /// `body_start` is the start of the decompressed body, where some servers state their limits. It may be
    /// empty, and only its first 16 KiB are read.
    pub fn report(self, status: StatusCode, headers: &HeaderMap, body_start: &[u8]) -> RetryAdvice {
        let status = status.as_u16();
        let body_start = body_start.get(..BODY_START_BYTES).unwrap_or(body_start);
        let response = ResponseInfo { status, headers, body_start, body_end: &[], now: system_time() };
        self.complete(signal::read(&response), Some(status))
    }

    /// Reports that the connection failed or timed out, so that a host that is down gets paused.
    pub fn report_no_response(self) -> RetryAdvice {
        self.complete(Signal::bare(ResponseClass::Transient(Reason::Connection)), None)
    }

    fn complete(self, signal: Signal, status: Option<u16>) -> RetryAdvice {
        let advice = self.advise(&signal);
        self.limiter.0.queue.update(|queue| {
            queue.complete(self.id, |took| Completion { signal, status, took, reached: true })
        });
        advice
    }

    fn advise(&self, signal: &Signal) -> RetryAdvice {
        match signal.class {
            ResponseClass::Accept | ResponseClass::Redirect => return RetryAdvice::Accept,
            ResponseClass::Permanent(reason) => return RetryAdvice::GiveUp { reason, not_before: None },
            ResponseClass::Throttled | ResponseClass::TooConcurrent | ResponseClass::Transient(_) => {}
        }
        let delay = signal.wait.unwrap_or(RETRY_DELAY);
        let retry_at = forbear_common::clock::after(Instant::now(), delay);
        let reason = if self.deadline.is_some_and(|deadline| retry_at >= deadline) {
            Reason::Deadline
        } else if signal.wait.is_some_and(|wait| wait > self.longest_hold) {
            Reason::ServerWait
        } else {
            return RetryAdvice::RetryAfter(delay);
        };
        RetryAdvice::GiveUp { reason, not_before: Some(retry_at) }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.limiter.0.queue.update(|queue| queue.release(self.id));
    }
}
