//! `forbear report`: what the file holds, and how it behaves in a real browser.

mod tab;

use self::tab::Tab;
use crate::support::*;

const TITLE: &str = "<script>window.ran = true</script><img src=/pixel><!--";

fn shop() -> Server {
    Server::start(|request| match &*request.path {
        "/titled" => Reply::html(format!("<title>{TITLE}</title><p>The body's own words")),
        "/busy" if request.visit == 1 => Reply::throttle("1").body("text/plain", TITLE),
        path if path.starts_with("/missing") => Reply::status(404),
        _ => Reply::page(request),
    })
}

/// A finished job with a title that looks like markup, a retry, a failure and a line that is no URL.
fn troubled_job(server: &Server) -> Sandbox {
    let row = |path| json!({"url": server.url(path), "claims": ["pricing"]});
    let rows = ["/plain", "/titled", "/busy", "/missing"].map(row);
    let job = with_rows(rows.into_iter().chain([json!({"url": "javascript:window.ran=true"})]));
    job.forbear(format!("run items.jsonl {QUICK}")).exits(1);
    job
}

fn report(job: &Sandbox, flags: &str) -> String {
    job.forbear(format!("report -o report.html {flags}")).exits(0);
    String::from_utf8(job.read("report.html")).unwrap()
}

fn data(html: &str) -> Value {
    let (_, rest) = html.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once('<').unwrap().0).unwrap()
}

#[test]
fn it_leads_with_what_is_unresolved_and_holds_no_content() {
    let server = shop();
    let html = report(&troubled_job(&server), "");
    assert!(!html.contains("own words") && !html.contains(TITLE));
    let data = data(&html);
    assert_has(
        &data,
        json!({"verdict": "insufficient", "totals": {"items": 5, "usable": 3, "throttled": 1}}),
    );
    assert_has(&data["claims"]["shown"][0], json!({"name": "pricing", "supported": false}));
    let items = data["items"].as_array().unwrap();
    assert_eq!(items[0]["reason"], "not_found");
    assert_eq!(column(items, "url")[2..], ["/busy", "/plain", "/titled"].map(|path| server.url(path)));
}

#[test]
fn it_replaces_neither_the_job_nor_an_input() {
    let job = troubled_job(&shop());
    let input = job.read("items.jsonl");
    for name in ["forbear.db", "items.jsonl"] {
        job.forbear(format!("report -o {name}")).exits(2).says(name);
    }
    assert_eq!((job.read("items.jsonl"), job.records().len()), (input, 5));
}

#[test]
fn a_document_over_max_stale_is_not_usable() {
    let (server, job) = (shop(), sandbox());
    job.forbear(format!("run {}", server.url("/plain"))).exits(0);
    assert_eq!(data(&report(&job, "--max-stale 1h"))["verdict"], "complete");
    let data = data(&report(&job, "--max-stale 1ms"));
    assert_has(&data, json!({"verdict": "insufficient", "totals": {"usable": 0, "too_stale": 1}}));
    assert_eq!(data["items"][0]["is_too_stale"], true);
}

#[test]
fn a_large_job_gives_a_small_file_with_some_of_each_cause() {
    let server = shop();
    let unusable = (0..12_000).map(|line| format!("ftp://localhost/{line}"));
    let job = with_urls(unusable.chain((0..3).map(|page| server.url(&format!("/missing/{page}")))));
    job.forbear("run urls.txt --robots off --concurrency 1 --max-requests 1").exits(75);
    let html = report(&job, "");
    assert!(html.len() < MIB, "{} bytes", html.len());
    let data = data(&html);
    let reasons = column(data["items"].as_array().unwrap(), "reason");
    let count = |reason| reasons.iter().filter(|given| **given == reason).count();
    assert_eq!(["invalid_input", "not_found", "request_cap"].map(count), [997, 1, 2]);
    assert_eq!(data["totals"]["items"], 12_003);
}

#[test]
#[ignore = "needs chromium"]
fn in_a_browser_it_searches_opens_histories_loads_nothing_and_keeps_markup_as_text() {
    let server = shop();
    let job = troubled_job(&server);
    report(&job, "");
    let requests = server.count();
    let mut tab = Tab::open(&job, "report.html");
    assert_eq!(tab.texts("h1"), ["Insufficient"]);
    assert_eq!(tab.texts(".causes > li").len(), 2);
    assert_eq!(tab.texts(".item").len(), 5);

    tab.search("/BUSY 429");
    assert_eq!(tab.texts(".item button span:first-child"), [server.url("/busy")]);
    for (key, code) in [("Tab", 9), ("Tab", 9), ("Enter", 13)] {
        tab.press(key, code);
    }
    assert_eq!(tab.texts(".history .badge"), ["HTTP 429", "HTTP 200"]);
    assert_eq!(tab.texts(".opened a[href]"), [server.url("/busy")]);

    tab.search("<script>");
    assert_eq!(tab.texts(".item button .quiet"), [TITLE]);
    tab.search("javascript:");
    tab.evaluate("document.querySelector('.item button').click()");
    assert_eq!((tab.texts(".opened").len(), tab.texts(".opened a").len()), (1, 0));
    assert_eq!(
        tab.evaluate("[window.ran, document.scripts.length, document.images.length]"),
        json!([null, 2, 0])
    );

    for complaint in ["Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"] {
        assert!(tab.events(complaint).is_empty(), "{:?}", tab.events(complaint));
    }
    let loaded = tab.events("Network.requestWillBeSent");
    assert!(matches!(loaded[..], [only] if only["type"] == "Document"), "{loaded:?}");
    assert_eq!(server.count(), requests);
}

#[test]
#[ignore = "needs chromium"]
fn a_scope_is_charted_with_its_throttles_and_holds() {
    let server = shop();
    let job = troubled_job(&server);
    let data = data(&report(&job, ""));
    let scope = &data["scopes"]["shown"][0];
    let points = scope["points"].as_array().unwrap();
    let sum = |key| points.iter().map(|point| point[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!((scope["scope"].as_str(), sum("throttled")), (Some(server.origin()), 1));
    assert!(sum("accepted") >= 3 && points.iter().any(|point| point["is_held"] == true), "{points:?}");
    let mut tab = Tab::open(&job, "report.html");
    assert_eq!(tab.texts(".chart rect.throttled").len(), 1);
    assert!(!tab.texts(".chart rect.held").is_empty());
}

#[test]
#[ignore = "needs chromium"]
fn a_scope_with_too_little_traffic_for_a_rate_shows_counts() {
    let (quiet, held) = (Server::healthy(), Server::always(Reply::throttle("3600")));
    let job = with_urls(quiet.urls(2).into_iter().chain(held.urls(1)));
    job.forbear("run urls.txt --robots off --budget 1m").exits(75);
    report(&job, "");

    let mut tab = Tab::open(&job, "report.html");

    assert_eq!(tab.texts(".tally li"), ["0 accepted", "1 throttled", "2 accepted"]);
    assert!(tab.texts(".chart").is_empty());
}
