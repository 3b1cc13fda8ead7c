//! The order in which callers, credentials and limiters get their turns.

use super::*;

#[tokio::test(start_paused = true)]
async fn waiters_are_served_in_the_order_of_their_arrival() {
    let limiter = limiter(one_slot());
    let served = std::sync::Mutex::new(Vec::new());
    let caller = async |n: u32| {
        sleep(SECOND * n / 10).await;
        let permit = limiter.acquire(get(&format!("a.test/{n}"))).await.unwrap();
        served.lock().unwrap().push(n);
        sleep(SECOND).await;
        respond(permit, if n == 7 { 429 } else { 200 });
    };

    join_all((0..40).rev().map(caller)).await;

    assert_eq!(served.into_inner().unwrap(), Vec::from_iter(0..40));
}

#[tokio::test(start_paused = true)]
async fn a_busy_credential_does_not_starve_another() {
    let limiter = limiter(once_in(SECOND));
    let with = |token| RequestInfo { credential: Some(Credential::of(token)), ..get(PAGE) };
    let _busy: Vec<_> = (0..100).map(|_| spawn_acquire(&limiter, with("busy"))).collect();
    sleep(2 * SECOND).await;

    assert!(timeout(3 * SECOND, limiter.acquire(with("quiet"))).await.unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn two_limiters_on_one_ledger_share_a_rate() {
    let ledger = ledger();
    let limiters = [(); 2].map(|()| Limiter::new(once_in(SECOND), ledger.clone()));

    let mut starts = join_all((0..40).map(|n| fetch(&limiters[n % 2], PAGE))).await;

    starts.sort();
    assert!(starts.windows(2).all(|pair| pair[1] - pair[0] >= SECOND), "{starts:?}");
    assert!(starts[39] < 42 * SECOND, "{starts:?}");
}
