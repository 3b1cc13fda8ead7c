//! A database that goes away, freezes, or loses its answers.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use super::Fleet;
use crate::support::*;

enum Fate {
    Pass,
    Swallow,
    HangUp,
}

/// Another address of the same database. `fate` says what becomes of each read, in either direction.
fn relayed(url: &str, fate: impl Fn(&[u8]) -> Fate + Clone + Send + 'static) -> String {
    let (mut url, listener) = (url::Url::parse(url).unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = url.port().unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    let relay = move |mut from: TcpStream, mut to: TcpStream| {
        to.set_nodelay(true).unwrap();
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            match fate(&buffer[..length]) {
                Fate::Pass if to.write_all(&buffer[..length]).is_ok() => {}
                Fate::Swallow => {}
                Fate::Pass | Fate::HangUp => break,
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { return };
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (from, to, relay) = (from.try_clone().unwrap(), to.try_clone().unwrap(), relay.clone());
                thread::spawn(move || relay(from, to));
            }
        }
    });
    url.into()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn workers_go_on_after_a_restart_of_the_database() {
    let (mut fleet, server) = (Fleet::new(), Server::slow(millis(15)));
    let workers = [(); 3].map(|()| fleet.start(&server.urls(300), "--rate 48/s --concurrency 2"));
    server.wait_for(100);

    fleet.cluster.stop();
    thread::sleep(secs(3));
    fleet.cluster.restart();

    for (worker, _machine) in workers {
        worker.wait().exits(0);
    }
    fleet.assert_accepted(300);
    assert_eq!((server.count(), fleet.count("history")), (300, 300));
    assert!(server.peak_in_flight() <= 2 && server.tightest(48) >= millis(900));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_answer_is_lost_counts_once() {
    let (fleet, server, commits) = (Fleet::new(), Server::healthy(), Arc::new(AtomicUsize::new(0)));
    let seen = commits.clone();
    let url = relayed(&fleet.url, move |bytes| {
        const COMMIT: &[u8] = b"C\0\0\0\x0bCOMMIT\0";
        let is_commit = bytes.windows(COMMIT.len()).any(|window| window == COMMIT);
        let is_lost = is_commit && seen.fetch_add(1, Ordering::Relaxed) % 3 == 2;
        if is_lost { Fate::HangUp } else { Fate::Pass }
    });

    with_urls(server.urls(30))
        .forbear(format!("run urls.txt --job {url} --ledger none --robots off"))
        .exits(0);

    assert!(commits.load(Ordering::Relaxed) > 12);
    fleet.assert_accepted(30);
    assert_eq!((server.count(), fleet.count("history"), fleet.count("runs")), (30, 30, 1));
    assert_has(&fleet.machine(&[]).status(), json!({"requests": 30}));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_worker_whose_database_stays_away_stops_sending_and_exits_2() {
    let (mut fleet, server) = (Fleet::new(), Server::healthy());
    let (worker, _home) = fleet.start(&server.urls(500), "--rate 10/s --deadline 8s");
    server.wait_for(3);

    fleet.cluster.stop();
    let sent = server.count();

    assert!(!worker.wait().exits(2).stderr.contains(Postgres::PASSWORD));
    assert!(server.count() <= sent + 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_frozen_database_holds_up_neither_a_signal_nor_status() {
    let (fleet, server, is_frozen) = (Fleet::new(), Server::healthy(), Arc::new(AtomicBool::new(false)));
    let frozen = is_frozen.clone();
    let url =
        relayed(&fleet.url, move |_| if frozen.load(Ordering::Relaxed) { Fate::Swallow } else { Fate::Pass });
    let home = with_urls(server.urls(500)).env("FORBEAR_JOB", url);
    let worker = home.start("run urls.txt --rate 10/s");
    server.wait_for(3);

    is_frozen.store(true, Ordering::Relaxed);

    let status = home.start("status");
    worker.stop(Signal::TERM).exits(2).says("does not answer");
    status.wait().exits(2).says("does not answer");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_worker_whose_job_is_gone_exits_2_without_waiting_for_a_silent_ledger() {
    let cluster = Postgres::start();
    // Dropping the schema might deadlock with the worker, which renaming it cannot.
    in_parallel([("schema", "deleted"), ("database", "does not exist")], |(gone, cause)| {
        let (url, silent) = (cluster.database(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (server, ledger) = (Server::healthy(), silent.local_addr().unwrap());
        let job = with_urls(server.urls(1));
        let worker = job.start(format!("run urls.txt --job {url} --ledger postgres://a@{ledger}/d"));
        let _connection = silent.accept().unwrap();

        let (host, name) = url.rsplit_once('/').unwrap();
        match gone {
            "schema" => cluster.query(&url, "ALTER SCHEMA forbear_job_default RENAME TO old"),
            _ => cluster.query(&format!("{host}/postgres"), &format!("DROP DATABASE {name} (FORCE)")),
        };

        worker.wait().exits(2).says(cause);
    });
}
