//! What goes over the wire: protocols, connections, encodings, cookies and our name.

use crate::support::*;

#[test]
fn tls_carries_the_newest_protocol_on_offer_over_one_connection() {
    in_parallel([Protocol::Http1, Protocol::Http2], |protocol| {
        let server = Server::start_tls(protocol, Reply::page);
        let job = with_urls(server.urls(5)).trusting(&server);

        job.forbear("run urls.txt --concurrency 1").exits(0);

        assert_has(&job.records()[4], accepted("page /5"));
        assert!(server.requests().iter().all(|request| request.is_http2 == (protocol == Protocol::Http2)));
        assert_eq!(server.connections(), 1);
    });
}

#[test]
fn http2_requests_share_a_connection_under_the_same_ceiling() {
    let server = Server::start_tls(Protocol::Http2, |request| Reply::page(request).after(millis(200)));

    with_urls(server.urls(24)).trusting(&server).forbear("run urls.txt --concurrency 4").exits(0);

    assert_eq!(server.peak_in_flight(), 4);
    assert!(server.connections() < 4, "opened {} connections", server.connections());
}

#[test]
fn an_http2_stream_reset_midway_is_truncated() {
    let server = Server::start_tls(Protocol::Http2, |request| match request.visit {
        1 => Reply::text("the whole page").cut_after(5),
        _ => Reply::text("the whole page"),
    });

    let record = run_one(&with_urls(server.urls(1)).trusting(&server), &format!("urls.txt {QUICK}"));

    assert_has(&record, accepted("the whole page"));
    assert_has(&record["history"], json!([{"reason": "truncated"}, {"reason": null}]));
}

#[test]
fn an_untrusted_certificate_is_permanent_and_gets_no_request() {
    let [trusted, stranger] = [(); 2].map(|()| Server::start_tls(Protocol::Http2, Reply::page));

    let record = run_one(&with_urls(stranger.urls(1)).trusting(&trusted), "urls.txt");

    assert_has(&record, unresolved("permanent", "tls"));
    assert_has(&record["history"], json!([{"http_status": null}]));
    assert_eq!(stranger.count(), 0);
}

#[test]
fn connections_are_kept_alive() {
    let server = Server::healthy();

    with_urls(server.urls(20)).forbear("run urls.txt --concurrency 1").exits(0);

    assert_eq!(server.count(), 20);
    // A request may overtake the return of the last one's connection to the pool.
    assert!(server.connections() <= 3, "opened {} connections", server.connections());
}

#[test]
fn every_encoding_is_offered_and_decoded() {
    let body: String = (0..20_000).map(|line| format!("line {line}\n")).collect();
    in_parallel(Encoding::ALL, |encoding| {
        let server = Server::always(Reply::text(body.clone()).encoded(encoding));

        let record = fetch(&server, "");

        assert_has(&record, accepted(&body));
        assert!(record["document"]["content"] == body);
        assert!(server.requests()[0].header("accept-encoding").unwrap().contains(encoding.token()));
    });
}

#[test]
fn cookies_last_for_the_run_and_no_longer() {
    let server = Server::always(Reply::text("ok").header("set-cookie", "visitor=7; Path=/; Max-Age=3600"));
    let job = with_urls(server.urls(3));

    job.forbear("run urls.txt --concurrency 1 --max-requests 2 --robots off").exits(75);
    job.forbear("run").exits(0);

    let requests = server.requests();
    let cookies: Vec<_> = requests.iter().map(|request| request.header("cookie")).collect();
    assert_eq!(cookies, [None, Some("visitor=7"), None]);
}

#[test]
fn the_user_agent_is_honest() {
    let server = Server::healthy();

    fetch(&server, "");

    let agent = server.requests()[0].header("user-agent").unwrap().to_owned();
    assert!(agent.starts_with(concat!("forbear/", env!("CARGO_PKG_VERSION"))), "{agent}");
}

#[test]
fn the_proxy_variables_are_followed() {
    let (server, proxy) = (Server::healthy(), Server::always(Reply::text("by proxy")));
    let job = || sandbox().env("http_proxy", proxy.origin());

    assert_has(&run_one(&job(), &server.url("/a")), accepted("by proxy"));
    assert_has(
        &run_one(&job().env("no_proxy", "127.0.0.1,localhost"), &server.url("/a")),
        accepted("page /a"),
    );
}
