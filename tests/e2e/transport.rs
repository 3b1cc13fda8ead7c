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

#[test]
fn a_star_in_no_proxy_covers_addresses() {
    let (server, proxy) = (Server::healthy(), Server::always(Reply::text("by proxy")));
    let job = sandbox().env("http_proxy", proxy.origin()).env("NO_PROXY", "*");

    assert_has(&run_one(&job, &server.url("/a")), accepted("page /a"));
}

#[test]
fn a_proxy_that_wants_a_password_is_asked_once() {
    in_parallel(["http", "https"], |scheme| {
        let (port, proxy) = (ClosedPort::reserve(), Server::always(Reply::status(407)));
        let url = port.url("/").replace("http", scheme);

        let record = run_one(&sandbox(), &format!("{url} --proxy {}", proxy.origin()));

        assert_has(&record, unresolved("permanent", "unauthorized"));
        assert!(record["detail"].as_str().unwrap().to_lowercase().contains("proxy"), "{record}");
        assert_eq!(proxy.count(), 1);
    });
}

#[test]
fn a_server_that_gives_up_each_connection_at_its_second_request_loses_no_page() {
    let timeout = Reply::raw("HTTP/1.1 408 Request Time-out\r\nConnection: close\r\n\r\n");
    let cases = [(false, Reply::hang_up()), (true, Reply::raw("")), (false, timeout)];
    in_parallel(cases, |(is_tls, last_words)| {
        let used = std::sync::Mutex::new(std::collections::HashSet::new());
        let handler = move |request: &Request| match used.lock().unwrap().insert(request.connection) {
            true => Reply::page(request),
            false => last_words.clone(),
        };
        let server =
            if is_tls { Server::start_tls(Protocol::Http1, handler) } else { Server::start(handler) };
        let job = with_urls(server.urls(40));
        let job = if is_tls { job.trusting(&server) } else { job };

        job.forbear("run urls.txt --attempts 1").exits(0);

        assert!((41..=80).contains(&server.count()), "{} requests", server.count());
    });
}

#[test]
fn a_failure_on_a_new_connection_costs_an_attempt() {
    let server = Server::always(Reply::hang_up());

    let record = fetch(&server, &format!("--robots off --attempts 2 {QUICK}"));

    assert_has(&record["history"], json!([{"attempt": 1}, {"attempt": 2}]));
}

#[test]
fn a_write_whose_stream_is_reset_is_sent_again_only_if_it_was_refused() {
    let cases =
        [(Reply::refuse(), accepted("ordered")), (Reply::hang_up(), json!({"reason": "unknown_outcome"}))];
    in_parallel(cases, |(first, expected)| {
        let server = Server::start_tls(Protocol::Http2, move |request| match request.visit {
            1 => first.clone(),
            _ => Reply::text("ordered"),
        });
        let job = with_rows([json!({"url": server.url("/"), "method": "POST", "body": "one lamp"})]);

        assert_has(&run_one(&job.trusting(&server), "items.jsonl --attempts 1"), expected);
    });
}

#[test]
fn without_close_notify_only_a_body_of_no_stated_length_is_accepted() {
    let gzip = Encoding::Gzip.encode(&noise(1, 100));
    let cut = || json!({"reason": "truncated"});
    let cases = [
        (b"\r\nwhole".to_vec(), accepted("whole"), 1),
        (b"Content-Length: 5\r\n\r\nwhole".to_vec(), accepted("whole"), 0),
        (b"Content-Length: 6\r\n\r\nwhole".to_vec(), cut(), 0),
        (b"Transfer-Encoding: chunked\r\n\r\n5\r\nwhole\r\n".to_vec(), cut(), 0),
        ([b"Content-Encoding: gzip\r\n\r\n", &gzip[..40]].concat(), cut(), 0),
    ];
    in_parallel(cases, |(rest, expected, warnings)| {
        let reply = Reply::raw([b"HTTP/1.1 200 OK\r\n", &rest[..]].concat());
        let server = Server::start_tls(Protocol::Http1, move |_| reply.clone());

        let record = run_one(&with_urls(server.urls(1)).trusting(&server), "urls.txt --attempts 1");

        assert_has(&record, expected);
        assert_eq!(record["warnings"].as_array().unwrap().len(), warnings, "{record}");
    });
}

#[test]
fn headers_are_taken_up_to_the_limits_and_beyond_them_not_asked_for_again() {
    let cases = [
        (Protocol::Http1, 990, 100, true),
        (Protocol::Http2, 990, 100, true),
        (Protocol::Http1, 1001, 1, false),
        (Protocol::Http1, 100, 10_000, false),
        (Protocol::Http2, 50, 10_000, false),
    ];
    in_parallel(cases, |(protocol, count, size, is_taken)| {
        let reply = (0..count).fold(Reply::text("ok"), |reply, _| reply.header("x-note", &"n".repeat(size)));
        let server = Server::start_tls(protocol, move |_| reply.clone());

        let record = run_one(&with_urls(server.urls(1)).trusting(&server), "urls.txt");

        assert_has(&record, if is_taken { accepted("ok") } else { unresolved("permanent", "not_retryable") });
        assert_eq!(server.count(), 1);
    });
}

#[test]
fn badly_written_headers_are_put_up_with() {
    let reply = "HTTP/1.1 200 OK\r\nX-Folded: a\r\n b\r\nno colon\r\nContent-Length : 2\r\n\r\nok and more";

    assert_has(&fetch(&Server::always(Reply::raw(reply)), ""), accepted("ok"));
}

#[test]
fn a_header_beyond_ascii_is_sent_from_wherever_it_is_given() {
    let server = Server::healthy();
    let job = with_rows([json!({"url": server.url("/"), "headers": {"X-Row": "Köln"}})]).env("TOWN", "Köln");
    job.write("forbear.toml", "headers = { X-File = 'Köln' }");

    job.forbear("run items.jsonl -H 'X-Flag: Köln' -H 'X-Variable: ${TOWN}' -A Köln").exits(0);

    for name in ["x-row", "x-file", "x-flag", "x-variable", "user-agent"] {
        assert_eq!(server.requests()[0].headers[name].as_bytes(), "Köln".as_bytes(), "{name}");
    }
}

#[test]
fn a_header_cannot_hold_a_line_break_or_nul() {
    let server = Server::healthy();
    let rows =
        ["a\rb", "a\nb: c", "a\0b"].map(|value| json!({"url": server.url("/"), "headers": {"X": value}}));
    let job = with_rows(rows);

    job.forbear("run items.jsonl").exits(1);
    sandbox().forbear(format!("get {} -H 'X: ö\r\nY: z'", server.url("/"))).exits(2);

    assert_all_have(&job.records(), 3, unresolved("permanent", "invalid_input"));
    assert_eq!(server.count(), 0);
}

#[test]
fn a_servers_bytes_go_back_to_it_as_they_came() {
    let towns: [(&[u8], &str); 2] = [("Köln".as_bytes(), "/K%C3%B6ln"), (b"K\xf6ln", "/K%F6ln")];
    in_parallel(towns, |(town, path)| {
        let reply = |parts: &[&str]| {
            let parts: Vec<_> = parts.iter().map(|part| part.as_bytes()).collect();
            Reply::raw([&parts.join(town)[..], b"\r\nConnection: close\r\n\r\nok"].concat())
        };
        let moved = reply(&["HTTP/1.1 302 Found\r\nSet-Cookie: town=", "\r\nLocation: /", ""]);
        let page = reply(&["HTTP/1.1 200 OK\r\nETag: \"", "\""]);
        let server = Server::start(move |request| if request.path == "/1" { &moved } else { &page }.clone());
        let job = with_urls(server.urls(1));

        job.forbear("run urls.txt").exits(0);
        job.forbear("refresh").exits(0);

        let last = &server.requests()[3];
        assert_eq!(last.path, path);
        assert_eq!(last.headers["cookie"].as_bytes(), [b"town=", town].concat());
        assert_eq!(last.headers["if-none-match"].as_bytes(), [b"\"", town, b"\""].concat());

        job.forbear("export -o pages.warc").exits(0);
        let line = [b"etag: \"", town].concat();
        assert!(job.read("pages.warc").windows(line.len()).any(|bytes| bytes == line));
    });
}

#[test]
fn a_link_header_in_latin_1_is_followed_byte_for_byte() {
    let first = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nLink: </K\xf6ln>; rel=next\r\n\r\n[1]";
    let server = Server::start(
        |request| if request.number == 1 { Reply::raw(&first[..]) } else { Reply::json("[2]") },
    );

    with_urls(server.urls(1)).forbear("run urls.txt --paginate").exits(0);

    assert_eq!(server.paths(), ["/1", "/K%F6ln"]);
}

#[test]
fn a_proxys_refusal_is_not_held_against_the_servers_credential() {
    in_parallel(["http", "https"], |scheme| {
        let (port, proxy) = (ClosedPort::reserve(), Server::always(Reply::status(407)));
        let job = with_urls((0..30).map(|n| port.url(&format!("/{n}")).replace("http", scheme)));

        job.forbear(format!("run urls.txt --proxy {} -H 'Authorization: Bearer t0ken'", proxy.origin()))
            .exits(1);

        assert_all_have(&job.records(), 30, unresolved("permanent", "unauthorized"));
    });
}
