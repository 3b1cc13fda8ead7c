//! The processes of one user share pace, slots and holds.

use std::time::Instant;

use crate::support::*;

/// Starts a process with a job of its own, for `count` paths under `/name`.
fn start(user: &Sandbox, server: &Server, name: &str, count: usize, flags: &str) -> Running {
    user.write_lines(name, (1..=count).map(|n| server.url(&format!("/{name}/{n}"))));
    user.start(format!("run {name} --job {name}.db {flags}"))
}

#[test]
fn ten_processes_keep_one_pace() {
    let (server, user, began) = (Server::healthy(), sandbox(), Instant::now());

    let all: Vec<_> = (0..10).map(|n| start(&user, &server, &format!("p{n}"), 4, "--rate 10/2s")).collect();

    for running in all {
        let run = running.wait().exits(0);
        assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    }
    let arrivals: Vec<_> = server.requests().iter().map(|request| request.arrived).collect();
    assert_eq!(arrivals.len(), 40);
    assert!((0..).zip(&arrivals).all(|(before, arrived)| *arrived - began >= millis(200) * before));
    // A busy machine can delay the first request of a window, which makes that window look shorter.
    let shortest = server.tightest(10);
    assert!(shortest >= millis(1500), "eleven requests came within {shortest:?}");
}

#[test]
fn processes_share_one_ceiling_on_requests_in_flight() {
    let (server, user) = (Server::slow(millis(200)), sandbox());

    let all = ["a", "b", "c", "d"].map(|name| start(&user, &server, name, 6, "--concurrency 3"));

    all.into_iter().for_each(|running| drop(running.wait().exits(0)));
    assert_eq!(server.peak_in_flight(), 3);
}

#[test]
fn the_strictest_ceiling_binds_all_while_its_process_lives() {
    let server = Server::start(|request| match request.number {
        1 => Reply::hang(),
        _ => Reply::page(request).after(millis(200)),
    });
    let user = sandbox();
    let strict = start(&user, &server, "strict", 1, "--concurrency 2");
    server.wait_for(1);

    start(&user, &server, "bound", 5, "--concurrency 8").wait().exits(0);
    assert_eq!(server.peak_in_flight(), 2);

    strict.stop(Signal::TERM).exits(143);
    start(&user, &server, "free", 20, "--concurrency 8").wait().exits(0);
    assert!(server.peak_in_flight() > 3);
}

#[test]
fn a_throttle_holds_a_process_that_is_already_running() {
    let server = Server::start(|request| match request.number {
        2 => Reply::throttle("3"),
        _ => Reply::page(request),
    });
    let user = sandbox();
    let mut bystander = user.start("run - --concurrency 1");
    bystander.feed(&server.url("/before"));
    server.wait_for(1);

    user.forbear(format!("get {} --budget 1s", server.url("/throttled"))).exits(75);
    bystander.feed(&server.url("/after"));

    bystander.wait().exits(0);
    assert!(gaps(&server)[1] >= secs(3), "waited {:?}", gaps(&server));
}

#[test]
fn a_hold_binds_every_later_job_until_it_is_released() {
    let server = Server::start(|request| match request.number {
        1 => Reply::throttle("600"),
        _ => Reply::page(request),
    });
    let user = sandbox();
    let run = |name| start(&user, &server, name, 1, "--budget 1m").wait();
    run("first").exits(75);
    run("second").exits(75);
    assert_has(&limits_of(&user, server.origin()), json!({"state": "held", "in_flight": 0}));
    assert!(user.forbear("limits").exits(0).text().contains(server.origin()));

    user.forbear(format!("limits --forget {}", server.origin())).exits(0);
    run("third").exits(75);
    assert_eq!(server.count(), 1);

    user.forbear("limits --release 127.0.0").exits(2).says(server.origin());
    user.forbear(format!("limits --release {}", server.url("/any/page"))).exits(0);
    assert_has(&limits_of(&user, server.origin()), json!({"held_until": null}));
    run("first").exits(0);
}

#[test]
fn a_killed_processs_slots_return_within_seconds() {
    let server = Server::start(|request| match request.number {
        1 => Reply::hang(),
        _ => Reply::page(request),
    });
    let user = sandbox();
    let doomed = start(&user, &server, "doomed", 1, "--concurrency 1");
    server.wait_for(1);
    let heir = start(&user, &server, "heir", 1, "--concurrency 1");
    wait_until("both were in the ledger", || limits_of(&user, server.origin())["processes"] == 2);
    assert_eq!(server.count(), 1);

    let killed = doomed.stop(Signal::KILL).ended;

    assert!(heir.wait().exits(0).ended - killed < secs(8));
}
