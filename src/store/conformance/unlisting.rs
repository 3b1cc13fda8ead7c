//! Found items leave a job, and come back.

use super::*;

/// Accepts what is queued, as a sitemap that lists `/a` and `/b`.
async fn list_both(store: &dyn Store, run: RunInfo) {
    let mut change = accepted(&claim(store, run, LANE, 1).await[0], "sitemap");
    let Change::Fetched(_, _, results) = &mut change else { unreachable!() };
    let provenance = Provenance { role: Role::Listed, ..Provenance::default() };
    let found = ["/a", "/b"].map(|path| FoundItem { row: row(0, path, &[]), provenance });
    results[0].discoveries.items = found.into();
    store.commit(run, vec![change]).await.unwrap();
}

async fn refresh(store: &dyn Store, rules_fingerprint: i64) -> RunInfo {
    let goal = RunGoal::Refresh { checked_before: Time::NEVER };
    store.begin_run(RunPlan { rules_fingerprint, ..plan(goal) }).await.unwrap()
}

/// How many items count, how many are unlisted, and how many are exported with a document.
async fn counts(store: &dyn Store) -> (u64, u64, usize) {
    let totals = store.totals().await.unwrap();
    let all = ItemQuery::Page { after: Position::default(), states: Vec::new(), limit: 9 };
    let documents = store.items(all).await.unwrap().iter().filter(|item| item.document.is_some()).count();
    (totals.item_counts.iter().map(|count| count.items).sum(), totals.unlisted, documents)
}

pub async fn an_unlisted_item_keeps_its_document_and_is_fetched_when_it_is_found_again(store: &dyn Store) {
    let sitemap = || vec![InputRow { is_sitemap: true, ..row(1, "/sitemap.xml", &[]) }];
    let run = run_with(store, sitemap()).await;
    assert!(store.trace(0, 9).await.unwrap().is_empty());
    list_both(store, run).await;
    accept_all(store, run).await;

    let run = refresh(store, 0).await;
    let claims = claim(store, run, LANE, 9).await;
    let gone = Change::Failed(claims[2].request, Failed::at_once(Reason::NotFound, "HTTP 404"));
    store.commit(run, vec![accepted(&claims[0], "new"), accepted(&claims[1], "a"), gone]).await.unwrap();
    let traced = store.trace(0, 9).await.unwrap();
    let flags: Vec<_> = traced.iter().map(|item| (item.may_leave, item.is_gone)).collect();
    assert_eq!(flags, [(false, false), (true, false), (true, true)]);
    assert_eq!(store.bodies_of(traced[0].seq).await.unwrap().unwrap().bodies.len(), 1);

    store.unlist(vec![(traced[2].seq, "gone")]).await.unwrap();
    assert_eq!(counts(store).await, (2, 1, 3));
    run_with(store, Vec::new()).await;
    assert_eq!(counts(store).await, (0, 0, 0), "it is hidden with the row that it was found from");
    run_with(store, sitemap()).await;
    assert_eq!(counts(store).await, (2, 1, 3));

    let run = refresh(store, 0).await;
    list_both(store, run).await;
    assert_eq!(counts(store).await, (3, 0, 3));
    accept_all(store, run).await;
    assert_eq!(outcomes(store).await, [Outcome::SUCCESS; 3]);

    store.unlist(vec![(traced[1].seq, "excluded")]).await.unwrap();
    refresh(store, 1).await;
    assert_eq!(counts(store).await, (2, 1, 3), "new rules leave it as it is");
}
