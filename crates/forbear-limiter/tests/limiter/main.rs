//! The `Limiter` as its callers see it, on a paused clock. No request is sent anywhere.

#![allow(clippy::unwrap_used)]

mod eviction;
mod fairness;
mod holds;
mod ledger_failures;
mod permits;
mod shutdown;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use forbear_common::clock::Clock;
use forbear_common::error::{Result, bail};
use forbear_core::round::{Round, RoundReply};
use forbear_limiter::ledger::{Ledger, MemoryLedger};
use forbear_limiter::route::{Credential, QuotaLimits, Router, SiteLimits};
use forbear_limiter::{AcquireError, Ceilings, Limiter, Permit, Rate, Reason, RequestInfo, RetryAdvice};
use futures_util::FutureExt;
use futures_util::future::join_all;
use http::{HeaderMap, StatusCode};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const PAGE: &str = "a.test/page";
const ENDPOINT_LIMIT: &str = r#"{"error": {"message": "Rate limit exceeded", "scope": "endpoint"}}"#;

fn ledger() -> Arc<dyn Ledger> {
    Arc::new(MemoryLedger::new(Clock::start()))
}

fn limiter(router: Router) -> Limiter {
    Limiter::new(router, ledger())
}

fn one_slot() -> Router {
    Router::new(SiteLimits { concurrency: Some(NonZeroU32::MIN), ..SiteLimits::default() })
}

fn once_in(window: Duration) -> Router {
    let rates = Some(vec![Rate { count: NonZeroU32::MIN, window }]);
    Router::new(SiteLimits { rates, ..SiteLimits::default() })
}

fn get(page: &str) -> RequestInfo {
    RequestInfo::new(format!("https://{page}").parse().unwrap())
}

fn get_within(page: &str, time: Duration) -> RequestInfo {
    RequestInfo { deadline: Some(Instant::now() + time), ..get(page) }
}

fn respond(permit: Permit, status: u16) -> RetryAdvice {
    permit.report(StatusCode::from_u16(status).unwrap(), &HeaderMap::new(), b"")
}

fn reject_with(permit: Permit, wait: Duration, body: &str) -> RetryAdvice {
    let mut headers = HeaderMap::new();
    headers.insert("retry-after", wait.as_secs().into());
    permit.report(StatusCode::TOO_MANY_REQUESTS, &headers, body.as_bytes())
}

async fn hold(limiter: &Limiter, page: &str, wait: Duration) -> RetryAdvice {
    reject_with(limiter.acquire(get(page)).await.unwrap(), wait, "")
}

/// Fetches a page successfully, and returns how long it waited for the permit.
async fn fetch(limiter: &Limiter, page: &str) -> Duration {
    let began = Instant::now();
    assert_eq!(respond(limiter.acquire(get(page)).await.unwrap(), 200), RetryAdvice::Accept);
    began.elapsed()
}

/// Asserts that a request is refused with no delay, and returns why and for how long.
async fn refusal(limiter: &Limiter, request: RequestInfo) -> (Reason, Duration) {
    let began = Instant::now();
    let result = limiter.acquire(request).await;
    assert_eq!(began.elapsed(), Duration::ZERO, "{result:?}");
    match result {
        Err(AcquireError::Refused { reason, not_before: Some(time) }) => (reason, time - began),
        other => panic!("{other:?}"),
    }
}

fn spawn_acquire(limiter: &Limiter, request: RequestInfo) -> JoinHandle<Result<Permit, AcquireError>> {
    let limiter = limiter.clone();
    tokio::spawn(async move { limiter.acquire(request).await })
}

/// A ledger that takes a moment to reply, and can be made to fail.
struct UnreliableLedger {
    inner: Arc<dyn Ledger>,
    is_down: AtomicBool,
}

#[async_trait]
impl Ledger for UnreliableLedger {
    async fn apply(&self, round: Round) -> Result<RoundReply> {
        sleep(SECOND / 10).await;
        if self.is_down.load(Ordering::Relaxed) {
            bail!("the ledger is down");
        }
        self.inner.apply(round).await
    }
}
