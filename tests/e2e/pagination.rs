//! Chains of pages: resumed, cut short, stalled and refreshed.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::*;

fn cursor(request: &Request) -> usize {
    request.path.split_once("cursor=").map_or(0, |(_, rest)| rest.split('&').next().unwrap().parse().unwrap())
}

/// Each page repeats the last object of the one before, as those of a live collection may.
fn page(number: usize, pages: usize, edition: usize) -> Reply {
    let items: Vec<_> =
        (number * 2..=number * 2 + 2).map(|id| json!({"id": id, "edition": edition})).collect();
    Reply::json(
        json!({"items": items, "next_cursor": (number + 1 < pages).then(|| (number + 1).to_string())})
            .to_string(),
    )
}

fn job_for(server: &Server) -> Sandbox {
    let job = with_rows([json!({"url": server.url("/items"), "id": "all", "claims": "stock"})]);
    let paginate = r#"{ cursor = "$.next_cursor", param = "cursor", items = "$.items", key = "$.id" }"#;
    job.write("forbear.toml", format!("[[site]]\nmatch = '{}'\npaginate = {paginate}", server.origin()));
    job
}

fn objects(job: &Sandbox, key: &str) -> Vec<u64> {
    job.forbear("export --items")
        .exits(0)
        .json_lines()
        .iter()
        .map(|object| object[key].as_u64().unwrap())
        .collect()
}

#[test]
fn a_chain_that_is_killed_three_times_gives_every_object_once() {
    let server = Server::start(|request| match request.number % 70 {
        0 => Reply::throttle("0.2"),
        _ => page(cursor(request), 200, 1),
    });
    let job = job_for(&server);
    for requests in [30, 90, 150] {
        let run = job.start("run items.jsonl --rate 200/s");
        server.wait_for(requests);
        run.stop(Signal::KILL);
        assert_eq!(job.status()["complete"], false);
    }
    job.forbear("run").exits(0);
    assert_eq!(objects(&job, "id"), (0..=400).collect::<Vec<_>>());
    assert!(server.count() <= 200 + 3 + 6, "{} requests", server.count());
    assert_has(
        &job.records()[199],
        json!({"id": "all~200", "parent": "all~199", "required": true, "claims": ["stock"]}),
    );
}

#[test]
fn a_chain_that_is_cut_short_is_not_complete() {
    let server = Server::start(|request| page(cursor(request), 9, 1));
    let job = job_for(&server);
    job.forbear("run items.jsonl --max-pages 5").exits(75);
    assert_has(&job.status(), json!({"verdict": "insufficient", "claims": [{"supported": false}]}));
    job.forbear("run").exits(0);
    assert_eq!(server.count(), 9);
}

#[test]
fn a_retry_goes_on_to_the_end_of_its_chain() {
    let server = Server::start(|request| match (cursor(request), request.visit) {
        (2, 1) => Reply::status(500),
        (number, _) => page(number, 5, 1),
    });
    let job = job_for(&server);
    job.forbear("run items.jsonl --attempts 1").exits(1);
    job.forbear("retry").exits(0);
    assert_eq!(job.records().len(), 5);
}

#[test]
fn pages_that_repeat_stall() {
    let server = Server::start(|request| page(cursor(request) % 3, 9, 1));
    let job = job_for(&server);
    job.forbear("run items.jsonl").exits(1);
    assert_has(job.records().last().unwrap(), unresolved("needs_review", "pagination_stalled"));
    assert_eq!(server.count(), 4);
}

#[test]
fn a_refresh_replaces_the_old_chain_only_once_the_new_one_is_whole() {
    let edition = Arc::new(AtomicUsize::new(1));
    let current = edition.clone();
    let server = Server::start(move |request| match (current.load(SeqCst), cursor(request)) {
        (1, number) => page(number, 5, 1),
        (2, 2) => Reply::status(404),
        (edition, number) => page(number, 3, edition),
    });
    let job = job_for(&server);
    job.forbear("run items.jsonl").exits(0);
    job.forbear("refresh").exits(0).says("0 changed, 1 unchanged");

    edition.store(2, SeqCst);
    for command in ["refresh", "check"] {
        job.forbear(command).exits(1).says("page 3");
        assert_eq!(objects(&job, "edition"), [1; 11]);
        assert_has(&job.records()[0], json!({"reason": "not_found", "document": {"stale": true}}));
    }

    edition.store(3, SeqCst);
    job.forbear("refresh --max-pages 2").exits(75);
    assert_eq!(objects(&job, "edition"), [1; 11]);
    let before = server.count();
    job.forbear("refresh").exits(0).says("1 changed");
    assert_eq!(server.count(), before + 1, "it goes on from its cursor");
    assert_eq!(objects(&job, "edition"), [3; 7]);
    assert_has(&job.status(), json!({"items": 3, "usable": 3, "complete": true}));
}

#[test]
fn a_key_that_the_next_link_echoes_is_not_stored() {
    let server = Server::start(|request| match cursor(request) {
        0 => Reply::json("[1]").header("link", "</items?cursor=1&api_key=hunter2hunter2>; rel=\"next\""),
        _ => Reply::json("[2]"),
    });
    let job = sandbox().env("KEY", "hunter2hunter2");
    job.write(
        "forbear.toml",
        format!("[[site]]\nmatch = '{}'\nquery = {{ api_key = '${{KEY}}' }}", server.origin()),
    );
    job.forbear(format!("run {} --paginate", server.url("/items"))).exits(0);
    assert_eq!(server.paths()[1], "/items?cursor=1&api_key=hunter2hunter2");
    assert!(!String::from_utf8_lossy(&job.read("forbear.db")).contains("hunter2"));
}

#[test]
fn a_page_that_is_no_page_of_its_chain_does_not_end_it() {
    let cases = [
        (Reply::html("<p>Down for maintenance"), "invalid_shape"),
        (Reply::json(r#"{"message": "Try later"}"#), "invalid_shape"),
        (Reply::json(r#"{"items": [2], "next": "abc"}"#), "invalid_shape"),
        (Reply::json(r#"{"items": [1], "next": "/3", "took": 2}"#), "pagination_stalled"),
    ];
    in_parallel(cases, |(second, reason)| {
        let first = Reply::json(r#"{"items": [1], "next": "/2", "took": 1}"#);
        let server =
            Server::start(move |request| if request.path == "/1" { first.clone() } else { second.clone() });
        let job = sandbox();
        job.forbear(format!("run {} --paginate", server.url("/1"))).exits(1);
        assert_eq!(job.records()[1]["reason"], reason);
    });
}

#[test]
fn a_write_is_not_repeated_for_the_pages_of_what_it_redirects_to() {
    let server = Server::start(|request| match &*request.path {
        "/order" => Reply::status(303).header("location", "/result"),
        "/result" => Reply::json(r#"{"items": [1], "next": "/result?page=2"}"#),
        _ => Reply::json(r#"{"items": [2]}"#),
    });
    sandbox().forbear(format!("run {} -d lamp=1 --paginate", server.url("/order"))).exits(0);
    assert_eq!(
        server.requests().iter().map(|request| &*request.method).collect::<Vec<_>>(),
        ["POST", "GET", "GET"]
    );
}

#[test]
fn a_page_does_not_take_the_id_of_an_input() {
    let (server, other) = (Server::start(|request| page(cursor(request), 3, 1)), Server::healthy());
    let job = job_for(&server);
    job.write("more.jsonl", json!({"url": other.url("/page"), "id": "all~2"}).to_string());

    job.forbear("run more.jsonl items.jsonl").exits(0);

    let ids: Vec<_> = job.records().iter().map(|record| record["id"].clone()).collect();
    assert_eq!(ids, ["all~2", "all", "all~2~", "all~3"]);
}

/// The line of configuration that ends the detail of a job's last record.
fn advised_line(job: &Sandbox) -> String {
    let records = job.records();
    let detail = records.last().unwrap()["detail"].as_str().unwrap();
    detail[detail.find("paginate = ").unwrap()..].to_owned()
}

fn configure(job: &Sandbox, origin: &str, line: &str) {
    job.write("forbear.toml", format!("[[site]]\nmatch = '{origin}'\n{line}"));
}

#[test]
fn the_line_that_an_incomplete_chain_gives_lets_the_same_job_go_on() {
    goes_on_with_the_advised_line(sandbox());
}

#[test]
fn a_total_that_is_not_reached_is_told_until_it_is_ignored() {
    ends_with_the_advised_line(sandbox());
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn a_chain_in_postgresql_takes_the_advised_line_too() {
    let cluster = Postgres::start();
    goes_on_with_the_advised_line(sandbox().env("FORBEAR_JOB", cluster.database()));
    ends_with_the_advised_line(sandbox().env("FORBEAR_JOB", cluster.database()));
}

fn goes_on_with_the_advised_line(job: Sandbox) {
    let server = Server::start(|request| page(cursor(request), 3, 1));
    job.write_lines("items.jsonl", [json!({"url": server.url("/items"), "customer_id": 7})]);

    let run = job.forbear("run items.jsonl --paginate").exits(1);
    let line = advised_line(&job);
    run.says(&line);
    assert_has(&job.records()[1], unresolved("needs_review", "pagination_incomplete"));
    assert_eq!(objects(&job, "id"), [0, 1, 2]);
    job.forbear("run").exits(1);

    configure(&job, server.origin(), &line);
    job.forbear("run").exits(0);
    assert_eq!(server.paths(), ["/items", "/items?cursor=1", "/items?cursor=2"]);
    let customers: Vec<_> =
        job.records().iter().map(|record| record["meta"]["customer_id"].clone()).collect();
    assert_eq!(customers, [7, 7, 7]);
}

#[test]
fn a_guess_that_the_server_ignores_stalls_until_it_is_corrected() {
    let server = Server::start(|request| {
        let number = if request.path.ends_with("p=2") { 2 } else { 1 };
        Reply::json(json!({"page": number, "total_pages": 2, "items": [{"id": number}]}).to_string())
    });
    let job = sandbox();
    job.forbear(format!("run {} --paginate", server.url("/items"))).exits(1);
    assert_has(&job.records()[1], unresolved("needs_review", "pagination_stalled"));

    configure(&job, server.origin(), &advised_line(&job).replace(r#""page""#, r#""p""#));
    job.forbear("run").exits(0);
    assert_eq!(objects(&job, "id"), [1, 2]);
}

#[test]
fn a_scroll_goes_on_past_a_page_without_its_list_until_its_objects_end() {
    let server = Server::start(|request| {
        let body = match request.number {
            2 => json!({"next_cursor": "same"}),
            number @ (1 | 3..=5) => {
                json!({"items": [{"id": number}], "next_cursor": if number == 1 { "a" } else { "same" }})
            }
            _ => json!({"items": [], "next_cursor": "same"}),
        };
        Reply::json(body.to_string())
    });
    let job = job_for(&server);
    job.forbear("run items.jsonl").exits(0);
    assert_eq!(objects(&job, "id"), [1, 3, 4, 5]);
    assert_eq!(job.forbear("export --items").exits(0).stderr, "");
}

#[test]
fn empty_pages_go_on_while_the_cursor_in_their_header_changes() {
    let server = Server::start(|request| match cursor(request) {
        4 => Reply::json("[1]"),
        number => Reply::json("[]").header("link", &format!("<?cursor={}>; rel=next", number + 1)),
    });
    sandbox().forbear(format!("run {} --paginate", server.url("/items"))).exits(0);
    assert_eq!(server.count(), 5);
}

fn ends_with_the_advised_line(job: Sandbox) {
    let server = Server::always(Reply::json(r#"{"count": 50, "next": null, "results": [{"id": 1}]}"#));
    job.forbear(format!("run {} --paginate", server.url("/items"))).exits(1).says("1 of the 50");

    configure(&job, server.origin(), &advised_line(&job));
    job.forbear("run").exits(0);
    assert_eq!((job.records().len(), server.count()), (1, 1));
}

#[test]
fn a_first_page_that_is_not_paginated_has_a_warning() {
    let record = fetch(&Server::always(page(0, 2, 1)), "");
    assert!(record["warnings"].to_string().contains("--paginate"), "{record}");
    assert_eq!(fetch(&Server::always(page(0, 1, 1)), "")["warnings"], json!([]));
}

/// Django REST framework and Graphene, each with 95 objects. It ends when its standard input closes.
struct Frameworks {
    process: Child,
    origin: String,
}

impl Frameworks {
    fn start() -> Frameworks {
        let mut process = Command::new(PYTHON)
            .args(["-c", include_str!("pagination.py")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/test installs the frameworks");
        let origin = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Frameworks { process, origin }
    }
}

impl Drop for Frameworks {
    fn drop(&mut self) {
        // Waiting closes its standard input.
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs the Python packages djangorestframework and graphene"]
fn real_frameworks_give_every_object() {
    let frameworks = Frameworks::start();
    let url = |path| format!("{}{path}", frameworks.origin);
    let graphql = |head: &str, arguments: &str| {
        let fields =
            "edges { node { number } } pageInfo { hasNextPage hasPreviousPage startCursor endCursor }";
        let body = json!({"query": format!("query {head} {{ things({arguments}) {{ {fields} }} }}")});
        let headers = json!({"content-type": "application/json"});
        json!({"url": url("/graphql"), "method": "POST", "headers": headers, "body": body.to_string()})
    };
    let cases = [
        (json!({"url": url("/numbers")}), "true", 95),
        (json!({"url": url("/numbers")}), "{ page = 'page' }", 95),
        (json!({"url": url("/offsets")}), "true", 95),
        (json!({"url": url("/offsets")}), "{ offset = 'offset' }", 95),
        (json!({"url": url("/cursors")}), "true", 95),
        (graphql("($from: String)", "first: 20, after: $from"), "true", 95),
        (graphql("($to: String)", "last: 20, before: $to"), "true", 95),
        (graphql("", "first: 20"), "true", 20),
    ];
    in_parallel(cases, |(row, paginate, count)| {
        let job = with_rows([row.clone()]);
        configure(&job, &frameworks.origin, &format!("paginate = {paginate}"));
        job.forbear("run items.jsonl").exits(i32::from(count < 95));
        let mut numbers: Vec<_> =
            job.export("--items $..number").iter().map(|number| number.as_u64().unwrap()).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, (1..=count).collect::<Vec<_>>(), "{row} with {paginate}");
    });
}
