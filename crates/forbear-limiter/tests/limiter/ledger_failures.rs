//! What a limiter keeps, and shares afterwards, when its ledger fails.

use super::*;

#[tokio::test(start_paused = true)]
async fn the_limiter_and_its_holds_outlive_a_failure_of_the_ledger() {
    let ledger = Arc::new(UnreliableLedger { inner: ledger(), is_down: AtomicBool::new(false) });
    let limiter = Limiter::new(Router::default(), ledger.clone());
    let permit = limiter.acquire(get(PAGE)).await.unwrap();
    ledger.is_down.store(true, Ordering::Relaxed);
    reject_with(permit, DAY, "");
    assert!(matches!(limiter.acquire(get("b.test")).await, Err(AcquireError::Ledger(_))));

    ledger.is_down.store(false, Ordering::Relaxed);

    assert!(fetch(&limiter, "b.test").await < 2 * SECOND);
    let other = Limiter::new(Router::default(), ledger.inner.clone());
    assert_eq!(refusal(&other, get(PAGE)).await.0, Reason::ServerWait);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_is_learned_while_the_ledger_fails_is_shared_afterwards() {
    let ledger = Arc::new(UnreliableLedger { inner: ledger(), is_down: AtomicBool::new(false) });
    let limiter = Limiter::new(Router::default(), ledger.clone());
    let permit = limiter.acquire(get(PAGE)).await.unwrap();
    ledger.is_down.store(true, Ordering::Relaxed);
    reject_with(permit, DAY, ENDPOINT_LIMIT);
    sleep(MINUTE).await;

    ledger.is_down.store(false, Ordering::Relaxed);
    sleep(MINUTE).await;

    let refused = Limiter::new(Router::default(), ledger.inner.clone()).acquire(get(PAGE)).await;
    assert!(matches!(refused, Err(AcquireError::Refused { reason: Reason::ServerWait, .. })));
}
