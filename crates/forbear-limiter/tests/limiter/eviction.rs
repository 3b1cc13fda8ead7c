//! Idle scopes leave memory, and nothing that still matters leaves with them.

use super::*;

#[tokio::test(start_paused = true)]
async fn tens_of_thousands_of_hosts_leave_memory_bounded() {
    const BATCH: usize = 500;
    let limiter = limiter(Router::default());
    for batch in 0..60 {
        let hosts: Vec<_> = (0..BATCH).map(|n| format!("host-{batch}-{n}.test")).collect();
        join_all(hosts.iter().map(|host| fetch(&limiter, host))).await;
        assert!(limiter.scope_count() <= 3 * BATCH, "{}", limiter.scope_count());
        sleep(5 * MINUTE).await;
    }

    sleep(HOUR).await;

    assert_eq!(limiter.scope_count(), 0);
}

#[tokio::test(start_paused = true)]
async fn eviction_spares_holds_waiters_and_permits() {
    let limiter = limiter(one_slot());
    hold(&limiter, "held.test", 7 * DAY).await;
    fetch(&limiter, "idle.test").await;
    let permit = limiter.acquire(get("busy.test")).await.unwrap();
    let waiter = spawn_acquire(&limiter, get("busy.test"));

    sleep(3 * HOUR).await;

    assert_eq!(limiter.scope_count(), 2);
    assert_eq!(refusal(&limiter, get("held.test")).await, (Reason::ServerWait, 7 * DAY - 3 * HOUR));
    assert!(!waiter.is_finished());
    respond(permit, 200);
    assert!(waiter.await.unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_long_rate_window_survives_the_eviction_of_its_scope() {
    let limiter = limiter(once_in(7 * DAY));
    fetch(&limiter, PAGE).await;

    sleep(DAY).await;

    assert_eq!(limiter.scope_count(), 0);
    assert!(refusal(&limiter, get_within(PAGE, HOUR)).await.1 >= 6 * DAY);
}

#[tokio::test(start_paused = true)]
async fn a_learned_endpoint_keeps_its_hold_and_is_evicted_after_it() {
    let ledger = ledger();
    let [limiter, other] = [(); 2].map(|()| Limiter::new(Router::default(), ledger.clone()));
    let permit = limiter.acquire(get("a.test/search?q=1")).await.unwrap();
    reject_with(permit, DAY, ENDPOINT_LIMIT);
    sleep(3 * HOUR).await;

    assert_eq!(refusal(&limiter, get("a.test/search?q=2")).await, (Reason::ServerWait, 21 * HOUR));
    assert!(fetch(&limiter, PAGE).await < SECOND);
    // Another limiter hears of the endpoint from the ledger.
    let refused = other.acquire(get("a.test/search?q=2")).await;
    assert!(matches!(refused, Err(AcquireError::Refused { reason: Reason::ServerWait, .. })));

    sleep(DAY).await;
    assert_eq!((limiter.scope_count(), other.scope_count()), (0, 0));
    assert!(fetch(&limiter, "a.test/search?q=3").await < SECOND);
}
