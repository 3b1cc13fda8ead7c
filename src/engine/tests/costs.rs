//! Budgets in tokens: how fully they are used, and what becomes of a request that is too large for one.

use std::sync::Arc;

use forbear_limiter::ledger::MemoryLedger;

use super::provider::*;
use super::world::*;
use crate::store::SqliteStore;

const SEEDS: u64 = 2;
/// How long the budgets make each batch take.
const BUSY: f64 = 60.0;
const CALL: Call =
    Call { model: "m", input: 0.0, max_output: 100.0, output: 20.0, latency: 0.5, bytes_per_token: 4.0 };

fn budget(unit: &'static str, limit: f64, charge: Charge) -> Budget {
    Budget { models: &["m"], unit, limit, charge }
}

fn with_requests(tokens: Budget) -> [Budget; 2] {
    [Budget { models: tokens.models, ..budget("requests", 3000.0, REQUESTS) }, tokens]
}

/// Runs batches that must be answered whole, at this share of the best pace and with at most 2% rejected.
async fn check(dialect: Dialect, budgets: &[Budget], typical: Call, inputs: (f64, f64), least_pace: f64) {
    for seed in 0..SEEDS {
        let calls = batch(budgets, typical, inputs, BUSY, seed);
        let (world, tally) = Provider::serving(dialect, budgets, &calls);

        let items = world.run(&rows(&calls), SETTINGS).await;

        let tally = tally.lock().unwrap();
        let last_start = tally.answered.values().map(|(arrived, _)| *arrived).fold(0.0, f64::max);
        let figures = format!(
            "seed {seed}: pace {:.3}, {} of {} rejected",
            BUSY / last_start,
            tally.rejected,
            calls.len()
        );
        println!("{} {figures}", std::thread::current().name().unwrap());
        assert_eq!(labels(&items), vec!["success"; calls.len()], "{figures}");
        assert!(BUSY / last_start >= least_pace && tally.rejected * 50 <= calls.len(), "{figures}");
        assert_eq!(tally.early, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bucket_of_tokens_is_spent_as_it_refills() {
    check(Dialect::OpenAi, &with_requests(budget("tokens", 90_000.0, GREATER)), CALL, (30.0, 6000.0), 0.95)
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_bucket_of_requests_is_spent_as_it_refills() {
    let budgets = [budget("requests", 100.0, REQUESTS), budget("tokens", 1e6, GREATER)];
    check(Dialect::OpenAi, &budgets, CALL, (30.0, 300.0), 0.95).await;
    check(Dialect::Anthropic, &budgets, CALL, (30.0, 300.0), 0.95).await;
}

#[tokio::test(start_paused = true)]
async fn each_way_of_charging_is_learned() {
    let charges: [Charge; 4] = [
        GREATER,
        |call| (call.input + call.max_output, 0.0),
        |call| (call.input, call.output),
        |call| (call.input + call.max_output, call.output - call.max_output),
    ];
    for charge in charges {
        let call = Call { max_output: 1500.0, output: 300.0, ..CALL };
        check(
            Dialect::OpenAi,
            &with_requests(budget("tokens", 120_000.0, charge)),
            call,
            (30.0, 5000.0),
            0.93,
        )
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn text_with_more_or_fewer_tokens_than_it_seems_is_learned() {
    for bytes_per_token in [1.5, 7.0] {
        let call = Call { bytes_per_token, ..CALL };
        check(
            Dialect::OpenAi,
            &with_requests(budget("tokens", 90_000.0, GREATER)),
            call,
            (30.0, 4000.0),
            0.93,
        )
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn rounded_budgets_of_input_and_of_output_are_spent() {
    let budgets = |input, output| {
        [
            budget("requests", 1000.0, REQUESTS),
            budget("input-tokens", input, INPUT),
            budget("output-tokens", output, OUTPUT),
        ]
    };
    let call = Call { max_output: 4000.0, output: 400.0, ..CALL };
    check(Dialect::Anthropic, &budgets(100_000.0, 200_000.0), call, (30.0, 6000.0), 0.93).await;
    check(Dialect::Anthropic, &budgets(400_000.0, 50_000.0), call, (30.0, 300.0), 0.93).await;
}

#[tokio::test(start_paused = true)]
async fn replies_that_take_long_do_not_leave_the_budget_unused() {
    let call = Call { latency: 12.0, ..CALL };
    check(Dialect::OpenAi, &with_requests(budget("tokens", 40_000.0, GREATER)), call, (300.0, 4000.0), 0.9)
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_file_sorted_by_model_works_all_its_models_at_once() {
    for limits in [[30_000.0, 80_000.0], [50_000.0, 50_000.0]] {
        let of = |models, limit| with_requests(Budget { models, ..budget("tokens", limit, GREATER) });
        let budgets = [of(&["a"], limits[0]), of(&["b"], limits[1])].concat();
        check(Dialect::OpenAi, &budgets, CALL, (30.0, 2500.0), 0.9).await;
    }
}

#[tokio::test(start_paused = true)]
async fn models_that_share_a_budget_do_not_overspend_it() {
    let shared = Budget { models: &["a", "b"], ..budget("tokens", 90_000.0, GREATER) };
    check(Dialect::OpenAi, &with_requests(shared), CALL, (30.0, 2500.0), 0.9).await;
}

#[tokio::test(start_paused = true)]
async fn large_requests_are_not_starved_by_another_jobs_small_ones() {
    let budgets = with_requests(budget("tokens", 30_000.0, GREATER));
    let calls =
        [vec![Call { input: 150.0, ..CALL }; 800], vec![Call { input: 12_000.0, ..CALL }; 3]].concat();
    let (mut small, tally) = Provider::serving(Dialect::OpenAi, &budgets, &calls);
    small.ledger = Some(Arc::new(MemoryLedger::new(small.clock)));
    let large = World { seed: 1, store: Arc::new(SqliteStore::temporary().unwrap()), ..small.clone() };
    let rows = rows(&calls);

    tokio::join!(small.run(&rows[..800], SETTINGS), async {
        tokio::time::sleep(secs(20)).await;
        large.run(&rows[800..], SETTINGS).await
    });

    let tally = tally.lock().unwrap();
    // Each needs 24 s of refill.
    assert!(tally.answered[&802].0 < 20.0 + 3.0 * 24.0 + 5.0, "{:?}", tally.answered[&802]);
    assert_eq!((tally.answered.len(), tally.rejected), (803, 0));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_can_never_fit_fails_at_once_and_is_not_sent() {
    let budgets = with_requests(budget("tokens", 20_000.0, GREATER));
    let mut calls = vec![Call { input: 200.0, ..CALL }; 60];
    (calls[50].input, calls[55].input) = (40_000.0, 22_000.0);
    let (world, tally) = Provider::serving(Dialect::OpenAi, &budgets, &calls);

    let items = world.run(&rows(&calls), SETTINGS).await;

    let failed: Vec<_> =
        labels(&items).into_iter().enumerate().filter(|(_, label)| label != "success").collect();
    assert_eq!(failed, [50, 55].map(|number| (number, "permanent/request_too_large".to_owned())));
    let tally = tally.lock().unwrap();
    assert!(tally.rejected == 0 && tally.answered[&59].1 < 10.0, "{tally:?}");
}

#[tokio::test(start_paused = true)]
async fn a_rejection_that_shows_a_request_to_be_too_large_is_final() {
    let message = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 40000.";
    let body = serde_json::json!({"error": {"message": message, "code": "rate_limit_exceeded"}}).to_string();
    let said = Reply { body, ..Reply::status(429) };
    let shown =
        Reply::status(429).header("x-ratelimit-limit-tokens", 300).header("x-ratelimit-remaining-tokens", 90);
    for reply in [said, shown] {
        let world = World::replying([reply]);

        let items = world.run(&rows(&[Call { input: 1000.0, ..CALL }]), SETTINGS).await;

        assert_eq!((labels(&items), world.seen().len()), (vec!["permanent/request_too_large".to_owned()], 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_share_of_a_bucket_is_counted_in_tokens() {
    let budgets = with_requests(budget("tokens", 60_000.0, GREATER));
    let calls = batch(&budgets, CALL, (200.0, 3000.0), 30.0, 0);
    let (world, tally) = Provider::serving(Dialect::OpenAi, &budgets, &calls);

    world.run(&rows(&calls), &format!("{SETTINGS}\nshare = '50%'")).await;

    // Half of the bucket goes at once, and the other 60,000 tokens at 500 a second.
    let took = tally.lock().unwrap().answered.values().map(|(arrived, _)| *arrived).fold(0.0, f64::max);
    assert!((115.0..135.0).contains(&took), "{took}");
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_is_not_declared_costs_no_request() {
    let budgets = [budget("tokens", 30_000.0, GREATER)];
    for seed in 0..3 {
        let calls = batch(&budgets, CALL, (100.0, 3000.0), BUSY, seed);
        let (world, tally) = Provider::serving(Dialect::Silent, &budgets, &calls);

        let items = world.run(&rows(&calls), SETTINGS).await;

        assert_eq!(
            (labels(&items), tally.lock().unwrap().early),
            (vec!["success".to_owned(); calls.len()], 0)
        );
    }
}
