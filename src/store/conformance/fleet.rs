//! Tests of a store that several workers use at once.

use forbear_common::db::postgres::PostgresAddress;
use forbear_testkit::Postgres;

use super::*;

pub fn worker(url: &str) -> PostgresStore {
    let address = JobAddress::new(PostgresAddress::parse(url, &|_| None).unwrap(), None).unwrap();
    PostgresStore::open(&address, JobAccess::CreateAndWork).unwrap()
}

fn rows() -> Vec<InputRow> {
    vec![row(1, "/a", &[]), row(2, "/b", &[]), row(3, "/c", &[]), row(4, "/d", &[])]
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn joining_and_leaving_do_not_disturb_a_live_worker() {
    let cluster = Postgres::start();
    let url = cluster.database();
    let (first, second) = (worker(&url), worker(&url));
    let early = run_with(&first, rows()).await;
    let held = claim(&first, early, LANE, 3).await;
    let deferred = Outcome::deferred_until(Reason::ServerWait, Time::from_micros(99));
    let failed = Change::Failed(held[0].request, Failed { outcome: deferred, detail: Some("nul \0".into()) });
    first.commit(early, vec![failed, Change::Sending(held[1].request)]).await.unwrap();

    let late = begin(&second).await;
    assert_eq!(claim(&second, late, LANE, 9).await.len(), 1);
    assert!(second.status(late, WorkerActivity::Working).await.unwrap().are_others_busy);
    second.end_run(late, Time::EPOCH, Some(Outcome::CANCELLED)).await.unwrap();

    assert_eq!(outcomes(&first).await, [deferred, Outcome::PENDING, Outcome::PENDING, Outcome::PENDING]);
    assert_eq!(claim(&first, early, LANE, 9).await[0].spec.url.path(), "/d");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_silent_worker_loses_its_claims_and_its_late_results_are_ignored() {
    let cluster = Postgres::start();
    let url = cluster.database();
    let (silent, survivor) = (worker(&url), worker(&url));
    let lost = run_with(&silent, rows()).await;
    let held = claim(&silent, lost, LANE, 4).await;
    silent.commit(lost, vec![Change::Sending(held[0].request)]).await.unwrap();

    let run = begin(&survivor).await;
    while survivor.renew(run).await.unwrap()
        && survivor.status(run, WorkerActivity::Idle).await.unwrap().are_others_busy
    {
        tokio::time::sleep(LEASE / 20).await;
    }
    assert!(!silent.renew(lost).await.unwrap() && claim(&silent, lost, LANE, 9).await.is_empty());
    accept_all(&survivor, run).await;
    silent.commit(lost, held.iter().map(|claim| accepted(claim, "a late body")).collect()).await.unwrap();

    let items = items(&survivor).await;
    assert_eq!(items[0].outcome, Outcome::new(State::NeedsReview, Reason::UnknownOutcome));
    assert!(items[1..].iter().all(|item| item.document.as_ref().unwrap().bytes == 4));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_hold_outlasts_another_workers_shorter_one_until_a_worker_that_knew_of_it_sends() {
    let cluster = Postgres::start();
    let url = cluster.database();
    let (first, second) = (worker(&url), worker(&url));
    let (patient, unaware) = (begin(&first).await, begin(&second).await);
    let at = |seconds: i64| Time::from_micros(seconds * 1_000_000);
    let held =
        |stated, until| Change::Held(Hold { scope: LANE.into(), stated: at(stated), until: at(until) });
    let sent = |seconds| {
        Change::InternalAttempt(Box::new(HistoryEntry {
            run: 0,
            attempt: 1,
            kind: "fetch".into(),
            observed_at: Timestamp(at(seconds)),
            duration_ms: 0,
            method: "GET".into(),
            url: LANE.into(),
            scope: LANE.into(),
            http_status: None,
            target_status: None,
            reason: None,
            error_code: None,
            retryable: Default::default(),
            request_id: None,
            credits_used: None,
            retry_after_ms: None,
            delay_ms: None,
            headers: Default::default(),
            excerpt: None,
            is_billed: false,
        }))
    };
    let ends = async || first.totals().await.unwrap().holds.iter().map(|hold| hold.until).collect::<Vec<_>>();

    first.commit(patient, vec![held(1, 3601)]).await.unwrap();
    second.commit(unaware, vec![held(2, 7)]).await.unwrap();
    second.commit(unaware, vec![sent(8)]).await.unwrap();
    assert_eq!(ends().await, [at(3601)]);

    first.commit(patient, vec![sent(9)]).await.unwrap();
    assert_eq!(ends().await, []);
}
