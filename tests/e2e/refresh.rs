//! Keeping documents fresh, and never losing one to a failed refresh.

use std::sync::{Arc, Mutex};

use crate::support::*;

/// A server whose one page can be replaced.
fn changing(first: Reply) -> (Server, impl Fn(Reply)) {
    let current = Arc::new(Mutex::new(first));
    let served = current.clone();
    let server = Server::start(move |_| served.lock().unwrap().clone());
    (server, move |reply| *current.lock().unwrap() = reply)
}

fn version(number: u32) -> Reply {
    Reply::html(format!("<p>Price: {number}</p>")).header("etag", &format!("\"v{number}\""))
}

#[test]
fn a_304_moves_only_the_time_of_the_check() {
    let modified = "Tue, 06 Oct 2026 10:00:00 GMT";
    let (server, serve) = changing(version(1).header("last-modified", modified));
    let job = with_urls([server.url("/page")]);
    let before = run_one(&job, "urls.txt --expect Price")["document"].clone();

    serve(Reply::status(304));
    job.forbear("refresh").exits(0).says("0 changed, 1 unchanged");
    let request = &server.requests()[1];
    assert_eq!(request.header("if-none-match"), Some("\"v1\""));
    assert_eq!(request.header("if-modified-since"), Some(modified));

    let mut after = job.record()["document"].clone();
    assert!(after["checked_at"].as_str() > before["checked_at"].as_str());
    after["checked_at"] = before["checked_at"].clone();
    assert_eq!(after, before);
}

#[test]
fn a_refresh_counts_what_changed() {
    let (server, serve) = changing(version(1));
    let job = with_urls(server.urls(3));
    job.forbear("run urls.txt").exits(0);
    job.forbear("refresh").exits(0).says("0 changed, 3 unchanged");
    serve(version(2));
    job.forbear("run urls.txt --older-than 1h").exits(0);
    assert_eq!(server.count(), 6);
    job.forbear("run urls.txt --older-than 0s").exits(0).says("3 changed, 0 unchanged");
    assert_all_have(&job.records(), 3, accepted("<p>Price: 2</p>"));
    assert_has(&job.status(), json!({"refreshed": {"changed": 3, "unchanged": 0}, "stale": 0}));
}

#[test]
fn a_failed_refresh_keeps_the_last_good_copy_through_a_check() {
    let failures = [
        (Reply::status(500), "retry_exhausted"),
        (Reply::status(404), "permanent"),
        (Reply::html("<p>Please sign in</p>"), "content_invalid"),
    ];
    in_parallel(failures, |(failure, state)| {
        let (server, serve) = changing(version(1));
        let job = with_urls([server.url("/page")]);
        job.forbear(format!("run urls.txt --expect Price {QUICK}")).exits(0);
        serve(failure);
        for command in ["refresh", "check", "check --expect 'Price: 1'"] {
            job.forbear(command).exits(1).says("kept as stale: 1");
            let kept = json!({"stale": true, "content": "<p>Price: 1</p>"});
            assert_has(&job.record(), json!({"state": state, "document": kept}));
            assert_has(&job.status(), json!({"verdict": "complete", "stale": 1}));
        }
        serve(version(1));
        job.forbear("refresh").exits(0);
        assert_has(&job.record(), json!({"state": "success", "document": {"stale": false}}));
    });
}

#[test]
fn the_longest_unchecked_go_first_and_the_next_run_takes_up_the_rest() {
    let server = Server::healthy();
    let job = with_urls([server.url("/old")]);
    job.forbear("run urls.txt").exits(0);
    job.write_lines("urls.txt", [server.url("/new"), server.url("/old")]);
    job.forbear("run").exits(0);

    job.forbear("refresh --max-requests 1 --robots off").exits(75);
    job.forbear("refresh --max-requests 1 --robots off").exits(75);
    job.forbear("run").exits(0);
    assert_eq!(server.paths(), ["/old", "/new", "/old", "/new", "/old"]);
}

#[test]
fn a_document_over_max_stale_is_withheld_until_it_is_refreshed() {
    let server = Server::always(version(1));
    let job = with_rows([json!({"url": server.url("/page"), "id": "lamp", "claims": "pricing"})]);
    job.forbear("run items.jsonl").exits(0);
    job.sql("forbear.db", "UPDATE responses SET checked_at = checked_at - 7200000000");
    assert_has(&job.export("--max-stale 1h")[0], json!({"document": {"stale": true, "content": null}}));

    job.forbear("run --max-stale 1h").exits(1).says("forbear refresh");
    let claim = json!({"name": "pricing", "supported": false, "missing": ["lamp"]});
    assert_has(&job.status(), json!({"verdict": "insufficient", "too_stale": 1, "claims": [claim]}));
    assert_has(&job.export("--unresolved")[0], json!({"document": {"stale": true, "content": null}}));

    job.forbear("refresh").exits(0);
    assert_has(&job.record(), json!({"document": {"stale": false, "content": "<p>Price: 1</p>"}}));
}

#[test]
fn a_refresh_repeats_no_write() {
    let server = Server::healthy();
    let job = with_rows([json!({"url": server.url("/orders"), "body": "one lamp"})]);
    job.forbear("run items.jsonl").exits(0);
    job.forbear("refresh").exits(0);
    assert_eq!((server.count(), &job.record()["state"]), (1, &json!("success")));

    job.sql("forbear.db", "UPDATE responses SET checked_at = checked_at - 7200000000");
    assert!(job.export("--max-stale 1h")[0]["next_action"].as_str().unwrap().contains("idempotent = true"));
}

#[test]
fn judging_again_neither_loses_a_document_nor_ends_its_refresh() {
    let (server, serve) = changing(version(1));
    let job = with_urls([server.url("/page")]);
    job.forbear("run urls.txt --expect Price --ledger none").exits(0);
    serve(Reply::throttle("99999"));
    for command in ["refresh --expect 'Price: 1'", "check", "run", "check --expect Price", "refresh", "check"]
    {
        job.forbear(command).exits(75);
        assert_has(
            &job.record(),
            json!({"state": "deferred", "reason": "server_wait", "document": {"stale": true}}),
        );
        assert_eq!(job.status()["verdict"], "complete", "after {command}");
    }
}

#[test]
fn a_rule_that_is_restored_restores_the_document_that_it_accepted() {
    let (server, serve) = changing(version(1));
    let job = with_urls([server.url("/page")]);
    job.forbear("run urls.txt --expect Price").exits(0);
    serve(Reply::html("<p>Back soon</p>"));
    job.forbear("refresh").exits(1);
    job.forbear("check --expect ''").exits(0);
    job.forbear("check --expect Price").exits(1);
    assert_has(&job.record(), json!({"document": {"content": "<p>Price: 1</p>", "stale": true}}));
    assert_eq!(job.status()["verdict"], "complete");
}

#[test]
fn a_refresh_follows_the_list_and_every_item_judges_its_answer() {
    let (server, serve) = changing(version(1));
    let row = |path: &str, expect: &str| json!({"url": server.url(path), "expect": expect});
    let job = with_rows([row("/page", "1"), row("/page", "2"), row("/gone", "1")]);
    job.forbear("run items.jsonl").exits(1);
    job.write_lines("items.jsonl", [row("/page", "1"), row("/page", "2")]);
    serve(version(2));
    job.forbear("refresh").exits(1);
    assert_eq!(column(&job.records(), "state"), ["content_invalid", "success"]);
    assert_eq!(server.visits("/gone"), 1);
}
