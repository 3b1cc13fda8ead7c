//! The summary tells of warnings and of settings that had no effect, and a changed setting takes effect.

use crate::support::*;

fn site(server: &Server, path: &str, keys: &str) -> String {
    format!("[[site]]\nmatch = '{}'\n{keys}\n", server.url(path))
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
