//! A server's wait is a floor, and it holds the whole host.

use jiff::Timestamp;

use crate::support::*;

fn timestamp(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn retry_after_is_honoured_in_every_form_whatever_the_local_cap() {
    let cases = [
        ("1", 1000),
        ("0.503", 503),
        ("0m1s", 1000),
        // Long past by our clock, and a second ahead by the server's.
        ("Sun, 06 Nov 1994 08:49:38 GMT", 1000),
        ("Sunday, 06-Nov-94 08:49:38 GMT", 1000),
        ("Sun Nov  6 08:49:38 1994", 1000),
    ];
    in_parallel(cases, |(retry_after, wait_ms)| {
        let throttle = Reply::throttle(retry_after).header("date", "Sun, 06 Nov 1994 08:49:37 GMT");
        let server = Server::script([throttle, Reply::text("ok")]);

        let record = fetch(&server, QUICK);

        let history = json!([{"reason": "throttled", "retry_after_ms": wait_ms}, {"http_status": 200}]);
        assert_has(&record["history"], history);
        assert!(gaps(&server)[0] >= millis(wait_ms), "waited {:?}", gaps(&server));
    });
}

#[test]
fn a_wait_longer_than_the_run_can_sit_through_defers_at_once() {
    in_parallel(["--budget 30s", "--deadline 30s"], |limit| {
        let server = Server::always(Reply::throttle("1m0s"));
        let (job, before) = (with_urls(server.urls(3)), Timestamp::now());

        let run = job.forbear(format!("run urls.txt --concurrency 1 {limit}")).exits(75);

        let records = job.records();
        assert_all_have(&records, 3, unresolved("deferred", "server_wait"));
        assert!(records.iter().all(|record| timestamp(&record["not_before"]) >= before + secs(60)));
        assert_has(&records[0]["history"], json!([{"retry_after_ms": 60_000}]));
        assert_eq!(server.count(), 1);
        assert!(run.took() < secs(10), "took {:?}", run.took());
    });
}

#[test]
fn the_advice_names_the_limit_that_a_wait_outlasts() {
    in_parallel([("--budget", "--deadline"), ("--deadline", "--budget")], |(limit, other)| {
        let server = Server::always(Reply::throttle("60"));
        let job = with_urls(server.urls(2));

        let run = job.forbear(format!("run urls.txt --concurrency 1 {limit} 30s")).exits(75);

        let (status, record) = (job.status(), job.records().remove(1));
        for advice in [run.stderr, status["unresolved"].to_string(), record["next_action"].to_string()] {
            assert!(advice.contains(limit) && !advice.contains(other), "{advice}");
        }
    });
}

#[test]
fn a_restart_does_not_shorten_a_wait() {
    let server = Server::script([Reply::throttle("3"), Reply::text("ok")]);
    let job = with_urls(server.urls(1));
    job.forbear("run urls.txt --budget 2s").exits(75);

    job.forbear("run --budget 1m").exits(0);

    assert!(gaps(&server)[0] >= secs(3), "waited {:?}", gaps(&server));
}

#[test]
fn a_senseless_retry_after_causes_neither_a_crash_nor_a_spin() {
    in_parallel(["0", "-1", "inf", "soon", &"9".repeat(30)], |retry_after| {
        let server = Server::always(Reply::throttle(retry_after));

        let record = fetch(&server, "--attempts 1000 --budget 2s --backoff 100ms");

        assert!(record["state"] == "budget_exhausted" || record["state"] == "deferred", "{record:#}");
        assert!((1..=20).contains(&server.count()), "sent {} requests", server.count());
    });
}

#[test]
fn one_throttle_holds_every_url_of_its_host_and_no_other_host() {
    let held = Server::start(|request| match request.number {
        1 => Reply::throttle("3"),
        _ => Reply::page(request),
    });
    let free = Server::healthy();
    let job = with_urls([held.urls(2), free.urls(10)].concat());

    job.forbear("run urls.txt --concurrency 1").exits(0);

    assert!(gaps(&held)[0] >= secs(3), "waited {:?}", gaps(&held));
    assert!(free.requests()[9].arrived < held.requests()[1].arrived, "the free host waited too");
    assert_has(&job.status(), json!({"requests": 15, "throttled": 1}));
}

#[test]
fn a_host_that_always_throttles_ends_the_run_by_patience() {
    in_parallel([Reply::throttle("1"), Reply::status(429)], |reply| {
        let server = Server::always(reply);
        let job = with_urls(server.urls(20));

        let run = job.forbear("run urls.txt --patience 2s --attempts 100 --backoff 100ms").exits(75);

        let records = job.records();
        assert_all_have(&records, 20, json!({"state": "deferred", "document": null}));
        let recorded: usize = records.iter().map(|record| record["history"].as_array().unwrap().len()).sum();
        assert_eq!(recorded, server.count());
        assert!(run.took() < secs(15), "took {:?}", run.took());
    });
}
