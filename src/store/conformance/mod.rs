//! Tests that every store must pass.

#[cfg(all(feature = "postgres", unix))]
mod fleet;
mod mirroring;
mod observing;
mod queue;
mod unlisting;

use forbear_common::digest;
use forbear_content::Rules;
use forbear_core::{Outcome, Reason, State, Time};

use self::mirroring::*;
use self::observing::*;
use self::queue::*;
use self::unlisting::*;
use super::*;
use crate::model::body::Body;
use crate::model::request::RequestSpec;
use crate::model::*;

const LANE: &str = "https://shop.test";

macro_rules! conformance {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test(&crate::store::SqliteStore::temporary().unwrap()).await;
            }
        )+}

        #[cfg(all(feature = "postgres", unix))]
        mod postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                let cluster = forbear_testkit::Postgres::start();
                super::$test(&super::fleet::worker(&cluster.database())).await;
            }
        )+}
    };
}

conformance! {
    a_request_is_leased_once_in_a_run_and_the_most_urgent_first,
    counts_add_up_over_runs_and_a_timeline_stays_bounded,
    usage_adds_up_over_commits_and_runs,
    a_result_counts_only_while_its_run_holds_the_lease,
    an_item_that_joins_a_leased_request_gets_the_stored_response,
    items_never_started_take_their_lanes_outcome_or_the_runs,
    a_removed_row_leaves_the_counts_and_comes_back_with_its_document,
    differing_rows_for_one_url_get_ids_of_their_own,
    a_write_that_was_on_its_way_is_not_queued_again,
    a_rotated_credential_keeps_what_the_row_got,
    requests_that_failed_in_earlier_runs_go_last,
    a_document_outlives_the_request_that_its_item_has_left,
    an_unlisted_item_keeps_its_document_and_is_fetched_when_it_is_found_again,
    thousands_of_edited_siblings_keep_their_items,
    an_edited_file_counts_as_edited_until_it_is_read_to_its_end,
}

fn row(line: u64, path: &str, expect: &[&str]) -> InputRow {
    let spec = RequestSpec::get(format!("{LANE}{path}").parse().unwrap());
    InputRow {
        line,
        id: None,
        identity: spec.identity_under(&Default::default()),
        fingerprint: digest::key([path].iter().chain(expect)),
        url: spec.url.to_string(),
        request: Ok((spec, LANE.into())),
        rules: Rules { expect: expect.iter().map(ToString::to_string).collect(), ..Rules::default() },
        required: true,
        priority: 0,
        claims: Vec::new(),
        meta: None,
        is_sitemap: false,
    }
}

fn plan(goal: RunGoal) -> RunPlan {
    RunPlan {
        syncs: Vec::new(),
        now: Time::EPOCH,
        settings: SavedSettings::default(),
        rules_fingerprint: 0,
        goal,
    }
}

async fn begin(store: &dyn Store) -> RunInfo {
    store.begin_run(plan(RunGoal::Resume { checked_before: Time::EPOCH })).await.unwrap()
}

async fn open_file(store: &dyn Store) -> InputId {
    let input = Input {
        key: "list".into(),
        name: Some("list".into()),
        fingerprint: Some(String::new()),
        last_fingerprint: None,
        complete: false,
        layout: Default::default(),
    };
    store.open_inputs(vec![input]).await.unwrap()[0]
}

/// Begins a run that reads a file with these rows.
async fn run_with(store: &dyn Store, rows: Vec<InputRow>) -> RunInfo {
    let (run, input) = (begin(store).await, open_file(store).await);
    store.import(run, input, rows).await.unwrap();
    store.close_inputs(run, vec![input]).await.unwrap();
    run
}

async fn claim(store: &dyn Store, run: RunInfo, lane: &str, count: u32) -> Vec<ClaimedRequest> {
    store.claim(run, vec![(lane.into(), count)]).await.unwrap().remove(0)
}

fn accepted(claim: &ClaimedRequest, body: &str) -> Change {
    let head = ResponseHead {
        status: 200,
        url: String::new(),
        final_url: None,
        mode: Default::default(),
        title: None,
        cached_at: None,
        content_type: None,
        headers: [].into(),
        fetched_at: Time::EPOCH,
        is_public: false,
    };
    let result = |item| ItemResult::new(item, Ok(Findings::default()));
    Change::Fetched(
        claim.request,
        Box::new((head, Body::of(body.as_bytes()))),
        claim.items.iter().map(result).collect(),
    )
}

async fn accept_all(store: &dyn Store, run: RunInfo) {
    let changes = claim(store, run, LANE, 100).await.iter().map(|claim| accepted(claim, "body")).collect();
    store.commit(run, changes).await.unwrap();
}

/// The items, after checking that the counts agree with them.
async fn items(store: &dyn Store) -> Vec<StoredItem> {
    let items = store
        .items(ItemQuery::Page { after: Position::default(), states: Vec::new(), limit: 10_000 })
        .await
        .unwrap();
    let counts = store.totals().await.unwrap().item_counts;
    for &state in State::ALL {
        let counted: u64 =
            counts.iter().filter(|count| count.outcome.state == state).map(|count| count.items).sum();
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
