//! A job follows the edits of its files.

use super::*;

pub async fn a_removed_row_leaves_the_counts_and_comes_back_with_its_document(store: &dyn Store) {
    let both = || vec![row(1, "/a", &[]), row(2, "/b", &[])];
    accept_all(store, run_with(store, both()).await).await;

    run_with(store, vec![row(1, "/b", &[])]).await;
    assert_eq!(outcomes(store).await, [Outcome::SUCCESS]);

    run_with(store, both()).await;
    assert_eq!(outcomes(store).await, [Outcome::SUCCESS; 2]);
    assert!(store.lanes().await.unwrap().is_empty());
}

pub async fn differing_rows_for_one_url_get_ids_of_their_own(store: &dyn Store) {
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

pub async fn a_rotated_credential_keeps_what_the_row_got(store: &dyn Store) {
    accept_all(store, run_with(store, vec![row(1, "/a?api_key=old", &[]), row(2, "/b?key=1", &[])]).await)
        .await;

    run_with(store, vec![row(1, "/a?api_key=new", &[]), row(2, "/b?key=2", &[])]).await;

    assert_eq!(outcomes(store).await, [Outcome::SUCCESS, Outcome::PENDING], "a bare `key` may be data");
}

pub async fn a_document_outlives_the_request_that_its_item_has_left(store: &dyn Store) {
    let rows =
        |path| vec![row(1, "/a", &[]), InputRow { id: Some("moves".into()), ..row(2, path, &["body"]) }];
    accept_all(store, run_with(store, rows("/a")).await).await;
    run_with(store, rows("/b")).await;

    let goal = RunGoal::Retry(OutcomeFilter { states: vec![State::Success], reasons: Vec::new() });
    accept_all(store, store.begin_run(plan(goal)).await.unwrap()).await;

    let moved = items(store).await.remove(1);
    assert_eq!((moved.outcome, moved.document.is_some()), (Outcome::PENDING, true));
}

pub async fn thousands_of_edited_siblings_keep_their_items(store: &dyn Store) {
    let rows = |expect| (0..6000).map(|n| row(n + 1, &format!("/{}?key={}", n % 3, n), &[expect])).collect();
    let ids = async || items(store).await.into_iter().map(|item| item.id).collect::<Vec<_>>();
    run_with(store, rows("Prize")).await;
    let first = ids().await;

    run_with(store, rows("Price")).await;

    assert_eq!((first.len(), ids().await), (6000, first));
}

pub async fn an_edited_file_counts_as_edited_until_it_is_read_to_its_end(store: &dyn Store) {
    let run = run_with(store, Vec::new()).await;
    let edited = Input { fingerprint: Some("edited".into()), ..store.inputs().await.unwrap().remove(0) };

    let ids = store.open_inputs(vec![edited.clone()]).await.unwrap();
    assert_ne!(store.inputs().await.unwrap()[0].fingerprint, edited.fingerprint);
    store.close_inputs(run, ids).await.unwrap();
    assert_eq!(
        store.inputs().await.unwrap(),
        [Input { last_fingerprint: edited.fingerprint.clone(), ..edited }]
    );
}
