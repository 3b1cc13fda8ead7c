//! How a limiter ends.

use super::*;

#[tokio::test(start_paused = true)]
async fn shutdown_refuses_waiters_and_records_the_last_report() {
    let ledger = ledger();
    let limiter = Limiter::new(one_slot(), ledger.clone());
    let permit = limiter.acquire(get(PAGE)).await.unwrap();
    let outstanding = limiter.acquire(get("b.test")).await.unwrap();
    let waiter = spawn_acquire(&limiter, get(PAGE));
    sleep(SECOND).await;

    reject_with(permit, DAY, "");
    limiter.shutdown().await.unwrap();

    assert!(matches!(waiter.await.unwrap(), Err(AcquireError::ShutDown)));
    assert!(matches!(limiter.acquire(get("c.test")).await, Err(AcquireError::ShutDown)));
    assert_eq!(respond(outstanding, 200), RetryAdvice::Accept);
    limiter.shutdown().await.unwrap();
    assert_eq!(refusal(&Limiter::new(one_slot(), ledger), get(PAGE)).await, (Reason::ServerWait, DAY));
}

#[tokio::test(start_paused = true)]
async fn shutdown_does_not_wait_long_for_a_silent_ledger() {
    struct SilentLedger;
    #[async_trait]
    impl Ledger for SilentLedger {
        async fn apply(&self, _: Round) -> Result<RoundReply> {
            std::future::pending().await
        }
    }
    let limiter = Limiter::new(Router::default(), Arc::new(SilentLedger));

    assert!(timeout(10 * SECOND, limiter.shutdown()).await.unwrap().is_err());
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_ends_the_task() {
    let ledger = ledger();
    fetch(&Limiter::new(Router::default(), ledger.clone()), PAGE).await;

    sleep(SECOND).await;

    assert_eq!(Arc::strong_count(&ledger), 1);
}
