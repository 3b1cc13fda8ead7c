//! What every store must do.

use forbear_content::Rules;
use forbear_core::{Outcome, Reason, State, Time};

use super::*;
use crate::body::Body;
use crate::digest;
use crate::policy::request::RequestSpec;

const LANE: &str = "https://shop.test";

macro_rules! conformance {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test(&crate::store::SqliteStore::temporary().unwrap()).await;
            }
        )+}
    };
}

conformance! {
    a_request_is_leased_once_in_a_run_and_the_most_urgent_first,
    a_result_counts_only_while_its_run_holds_the_lease,
    an_item_that_joins_a_leased_request_gets_the_stored_response,
    items_never_started_take_their_lanes_outcome_or_the_runs,
    a_removed_row_leaves_the_counts_and_comes_back_with_its_document,
    differing_rows_for_one_url_get_ids_of_their_own,
    a_write_that_was_on_its_way_is_not_queued_again,
    a_rotated_credential_keeps_what_the_row_got,
}

fn row(line: u64, path: &str, expect: &[&str]) -> Row {
    let spec = RequestSpec::get(format!("{LANE}{path}").parse().unwrap());
    Row {
        line,
        id: None,
        identity: spec.identity(),
        fingerprint: digest::key([path].iter().chain(expect)),
        url: spec.url.to_string(),
        request: Ok((spec, LANE.into())),
        rules: Rules { expect: expect.iter().map(ToString::to_string).collect() },
        required: true,
        priority: 0,
        claims: Vec::new(),
        meta: None,
    }
}

async fn begin(store: &dyn Store) -> Run {
    store
        .begin_run(RunPlan { now: Time::EPOCH, memory: Memory::default(), rules_fingerprint: 0, retry: None })
        .await
        .unwrap()
}

async fn open_file(store: &dyn Store) -> InputId {
    let input = Input {
        key: "list".into(),
        name: Some("list".into()),
        fingerprint: Some(String::new()),
        complete: false,
    };
    store.open_inputs(vec![input]).await.unwrap()[0]
}

/// Begins a run that reads a file with these rows.
async fn run_with(store: &dyn Store, rows: Vec<Row>) -> Run {
    let (run, input) = (begin(store).await, open_file(store).await);
    store.import(run, input, rows).await.unwrap();
    store.close_inputs(run, vec![input]).await.unwrap();
    run
}

async fn claim(store: &dyn Store, run: Run, lane: &str, most: u32) -> Vec<Claim> {
    store.claim(run, vec![(lane.into(), most)]).await.unwrap().remove(0)
}

fn accepted(claim: &Claim, body: &str) -> Change {
    let head = Head {
        status: 200,
        final_url: String::new(),
        content_type: None,
        headers: [].into(),
        fetched_at: Time::EPOCH,
    };
    let verdict =
        |item: &Wanted| Verdict { item: item.item, fingerprint: item.fingerprint, result: Ok(Vec::new()) };
    Change::Fetched(
        claim.request,
        Box::new((head, Body::of(body.as_bytes()))),
        claim.items.iter().map(verdict).collect(),
    )
}

async fn accept_all(store: &dyn Store, run: Run) {
    let changes = claim(store, run, LANE, 100).await.iter().map(|claim| accepted(claim, "body")).collect();
    store.commit(run, changes).await.unwrap();
}

/// The items, after checking that the counts agree with them.
async fn items(store: &dyn Store) -> Vec<Item> {
    let items = store
        .items(Query::Page { after: Position::default(), states: Vec::new(), limit: 10_000 })
        .await
        .unwrap();
    let tallies = store.totals().await.unwrap().tallies;
    for &state in State::ALL {
        let counted: u64 =
            tallies.iter().filter(|tally| tally.outcome.state == state).map(|tally| tally.items).sum();
        assert_eq!(
            counted,
            items.iter().filter(|item| item.outcome.state == state).count() as u64,
            "{state}"
        );
    }
    items
}

async fn outcomes(store: &dyn Store) -> Vec<Outcome> {
    items(store).await.iter().map(|item| item.outcome).collect()
}

async fn a_request_is_leased_once_in_a_run_and_the_most_urgent_first(store: &dyn Store) {
    let run =
        run_with(store, vec![row(1, "/a", &[]), row(2, "/b", &[]), Row { priority: 1, ..row(3, "/c", &[]) }])
            .await;
    let paths = async |run, most| -> Vec<_> {
        claim(store, run, LANE, most).await.iter().map(|claim| claim.spec.url.path().to_owned()).collect()
    };
    assert_eq!(paths(run, 2).await, ["/c", "/a"]);
    assert_eq!(paths(run, 2).await, ["/b"]);
    assert_eq!(paths(run, 2).await, [""; 0]);
    assert_eq!(paths(begin(store).await, 9).await.len(), 3);
}

async fn a_result_counts_only_while_its_run_holds_the_lease(store: &dyn Store) {
    let early = run_with(store, vec![row(1, "/a", &[])]).await;
    let stale = claim(store, early, LANE, 1).await.remove(0);
    accept_all(store, begin(store).await).await;

    store.commit(early, vec![accepted(&stale, "a late body")]).await.unwrap();

    assert_eq!(items(store).await[0].document.as_ref().unwrap().bytes, 4);
}

async fn an_item_that_joins_a_leased_request_gets_the_stored_response(store: &dyn Store) {
    let (run, input) = (begin(store).await, open_file(store).await);
    store.import(run, input, vec![row(1, "/a", &[])]).await.unwrap();
    let first = claim(store, run, LANE, 1).await.remove(0);
    store.import(run, input, vec![row(2, "/a", &["Price"])]).await.unwrap();

    let gained = store.commit(run, vec![accepted(&first, "body")]).await.unwrap();

    assert!(gained.contains(&STORED_LANE.into()) && claim(store, run, LANE, 1).await.is_empty());
    let second = claim(store, run, STORED_LANE, 1).await.remove(0);
    assert!(matches!(second.stored, Some(Stored::Response(_))));
    assert_eq!(second.items.iter().map(|item| item.rules.expect.clone()).collect::<Vec<_>>(), [["Price"]]);
}

async fn items_never_started_take_their_lanes_outcome_or_the_runs(store: &dyn Store) {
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

async fn a_removed_row_leaves_the_counts_and_comes_back_with_its_document(store: &dyn Store) {
    let both = || vec![row(1, "/a", &[]), row(2, "/b", &[])];
    accept_all(store, run_with(store, both()).await).await;

    run_with(store, vec![row(1, "/b", &[])]).await;
    assert_eq!(outcomes(store).await, [Outcome::SUCCESS]);

    run_with(store, both()).await;
    assert_eq!(outcomes(store).await, [Outcome::SUCCESS; 2]);
    assert!(store.lanes().await.unwrap().is_empty());
}

async fn differing_rows_for_one_url_get_ids_of_their_own(store: &dyn Store) {
    let rows = || (0..3000).map(|line| row(line + 1, "/a", &[&(line % 2000).to_string()])).collect();
    let ids = async || {
        items(store).await.into_iter().map(|item| item.id).collect::<std::collections::BTreeSet<_>>()
    };
    let run = run_with(store, rows()).await;
    let first = ids().await;
    assert_eq!((first.len(), store.totals().await.unwrap().duplicates), (2000, 1000));
    assert_eq!(claim(store, run, LANE, 9).await.len(), 1);

    run_with(store, rows()).await;
    assert_eq!((ids().await, store.totals().await.unwrap().duplicates), (first, 1000));
}

async fn a_write_that_was_on_its_way_is_not_queued_again(store: &dyn Store) {
    let run = run_with(store, vec![row(1, "/a", &[])]).await;
    store.commit(run, vec![Change::Sending(claim(store, run, LANE, 1).await[0].request)]).await.unwrap();

    assert!(claim(store, begin(store).await, LANE, 1).await.is_empty());
    assert_eq!(outcomes(store).await, [Outcome::new(State::NeedsReview, Reason::UnknownOutcome)]);
}

async fn a_rotated_credential_keeps_what_the_row_got(store: &dyn Store) {
    accept_all(store, run_with(store, vec![row(1, "/a?api_key=old", &[]), row(2, "/b?key=1", &[])]).await)
        .await;

    run_with(store, vec![row(1, "/a?api_key=new", &[]), row(2, "/b?key=2", &[])]).await;

    assert_eq!(outcomes(store).await, [Outcome::SUCCESS, Outcome::PENDING], "a bare `key` may be data");
}
