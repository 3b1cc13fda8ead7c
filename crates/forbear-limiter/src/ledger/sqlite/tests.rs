//! Tests of what only a ledger in a file does.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use forbear_common::clock::system_time;
use rusqlite::Connection;
use tempfile::TempDir;

use super::file::LedgerFile;
use super::{BROKEN_RETRY_DELAY, Ledger, SqliteLedger, SqliteLedgerHandle};
use crate::ledger::conformance::{HOUR, TestProcess, hourly, scope};

/// A ledger that panics if it warns.
pub fn open_strict(path: &Path) -> Arc<dyn Ledger> {
    Arc::new(SqliteLedger::new(path.to_owned(), |cause| panic!("{cause:#}")).unwrap())
}

fn open_with_warnings(path: &Path) -> (Arc<dyn Ledger>, mpsc::Receiver<String>) {
    let (sender, warnings) = mpsc::channel();
    let warn = move |cause| sender.send(format!("{cause:#}")).unwrap();
    (Arc::new(SqliteLedger::new(path.to_owned(), warn).unwrap()), warnings)
}

/// A new ledger, and another program's connection to it.
fn new_ledger() -> (TempDir, PathBuf, Connection) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.db");
    LedgerFile::open(&path).unwrap();
    let other_program = Connection::open(&path).unwrap();
    (folder, path, other_program)
}

fn count_holds(path: &Path) -> usize {
    let scopes = LedgerFile::open(path).unwrap().scopes().unwrap();
    scopes.iter().filter(|(_, state)| state.held_until(system_time()).is_some()).count()
}

#[tokio::test]
async fn a_row_that_does_not_parse_is_new_but_for_its_hold() {
    let (_folder, path, other_program) = new_ledger();
    let later = (system_time() + HOUR).micros();
    let held = format!(r#"{{"held_until": {later}, "members": "of another version"}}"#);
    let insert = "INSERT INTO scopes VALUES ('torn', ?1, '{\"he'), ('odd', ?1, '7'), ('held', ?1, ?2)";
    other_program.execute(insert, (later, held)).unwrap();

    for (name, starts) in [("torn", true), ("odd", true), ("held", false)] {
        assert_eq!(
            TestProcess::new(open_strict(&path), &[scope(name)]).poll().await.is_some(),
            starts,
            "{name}"
        );
    }
}

#[tokio::test]
async fn expired_rows_are_pruned() {
    let (_folder, path, other_program) = new_ledger();
    other_program.execute("INSERT INTO scopes VALUES ('old', 1, '{}')", []).unwrap();

    TestProcess::new(open_strict(&path), &[scope("new")]).run(None).await;

    assert_eq!(
        other_program.query_one("SELECT name FROM scopes", [], |row| row.get(0)),
        Ok("new".to_owned())
    );
}

#[tokio::test]
async fn a_long_log_is_emptied() {
    let (folder, path, other_program) = new_ledger();
    other_program
        .execute("INSERT INTO scopes VALUES ('large', 1 << 62, hex(zeroblob(1000000)))", [])
        .unwrap();

    TestProcess::new(open_strict(&path), &[scope("a")]).run(None).await;

    assert!(fs::metadata(folder.path().join("ledger.db-wal")).unwrap().len() < 100_000);
}

#[tokio::test]
async fn frequent_calls_run_inline_but_do_not_wait_out_a_lock() {
    let (_folder, path, other_program) = new_ledger();
    let (handle, caller) = (SqliteLedgerHandle::start(path).unwrap(), thread::current().id());
    let write = |file: &mut LedgerFile| file.extend_holds(&[]).map(|()| thread::current().id());
    let began = Instant::now();
    while handle.call(write).await.unwrap() != caller {
        assert!(began.elapsed() < Duration::from_secs(60), "every call is handed over");
    }

    other_program.execute_batch("BEGIN IMMEDIATE").unwrap();
    handle.begin_shutdown();
    assert_eq!(handle.try_call(write).await.unwrap(), None);
}

#[tokio::test]
async fn when_the_file_breaks_limits_go_on_from_what_was_last_seen() {
    let (_folder, path, other_program) = new_ledger();
    let (ledger, warnings) = open_with_warnings(&path);
    TestProcess::new(ledger.clone(), &[hourly("a")]).run(None).await;

    other_program.execute_batch("DROP TABLE scopes").unwrap();

    assert!(TestProcess::new(ledger.clone(), &[hourly("a")]).poll().await.is_none());
    assert!(TestProcess::new(ledger, &[hourly("b")]).poll().await.is_some());
    assert_eq!(warnings.try_iter().count(), 1);
}

#[tokio::test]
async fn holds_that_began_while_the_file_was_locked_reach_it_afterwards() {
    let (_folder, path, other_program) = new_ledger();
    let (ledger, warnings) = open_with_warnings(&path);
    other_program.execute_batch("BEGIN IMMEDIATE").unwrap();
    TestProcess::new(ledger.clone(), &[scope("a")]).run(Some(HOUR)).await;
    assert!(warnings.try_recv().unwrap().contains("locked"));
    assert_eq!(count_holds(&path), 0);

    drop(other_program);

    let unlocked = Instant::now();
    while count_holds(&path) == 0 {
        assert!(unlocked.elapsed() < Duration::from_secs(10), "the hold never reached the file");
        TestProcess::new(ledger.clone(), &[hourly("b")]).poll().await;
    }
}

#[tokio::test]
async fn a_broken_file_is_tried_again_later_and_gets_the_holds_stated_meanwhile() {
    let (_folder, path, other_program) = new_ledger();
    let (ledger, warnings) = open_with_warnings(&path);
    other_program.execute_batch("ALTER TABLE scopes RENAME TO away").unwrap();
    TestProcess::new(ledger.clone(), &[scope("a")]).run(Some(HOUR)).await;
    other_program.execute_batch("ALTER TABLE away RENAME TO scopes").unwrap();
    TestProcess::new(ledger.clone(), &[scope("b")]).run(None).await;
    assert_eq!(count_holds(&path), 0);

    tokio::time::pause();
    tokio::time::advance(BROKEN_RETRY_DELAY).await;
    tokio::time::resume();
    TestProcess::new(ledger, &[scope("c")]).run(None).await;

    assert_eq!((count_holds(&path), warnings.try_iter().count()), (1, 1));
}
