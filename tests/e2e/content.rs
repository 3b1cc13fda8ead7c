//! The record, and the body inside it.

use jiff::Timestamp;

use crate::support::*;

const LAMP: &str = "<!doctype html><title>Desk lamp</title><script>var hidden = 1;</script>\
                    <h1>Desk lamp</h1><p>Price: 40. See the <a href='/manual'>manual</a>.</p>";

#[track_caller]
fn assert_keys(object: &Value, keys: &str) {
    let absent: Vec<_> = keys.split_whitespace().filter(|key| object.get(key).is_none()).collect();
    assert!(absent.is_empty(), "{absent:?} absent from {object:#}");
}

#[test]
fn every_key_is_present_whatever_the_outcome() {
    let server = patchy();
    let job = with_urls([server.url("/a"), server.url("/missing"), "not a URL".into(), server.url("/late")]);
    job.forbear("run urls.txt --max-requests 2 --robots off").exits(75);

    let records = job.export("--content none");

    assert_eq!(column(&records, "state"), ["success", "permanent", "permanent", "deferred"]);
    for record in &records {
        assert_keys(
            record,
            "id url source parent required claims meta state reason detail next_action not_before
             warnings document history",
        );
        assert_eq!(record["next_action"].is_null(), record["state"] == "success", "{record:#}");
    }
    for record in &records[..2] {
        assert_keys(
            &record["history"][0],
            "run attempt kind observed_at duration_ms method url scope http_status target_status reason
             error_code retryable request_id credits_used retry_after_ms delay_ms headers excerpt",
        );
    }
    assert_keys(
        &records[0]["document"],
        "final_url title content_type bytes sha256 mode fetched_at checked_at cached_at stale evidence
         content content_base64 json",
    );
}

#[test]
fn a_record_tells_what_happened_and_leaves_the_unknown_null() {
    let server = Server::always(Reply::html(LAMP).header("x-request-id", "r-1").after(millis(50)));
    let (url, before) = (server.url("/page"), Timestamp::now());

    let record = fetch(&server, "--expect Price");

    assert_has(
        &record,
        json!({
            "url": url, "parent": null, "required": true, "claims": [], "not_before": null, "warnings": [],
            "document": {
                "final_url": url, "title": "Desk lamp", "content_type": "text/html", "mode": "fetch",
                "cached_at": null, "stale": false, "evidence": [{"rule": "expect: Price"}],
            },
            "history": [{
                "run": 1, "attempt": 1, "kind": "fetch", "method": "GET", "url": url,
                "scope": server.origin(), "http_status": 200, "target_status": null, "reason": null,
                "request_id": "r-1", "credits_used": null, "retry_after_ms": null,
            }],
        }),
    );
    let (document, request) = (&record["document"], &record["history"][0]);
    assert!(document["evidence"][0]["excerpt"].as_str().unwrap().contains("Price: 40"));
    assert!(request["duration_ms"].as_u64().unwrap() >= 50);
    for time in [&document["fetched_at"], &document["checked_at"], &request["observed_at"]] {
        let time: Timestamp = time.as_str().unwrap().parse().unwrap();
        assert!((before..Timestamp::now()).contains(&time), "{time} is outside the run");
    }
}

/// Fetches `reply` once, and returns a way to export its document under any flags.
fn stored(reply: Reply) -> impl Fn(&str) -> Value {
    let server = Server::always(reply);
    let job = with_urls(server.urls(1));
    job.forbear("run urls.txt").exits(0);
    move |flags| job.export(flags)[0]["document"].take()
}

#[test]
fn html_is_exported_as_markdown_or_raw_or_not_at_all() {
    let document = stored(Reply::html(LAMP));

    assert_has(&document("--content none"), json!({"content": null, "bytes": LAMP.len()}));
    assert_has(&document("--content raw"), json!({"content": LAMP, "content_base64": null, "json": null}));
    assert_eq!(document(""), document("--content markdown"));

    let markdown = document("")["content"].as_str().unwrap().to_owned();
    for kept in ["# Desk lamp", "Price: 40", "[manual]("] {
        assert!(markdown.contains(kept), "{kept:?} is not in {markdown:?}");
    }
    assert!(!markdown.contains("hidden") && !markdown.contains("<p>"), "{markdown:?}");
}

#[test]
fn json_comes_parsed_unless_raw() {
    let body = r#"{ "price": 40 }"#;
    let document = stored(Reply::json(body));

    assert_has(&document(""), json!({"json": {"price": 40}, "content": null}));
    assert_has(&document("--content raw"), json!({"json": null, "content": body}));
}

#[test]
fn bytes_that_are_not_text_come_as_base64() {
    let document = stored(Reply::binary(vec![0xff, 0x00, 0xfe, 0x01]));

    assert_has(&document("--content raw"), json!({"content": null, "content_base64": "/wD+AQ=="}));
}

#[test]
fn every_expected_text_must_be_there_in_its_own_case() {
    let server = Server::always(Reply::html(LAMP));
    let missing = || unresolved("content_invalid", "expected_content_missing");

    assert_has(&fetch(&server, "--expect 'Price: 40' --expect manual"), accepted(LAMP));
    assert_has(&fetch(&server, "--expect 'Price: 40' --expect warranty"), missing());
    assert_has(&fetch(&server, "--expect price"), missing());
    assert_has(&fetch_row(json!({"url": server.url("/"), "expect": ["Price", "warranty"]}), ""), missing());
    assert_eq!(server.count(), 4, "missing content is tried once");
}

#[test]
fn malformed_json_is_invalid_and_tried_once() {
    let server = Server::always(Reply::json(r#"{"price": "#));

    assert_has(&fetch(&server, QUICK), unresolved("content_invalid", "invalid_json"));
    assert_eq!(server.count(), 1);
}
