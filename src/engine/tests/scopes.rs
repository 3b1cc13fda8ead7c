//! Which work a rejection or a refusal holds up, and which it leaves alone.

use serde_json::json;
use url::Url;

use super::world::*;
use crate::fetch::http::HttpRequest;

fn with_token(token: &str, count: usize) -> Vec<String> {
    let row = |url| json!({"url": url, "headers": {"Authorization": format!("Bearer {token}")}}).to_string();
    urls(&format!("https://api.test/{token}"), count).into_iter().map(row).collect()
}

fn is_from(request: &HttpRequest, token: &str) -> bool {
    request.url.path().starts_with(&format!("/{token}"))
}

fn json_reply(status: u16, body: serde_json::Value) -> Reply {
    Reply { body: body.to_string(), ..Reply::status(status) }.header("content-type", "application/json")
}

fn count(labels: &[String], label: &str) -> usize {
    labels.iter().filter(|found| *found == label).count()
}

#[tokio::test(start_paused = true)]
async fn the_budget_of_a_path_governs_only_that_path_in_any_order_of_rows() {
    for mut rows in
        [["https://a.test/hasty/1", "https://a.test/2"], ["https://a.test/2", "https://a.test/hasty/1"]]
            .map(Vec::from)
    {
        // The first request meets the wait, so that both of the others find it in place.
        rows.insert(0, "https://a.test/hasty/0");
        let world = World::replying([Reply::throttle(60), Reply::page("ok")]);
        let settings = "concurrency = 1\n[[site]]\nmatch = 'a.test/hasty/'\nbudget = '10s'";

        let items = world.run(&rows, settings).await;

        for item in items {
            let expected = if item.url.contains("hasty") { "deferred/server_wait" } else { "success" };
            assert_eq!(label(item.outcome), expected, "{} among {rows:?}", item.url);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_patience_of_a_path_governs_only_that_path_in_any_order_of_rows() {
    for (of_host, of_path, is_reversed) in
        [("10m", "5s", false), ("10m", "5s", true), ("5s", "10m", false), ("5s", "10m", true)]
    {
        let recovers = tokio::time::Instant::now() + secs(40);
        let world = World::new(move |_| {
            if tokio::time::Instant::now() < recovers { Reply::status(503) } else { Reply::page("ok") }
        });
        let mut rows = [urls("https://a.test/path", 10), urls("https://a.test", 10)];
        rows.rotate_left(is_reversed.into());
        let settings = format!(
            "attempts = 50\n[[site]]\nmatch = 'a.test'\npatience = '{of_host}'\n\
             [[site]]\nmatch = 'a.test/path/'\npatience = '{of_path}'"
        );

        let items = world.run(&rows.concat(), &settings).await;

        for item in items {
            let patience = if item.url.contains("path") { of_path } else { of_host };
            let expected = if patience == "5s" { "deferred/circuit_open" } else { "success" };
            assert_eq!(label(item.outcome), expected, "{} with {settings}", item.url);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_credential_that_is_spent_or_refused_is_blocked_for_the_run_and_no_other_is() {
    let spent = json_reply(429, json!({"error": {"code": "insufficient_quota"}}));
    for (refusal, reason) in [(spent, "credit_exhausted"), (Reply::status(401), "unauthorized")] {
        let world = World::new(
            move |request| if is_from(request, "ann") { refusal.clone() } else { Reply::page("") },
        );
        let labels = labels(&world.run(&[with_token("ann", 200), with_token("bob", 200)].concat(), "").await);
        let refused = count(&labels[..200], &format!("permanent/{reason}"));
        assert!((1..=12).contains(&refused), "{refused} were {reason}");
        assert_eq!(count(&labels[..200], "deferred/scope_blocked"), 200 - refused);
        assert_eq!(count(&labels[200..], "success"), 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_refuses_automated_access_is_left_alone() {
    let world = World::replying([Reply::status(403).header("cf-mitigated", "challenge")]);
    let labels = labels(&world.run(&urls("https://shop.test", 200), "").await);
    assert!(world.seen().len() <= 12);
    assert_eq!(count(&labels, "permanent/access_policy"), world.seen().len());
    assert_eq!(count(&labels, "deferred/scope_blocked"), 200 - world.seen().len());
}

#[tokio::test(start_paused = true)]
async fn forbidden_pages_block_nothing() {
    let world = World::replying([Reply::status(403)]);
    assert_eq!(labels(&world.run(&urls("https://shop.test", 50), "").await), ["permanent/forbidden"; 50]);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_the_server_names_is_held_alone() {
    let mut is_first = true;
    let world = World::new(move |request| {
        if is_from(request, "search") && std::mem::take(&mut is_first) {
            json_reply(429, json!({"error": "rate_limited", "scope": "endpoint"})).header("retry-after", 300)
        } else {
            Reply::page("")
        }
    });
    let began = world.clock.now();
    let list = [urls("https://api.test/search", 50), urls("https://api.test/items", 50)].concat();
    assert_eq!(labels(&world.run(&list, "").await), ["success"; 100]);
    for seen in &world.seen()[1..] {
        let waited = seen.sent.since(began);
        assert_eq!(
            seen.url.path().starts_with("/search"),
            waited >= secs(300),
            "{} after {waited:?}",
            seen.url
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_credential_has_its_own_declared_budget() {
    let world = World::new(|request| {
        let remaining = if is_from(request, "ann") { 0 } else { 900 };
        Reply::page("").header("ratelimit", format!("\"all\";r={remaining};t=100"))
    });
    let began = world.clock.now();
    assert_eq!(
        labels(&world.run(&[with_token("ann", 2), with_token("bob", 50)].concat(), "").await),
        ["success"; 52]
    );
    let late: Vec<_> = world.seen().into_iter().filter(|seen| seen.sent.since(began) >= secs(100)).collect();
    assert_eq!(late.iter().map(|seen| seen.url.path()).collect::<Vec<_>>(), ["/ann/1"]);
}

#[tokio::test(start_paused = true)]
async fn a_nonsensical_allowance_causes_no_stall() {
    for remaining in ["-1", "5000", "lots"] {
        let reply = Reply::page("").header("x-ratelimit-limit", 60).header("x-ratelimit-reset", 3000);
        let world = World::replying([reply.header("x-ratelimit-remaining", remaining)]);
        let began = world.clock.now();
        assert_eq!(labels(&world.run(&urls("https://shop.test", 100), "").await), ["success"; 100]);
        assert!(world.clock.now().since(began) < secs(5), "{remaining}");
    }
}

#[tokio::test(start_paused = true)]
async fn dead_urls_that_look_like_an_outage_are_not_deferred_for_ever() {
    let world =
        World::new(|request| if is_from(request, "dead") { Reply::status(500) } else { Reply::page("") });
    let list = [urls("https://shop.test", 20), urls("https://shop.test/dead", 6)].concat();
    assert_eq!(labels(&world.run(&list, "").await)[20..], ["deferred/circuit_open"; 6]);
    let mut last = Vec::new();
    for _run in 0..4 {
        last = labels(&world.run(&list, "").await);
    }
    assert_eq!(last[20..], ["retry_exhausted/server_error"; 6]);
}

const VIA: &str = "via = 'anycrawler-free'\nvia_url = 'https://gateway.test'";

fn target(request: &Url) -> String {
    request.query_pairs().next().unwrap().1.into_owned()
}

/// The gateway's 200 for a target that has answered with `status`.
fn relayed(status: u16) -> Reply {
    json_reply(200, json!({"ok": true, "status_code": status, "results": {"markdown": "Lamp"}}))
}

fn upstream_failure(status: u16) -> Reply {
    json_reply(status, json!({"ok": false, "error_code": "UPSTREAM_CONNECTION_FAILED"}))
}

fn hosts(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("https://host-{number}.test/")).collect()
}

#[tokio::test(start_paused = true)]
async fn a_target_that_throttles_is_slowed_down_alone_and_its_items_are_retried() {
    let began = tokio::time::Instant::now();
    let world = World::new(move |request| {
        let is_throttled = target(&request.url).contains("busy") && began.elapsed() < secs(10);
        // The account's own allowance must not make the target's failure the account's.
        relayed(if is_throttled { 429 } else { 200 }).header("x-ratelimit-remaining", 5000)
    });
    let start = world.clock.now();

    let items =
        world.run(&[urls("https://busy.test", 40), urls("https://calm.test", 40)].concat(), VIA).await;

    assert_eq!(labels(&items), ["success"; 80]);
    let seen = world.seen();
    assert!(seen.len() <= 80 + 16, "{} requests", seen.len());
    let mut calm = seen.iter().filter(|seen| target(&seen.url).contains("calm"));
    assert!(calm.all(|seen| seen.sent < start + secs(2)));
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_one_document_holds_that_item_alone_also_in_the_next_run() {
    let world = World::new(|request| match target(&request.url) {
        url if url.ends_with(".pdf") => Reply::status(408).header("retry-after", 600),
        _ => relayed(200),
    });
    let documents = urls("https://shop.test", 12).into_iter().map(|url| url + ".pdf");
    let lines: Vec<_> = documents.chain(urls("https://shop.test", 20)).collect();
    for _ in 0..2 {
        let labels = labels(&world.run(&lines, &format!("{VIA}\nbudget = '5m'")).await);
        assert_eq!(labels[..12], ["deferred/server_wait"; 12]);
        assert_eq!(labels[12..], ["success"; 20]);
        assert_eq!(world.seen().len(), 32);
    }
}

#[tokio::test(start_paused = true)]
async fn a_gateway_that_fails_for_every_target_has_its_circuit_opened() {
    for failure in [upstream_failure(502), upstream_failure(200), Reply::status(502), Reply::status(408)] {
        let world = World::replying([failure.clone()]);
        let labels = labels(&world.run(&hosts(30), VIA).await);
        assert_eq!(labels, ["deferred/circuit_open"; 30], "{failure:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn targets_that_are_down_do_not_stop_the_gateways_other_work() {
    let world = World::new(|request| match target(&request.url) {
        url if url.contains("down") => upstream_failure(502),
        _ => relayed(200),
    });
    let labels = labels(&world.run(&[urls("https://down.test", 30), hosts(30)].concat(), VIA).await);
    assert_eq!(labels[30..], ["success"; 30]);
}

#[tokio::test(start_paused = true)]
async fn a_gateway_that_is_not_set_up_is_left_alone_and_bad_requests_block_nothing() {
    for (status, code, is_blocked) in [(503, "WORKER_NOT_CONFIGURED", true), (400, "INVALID_REQUEST", false)]
    {
        let world = World::replying([json_reply(status, json!({"ok": false, "error_code": code}))]);
        let labels = labels(&world.run(&hosts(60), VIA).await);
        let blocked = count(&labels, "deferred/scope_blocked");
        assert_eq!(count(&labels, "permanent/not_retryable"), 60 - blocked);
        assert!(if is_blocked { blocked >= 30 } else { blocked == 0 }, "{code}: {blocked} were blocked");
    }
}
