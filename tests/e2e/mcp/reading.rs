//! Searching, and what an agent is given to read.

use super::{Client, LOCAL};
use crate::support::*;

const MANUAL: &str = "<title>Lamps</title><nav><ul><li><a href=/>Bulbs and wiring</a><li><a href=#c>Cleaning</a></ul></nav>\
    <main><h1>Lamps</h1><p>A lamp on the desk should light the page, and not the reader.<h2>Bulbs</h2><p>Change a bulb only when it is cold.\
    <h3>Sizes</h3><p>Two sizes fit.<h2>Cleaning</h2><p>Wipe the shade with a dry cloth. Never use water.</main><footer>Copyright</footer>";

fn site() -> Server {
    Server::start(|request| match &*request.path {
        "/login" => Reply::html("<title>Sign in</title><p>Log in to read about bulbs.<input type=password>"),
        "/error" => Reply::html("<title>500 Internal Server Error</title><p>Our bulbs are out."),
        "/paper.pdf" => {
            let lines = ["We tried many things. Glare fell", "but not significantly. We stop."];
            let pages = lines.map(|line| format!("BT /F 12 Tf 50 700 Td ({line}) Tj ET"));
            Reply::status(200).body("application/pdf", crate::pdf::pdf(&[&pages[0], &pages[1]]))
        }
        _ => Reply::html(MANUAL),
    })
}

#[test]
fn passages_are_whole_sentences_of_the_main_content_and_read_finds_them() {
    let (site, user) = (site(), sandbox());
    let mut client = Client::start(&user, LOCAL);
    let paper = json!({"id": "paper", "url": site.url("/paper.pdf"), "expect": "Glare fell"});
    let fetched = client.call(
        "fetch",
        json!({"sources": [site.url("/a"), {"url": site.url("/b"), "expect": "Cleaning"}, paper]}),
    );

    let passage = |source: usize| &fetched["sources"][source]["untrusted"]["passages"][0];
    assert!(passage(0)["text"].as_str().unwrap().starts_with("Lamps\n\nA lamp on"), "{fetched}");
    assert_eq!(passage(1)["heading"], "Cleaning");
    assert!(passage(2)["text"].as_str().unwrap().contains("but not significantly."), "{fetched}");
    assert!(fetched["sources"][0]["fetched_at"].is_string());

    let best = client.call("find", json!({"query": "wiping shades"}))["passages"][0].take();
    let text = "Cleaning\n\nWipe the shade with a dry cloth. Never use water.";
    assert_has(&best, json!({"url": site.url("/a"), "untrusted": {"heading": "Cleaning", "text": text}}));
    let read = client.call("read", json!({"id": best["id"], "form": "text", "offset": best["text_offset"]}));
    assert!(read["untrusted"]["text"].as_str().unwrap().starts_with(text));
    let mut found = |query: &str| client.call("find", json!({"query": query}))["passages"].to_string();
    assert!(!found("copyright shades").contains("Copyright") && found("copyright").contains("Copyright"));
    for form in ["markdown", "article", "text"] {
        let section = client.call("read", json!({"id": best["id"], "heading": "bulbs", "form": form}));
        let text = section["untrusted"]["text"].as_str().unwrap();
        assert!(
            text.trim_start_matches(['#', ' ']).starts_with("Bulbs") && text.trim().ends_with("fit."),
            "{text}"
        );
    }
    assert!(client.refusal("read", json!({"id": best["id"], "heading": "Wiring"})).contains("Sizes"));
}

#[test]
fn the_headline_that_an_article_leaves_out_still_names_its_section() {
    let (site, user) = (site(), sandbox());
    let mut client = Client::start(&user, LOCAL);
    let fetched = client.call("fetch", json!({"sources": [{"id": "a", "url": site.url("/a")}]}));
    let heading = &fetched["sources"][0]["untrusted"]["passages"][0]["heading"];
    assert_eq!(heading, "Lamps");

    let section = client.call("read", json!({"id": "a", "form": "article", "heading": heading}));

    let text = section["untrusted"]["text"].as_str().unwrap().trim();
    assert!(text.starts_with("A lamp on the desk") && text.ends_with("Never use water."), "{text}");
}

#[test]
fn a_login_or_error_page_supports_no_claim_even_with_its_evidence() {
    let (site, user) = (site(), sandbox());
    let mut client = Client::start(&user, LOCAL);
    let sources = [
        ("login", "/login", ""),
        ("error", "/error", ""),
        ("named", "/login", "bulbs"),
        ("real", "/a", "bulb"),
    ];

    let sources = sources
        .map(|(id, path, text)| json!({"id": id, "url": site.url(path), "claims": id, "expect": text}));
    let report = client.call("fetch", json!({"sources": sources}));

    assert_eq!(
        report["unsupported_claims"],
        json!(["error", "login", "named"].map(|id| json!({"name": id, "missing": [id]})))
    );
    assert_has(&client.call("find", json!({"query": "bulbs"}))["passages"][0], json!({"id": "real"}));
    // The two login pages have the same body.
    assert_eq!(
        client.call("find", json!({"query": "bulbs"}))["unsearched"],
        json!(["login", "error", "named"])
    );
}

#[test]
fn a_report_says_which_of_its_usable_sources_are_login_or_error_pages() {
    let (site, user) = (site(), sandbox());
    let mut client = Client::start(&user, LOCAL);

    let doubtful = client.call("fetch", json!({"sources": [site.url("/login"), site.url("/error")]}));
    let real = client.call("fetch", json!({"sources": [site.url("/a")]}));

    let notice = |report: &Value| report["notice"].as_str().unwrap().to_owned();
    assert!(notice(&doubtful).starts_with("Login or error pages make up 2 of the 2 usable"), "{doubtful}");
    for source in doubtful["sources"].as_array().unwrap() {
        assert!(source["next_action"].as_str().unwrap().contains("supports no claim"), "{source}");
    }
    assert!(!notice(&real).contains("Login") && real["sources"][0]["next_action"].is_null(), "{real}");
}

#[test]
fn search_fetches_its_results_and_cannot_be_led_to_a_private_address() {
    let (site, user) = (site(), sandbox());
    let engine = crate::search::service("searxng", vec![site.url("/a")]);
    let via = format!("--search-via searxng --search-url {}", engine.origin());
    assert!(
        Client::start(&user, LOCAL).refusal("search", json!({"query": "lamps"})).contains("--search-via")
    );
    let guarded = Client::start(&user, &via).call("search", json!({"query": "lamps"}));
    assert_has(
        &guarded,
        json!({"sources": [{"reason": "private_address"}], "unsupported_claims": [{"name": "lamps"}]}),
    );
    assert_eq!(site.connections(), 0);

    let report = Client::start(&user, &format!("{LOCAL} {via}"))
        .call("search", json!({"query": "lamps", "expect": "cloth"}));

    let source = json!({"usable": true, "query": "lamps", "rank": 1, "untrusted": {"snippet": "Price: 1", "passages": [{"heading": "Cleaning"}]}});
    assert_has(
        &report,
        json!({"verdict": "complete", "total_sources": 1, "searches": [{"outcome": "results"}], "sources": [source]}),
    );
}

#[test]
#[ignore = "needs chromium"]
fn a_screenshot_is_read_as_an_image() {
    let (site, user) = (site(), sandbox());
    let mut client = Client::start(&user, &format!("{LOCAL} --browser /usr/bin/chromium"));
    client.call(
        "fetch",
        json!({"deadline": 60, "sources": [{"id": "a", "url": site.url("/a"), "mode": "screenshot"}]}),
    );

    let call = client.begin("read", json!({"id": "a", "form": "screenshot"}));

    let image = client.result(call)["content"][1].take();
    assert!(
        image["type"] == "image" && image["data"].as_str().unwrap().starts_with("iVBORw0KGgo"),
        "{image}"
    );
}
