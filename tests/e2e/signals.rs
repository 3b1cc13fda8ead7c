//! Ctrl-C and SIGTERM cancel what is in flight and record it, at once.

use std::time::Instant;

use crate::support::*;

#[track_caller]
fn stop_promptly(running: Running, signal: Signal) -> Finished {
    let sent = Instant::now();
    let run = running.stop(signal);
    assert!(run.ended - sent < PROMPTLY, "took {:?} to stop", run.ended - sent);
    run
}

#[test]
fn a_signal_keeps_what_is_done_and_cancels_the_rest_for_the_next_run() {
    in_parallel([(Signal::INT, 130), (Signal::TERM, 143)], |(signal, code)| {
        let server = Server::start(|request| match request.number {
            4 => Reply::hang(),
            5 => Reply::drip(millis(100)),
            _ => Reply::page(request),
        });
        let job = with_urls(server.urls(10));
        let running = job.start("run urls.txt --concurrency 2");
        server.wait_for(5);

        stop_promptly(running, signal).exits(code);

        assert_all_have(&job.export("--state success"), 3, json!({"reason": null}));
        assert_all_have(&job.export("--unresolved"), 7, json!({"state": "cancelled", "document": null}));
        assert_eq!(job.status()["requests"], 6, "five pages and robots.txt");

        job.forbear("run").exits(0);
        assert_eq!(server.count(), 5 + 7);
    });
}

#[test]
fn a_signal_ends_a_long_hold_and_the_hold_outlives_it() {
    let server = Server::always(Reply::throttle("600"));
    let job = with_urls(server.urls(1));
    let running = job.start("run urls.txt");
    server.wait_for(1);
    wait_until("the throttle was recorded", || job.status()["throttled"] == 1);

    stop_promptly(running, Signal::INT).exits(130);

    job.forbear("run --deadline 5s").exits(75);
    assert_eq!(server.count(), 1);
}

#[test]
fn a_signal_stops_get() {
    let (server, job) = (Server::always(Reply::drip(millis(100))), sandbox());
    let running = job.start(format!("get {}", server.url("/")));
    server.wait_for(1);

    let get = stop_promptly(running, Signal::TERM).exits(143);

    assert_eq!(get.text(), "");
}

#[test]
fn a_signal_leaves_no_draft_of_an_export_and_the_next_export_removes_what_a_kill_left() {
    // The page is fetched once and converted for each row, so an export takes far longer than this test.
    let server = Server::always(Reply::html("<p>Some <b>words</b></p>".repeat(2000)));
    let job = with_rows((0..1000).map(|id| json!({"id": id.to_string(), "url": server.url("/page")})));
    job.forbear("run items.jsonl").exits(0);
    let drafts = || job.files().into_iter().filter(|name| name.starts_with('.')).collect::<Vec<_>>();
    let start = |line: &str| {
        let (before, running) = (drafts(), job.start(line));
        let is_new = |name: &String| !before.contains(name) && job.path(name).join("output").exists();
        wait_until("it began to write", || drafts().iter().any(is_new));
        running
    };

    start("export -o out.jsonl").stop(Signal::INT).exits(130);
    start("export -o out/").stop(Signal::TERM).exits(143);
    assert_eq!(drafts(), [""; 0]);

    let live = start("export -o out.csv");
    let its_draft = drafts();
    start("export -o out/").stop(Signal::KILL);
    assert_eq!(drafts().len(), 2);
    job.forbear("export --unresolved -o none.jsonl").exits(0);
    assert_eq!(drafts(), its_draft);

    live.stop(Signal::TERM).exits(143);
    assert!(drafts().is_empty() && !job.files().iter().any(|name| name.starts_with("out")));
}
