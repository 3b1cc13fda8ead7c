//! What a permit advises, and that its slot comes back however its caller leaves.

use super::*;

#[tokio::test(start_paused = true)]
async fn advice_follows_the_response_and_the_deadline() {
    let limiter = limiter(Router::default());
    let permit = async |request| limiter.acquire(request).await.unwrap();
    let give_up = |reason, wait: Option<Duration>| RetryAdvice::GiveUp {
        reason,
        not_before: wait.map(|wait| Instant::now() + wait),
    };

    assert_eq!(respond(permit(get("a.test")).await, 404), give_up(Reason::NotFound, None));
    assert!(matches!(respond(permit(get("b.test")).await, 500), RetryAdvice::RetryAfter(_)));
    assert!(matches!(permit(get("c.test")).await.report_no_response(), RetryAdvice::RetryAfter(_)));
    assert_eq!(hold(&limiter, "d.test", DAY).await, give_up(Reason::ServerWait, Some(DAY)));
    let hurried = permit(get_within("e.test", SECOND)).await;
    assert_eq!(reject_with(hurried, MINUTE, ""), give_up(Reason::Deadline, Some(MINUTE)));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_permit_frees_its_slot() {
    let limiter = limiter(one_slot());
    let permit = limiter.acquire(get(PAGE)).await.unwrap();
    let late = limiter.acquire(get_within(PAGE, HOUR)).await;
    assert!(matches!(late, Err(AcquireError::Refused { reason: Reason::Deadline, not_before: None })));

    drop(permit);

    assert!(fetch(&limiter, PAGE).await < SECOND);
}

#[tokio::test(start_paused = true)]
async fn cancelled_waiters_spend_no_start() {
    let limiter = limiter(once_in(MINUTE));
    let began = Instant::now();
    fetch(&limiter, PAGE).await;
    for _ in 0..20 {
        assert!(timeout(SECOND, limiter.acquire(get(PAGE))).await.is_err());
    }

    // The next start comes due with nobody waiting, and is still there to take.
    sleep_until(began + MINUTE + 10 * SECOND).await;

    assert_eq!(fetch(&limiter, PAGE).await, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_dropped_after_its_grant_frees_the_slot() {
    let limiter = limiter(one_slot());
    let mut waiter = Box::pin(limiter.acquire(get(PAGE)));
    assert!((&mut waiter).now_or_never().is_none());
    sleep(MINUTE).await;

    drop(waiter);

    assert!(fetch(&limiter, PAGE).await < SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_slot_that_is_granted_to_a_cancelled_waiter_goes_back_to_the_ledger() {
    let ledger = Arc::new(UnreliableLedger { inner: ledger(), is_down: AtomicBool::new(false) });
    let limiter = Limiter::new(one_slot(), ledger.clone());

    assert!(timeout(SECOND / 20, limiter.acquire(get(PAGE))).await.is_err());
    sleep(SECOND).await;

    assert!(fetch(&Limiter::new(one_slot(), ledger.inner.clone()), PAGE).await < SECOND);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn callers_on_many_threads_keep_to_the_concurrency_while_some_cancel() {
    let rates = Some(vec![Rate { count: 100_000.try_into().unwrap(), window: SECOND }]);
    let limiter = limiter(Router::new(SiteLimits {
        rates,
        concurrency: Some(NonZeroU32::MIN),
        ..SiteLimits::default()
    }));
    let is_busy = Arc::new(AtomicBool::new(false));
    let callers = (0..200).map(|n| {
        let (limiter, is_busy) = (limiter.clone(), is_busy.clone());
        tokio::spawn(async move {
            let patience = if n % 2 == 0 { MINUTE } else { Duration::from_millis(n / 4) };
            let Ok(permit) = timeout(patience, limiter.acquire(get(PAGE))).await else {
                return assert_ne!(patience, MINUTE);
            };
            assert!(!is_busy.swap(true, Ordering::SeqCst));
            tokio::task::yield_now().await;
            is_busy.store(false, Ordering::SeqCst);
            respond(permit.unwrap(), 200);
        })
    });

    assert!(join_all(callers).await.iter().all(Result::is_ok));
}
