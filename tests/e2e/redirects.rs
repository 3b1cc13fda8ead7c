//! Redirects are followed hop by hop, and every hop is a request like any other.

use crate::support::*;

/// Leads from `/page` through `/page/on` and `/page/on/on` to a page, in `hops` redirects.
fn chain(hops: usize) -> Server {
    Server::start(move |request| match request.path.matches("/on").count() {
        taken if taken < hops => Reply::redirect(&format!("{}/on", request.path)),
        _ => Reply::text("the end"),
    })
}

#[test]
fn a_chain_is_one_attempt_with_an_entry_for_each_hop() {
    let server = chain(2);
    let (start, middle, end) = (server.url("/page"), server.url("/page/on"), server.url("/page/on/on"));

    let record = fetch(&server, "--attempts 1");

    assert_has(&record, accepted("the end"));
    assert_has(&record, json!({"url": start, "document": {"final_url": end}}));
    assert_has(
        &record["history"],
        json!([
            {"attempt": 1, "url": start, "http_status": 302},
            {"attempt": 1, "url": middle, "http_status": 302, "kind": "redirect"},
            {"attempt": 1, "url": end, "http_status": 200},
        ]),
    );
}

#[test]
fn every_redirect_status_is_followed() {
    in_parallel([301, 302, 303, 307, 308], |status| {
        let server = Server::start(move |request| match request.path.as_str() {
            "/page" => Reply::status(status).header("location", "moved?a=1"),
            _ => Reply::page(request),
        });

        assert_has(&fetch(&server, ""), accepted("page /moved?a=1"));
    });
}

#[test]
fn a_redirect_to_itself_that_sets_a_cookie_is_not_a_loop() {
    let server = Server::start(|request| match request.header("cookie") {
        Some("seen=1") => Reply::text("welcome"),
        _ => Reply::redirect(&request.path).header("set-cookie", "seen=1"),
    });

    assert_has(&fetch(&server, ""), accepted("welcome"));
    assert_eq!(server.count(), 2);
}

#[test]
fn a_true_loop_is_tried_once() {
    let server = Server::always(Reply::redirect("/page"));

    let record = fetch(&server, QUICK);

    assert_has(&record, unresolved("permanent", "too_many_redirects"));
    assert_all_have(record["history"].as_array().unwrap(), server.count(), json!({"attempt": 1}));
    assert!(server.count() <= 21, "sent {} requests", server.count());
}

#[test]
fn a_chain_may_be_twenty_hops_long_and_no_longer() {
    assert_has(&fetch(&chain(20), ""), accepted("the end"));
    assert_has(&fetch(&chain(21), ""), unresolved("permanent", "too_many_redirects"));
}

#[test]
fn hops_spend_from_the_rate() {
    let server = chain(4);

    let run = sandbox().forbear(format!("run {} --rate 4/s", server.url("/page"))).exits(0);

    assert_eq!(server.count(), 5);
    assert_paced(&server, &run, millis(250));
}

#[test]
fn hops_spend_from_the_request_cap() {
    let server = chain(4);

    assert_has(&fetch(&server, "--max-requests 3 --robots off"), unresolved("deferred", "request_cap"));
    assert_eq!(server.count(), 3);
}

#[test]
fn a_hop_queues_at_the_host_that_it_leads_to() {
    let target = Server::healthy();
    let origin = target.origin().to_owned();
    let shortener = Server::start(move |request| Reply::redirect(&format!("{origin}{}", request.path)));
    let job = with_urls(shortener.urls(5));
    job.write("forbear.toml", format!("[[site]]\nmatch = '{}'\nrate = '3/s'\n", target.url("/")));

    let run = job.forbear("run urls.txt").exits(0);

    assert_eq!(target.count(), 5);
    assert_paced(&target, &run, millis(333));
}

#[test]
fn credentials_follow_within_their_origin_and_never_out_of_it() {
    let elsewhere = Server::healthy();
    let away = elsewhere.url("/away");
    let home =
        Server::start(move |request| Reply::redirect(if request.path == "/" { "/near" } else { &away }));
    let headers = json!({"Authorization": "Bearer t0ken", "X-Api-Key": "k3y", "Cookie": "sid=c00kie"});

    let record = fetch_row(json!({"url": home.url("/"), "headers": headers}), "");

    assert_has(&record, accepted("page /away"));
    for (name, value) in headers.as_object().unwrap() {
        assert_eq!(home.requests()[1].header(name), value.as_str());
        assert_eq!(elsewhere.requests()[0].header(name), None);
    }
}

fn stub(content: &str) -> Reply {
    Reply::html(format!("<meta http-equiv=refresh content='{content}'>Redirecting"))
}

#[test]
fn an_immediate_refresh_is_a_hop_that_repeats_no_write_and_takes_no_credential_away() {
    let elsewhere = Server::healthy();
    let away = elsewhere.url("/away");
    let refresh = format!("0; url={away}");
    let home = Server::start(move |request| match &*request.path {
        "/" => stub("0; url=/near"),
        _ => Reply::html("").header("refresh", &refresh),
    });

    let record = fetch_row(json!({"url": home.url("/"), "body": "a", "headers": {"X-Api-Key": "k3y"}}), "");

    assert_has(&record, accepted("page /away"));
    assert_has(&record, json!({"warnings": [], "document": {"final_url": away}}));
    assert_has(
        &record["history"],
        json!([
            {"kind": "fetch", "method": "POST", "http_status": 200},
            {"kind": "redirect", "method": "GET"},
            {"kind": "redirect", "attempt": 1},
        ]),
    );
    assert_eq!(home.requests()[1].header("x-api-key"), Some("k3y"));
    assert_eq!(elsewhere.requests()[0].header("x-api-key"), None);
}

#[test]
fn a_refresh_is_bounded_as_a_redirect_is_and_one_that_is_not_followed_is_told() {
    let server = Server::start(|request| match &*request.path {
        "/ping" => stub("0;/pong"),
        "/pong" => stub("0;/ping"),
        "/slow" => stub("5;/new?token=s3cret"),
        "/app" => stub("0;app://open"),
        "/late" => {
            Reply::html(format!("<!--{}--><meta http-equiv=refresh content=0;/self>", " ".repeat(20_000)))
        }
        _ => stub("0"),
    });
    let job = with_urls(["/ping", "/slow", "/app", "/self", "/late"].map(|path| server.url(path)));

    job.forbear("run urls.txt").exits(1);

    let records = job.records();
    assert_has(&records[0], unresolved("permanent", "too_many_redirects"));
    let warning = |at: usize| records[at]["warnings"][0].as_str().unwrap();
    assert!(warning(1).contains("/new?token=") && !warning(1).contains("s3cret"), "{}", warning(1));
    assert!(warning(2).contains("app://open"), "{}", warning(2));
    let itself = json!({"state": "success", "document": {"final_url": server.url("/self")}});
    assert!(warning(3).contains("reloads itself"), "{}", warning(3));
    assert_all_have(&records[3..], 2, itself);
}
