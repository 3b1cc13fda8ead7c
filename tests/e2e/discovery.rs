//! Sitemaps and links.

use crate::support::*;

fn links(paths: &[&str]) -> Reply {
    Reply::html(paths.iter().map(|path| format!("<p><a href='{path}'>Price</a>")).collect::<String>())
}

fn sorted(mut paths: Vec<String>) -> Vec<String> {
    paths.sort();
    paths
}

fn shop() -> Server {
    Server::start(|request| {
        let origin = format!("http://{}", request.header("host").unwrap());
        let list = |outer: &str, inner: &str, paths: &[&str]| {
            let entries = paths.iter().map(|path| format!("<{inner}><loc>{origin}{path}</loc></{inner}>"));
            Reply::status(200).body("text/xml", format!("<{outer}>{}</{outer}>", entries.collect::<String>()))
        };
        match &*request.path {
            "/index.xml" => list("sitemapindex", "sitemap", &["/a.xml", "/b.xml", "/index.xml"]),
            "/a.xml" => list("urlset", "url", &["/lamp", "/desk"]),
            "/b.xml" => list("urlset", "url", &["/desk", "/manual.pdf"]),
            "/" => links(&["/lamp", "/lamp#top", "/missing", "http://localhost:1/elsewhere", "manual.pdf"]),
            "/lamp" => links(&["/", "/desk"]),
            "/desk" => links(&["/chair"]),
            "/missing" => Reply::status(404),
            _ => links(&[]),
        }
    })
}

#[test]
fn a_sitemaps_entries_are_required_items_with_a_parent() {
    let (server, job) = (shop(), sandbox());
    job.forbear(format!("run --sitemap {} --exclude '*.pdf' --expect Price", server.url("/index.xml")))
        .exits(0);
    assert_eq!(sorted(server.paths()), ["/a.xml", "/b.xml", "/desk", "/index.xml", "/lamp"]);
    let records = job.records();
    let of = |path: &str| records.iter().find(|record| record["url"] == server.url(path)).unwrap();
    assert_has(of("/lamp"), json!({"parent": of("/a.xml")["id"], "required": true, "state": "success"}));
    assert_has(&records[0], json!({"url": server.url("/index.xml"), "parent": null}));
}

#[test]
fn a_page_given_as_a_sitemap_fails() {
    let server = shop();
    let record = run_one(&sandbox(), &format!("--sitemap {}", server.url("/lamp")));
    assert_has(&record, unresolved("content_invalid", "invalid_shape"));
}

#[test]
fn links_are_followed_to_a_depth_within_the_origin_and_are_optional() {
    let server = shop();
    let job = with_urls([server.url("/")]);
    job.forbear("run urls.txt --follow 1 --exclude pdf").exits(0);
    assert_eq!(sorted(server.paths()), ["/", "/lamp", "/missing"]);
    assert_eq!(job.status()["verdict"], "partial");

    job.forbear("run --follow 2").exits(0);
    assert_eq!(sorted(server.paths()), ["/", "/desk", "/lamp", "/missing"]);
}

#[test]
fn a_page_first_found_by_a_long_way_is_followed_from_its_short_one() {
    let server = Server::start(|request| match &*request.path {
        "/" => links(&["/slow", "/a"]),
        "/slow" => links(&["/c"]).after(secs(1)),
        "/a" => links(&["/b"]),
        "/b" => links(&["/c"]),
        "/c" => links(&["/d"]),
        _ => links(&["/too-far"]),
    });
    sandbox().forbear(format!("run {} --follow 3", server.url("/"))).exits(0);
    assert_eq!(sorted(server.paths()), ["/", "/a", "/b", "/c", "/d", "/slow"]);
}

#[test]
fn max_pages_bounds_a_site_without_end_and_the_next_run_goes_on() {
    let server =
        Server::start(|request| links(&[&format!("{}a", request.path), &format!("{}b", request.path)]));
    let job = sandbox();
    job.forbear(format!("run {} --follow 100 --max-pages 10", server.url("/"))).exits(0).says("page_cap");
    assert_eq!(server.count(), 10);
    job.forbear("run").exits(0);
    assert_eq!(server.count(), 20);
}

#[test]
fn found_items_leave_and_return_with_their_row_and_give_way_to_a_row_of_their_own() {
    let server = shop();
    let job = with_urls([server.url("/desk")]);
    let urls_after = |paths: &[&str]| {
        job.write_lines("urls.txt", paths.iter().map(|path| server.url(path)));
        job.forbear("run urls.txt --follow 1").exits(0);
        assert_eq!(job.status()["items"], job.records().len());
        column(&job.records(), "url").iter().map(|url| url.replace(server.origin(), "")).collect::<Vec<_>>()
    };
    assert_eq!(urls_after(&["/desk"]), ["/desk", "/chair"]);
    assert_eq!(urls_after(&["/other"]), ["/other"]);
    assert_eq!(urls_after(&["/desk"]), ["/desk", "/chair"]);
    assert_eq!(urls_after(&["/chair", "/desk"]), ["/chair", "/desk"]);
    assert_eq!(server.count(), 3);
}

#[test]
fn a_rows_credential_follows_its_links_and_not_its_next_page_to_another_origin() {
    let other = Server::healthy();
    let next = format!("<{}>; rel=next", other.url("/2"));
    let server = Server::always(links(&["/a"]).header("link", &next));
    let job = with_rows([json!({"url": server.url("/"), "headers": {"X-Api-Key": "hunter2hunter2"}})]);
    job.forbear("run items.jsonl --follow 1 --paginate").exits(0);
    assert_eq!(server.requests()[1].header("x-api-key"), Some("hunter2hunter2"));
    assert_eq!(other.requests()[0].header("x-api-key"), None);
}
