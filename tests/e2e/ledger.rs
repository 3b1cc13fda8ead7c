//! Where the ledger is, and what happens when it cannot be used.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use crate::support::*;

fn warnings(run: &Finished) -> usize {
    run.stderr.matches("warning").count()
}

/// A user whose ledger exists, as `ledger.db` in the working folder.
fn with_ledger() -> Sandbox {
    let (server, user) = (Server::healthy(), sandbox().env("FORBEAR_LEDGER", "ledger.db"));
    user.forbear(format!("get {}", server.url("/"))).exits(0);
    user
}

#[test]
fn the_first_request_creates_a_private_ledger_in_the_state_folder() {
    let (server, user) = (Server::healthy(), sandbox());
    let ledger = user.home().join(".local/state/forbear/ledger.db");
    user.forbear("limits").exits(0);
    assert_eq!(user.forbear("limits --json").exits(0).json(), json!({"ledger": ledger, "scopes": []}));
    user.forbear(format!("get {} --ledger none", server.url("/"))).exits(0);
    assert_eq!(fs::read_dir(user.home()).unwrap().count(), 0);

    user.forbear(format!("get {}", server.url("/"))).exits(0);

    for path in ledger.ancestors().take(2) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_file_which_beats_the_state_folder() {
    let place = |user: &Sandbox, flag| user.forbear(format!("limits --json {flag}")).exits(0).json();
    let ends_with =
        |limits: Value, end| assert!(limits["ledger"].as_str().unwrap().ends_with(end), "{limits}");
    let user = sandbox();
    let state = user.path("state");
    let user = user.env("XDG_STATE_HOME", state);
    ends_with(place(&user, ""), "/state/forbear/ledger.db");
    user.write("forbear.toml", "ledger = 'file.db'");
    ends_with(place(&user, ""), "/file.db");
    let user = user.env("FORBEAR_LEDGER", "variable.db");
    ends_with(place(&user, ""), "variable.db");
    ends_with(place(&user, "--ledger flag.db"), "flag.db");
}

#[test]
fn an_unusable_ledger_gives_one_warning_and_limits_for_this_process() {
    in_parallel(["text", "foreign", "newer", "corrupt", "folder", "text/ledger.db"], |ledger| {
        let (server, user) = (Server::healthy(), with_ledger());
        user.write("text", "some notes\n");
        user.sql("foreign", "CREATE TABLE notes (note)");
        user.sql("ledger.db", "PRAGMA user_version = 999");
        user.write("newer", user.read("ledger.db"));
        user.sql("ledger.db", "PRAGMA user_version = 1");
        user.write("corrupt", [&user.read("ledger.db")[..4096], &noise(1, 3 * 4096)[..]].concat());
        fs::create_dir(user.path("folder")).unwrap();
        user.write_lines("urls.txt", server.urls(5));
        let before = fs::read(user.path(ledger)).ok();

        let run = user.forbear(format!("run urls.txt --job none --rate 10/s --ledger {ledger}")).exits(0);

        assert_eq!(warnings(&run), 1, "{}", run.stderr);
        assert_paced(&server, &run, millis(100));
        assert_eq!(fs::read(user.path(ledger)).ok(), before);
    });
}

#[test]
fn a_ledger_that_is_locked_mid_run_does_not_stop_the_run() {
    let (server, user) = (Server::healthy(), with_ledger());
    user.write_lines("urls.txt", server.urls(10));
    let running = user.start("run urls.txt --rate 2/s");
    server.wait_for(1);

    let _lock = user.lock("ledger.db");

    let run = running.wait().exits(0);
    assert_eq!(warnings(&run), 1, "{}", run.stderr);
    assert_paced(&server, &run, millis(500));
    assert_has(&limits_of(&user, server.origin()), json!({"held_until": null}));
    user.forbear(format!("limits --release {}", server.origin())).exits(2);
}

#[test]
fn a_locked_ledger_does_not_delay_a_signal() {
    let (server, user) = (Server::always(Reply::hang()), with_ledger());
    let running = user.start(format!("get {}", server.url("/")));
    server.wait_for(1);
    let (_lock, sent) = (user.lock("ledger.db"), Instant::now());

    let get = running.stop(Signal::TERM).exits(143);

    assert!(get.ended - sent < PROMPTLY, "took {:?} to stop", get.ended - sent);
}

#[test]
fn a_locked_ledger_does_not_delay_a_deadline() {
    let (server, user) = (Server::healthy(), with_ledger());
    let _lock = user.lock("ledger.db");

    let run = user.forbear(format!("run {} --job none --deadline 300ms", server.url("/"))).exits(75);

    assert!(run.took() < PROMPTLY, "took {:?}", run.took());
}

#[test]
fn a_scope_cannot_be_changed_where_there_is_no_ledger() {
    for flags in ["--release shop.test", "--forget shop.test --json", "--release shop.test --ledger none"] {
        sandbox().forbear(format!("limits {flags}")).exits(2).says("no ledger");
    }
}
