//! A failure belongs to its item, until other items show that it is wider.

use std::time::Duration;

use serde_json::json;

use super::world::*;
use crate::fetch::http::HttpRequest;
use crate::observe;
use crate::store::Store;

const ITEMS: usize = 32;

/// Picks the bad URLs by their place in the list.
type Placement = fn(usize) -> bool;

fn rows(count: usize) -> Vec<String> {
    let row = |url| json!({"url": url, "headers": {"Authorization": "Bearer token"}}).to_string();
    urls("https://api.test", count).into_iter().map(row).collect()
}

fn number(request: &HttpRequest) -> usize {
    request.url.path()[1..].parse().unwrap()
}

fn error(status: u16, code: &str) -> Reply {
    Reply { body: json!({"error": {"code": code}}).to_string(), ..Reply::status(status) }
}

fn refusals() -> [(Reply, &'static str); 5] {
    [
        (error(403, "downloadQuotaExceeded"), "permanent/credit_exhausted"),
        (error(402, "card_declined"), "permanent/credit_exhausted"),
        (Reply::status(401), "permanent/unauthorized"),
        (Reply::status(403), "permanent/forbidden"),
        (Reply::status(403).header("cf-mitigated", "challenge"), "permanent/access_policy"),
    ]
}

#[tokio::test(start_paused = true)]
async fn a_few_bad_urls_fail_alone_wherever_they_are_in_the_list() {
    let faults = [
        (Reply::status(500), "retry_exhausted/server_error"),
        (Reply::status(503), "retry_exhausted/server_error"),
        (Reply::hang(), "retry_exhausted/timeout"),
    ];
    let placements: [(Placement, u32); 4] =
        [(|n| n < 10, 1), (|n| n < 10, 8), (|n| (8..18).contains(&n), 8), (|n| n % 4 == 0, 8)];
    for (reply, expected) in refusals().into_iter().chain(faults) {
        for (place, (is_bad, concurrency)) in placements.into_iter().enumerate() {
            // A page takes longer than a refusal, so several refusals come before the first success.
            let (reply, page) = (reply.clone(), Reply { latency: secs(1) / 4, ..Reply::page("") });
            let world =
                World::new(move |request| if is_bad(number(request)) { &reply } else { &page }.clone());

            let items = world
                .run(&rows(ITEMS), &format!("concurrency = {concurrency}\ntimeout = '3s'\npatience = '5s'"))
                .await;

            let right: Vec<_> = (0..ITEMS).map(|n| if is_bad(n) { expected } else { "success" }).collect();
            assert_eq!(labels(&items), right, "placement {place}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_credential_that_fails_for_every_item_is_found_after_few_requests() {
    for (reply, expected) in refusals() {
        for served in [0, 15] {
            let slow = Reply { latency: secs(1), ..reply.clone() };
            let mut requests = 0;
            let world = World::new(move |_| {
                requests += 1;
                if requests <= served { Reply::page("") } else { slow.clone() }
            });

            let labels = labels(&world.run(&rows(60), "").await);

            let count = |label: &str| labels.iter().filter(|found| *found == label).count();
            assert!((3..=12).contains(&count(expected)), "{} {expected} after {served}", count(expected));
            assert_eq!(count("deferred/scope_blocked"), 60 - served - count(expected));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_items_retries_never_use_up_its_hosts_patience() {
    let world = World::replying([Reply::hang()]);
    assert_eq!(labels(&world.run(&rows(1), "patience = '5s'").await), ["retry_exhausted/timeout"]);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_stops_answering_defers_the_rest() {
    let mut requests = 0;
    let world = World::new(move |_| {
        requests += 1;
        if requests <= 15 { Reply::page("") } else { Reply::hang() }
    });

    let labels = labels(&world.run(&rows(200), "patience = '2m'").await);

    assert_eq!(labels.iter().filter(|label| *label == "deferred/circuit_open").count(), 185);
    assert!(world.seen().len() < 45, "{} requests", world.seen().len());
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_under_which_requests_succeed_does_not_bind() {
    for header in [
        ("x-ratelimit-remaining-usd", "0.9997"),
        ("x-ratelimit-remaining-usd", "2.5"),
        ("x-ratelimit-onetime-remaining", "0"),
        ("beta-retry-after", "3000"),
    ] {
        let page = Reply { latency: Duration::from_millis(500), ..Reply::page("") };
        let world = World::replying([page.header(header.0, header.1)]);
        let began = world.clock.now();

        assert_eq!(labels(&world.run(&rows(ITEMS), "").await), ["success"; ITEMS]);

        assert!(world.clock.now().since(began) < secs(5), "{header:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_of_money_that_runs_out_is_not_overspent() {
    let began = tokio::time::Instant::now();
    let (mut window, mut spent) = (0, 0);
    let world = World::new(move |_| {
        let seconds = began.elapsed().as_secs();
        spent = if std::mem::replace(&mut window, seconds / 60) == seconds / 60 { spent + 1 } else { 1 };
        let reply = if spent <= 20 { Reply::page("") } else { Reply::status(429) };
        let left = format!("0.{:03}", 20 - spent.min(20));
        reply.header("x-ratelimit-remaining-usd", left).header("x-ratelimit-reset-usd", 60 - seconds % 60)
    });

    assert_eq!(labels(&world.run(&rows(50), "").await), ["success"; 50]);

    assert_eq!(world.seen().len(), 50);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_was_turned_away_unprocessed_is_sent_again_even_if_it_is_a_write() {
    let write = [json!({"url": "https://api.test/upload", "method": "POST", "body": "data"})];
    for reply in
        [Reply::status(413).header("retry-after", 5), Reply::status(421), error(400, "RequestTimeout")]
    {
        let world = World::replying([reply, Reply::page("")]);
        assert_eq!(labels(&world.run(&write, "").await), ["success"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_redirect_to_another_origin_is_followed_only_after_its_wait() {
    let moved = Reply::status(302).header("location", "https://cdn.test/0").header("retry-after", 50);
    let world = World::replying([moved.clone(), Reply::page("")]);
    assert_eq!(labels(&world.run(&rows(1), "").await), ["success"]);
    assert!(world.waits()[0] >= secs(50));

    let world = World::replying([moved]);
    assert_eq!(labels(&world.run(&rows(1), "budget = '10s'").await), ["deferred/server_wait"]);
    assert_eq!(world.seen().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_run_records_the_limit_that_kept_work_from_waiting() {
    use forbear_core::Reason::{CircuitOpen, ServerWait};
    use forbear_core::schedule::Bound::*;

    for (reply, items, settings, expected) in [
        (Reply::throttle(60), 9, "deadline = '10s'", &[(ServerWait, Deadline)][..]),
        (Reply::throttle(60), 9, "budget = '10s'\ndeadline = '1h'", &[(ServerWait, Budget)]),
        (
            Reply::throttle(60),
            9,
            "budget = '9s'\ndeadline = '9s'",
            &[(ServerWait, Deadline), (ServerWait, Budget)],
        ),
        (Reply::throttle(5), 99, "patience = '20s'", &[(ServerWait, Patience)]),
        (Reply::status(500), 99, "patience = '20s'", &[(CircuitOpen, Patience)]),
        (Reply::status(500), 4, "", &[(CircuitOpen, Attempts)]),
    ] {
        let world = World::replying([reply]);
        world.run(&rows(items), settings).await;
        assert_eq!(observe::bounds(&world.store.observed().await.unwrap()), expected, "{settings}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_reports_an_error_is_no_success_unless_a_rule_asks_for_the_error() {
    let query = [json!({"url": "https://api.test/v1", "method": "POST", "body": r#"{"query": "{ me }"}"#})];
    let failed = r#"{"errors": [{"message": "No such user"}]}"#;
    let partial = r#"{"data": {"me": 1}, "errors": [{"message": "No such user"}]}"#;
    for (body, settings, expected) in [
        (failed, "", "content_invalid/api_error"),
        (failed, "expect = 'Ann'", "content_invalid/expected_content_missing"),
        (failed, "expect = 'error'", "success"),
        (partial, "", "success"),
    ] {
        let items = World::replying([Reply::page(body)]).run(&query, settings).await;
        assert_eq!(labels(&items), [expected]);
        let mut told = items[0].detail.iter().chain(&items[0].findings.warnings);
        assert!(told.any(|words| words.ends_with("No such user")), "{:?}", items[0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_redirect_that_leads_nowhere_says_what_is_missing() {
    let items = World::replying([Reply::status(302)]).run(&rows(1), "").await;
    assert!(items[0].detail.as_ref().unwrap().contains("no Location header"));
}
