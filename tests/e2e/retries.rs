//! Which failures are tried again, and how far.

use crate::support::*;

#[test]
fn only_the_body_that_succeeded_is_kept() {
    let server =
        Server::script([Reply::status(503).body("text/plain", "try later"), Reply::text("the page")]);

    let record = fetch(&server, QUICK);

    assert_has(&record, accepted("the page"));
    assert_eq!(record["document"]["content"], "the page");
    assert_has(
        &record["history"],
        json!([
            {"attempt": 1, "http_status": 503, "excerpt": "try later"},
            {"attempt": 2, "http_status": 200},
        ]),
    );
}

#[test]
fn a_passing_failure_is_retried() {
    in_parallel([408, 425, 429, 500, 502, 504, 522, 529], |status| {
        let record = fetch(&Server::script([Reply::status(status), Reply::text("ok")]), QUICK);

        assert_has(&record["history"], json!([{"http_status": status}, {"http_status": 200}]));
    });
}

#[test]
fn a_lasting_failure_is_tried_once() {
    let cases = [(400, "not_retryable"), (401, "unauthorized"), (403, "forbidden"), (404, "not_found")];
    in_parallel(cases, |(status, reason)| {
        let server = Server::always(Reply::status(status));

        assert_has(&fetch(&server, QUICK), unresolved("permanent", reason));
        assert_eq!(server.count(), 1);
    });
}

#[test]
fn what_the_server_says_outranks_its_status() {
    let server = Server::always(Reply::status(503).body("application/json", r#"{"retryable": false}"#));

    let record = fetch(&server, QUICK);

    assert_has(&record, unresolved("permanent", "not_retryable"));
    assert_has(&record["history"], json!([{"http_status": 503, "retryable": false}]));
}

#[test]
fn attempts_count_the_first_and_default_to_four() {
    in_parallel([("", 4), ("--attempts 1", 1), ("--attempts 2", 2)], |(flag, requests)| {
        let server = Server::always(Reply::status(500));

        let record = fetch(&server, &format!("{flag} {QUICK}"));

        assert_has(&record, unresolved("retry_exhausted", "server_error"));
        assert_eq!(server.count(), requests);
    });
}

#[test]
fn a_request_that_got_no_answer_is_retried_with_its_status_unknown() {
    in_parallel([(Reply::hang(), "timeout"), (Reply::hang_up(), "connection")], |(reply, reason)| {
        let record = fetch(&Server::script([reply, Reply::text("ok")]), &format!("--timeout 1s {QUICK}"));

        assert_has(&record, accepted("ok"));
        assert_has(&record["history"], json!([{"reason": reason, "http_status": null}, {"reason": null}]));
    });
}

#[test]
fn a_misdirected_request_is_sent_again_on_a_new_connection() {
    let server =
        Server::start(|request| if request.connection == 1 { Reply::status(421) } else { Reply::text("ok") });

    let record = fetch_row(json!({"url": server.url("/"), "method": "POST", "body": "data"}), "--robots off");

    assert_has(&record, accepted("ok"));
    assert_eq!((server.count(), server.connections()), (2, 2));
}

#[test]
fn a_refused_connection_is_retried() {
    let port = ClosedPort::reserve();

    let record = fetch_row(json!({"url": port.url("/")}), &format!("--attempts 2 {QUICK}"));

    assert_has(&record, unresolved("retry_exhausted", "connection"));
    assert_has(&record["history"], json!([{"attempt": 1}, {"attempt": 2}]));
}

#[test]
fn a_failing_host_defers_its_items_instead_of_blaming_them() {
    let server = Server::always(Reply::status(500));
    let job = with_urls(server.urls(10));

    job.forbear(format!("run urls.txt --patience 2s {QUICK}")).exits(75);

    let records = job.records();
    assert_all_have(&records, 10, unresolved("deferred", "circuit_open"));
    assert!(records.iter().all(|record| record["not_before"].is_string()));
}

#[test]
fn run_leaves_an_exhausted_item_alone() {
    let server = Server::always(Reply::status(500));
    let job = with_urls(server.urls(1));
    job.forbear("run urls.txt --attempts 1").exits(1).says("forbear retry");

    job.forbear("run").exits(1);

    assert_eq!(server.count(), 1);
}

#[test]
fn retry_works_an_exhausted_item_again_under_its_id_and_history() {
    let server = Server::script([Reply::status(500), Reply::text("ok")]);
    let job = with_urls(server.urls(1));
    job.forbear("run urls.txt --attempts 1").exits(1);
    let id = job.record()["id"].clone();

    job.forbear("retry").exits(0);

    let history = json!([{"run": 1, "attempt": 1, "http_status": 500}, {"run": 2, "http_status": 200}]);
    assert_has(&job.record(), json!({"id": id, "state": "success", "history": history}));
}

#[test]
fn retry_leaves_a_permanent_failure_alone_unless_it_is_named() {
    in_parallel(["--state permanent", "--reason not_found"], |selection| {
        let server = Server::script([Reply::status(404), Reply::text("ok")]);
        let job = with_urls(server.urls(1));
        job.forbear("run urls.txt").exits(1);

        job.forbear("retry").exits(1);
        job.forbear("retry --reason forbidden").exits(1);
        assert_eq!(server.count(), 1);

        job.forbear(format!("retry {selection}")).exits(0);
        assert_has(&job.record(), accepted("ok"));
    });
}
