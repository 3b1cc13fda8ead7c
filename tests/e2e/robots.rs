//! robots.txt, which is asked once and obeyed.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn with_robots(robots: Reply) -> Server {
    Server::start_with_robots(move |request| match &*request.path {
        "/robots.txt" => robots.clone(),
        "/moved" => Reply::redirect("/private/2"),
        _ => Reply::page(request),
    })
}

fn rules(text: &'static str) -> Server {
    with_robots(Reply::text(text))
}

#[test]
fn a_disallowed_url_is_never_requested_nor_a_redirect_to_one() {
    let server = rules("User-agent: *\nDisallow: /\n\nUser-agent: forbear\nDisallow: /private");
    let job = with_urls(["/open", "/private/1", "/moved"].map(|path| server.url(path)));
    job.forbear("run urls.txt --concurrency 1").exits(1).says("robots_disallowed");
    assert_eq!(server.paths(), ["/robots.txt", "/open", "/moved"]);
    assert_all_have(&job.records()[1..], 2, unresolved("permanent", "robots_disallowed"));
    assert_eq!(job.status()["requests"], 3);

    job.forbear("retry --reason robots_disallowed --robots off").exits(0);
}

#[test]
fn a_4xx_allows_everything() {
    in_parallel([401, 403, 404, 410], |status| {
        assert_eq!(fetch(&with_robots(Reply::status(status)), "")["state"], "success");
    });
}

#[test]
fn an_unreadable_file_allows_nothing_until_it_can_be_read() {
    in_parallel([429, 500, 501, 503], |status| {
        let is_mended = std::sync::Arc::new(AtomicBool::new(false));
        let mended = is_mended.clone();
        let server = Server::start_with_robots(move |request| match &*request.path {
            "/robots.txt" if !mended.load(Ordering::SeqCst) => Reply::status(status),
            _ => Reply::page(request),
        });
        let job = with_urls(server.urls(40));
        job.forbear(format!("run urls.txt {QUICK} --patience 2s --ledger none")).exits(75);
        assert!(server.paths().iter().all(|path| path == "/robots.txt"));
        assert_all_have(&job.records(), 40, unresolved("deferred", "robots_unavailable"));

        is_mended.store(true, Ordering::SeqCst);
        job.forbear("run").exits(0);
    });
}

#[test]
fn a_wait_stated_for_the_file_is_sat_through() {
    let server = Server::start_with_robots(|request| match request.number {
        1 => Reply::throttle("1"),
        _ => Reply::page(request),
    });
    assert_eq!(fetch(&server, "")["state"], "success");
    assert_eq!(server.paths(), ["/robots.txt", "/robots.txt", "/page"]);
    assert!(gaps(&server)[0] >= secs(1));
}

#[test]
fn a_crawl_delay_paces_the_host() {
    let server = rules("User-agent: *\nCrawl-delay: 0.4");
    let run = with_urls(server.urls(5)).forbear("run urls.txt").exits(0);
    assert!(run.took() >= millis(1600));
}

#[test]
fn get_and_requests_with_credentials_do_not_ask() {
    let server = rules("User-agent: *\nDisallow: /");
    sandbox().forbear(format!("get {}", server.url("/page"))).exits(0);
    let row = json!({"url": server.url("/page"), "headers": {"Authorization": "Bearer abc"}});
    assert_eq!(fetch_row(row, "")["state"], "success");
    assert_eq!(server.paths(), ["/page", "/page"]);
}
