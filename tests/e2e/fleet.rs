//! Workers with their own homes work one job in PostgreSQL.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::support::*;

struct Fleet {
    cluster: Postgres,
    url: String,
}

impl Fleet {
    fn new() -> Fleet {
        let cluster = Postgres::start();
        Fleet { url: cluster.database(), cluster }
    }

    fn machine(&self, urls: &[String]) -> Sandbox {
        let machine = if urls.is_empty() { sandbox() } else { with_urls(urls.to_vec()) };
        machine.env("FORBEAR_JOB", &self.url)
    }

    /// Starts a worker on a machine of its own, with the list if there is one.
    fn start(&self, urls: &[String], flags: &str) -> (Running, Sandbox) {
        let machine = self.machine(urls);
        (machine.start(format!("run {} {flags}", if urls.is_empty() { "" } else { "urls.txt" })), machine)
    }

    fn count(&self, rows: &str) -> usize {
        self.cluster
            .query(&self.url, &format!("SELECT count(*) FROM forbear_job_default.{rows}"))
            .parse()
            .unwrap()
    }

    fn assert_accepted(&self, count: usize) -> Vec<Value> {
        let records = self.machine(&[]).records();
        assert_all_have(&records, count, json!({"state": "success"}));
        assert_has(&self.machine(&[]).status(), json!({"complete": true, "counts": {"success": count}}));
        records
    }
}

fn slow(delay: Duration) -> Server {
    Server::start(move |request| Reply::page(request).after(delay))
}

/// The shortest time in which one request more than `limit` arrived.
fn tightest(server: &Server, limit: usize) -> Duration {
    server
        .requests()
        .windows(limit + 1)
        .map(|window| window[limit].arrived - window[0].arrived)
        .min()
        .unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn workers_started_together_import_once_and_request_each_url_once() {
    let (fleet, server) = (Fleet::new(), Server::healthy());
    let urls = server.urls(600);

    let workers = [&urls[..], &urls, &urls, &[]].map(|urls| fleet.start(urls, ""));

    for (worker, _machine) in workers {
        let stderr = worker.wait().exits(0).stderr;
        assert!(!stderr.contains("urls.txt") && !stderr.contains(Postgres::PASSWORD), "{stderr}");
    }
    assert_eq!((server.count(), HashSet::<_>::from_iter(server.paths()).len()), (600, 600));
    assert_eq!((fleet.count("items WHERE pass = joined"), fleet.count("history")), (600, 600));
    fleet.assert_accepted(600);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_late_joiner_gets_work_and_inherits_that_of_one_that_leaves() {
    let (fleet, server) = (Fleet::new(), slow(millis(300)));
    let (first, _home) = fleet.start(&server.urls(24), "--max-in-flight 1");
    server.wait_for(1);
    let (second, _home) = fleet.start(&[], "");
    wait_until("both were at work", || server.peak_in_flight() > 1);

    first.stop(Signal::TERM).exits(143);

    assert_eq!(fleet.count("records WHERE state = 'cancelled'"), 0);
    second.wait().exits(0);
    fleet.assert_accepted(24);
    assert!(server.count() <= 25);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_killed_workers_requests_are_taken_over_but_its_write_is_not_repeated() {
    let server =
        Server::start(|request| if request.visit == 1 { Reply::hang() } else { Reply::page(request) });
    let fleet = Fleet::new();
    let rows = [json!({"url": server.url("/read")}), json!({"url": server.url("/write"), "method": "POST"})];
    let (doomed, _home) = fleet.start(&rows.map(|row| row.to_string()), "");
    server.wait_for(2);
    let (heir, _home) = fleet.start(&[], "");

    let killed = doomed.stop(Signal::KILL).ended;

    heir.wait().exits(1);
    assert_eq!((server.visits("/read"), server.visits("/write")), (2, 1));
    let taken_over = server.requests()[2].arrived - killed;
    println!("taken over after {taken_over:?}");
    assert!(taken_over < Duration::from_secs(15));
    let records = fleet.machine(&[]).records();
    assert_has(&records[0], json!({"state": "success"}));
    assert_has(&records[1], json!({"state": "needs_review", "reason": "unknown_outcome"}));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_frozen_worker_wakes_to_send_nothing_and_replace_nothing() {
    let server = Server::start(|request| Reply::text(format!("visit {}", request.visit)).after(millis(300)));
    let fleet = Fleet::new();
    let (frozen, _home) = fleet.start(&server.urls(40), "--rate 10/s");
    server.wait_for(10);
    let (heir, _home) = fleet.start(&[], "");

    frozen.signal(Signal::STOP);
    let froze = Instant::now();
    heir.wait().exits(0);
    let (requests, documents) = (server.requests(), fleet.assert_accepted(40));
    frozen.signal(Signal::CONT);
    frozen.wait().exits(0);

    let taken_over = requests.iter().find(|request| request.visit == 2).unwrap().arrived - froze;
    println!("taken over after {taken_over:?}");
    assert!(taken_over < Duration::from_secs(15));
    assert_eq!(server.count(), requests.len());
    assert!(tightest(&server, 10) >= millis(800));
    for (before, after) in documents.iter().zip(fleet.assert_accepted(40)) {
        assert_eq!(before["document"], after["document"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn workers_go_on_after_a_restart_of_the_database() {
    let (mut fleet, server) = (Fleet::new(), slow(millis(15)));
    let workers = [(); 3].map(|()| fleet.start(&server.urls(300), "--rate 48/s --concurrency 2"));
    server.wait_for(100);

    fleet.cluster.stop();
    thread::sleep(Duration::from_secs(3));
    fleet.cluster.restart();

    for (worker, _machine) in workers {
        worker.wait().exits(0);
    }
    fleet.assert_accepted(300);
    assert_eq!((server.count(), fleet.count("history")), (300, 300));
    assert!(server.peak_in_flight() <= 2 && tightest(&server, 48) >= millis(900));
}

/// Relays to a port, but hangs up in place of the answer to every third commit. Returns its own port.
fn lose_answers(port: u16, commits: Arc<AtomicUsize>) -> u16 {
    const COMMIT: &[u8] = b"C\0\0\0\x0bCOMMIT\0";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    let relay = move |mut from: TcpStream, mut to: TcpStream, commits: Arc<AtomicUsize>| {
        to.set_nodelay(true).unwrap();
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let is_commit = buffer[..length].windows(COMMIT.len()).any(|bytes| bytes == COMMIT);
            let is_lost = is_commit && commits.fetch_add(1, Ordering::Relaxed) % 3 == 2;
            if is_lost || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { return };
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (from, to, commits) =
                    (from.try_clone().unwrap(), to.try_clone().unwrap(), commits.clone());
                thread::spawn(move || relay(from, to, commits));
            }
        }
    });
    own_port
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_answer_is_lost_counts_once() {
    let (fleet, server, commits) = (Fleet::new(), Server::healthy(), Arc::new(AtomicUsize::new(0)));
    let mut url = url::Url::parse(&fleet.url).unwrap();
    url.set_port(Some(lose_answers(url.port().unwrap(), commits.clone()))).unwrap();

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
fn every_command_works_on_a_named_job() {
    let (fleet, server) = (Fleet::new(), Server::healthy());
    let gone = Server::always(Reply::status(404));
    let rows = [json!({"url": server.url("/a"), "id": "a", "claims": ["c"]}).to_string(), gone.url("/b")];
    let machine = fleet.machine(&rows);
    let run = |line: &str, code| {
        let finished = machine.forbear(format!("{line} --name shop")).exits(code);
        assert!(!format!("{}{}", finished.text(), finished.stderr).contains(Postgres::PASSWORD), "{line}");
        finished
    };

    run("run urls.txt --dry-run", 0);
    run("status", 2);
    run("run urls.txt", 1).says("--name shop");
    machine.write_lines("urls.txt", &rows[..1]);
    run("run urls.txt", 0);
    run("check --expect nowhere", 1);
    run("check --expect /a", 0);
    run("retry --state success", 0);
    run("refresh", 0);
    run("explain a", 0);
    run(&format!("explain {}", server.url("/a")), 0);
    run("status --max-stale 1ms", 0);

    assert_all_have(&run("export", 0).json_lines(), 1, json!({"id": "a", "state": "success"}));
    assert!(run("limits", 0).text().contains(server.origin()));
    assert_eq!(server.visits("/a"), 3);
    machine.forbear("status").exits(2);
    sandbox().forbear("status --name shop").exits(2).says("--name");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_list_cannot_take_an_id_from_one_that_the_worker_lacks() {
    let (fleet, server) = (Fleet::new(), Server::healthy());
    let [first, second] = ["/a", "/b"].map(|path| json!({"id": "1", "url": server.url(path)}).to_string());
    fleet.machine(&[first]).forbear("run urls.txt").exits(0);
    let other = fleet.machine(&[]);
    other.write_lines("b.jsonl", [second]);

    other.forbear("run b.jsonl").exits(2).says("urls.txt");

    assert_eq!((fleet.count("records WHERE url LIKE '%/a'"), server.visits("/b")), (1, 0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_in_two_machines_lists_outlives_its_removal_from_either() {
    let (fleet, server) = (Fleet::new(), Server::healthy());
    let (a, b) = (fleet.machine(&[]), fleet.machine(&[]));
    let items_after = |machine: &Sandbox, list: &str, paths: &[&str]| {
        machine.write_lines(list, paths.iter().map(|path| server.url(path)));
        machine.forbear(format!("run {list}")).exits(0);
        fleet.count("records")
    };

    assert_eq!(items_after(&a, "a.txt", &["/x", "/y"]), 2);
    assert_eq!(items_after(&b, "b.txt", &["/x", "/z"]), 3);
    assert_eq!(items_after(&b, "b.txt", &["/z"]), 3);
    assert_eq!(items_after(&b, "b.txt", &["/x", "/z"]), 3);
    assert_eq!(items_after(&a, "a.txt", &["/y"]), 2);
    assert_eq!(items_after(&b, "b.txt", &["/x", "/z"]), 3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_old_copy_does_not_undo_an_edit_that_was_cut_off() {
    let (fleet, server) = (Fleet::new(), Server::healthy());
    let (old, edited) = (fleet.machine(&server.urls(2)), fleet.machine(&server.urls(4)));
    old.forbear("run urls.txt").exits(0);
    edited.forbear("run urls.txt").exits(0);
    let cut_off = "UPDATE forbear_job_default.inputs SET fingerprint = '', complete = FALSE";
    fleet.cluster.query(&fleet.url, cut_off);

    old.forbear("run").says("`forbear run urls.txt`");

    assert_eq!((fleet.count("records"), fleet.count("inputs WHERE complete")), (4, 0));
    edited.forbear("run").exits(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_worker_that_never_gets_to_read_says_so_and_each_counts_its_own_requests() {
    let (fleet, server) = (Fleet::new(), Server::healthy());
    let home = fleet.machine(&server.urls(3));
    home.forbear("run urls.txt").exits(0);
    let mut reader = home.start("run -");
    reader.feed(&server.url("/streamed"));
    wait_until("the streamed row was fetched", || fleet.count("records WHERE state = 'success'") == 4);
    let other = fleet.machine(&[]);
    other.write_lines("b.txt", [server.url("/b")]);

    other.forbear("run b.txt --deadline 1s").exits(2).says("waits").says("did not take in b.txt");
    other.forbear("run --deadline 1s").says("this run sent 0");

    // Its page and robots.txt.
    reader.stop(Signal::TERM).says("this run sent 2");
}

/// Relays to a port until `is_frozen`, and then keeps every connection open and silent. Returns its own port.
fn freezable(port: u16, is_frozen: Arc<AtomicBool>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    let relay = move |mut from: TcpStream, mut to: TcpStream| {
        to.set_nodelay(true).unwrap();
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if !is_frozen.load(Ordering::Relaxed) && to.write_all(&buffer[..length]).is_err() {
                break;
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
    own_port
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_frozen_database_holds_up_neither_a_signal_nor_status() {
    let (fleet, server, is_frozen) = (Fleet::new(), Server::healthy(), Arc::new(AtomicBool::new(false)));
    let mut url = url::Url::parse(&fleet.url).unwrap();
    url.set_port(Some(freezable(url.port().unwrap(), is_frozen.clone()))).unwrap();
    let home = with_urls(server.urls(500)).env("FORBEAR_JOB", url.as_str());
    let worker = home.start("run urls.txt --rate 10/s");
    server.wait_for(3);

    is_frozen.store(true, Ordering::Relaxed);

    let status = home.start("status");
    worker.stop(Signal::TERM).exits(2).says("does not answer");
    status.wait().exits(2).says("does not answer");
}

#[test]
fn a_mistyped_address_is_refused_and_not_quoted() {
    let server = Server::healthy();
    for value in ["postgres:/u:hunter@127.0.0.1/db", "host=127.0.0.1 password=hunter"] {
        for (variable, line) in [("FORBEAR_JOB", "status"), ("FORBEAR_LEDGER", "run urls.txt")] {
            let machine = with_urls(server.urls(1)).env(variable, value);
            let refused = machine.forbear(line).exits(2).says("postgres://");
            assert!(!refused.stderr.contains("hunter"), "{}", refused.stderr);
        }
    }
}
