//! Failed work is bounded: by the run's deadline, by its request cap, and by each item's budget.

use crate::support::*;

#[test]
fn a_deadline_reaches_requests_in_flight_and_the_next_run_takes_up_the_rest() {
    let server = Server::start(|request| match request.number {
        2 => Reply::drip(millis(100)),
        3 => Reply::hang(),
        _ => Reply::page(request),
    });
    let job = with_urls(server.urls(10));

    let run = job.forbear("run urls.txt --deadline 2s --timeout 1m --concurrency 2").exits(75);

    assert!(run.took() >= secs(2), "gave up after {:?}", run.took());
    assert!(run.ended - server.requests()[0].arrived < secs(2) + PROMPTLY, "took {:?}", run.took());
    assert_eq!(server.count(), 3);
    assert_all_have(&job.export("--unresolved"), 9, unresolved("deferred", "deadline"));

    job.forbear("run").exits(0);
    assert_eq!(server.count(), 3 + 9);
}

#[test]
fn the_request_cap_defers_the_rest_and_lasts_one_run() {
    let server = Server::healthy();
    let job = with_urls(server.urls(10));

    job.forbear("run urls.txt --max-requests 3 --robots off").exits(75);

    assert_eq!(server.count(), 3);
    assert_all_have(&job.export("--unresolved"), 7, unresolved("deferred", "request_cap"));
    assert_has(&job.status()["scopes"][0], json!({"health": "healthy", "eta_ms": null}));

    job.forbear("run").exits(0);
    assert_eq!(server.count(), 10);
}

#[test]
fn retries_spend_from_the_request_cap() {
    let server = Server::always(Reply::status(500));

    let record = fetch(&server, &format!("--max-requests 2 --robots off {QUICK}"));

    assert_has(&record, unresolved("deferred", "request_cap"));
    assert_eq!(server.count(), 2);
}

#[test]
fn the_budget_cuts_a_longer_timeout_short() {
    let server = Server::always(Reply::hang());
    let job = with_urls(server.urls(1));

    let run = job.forbear("run urls.txt --budget 1s --timeout 1m").exits(1);

    assert_has(&job.record(), unresolved("budget_exhausted", "timeout"));
    assert!(run.ended - server.requests()[0].arrived < secs(1) + PROMPTLY, "took {:?}", run.took());
}

#[test]
fn waiting_for_a_first_turn_spends_no_budget() {
    let server = Server::healthy();
    let job = with_urls(server.urls(6));

    job.forbear("run urls.txt --rate 3/s --budget 1s").exits(0);

    assert_eq!(server.count(), 6);
}
