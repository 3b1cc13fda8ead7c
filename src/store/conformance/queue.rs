//! Leases, the order of the queue, and what a run leaves unfinished.

use super::*;

pub async fn a_request_is_leased_once_in_a_run_and_the_most_urgent_first(store: &dyn Store) {
    let run = run_with(
        store,
        vec![row(1, "/a", &[]), row(2, "/b", &[]), InputRow { priority: 1, ..row(3, "/c", &[]) }],
    )
    .await;
    let paths = async |run, count| -> Vec<_> {
        claim(store, run, LANE, count).await.iter().map(|claim| claim.spec.url.path().to_owned()).collect()
    };
    assert_eq!(paths(run, 2).await, ["/c", "/a"]);
    assert_eq!(paths(run, 2).await, ["/b"]);
    assert_eq!(paths(run, 2).await, [""; 0]);
    assert_eq!(paths(begin(store).await, 9).await.len(), 3);
}

pub async fn a_result_counts_only_while_its_run_holds_the_lease(store: &dyn Store) {
    let early = run_with(store, vec![row(1, "/a", &[])]).await;
    let stale = claim(store, early, LANE, 1).await.remove(0);
    accept_all(store, begin(store).await).await;

    store.commit(early, vec![accepted(&stale, "a late body")]).await.unwrap();

    assert_eq!(items(store).await[0].document.as_ref().unwrap().bytes, 4);
}

pub async fn an_item_that_joins_a_leased_request_gets_the_stored_response(store: &dyn Store) {
    let (run, input) = (begin(store).await, open_file(store).await);
    store.import(run, input, vec![row(1, "/a", &[])]).await.unwrap();
    let first = claim(store, run, LANE, 1).await.remove(0);
    store.import(run, input, vec![row(2, "/a", &["Price"])]).await.unwrap();

    let gained = store.commit(run, vec![accepted(&first, "body")]).await.unwrap();

    assert!(gained.contains(&STORED_LANE.into()) && claim(store, run, LANE, 1).await.is_empty());
    let second = claim(store, run, STORED_LANE, 1).await.remove(0);
    assert!(matches!(second.stored, Some(StoredResult::Response(_))));
    assert_eq!(second.items.iter().map(|item| item.rules.expect.clone()).collect::<Vec<_>>(), [["Price"]]);
}

pub async fn items_never_started_take_their_lanes_outcome_or_the_runs(store: &dyn Store) {
    let mut elsewhere = row(2, "/b", &[]);
    elsewhere.request.as_mut().unwrap().1 = "another lane".into();
    let run = run_with(store, vec![row(1, "/a", &[]), elsewhere]).await;
    let held = Outcome::deferred_until(Reason::ServerWait, Time::from_micros(99));

    store.commit(run, vec![Change::LaneStopped(LANE.into(), held)]).await.unwrap();
    assert_eq!(outcomes(store).await, [held, Outcome::PENDING]);
    store.end_run(run, Time::EPOCH, Some(Outcome::CANCELLED)).await.unwrap();
    assert_eq!(outcomes(store).await, [held, Outcome::CANCELLED]);
    begin(store).await;
    assert_eq!(outcomes(store).await, [Outcome::PENDING; 2]);
}

pub async fn a_write_that_was_on_its_way_is_not_queued_again(store: &dyn Store) {
    let run = run_with(store, vec![row(1, "/a", &[])]).await;
    store.commit(run, vec![Change::Sending(claim(store, run, LANE, 1).await[0].request)]).await.unwrap();

    assert!(claim(store, begin(store).await, LANE, 1).await.is_empty());
    assert_eq!(outcomes(store).await, [Outcome::new(State::NeedsReview, Reason::UnknownOutcome)]);
}

fn failed_attempt(run: RunInfo, claim: &ClaimedRequest) -> Change {
    let attempt = HistoryEntry {
        run: run.id,
        attempt: 1,
        kind: "fetch".into(),
        observed_at: crate::model::Timestamp(Time::from_micros(run.id)),
        duration_ms: 0,
        method: "GET".into(),
        url: claim.spec.url.to_string(),
        scope: LANE.into(),
        http_status: Some(500),
        target_status: None,
        reason: Some(Reason::ServerError),
        error_code: None,
        retryable: None,
        request_id: None,
        credits_used: None,
        retry_after_ms: None,
        delay_ms: None,
        headers: [].into(),
        excerpt: None,
        is_billed: false,
    };
    Change::Attempt(claim.request, Box::new(attempt))
}

pub async fn requests_that_failed_in_earlier_runs_go_last(store: &dyn Store) {
    let mut run = run_with(store, vec![row(1, "/a", &[]), row(2, "/b", &[]), row(3, "/c", &[])]).await;
    let deferred = Failed { outcome: Outcome::new(State::Deferred, Reason::CircuitOpen), detail: None };

    for (first, is_killed) in [("/a", false), ("/b", true), ("/c", false), ("/a", true), ("/b", false)] {
        let claim = claim(store, run, LANE, 3).await.remove(0);
        assert_eq!(claim.spec.url.path(), first);
        let ending = (!is_killed).then(|| Change::Failed(claim.request, deferred.clone()));
        store.commit(run, [failed_attempt(run, &claim)].into_iter().chain(ending).collect()).await.unwrap();
        run = begin(store).await;
    }
}
