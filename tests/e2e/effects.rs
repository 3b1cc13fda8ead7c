//! The summary tells of warnings and of settings that had no effect, and a changed setting takes effect.

use crate::support::*;

fn notices(job: &Sandbox) -> String {
    job.status()["notices"].to_string()
}

fn site(server: &Server, path: &str, keys: &str) -> String {
    format!("[[site]]\nmatch = '{}'\n{keys}\n", server.url(path))
}

#[test]
fn warnings_are_counted_and_shown_even_when_quiet_and_leave_with_their_rows() {
    let server = Server::start(|request| match &*request.path {
        "/good" => Reply::page(request),
        _ => Reply::html(""),
    });
    let job = with_urls(["/good", "/empty1", "/empty2"].map(|path| server.url(path)));

    let run = job.forbear("run urls.txt --quiet").exits(0);

    for summary in [&*run.stderr, job.forbear("status").text()] {
        for part in ["2 items were accepted with a warning", "the page is empty", "/empty"] {
            assert!(summary.contains(part), "no {part} in {summary}");
        }
    }
    assert_eq!(job.status()["warnings"]["examples"].as_array().unwrap().len(), 1);
    job.write_lines("urls.txt", [server.url("/good")]);
    assert_eq!(job.forbear("run --quiet").exits(0).stderr, "");
}

#[test]
fn a_sitemap_is_known_by_its_body_and_named_unless_it_is_given_as_one() {
    let map = "<?xml version=\"1.0\"?>\n<!-- made today -->\n<urlset></urlset>";
    let server = Server::start(move |request| match &*request.path {
        "/map" => Reply::status(200).body("text/xml; charset=utf-8", map),
        "/packed" => Reply::status(200).body("application/gzip", Encoding::Gzip.encode(map.as_bytes())),
        _ => Reply::status(200).body("application/xml", "<notes><urlset/></notes>"),
    });
    let job = with_urls(["/map", "/packed", "/sitemap.xml"].map(|path| server.url(path)));

    job.forbear("run urls.txt").exits(0).says("2 items were accepted with a warning").says("--sitemap");
    job.forbear("check --expect Price").exits(1).says("--sitemap");

    let proper = job.forbear(format!("run --sitemap {} --job other.db", server.url("/map")));
    assert!(!proper.stderr.contains("--sitemap"), "{}", proper.stderr);
}

#[test]
fn a_dry_run_a_run_and_its_resumption_name_the_same_unused_settings() {
    let server = Server::healthy();
    let job = with_rows([json!({"url": server.url("/a?day=${DAY}"), "expects": "x", "title": "y"})]);
    job.write("forbear.toml", site(&server, "/api/", "attempts = 2"));
    let flags = "--include a --sheet S --column id=sku";

    let dry = job.forbear(format!("run items.jsonl {flags} --dry-run")).exits(0);
    let first = job.forbear(format!("run items.jsonl {flags} --quiet")).exits(0);
    let later = ["run", "retry"].map(|command| job.forbear(command).exits(0));

    for text in [dry.text(), &first.stderr, &later[0].stderr, &later[1].stderr] {
        for part in ["`expects`", "${DAY}", "[[site]]", "--include", "--sheet", "--column id=sku"] {
            assert!(text.contains(part), "no {part} in {text}");
        }
        assert_eq!(text.matches("Warning:").count(), 6, "{text}");
    }
    job.write_lines("items.jsonl", [json!({"url": server.url("/api/a"), "sku": "1"})]);
    job.forbear("run --include= --sheet=").exits(0);
    assert_eq!(notices(&job), "[]");
}

#[test]
fn a_site_that_a_redirect_or_a_link_reaches_raises_no_alarm_in_any_run() {
    let server = Server::start(|request| match &*request.path {
        "/old" => Reply::redirect("/new/"),
        _ => Reply::html("<p>See <a href='/docs/1'>the docs</a></p>"),
    });
    let job = with_urls([server.url("/old")]);
    job.write("forbear.toml", ["/new/", "/docs/"].map(|path| site(&server, path, "attempts = 2")).concat());

    for command in ["run urls.txt --follow 1 --include docs", "run", "retry", "check"] {
        job.forbear(command).exits(0);
        assert_eq!(notices(&job), "[]", "{command}");
    }
}

#[test]
fn a_failing_rule_is_called_remembered_once_it_is_no_longer_given() {
    let server = Server::healthy();
    let job = with_urls(server.urls(1));

    assert!(!job.forbear("run urls.txt --expect Price").exits(1).stderr.contains("remembered"));
    job.forbear("run urls.txt").exits(1).says("remembered").says("--expect ''");
    job.forbear("run urls.txt --expect=").exits(0);
}

#[test]
fn writes_are_counted_by_the_dry_run_and_in_the_first_line() {
    let server = Server::healthy();
    let job = with_rows([
        json!({"url": server.url("/issue"), "body": "A bug", "title": "Bug"}),
        json!({"url": server.url("/old"), "method": "DELETE"}),
        json!({"url": server.url("/page")}),
    ]);
    let writes = "2 writes (1 DELETE, 1 POST)";

    let dry = job.forbear("run items.jsonl --dry-run").exits(0);
    let run = job.forbear("run items.jsonl").exits(0);

    for line in [dry.text(), &run.stderr].map(|text| text.lines().next().unwrap()) {
        assert!(
            line.contains(writes) && line.contains("--column body=") && !line.contains("so far"),
            "{line}"
        );
    }
}

fn a_changed_query_is_fetched_again(job_flag: &str) {
    let server = Server::start(|request| match request.header("if-none-match") {
        Some(_) => Reply::status(304),
        None if request.path.contains("since=never") => Reply::status(400),
        None => Reply::text(request.path.clone()).header("etag", "\"same\""),
    });
    let job = with_rows([
        json!({"url": server.url("/api/list")}),
        json!({"url": server.url("/api/add"), "method": "POST"}),
        json!({"url": server.url("/other")}),
    ]);
    job.write("forbear.toml", site(&server, "/api/", "query = { since = '${SINCE}', k = '${API_KEY}' }"));
    let mut job = Some(job);
    let mut run = |since: &str, key: &str, code: i32| {
        let (sandbox, before) = (job.take().unwrap().env("SINCE", since).env("API_KEY", key), server.count());
        sandbox.forbear(format!("run items.jsonl {job_flag}")).exits(code);
        let records = sandbox.export(&format!("--content raw {job_flag}"));
        let status = sandbox.forbear(format!("status --json {job_flag}")).json();
        job = Some(sandbox);
        (server.count() - before, status["usable"].as_u64().unwrap(), records[0].to_string())
    };

    assert_eq!(run("monday", "first-key", 0).0, 3);
    assert_eq!(run("monday", "second-key", 0).0, 0);
    let (sent, usable, record) = run("never", "second-key", 1);
    assert!((sent, usable) == (1, 2) && record.contains("sha256"), "{sent} {usable} {record}");
    let (sent, usable, record) = run("friday", "second-key", 0);
    assert!((sent, usable) == (1, 3) && record.contains("since=friday"), "{sent} {usable} {record}");
    assert_eq!(run("friday", "second-key", 0).0, 0);
}

#[test]
fn a_changed_query_is_fetched_again_and_a_rotated_key_is_not() {
    a_changed_query_is_fetched_again("");
}

#[test]
fn a_changed_query_that_a_write_was_sent_without_is_named_and_the_advice_sends_it() {
    let server = Server::healthy();
    let job = with_rows([json!({"url": server.url("/search"), "body": "lamp"})]);
    let run = |command: &str, keys: &str| {
        job.write("forbear.toml", site(&server, "/", keys));
        let is_named = job.forbear(command).exits(0).stderr.contains("no effect on 1 write");
        (is_named, server.requests().iter().filter(|request| request.path.starts_with("/search")).count())
    };

    assert_eq!(run("run items.jsonl", "query = { since = '1', api_key = 'first' }"), (false, 1));
    assert_eq!(run("run", "query = { since = '1', api_key = 'second' }"), (false, 1));
    assert_eq!(run("run --include a", "query.since = '2'"), (true, 1));
    assert_eq!(run("refresh", "query.since = '2'\nidempotent = true"), (false, 2));
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgres_job_fetches_a_changed_query_again_and_keeps_warnings_and_notices() {
    let (cluster, server) = (Postgres::start(), Server::always(Reply::html("")));
    let flag = format!("--job {}", cluster.database());
    a_changed_query_is_fetched_again(&flag);
    let job = with_rows([json!({"url": server.url("/"), "expects": "x"})]);

    let run = job.forbear(format!("run items.jsonl --include a {flag} --name other")).exits(0);

    run.says("1 item was accepted with a warning").says("`expects`").says("--include");
}
