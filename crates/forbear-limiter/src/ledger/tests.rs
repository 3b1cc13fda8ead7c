//! What is particular to a ledger in a file.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use forbear_common::clock::system_time;
use rusqlite::Connection;
use tempfile::TempDir;

use super::conformance::{HOUR, Process, hourly, scope};
use super::sqlite::LedgerFile;
use super::{Ledger, SharedLedger, SqliteLedgerHandle};

/// A ledger that has no reason to warn.
pub fn sound(path: &Path) -> Arc<dyn Ledger> {
    Arc::new(SharedLedger::new(path.to_owned(), |why| panic!("{why:#}")).unwrap())
}

fn watched(path: &Path) -> (Arc<dyn Ledger>, mpsc::Receiver<String>) {
    let (sender, warnings) = mpsc::channel();
    let warn = move |why| sender.send(format!("{why:#}")).unwrap();
    (Arc::new(SharedLedger::new(path.to_owned(), warn).unwrap()), warnings)
}

/// A new ledger, and another program's connection to it.
fn created() -> (TempDir, PathBuf, Connection) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.db");
    LedgerFile::open(&path).unwrap();
    let outsider = Connection::open(&path).unwrap();
    (folder, path, outsider)
}

fn holds(path: &Path) -> usize {
    let scopes = LedgerFile::open(path).unwrap().scopes().unwrap();
    scopes.iter().filter(|(_, state)| state.held_until(system_time()).is_some()).count()
}

#[tokio::test]
async fn a_row_that_does_not_parse_is_new_but_for_its_hold() {
    let (_folder, path, outsider) = created();
    let later = (system_time() + HOUR).micros();
    let held = format!(r#"{{"held_until": {later}, "members": "of another version"}}"#);
    let insert = "INSERT INTO scopes VALUES ('torn', ?1, '{\"he'), ('odd', ?1, '7'), ('held', ?1, ?2)";
    outsider.execute(insert, (later, held)).unwrap();

    for (name, starts) in [("torn", true), ("odd", true), ("held", false)] {
        assert_eq!(Process::new(sound(&path), &[scope(name)]).ask().await.is_some(), starts, "{name}");
    }
}

#[tokio::test]
async fn expired_rows_are_pruned() {
    let (_folder, path, outsider) = created();
    outsider.execute("INSERT INTO scopes VALUES ('old', 1, '{}')", []).unwrap();

    Process::new(sound(&path), &[scope("new")]).run(None).await;

    assert_eq!(outsider.query_one("SELECT name FROM scopes", [], |row| row.get(0)), Ok("new".to_owned()));
}

#[tokio::test]
async fn a_long_log_is_emptied() {
    let (folder, path, outsider) = created();
    outsider.execute("INSERT INTO scopes VALUES ('large', 1 << 62, hex(zeroblob(1000000)))", []).unwrap();

    Process::new(sound(&path), &[scope("a")]).run(None).await;

    assert!(fs::metadata(folder.path().join("ledger.db-wal")).unwrap().len() < 100_000);
}

#[tokio::test]
async fn a_brisk_caller_does_its_own_calls_but_does_not_wait_out_a_lock() {
    let (_folder, path, outsider) = created();
    let (clerk, caller) = (SqliteLedgerHandle::start(path).unwrap(), thread::current().id());
    let write = |file: &mut LedgerFile| file.extend_holds(&[]).map(|()| thread::current().id());
    let began = Instant::now();
    while clerk.call(write).await.unwrap() != caller {
        assert!(began.elapsed() < Duration::from_secs(60), "every call is handed over");
    }

    outsider.execute_batch("BEGIN IMMEDIATE").unwrap();
    clerk.hurry();
    assert_eq!(clerk.try_call(write).await.unwrap(), None);
}

#[tokio::test]
async fn when_the_file_breaks_limits_go_on_from_what_was_last_seen() {
    let (_folder, path, outsider) = created();
    let (ledger, warnings) = watched(&path);
    Process::new(ledger.clone(), &[hourly("a")]).run(None).await;

    outsider.execute_batch("DROP TABLE scopes").unwrap();

    assert!(Process::new(ledger.clone(), &[hourly("a")]).ask().await.is_none());
    assert!(Process::new(ledger, &[hourly("b")]).ask().await.is_some());
    assert_eq!(warnings.try_iter().count(), 1);
}

#[tokio::test]
async fn after_a_lock_out_a_process_comes_back_with_its_holds() {
    let (_folder, path, outsider) = created();
    let (ledger, warnings) = watched(&path);
    outsider.execute_batch("BEGIN IMMEDIATE").unwrap();
    Process::new(ledger.clone(), &[scope("a")]).run(Some(HOUR)).await;
    assert!(warnings.try_recv().unwrap().contains("locked"));
    assert_eq!(holds(&path), 0);

    drop(outsider);

    let unlocked = Instant::now();
    while holds(&path) == 0 {
        assert!(unlocked.elapsed() < Duration::from_secs(10), "it never came back");
        Process::new(ledger.clone(), &[hourly("b")]).ask().await;
    }
}
