//! What was fetched is kept through a crash or a full disk, and the same command carries on.

use std::collections::HashMap;
use std::time::Instant;
use std::{fs, thread};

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

#[test]
fn a_run_whose_job_is_deleted_moved_or_replaced_exits_2_even_while_it_only_waits() {
    type Mishap = fn(&Sandbox) -> std::io::Result<()>;
    let mishaps: [(Mishap, &str, Option<&str>); 5] = [
        (|job| fs::remove_file(job.path("in/job.db")), "deleted", None),
        (|job| fs::rename(job.path("in"), job.path("out")), "moved", Some("out/job.db")),
        (|job| fs::remove_file(job.path("in/job.db-wal")), "deleted", Some("in/job.db")),
        (|job| fs::rename(job.path("in/job.db"), job.path("moved.db")), "moved", Some("moved.db")),
        (|job| fs::rename(job.path("other.db"), job.path("in/job.db")), "replaced", Some("in/job.db")),
    ];
    in_parallel(mishaps, |(mishap, word, survivor)| {
        let server =
            Server::start(|request| if request.path == "/2" { Reply::hang() } else { Reply::page(request) });
        let job = with_urls(server.urls(2));
        fs::create_dir(job.path("in")).unwrap();
        job.forbear(format!("run {} --job other.db", server.url("/1"))).exits(0);
        let running = job.start("run urls.txt --job in/job.db --timeout 10m");
        server.wait_for(3);
        wait_until("a page was stored", || job.export("--job in/job.db --state success").len() == 1);

        mishap(&job).unwrap();

        assert!(!running.wait().exits(2).says(word).stderr.contains("Complete"));
        if let Some(path) = survivor {
            let records = job.export(&format!("--job {path}"));
            assert_eq!(
                (&records[0]["state"], records.len()),
                (&json!("success"), if word == "replaced" { 1 } else { 2 })
            );
        }
    });
}

#[test]
fn a_damaged_body_costs_only_its_own_item_and_can_be_fetched_again() {
    let server = Server::start(|request| match request.header("if-none-match") {
        Some(_) => Reply::status(304),
        None => Reply::json(format!(r#"[{{"page":"{}"}}]"#, request.path)).header("etag", "\"1\""),
    });
    let job = with_urls(server.urls(3));
    job.forbear("run urls.txt --concurrency 1").exits(0);
    job.sql(
        "forbear.db",
        "UPDATE chunks SET data = x'0102' WHERE id = 1 << 24; DELETE FROM chunks WHERE id = 2 << 24",
    );

    for flags in ["-o out.json", "-o out.csv", "-o out.warc", "-o out/", "--content raw", "--items"] {
        let export = job.forbear(format!("export {flags}")).exits(0);
        assert_eq!(export.stderr.matches("damaged").count(), 2, "{flags}: {}", export.stderr);
    }
    assert_eq!(job.export("--items"), [json!({"page": "/3"})]);
    job.forbear("report -o report.html").exits(0);

    job.forbear("check --expect page").exits(1).says("damaged");
    assert_has(&job.status(), json!({"complete": false, "usable": 1}));
    job.forbear("retry --reason invalid_encoding").exits(0);
    assert_eq!(job.export("--items").len(), 3);
}
