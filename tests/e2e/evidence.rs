//! Rules from flags, sites and rows, and `check`.

use crate::support::*;

const PAGE: &str = "<title>Lamp</title><p class=price>Price: 40</p><p>Out of stock</p>";

#[test]
fn each_kind_of_rule_works_by_flag_by_site_and_by_row() {
    let (page, data) = (Reply::html(PAGE), Reply::json(r#"{"items": [1], "next": null}"#));
    let cases = [
        (&page, "expect_regex", json!("Price: [0-9]+"), json!("Price: [a-z]+"), "expected_content_missing"),
        (&page, "expect_css", json!("p.price"), json!("p.total"), "expected_content_missing"),
        (&page, "reject", json!("Sold"), json!("Out of stock"), "rejected_content"),
        (&page, "min_chars", json!(10), json!(1000), "expected_content_missing"),
        (&data, "expect_json", json!("$.items"), json!("$.next"), "invalid_shape"),
    ];
    in_parallel(cases, |(reply, key, met, unmet, reason)| {
        let server = Server::always(reply.clone());
        for (value, expected) in
            [(met, json!({"state": "success"})), (unmet, unresolved("content_invalid", reason))]
        {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            assert_has(&fetch(&server, &format!("--{} '{text}'", key.replace('_', "-"))), expected.clone());
            assert_has(&fetch_row(json!({"url": server.url("/page"), key: value}), ""), expected.clone());
            let job = sandbox();
            job.write("forbear.toml", format!("[[site]]\nmatch = '{}'\n{key} = {value}", server.origin()));
            assert_has(&run_one(&job, &server.url("/page")), expected);
        }
    });
}

#[test]
fn a_rule_that_cannot_be_used_is_refused_before_any_request() {
    let server = Server::healthy();
    for (key, rule) in [("expect_regex", "(a"), ("expect_css", "p[["), ("expect_json", "$[?")] {
        let flag = key.replace('_', "-");
        sandbox().forbear(format!("run {} --{flag} '{rule}'", server.url("/"))).exits(2).says(rule);
        assert_has(
            &fetch_row(json!({"url": server.url("/"), key: rule}), ""),
            unresolved("permanent", "invalid_input"),
        );
    }
    assert_eq!(server.count(), 0);
}

#[test]
fn check_judges_a_rejected_body_by_a_mended_rule_and_sends_nothing() {
    let server = Server::always(Reply::html(PAGE));
    let row = |path: &str, expect: &str| json!({"url": server.url(path), "expect": expect});
    let job = with_rows([row("/lamp", "price: 40")]);
    job.forbear("run items.jsonl --reject Sold").exits(1).says("forbear check");

    job.write_lines("items.jsonl", [row("/lamp", "Price: 40")]);
    job.forbear("check").exits(0);
    job.forbear("check --reject 'Out of stock'").exits(1);
    job.forbear("check --reject ''").exits(0);
    assert_has(&job.record(), accepted(PAGE));

    job.write_lines("items.jsonl", [row("/lamp", "Price: 40"), row("/desk", "Price")]);
    job.forbear("check").exits(75);
    assert_eq!(server.count(), 1);
}

#[test]
fn with_no_rules_a_guess_is_only_a_warning() {
    let shell = "<title>App</title><div id=root></div><script src=/app.js></script>";
    let server = Server::always(Reply::html(shell));
    let record = fetch(&server, "");
    assert_eq!(record["state"], "success");
    assert!(record["warnings"][0].as_str().unwrap().contains("JavaScript"), "{record}");
    assert!(fetch(&server, "--expect Price")["detail"].as_str().unwrap().contains("JavaScript"));
}

#[test]
fn required_and_urgent_items_go_first() {
    let server = Server::healthy();
    let row = |path: &str, required: bool, priority: i64| {
        let url = server.url(path);
        json!({"url": url, "required": required, "priority": priority})
    };
    let job = with_rows([row("/4", false, 0), row("/3", false, 9), row("/2", true, -1), row("/1", true, 5)]);
    job.forbear("run items.jsonl --concurrency 1 --max-requests 3 --robots off").exits(0);
    assert_eq!(server.paths(), ["/1", "/2", "/3"]);
    assert_eq!(job.status()["verdict"], "partial");
}

#[test]
fn the_summary_leads_with_an_unsupported_claim() {
    let server = patchy();
    let job = with_rows([
        json!({"url": server.url("/a")}),
        json!({"url": server.url("/missing"), "claims": ["pricing"]}),
    ]);
    let run = job.forbear("run items.jsonl").exits(1);
    assert!(run.stderr.starts_with("Unsupported claim \"pricing\""), "{}", run.stderr);
}

#[test]
fn hostile_pages_cost_only_themselves() {
    let server = Server::start(|request| match &*request.path {
        "/deep" => Reply::html("<div>".repeat(100_000) + "Price"),
        "/large" => {
            Reply::html("<p>Price of <b>one</b> lamp, and some words to fill a line</p>".repeat(800_000))
        }
        "/broken" => Reply::html("<table><b><p></table></b><a <<< href='><!-- <svg><math>Price".repeat(5000)),
        _ => Reply::html(PAGE),
    });
    let job = with_urls(["/deep", "/broken", "/lamp"].map(|path| server.url(path)));
    job.forbear("run urls.txt --expect-css p").exits(1);
    let records = job.export("--content article");
    assert_has(&records[0], unresolved("content_invalid", "too_large"));
    assert_eq!(records[2]["state"], "success");
    assert_has(
        &run_one(&sandbox(), &format!("{} --expect 'one lamp'", server.url("/large"))),
        json!({"state": "success"}),
    );
}
