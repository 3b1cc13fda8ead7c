//! Waits that servers state, and scopes that are given up.

use super::*;

fn one_slot_for_all_hosts() -> Router {
    let mut router = Router::default();
    let ceilings = Ceilings { concurrency: Some(NonZeroU32::MIN), ..Ceilings::default() };
    router.add_quota(QuotaLimits::new("all", vec!["*.a.test".parse().unwrap()], ceilings).unwrap());
    router
}

#[tokio::test(start_paused = true)]
async fn retry_after_holds_its_host_and_no_other() {
    let limiter = limiter(Router::default());

    assert_eq!(hold(&limiter, PAGE, MINUTE).await, RetryAdvice::RetryAfter(MINUTE));

    assert_eq!(fetch(&limiter, "b.test").await, Duration::ZERO);
    assert!((MINUTE..MINUTE + SECOND).contains(&fetch(&limiter, "a.test/other").await));
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_outlasts_the_deadline_is_refused_at_once() {
    let limiter = limiter(Router::default());
    hold(&limiter, PAGE, HOUR).await;
    assert_eq!(refusal(&limiter, get_within(PAGE, MINUTE)).await, (Reason::Deadline, HOUR));

    // The same goes behind a caller that can wait, which keeps its place.
    let patient = spawn_acquire(&limiter, get(PAGE));
    sleep(SECOND).await;
    assert_eq!(refusal(&limiter, get_within(PAGE, MINUTE)).await, (Reason::Deadline, HOUR - SECOND));
    assert!(patient.await.unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_new_hold_refuses_the_hurried_waiters_of_every_route_in_its_scope() {
    let limiter = limiter(one_slot_for_all_hosts());
    let permit = limiter.acquire(get("first.a.test")).await.unwrap();
    let on_each_host = |time| -> Vec<_> {
        (0..50).map(|n| spawn_acquire(&limiter, get_within(&format!("{n}.a.test"), time))).collect()
    };
    let (_patient, hurried) = (on_each_host(DAY), on_each_host(MINUTE));
    sleep(SECOND).await;

    let rejected = Instant::now();
    reject_with(permit, HOUR, "");

    for result in join_all(hurried).await {
        let Ok(Err(AcquireError::Refused { not_before, .. })) = result else { panic!("{result:?}") };
        assert_eq!((not_before, Instant::now()), (Some(rejected + HOUR), rejected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_is_too_long_refuses_every_route_in_its_scope_at_once() {
    let limiter = limiter(one_slot_for_all_hosts());
    let permit = limiter.acquire(get("first.a.test")).await.unwrap();
    let waiters: Vec<_> = (0..50).map(|n| spawn_acquire(&limiter, get(&format!("{n}.a.test")))).collect();
    sleep(SECOND).await;

    let rejected = Instant::now();
    reject_with(permit, DAY, "");

    for result in join_all(waiters).await {
        assert!(matches!(result, Ok(Err(AcquireError::Refused { reason: Reason::ServerWait, .. }))));
    }
    assert_eq!(rejected.elapsed(), Duration::ZERO);
    sleep(DAY).await;
    assert!(fetch(&limiter, "49.a.test").await < SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_was_too_long_is_waited_for_once_it_is_short_enough() {
    let limiter = limiter(Router::default());
    hold(&limiter, PAGE, 2 * HOUR + MINUTE).await;
    assert_eq!(refusal(&limiter, get(PAGE)).await.0, Reason::ServerWait);
    assert_eq!(refusal(&limiter, get(PAGE)).await.0, Reason::ServerWait);

    sleep(2 * MINUTE).await;

    assert!(fetch(&limiter, PAGE).await >= 2 * HOUR - MINUTE);
}

#[tokio::test(start_paused = true)]
async fn a_grant_that_is_collected_during_a_hold_waits_again_or_is_refused() {
    for body in ["", ENDPOINT_LIMIT] {
        let limiter = limiter(once_in(SECOND));
        let permit = limiter.acquire(get(PAGE)).await.unwrap();
        let mut patient = Box::pin(limiter.acquire(get(PAGE)));
        let mut hurried = Box::pin(limiter.acquire(get_within(PAGE, 2 * MINUTE)));
        assert!((&mut patient).now_or_never().is_none() && (&mut hurried).now_or_never().is_none());
        sleep(MINUTE).await;

        let rejected = Instant::now();
        reject_with(permit, HOUR, body);

        let Err(AcquireError::Refused { not_before, .. }) = hurried.await else { panic!("{body}") };
        assert_eq!((not_before, Instant::now()), (Some(rejected + HOUR), rejected));
        assert!(patient.await.is_ok() && rejected.elapsed() >= HOUR);
    }
}

#[tokio::test(start_paused = true)]
async fn a_spent_resource_holds_only_its_own_paths_for_every_limiter() {
    let ledger = ledger();
    let [limiter, other] = [(); 2].map(|()| Limiter::new(Router::default(), ledger.clone()));
    let permit = limiter.acquire(get("a.test/search/issues")).await.unwrap();
    let mut waiting = Box::pin(limiter.acquire(get("a.test/search/users")));
    assert!((&mut waiting).now_or_never().is_none());

    let mut headers = HeaderMap::new();
    headers.insert("x-ratelimit-resource", "search".parse().unwrap());
    headers.insert("x-ratelimit-remaining", 0.into());
    headers.insert("x-ratelimit-reset", HOUR.as_secs().into());
    let spent = Instant::now();
    permit.report(StatusCode::OK, &headers, b"");

    assert!(fetch(&limiter, PAGE).await < SECOND && fetch(&other, PAGE).await < SECOND);
    assert_eq!(refusal(&other, get_within("a.test/search/issues", MINUTE)).await.0, Reason::Deadline);
    assert!(waiting.await.is_ok() && spent.elapsed() >= HOUR);
}

#[tokio::test(start_paused = true)]
async fn a_scope_that_was_given_up_works_again_later() {
    for (status, expected) in [(500, Reason::CircuitOpen), (401, Reason::ScopeBlocked)] {
        let limiter = limiter(Router::default());
        let request = RequestInfo { credential: Some(Credential::of("token")), ..get(PAGE) };
        let error = loop {
            match limiter.acquire(request.clone()).await {
                Ok(permit) => respond(permit, status),
                Err(error) => break error,
            };
        };
        let (reason, wait) = refusal(&limiter, request.clone()).await;
        assert_eq!((reason, wait), (expected, MINUTE), "{error}");

        sleep(wait).await;

        // One more failure does not stop it again.
        respond(limiter.acquire(request.clone()).await.unwrap(), status);
        respond(limiter.acquire(request).await.unwrap(), 200);
    }
}
