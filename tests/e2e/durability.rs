//! What was fetched is kept through a crash or a full disk, and the same command carries on.

use std::collections::HashMap;
use std::thread;
use std::time::Instant;

use crate::support::*;

/// The paths whose documents the job holds.
fn committed(job: &Sandbox, server: &Server) -> Vec<String> {
    let records = job.export("--state success --content none");
    column(&records, "url").iter().map(|url| url.replace(server.origin(), "")).collect()
}

#[test]
fn a_hard_kill_at_any_moment_loses_at_most_a_second_of_work() {
    // Six seconds of work, so that every kill finds the process running.
    const COMMAND: &str = "run urls.txt --rate 100/s";
    let server = Server::healthy();
    let job = with_urls(server.urls(600));
    let mut visits_when_committed = HashMap::new();

    // While it creates the job, while it imports, and at work.
    for window in [0..20, 20..100, 100..400, 400..1000, 2500..3000] {
        let (moment, already_seen) = (millis(fastrand::u64(window)), server.count());
        println!("killing after {moment:?}");
        let running = job.start(COMMAND);
        thread::sleep(moment);
        let killed = Instant::now();
        let run = running.stop(Signal::KILL);
        assert_eq!(run.status.code(), None, "it ended by itself:\n{}", run.stderr);

        // Until a request has gone out, there need be no job to ask.
        let committed = if server.count() == 0 { Vec::new() } else { committed(&job, &server) };
        for request in &server.requests()[already_seen..] {
            let age = killed - request.arrived;
            assert!(age < PROMPTLY || committed.contains(&request.path), "lost work {age:?} old");
        }
        for path in committed {
            visits_when_committed.entry(path).or_insert_with_key(|path| server.visits(path));
        }
    }
    job.forbear(COMMAND).exits(0);

    let records = job.records();
    assert_eq!(column(&records, "url"), server.urls(600));
    for (n, record) in (1..).zip(&records) {
        assert_has(record, accepted(format!("page /{n}")));
    }
    assert!(!visits_when_committed.is_empty(), "nothing was committed before any kill");
    for (path, visits) in visits_when_committed {
        assert_eq!(server.visits(&path), visits, "{path} was fetched again after it was committed");
    }
}

#[test]
fn a_full_disk_stops_the_run_with_its_cause_and_the_job_resumes() {
    let body = |n: u64| noise(n, 200_000);
    let server = Server::start(move |request| Reply::binary(body(request.path[1..].parse().unwrap())));
    let job = with_urls(server.urls(40));
    job.forbear("run urls.txt --max-requests 3 --robots off").exits(75);

    let full = job.forbear_with_file_limit(2 * MIB, "run urls.txt");

    full.exits(2).says_one_of(&["disk", "space", "too large"]);
    assert_eq!(job.status()["complete"], false);
    let kept = committed(&job, &server);
    assert!(kept.len() >= 3, "only {kept:?} survived");

    job.forbear("run urls.txt").exits(0);

    let expected: Value = (1..=40).map(|n| accepted(body(n))).collect();
    assert_has(&json!(job.export("--content none")), expected);
    assert!(kept.iter().all(|path| server.visits(path) == 1), "one of {kept:?} was fetched again");
}
