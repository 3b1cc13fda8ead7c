//! The ledger's file: a row for each scope, and a transaction for each round.
//!
//! Every call blocks, and fails as busy if another process keeps the lock for more than a moment.

use std::fs::{self, DirBuilder};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use forbear_common::clock::system_time;
use forbear_common::db::sqlite::{self, Format, beside};
use forbear_common::error::{Context, Result};
use forbear_core::Time;
use forbear_core::round::{self, Round, RoundReply};
use forbear_core::scope::ScopeState;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior};

use super::stored::{held, long_holds};

const FORMAT: Format<'_> = Format {
    noun: "ledger",
    // "frbl"
    application_id: 0x6672_626c,
    migrations: &[include_str!("sql/001_ledger.sql")],
};

/// About as long as a round keeps the lock. SQLite's own sleeps are ten to a thousand times that.
const BUSY_PAUSE: Duration = Duration::from_micros(100);
const BUSY_TRIES: i32 = 300;
const ROUNDS_BETWEEN_TIDYINGS: u64 = 256;
const MAX_PRUNED_AT_ONCE: u32 = 1000;
/// The size of the write-ahead log past which it is emptied: rarely under load, since that stops
/// every process for a sync, and sooner by a newcomer, since a process that starts alone reads it all.
const LONG_LOG: u64 = 16 << 20;
const LONG_LOG_AT_START: u64 = 1 << 20;

#[derive(Debug)]
pub struct LedgerFile {
    connection: Connection,
    log: PathBuf,
    rounds: u64,
    next_tidying: u64,
    owes_sync: bool,
}

impl LedgerFile {
    /// Opens the file, after creating it and its folder if need be.
    pub fn open(path: &Path) -> Result<LedgerFile> {
        if !path.exists() {
            create(path).context(|| "it cannot be created")?;
        }
        let path = fs::canonicalize(path).context(|| "it cannot be opened")?;
        FORMAT.inspect(&path)?;
        let mut connection = sqlite::connect(&path)?;
        connection.busy_handler(Some(|tries| {
            thread::sleep(BUSY_PAUSE);
            tries < BUSY_TRIES
        }))?;
        // A checkpoint syncs, which neither a round nor the end of a short process should wait for.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        FORMAT.migrate(&mut connection)?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = NORMAL;
             PRAGMA wal_autocheckpoint = 0;",
        )?;
        Ok(LedgerFile {
            connection,
            log: beside(&path, "-wal"),
            rounds: 0,
            next_tidying: 1,
            owes_sync: false,
        })
    }

    /// Answers a round, and returns the new states of its scopes too.
    pub fn settle(&mut self, round: &Round) -> Result<(RoundReply, Vec<ScopeState>)> {
        let (answer, states, extends_hold) = self.transact(|db, now| {
            let mut states =
                round.updates.iter().map(|visit| load(db, &visit.scope)).collect::<Result<Vec<_>>>()?;
            let before = long_holds(&states, now);
            let answer = round::apply(round, &mut states, now);
            for (visit, state) in round.updates.iter().zip(&states) {
                save(db, &visit.scope, state)?;
            }
            let extends_hold = long_holds(&states, now) != before;
            Ok((answer, states, extends_hold))
        })?;
        self.rounds += 1;
        self.owes_sync |= extends_hold;
        Ok((answer, states))
    }

    /// Makes each scope's hold last at least until the time given.
    pub fn extend_holds(&mut self, holds: &[(Arc<str>, Time)]) -> Result<()> {
        self.owes_sync |= !holds.is_empty();
        self.transact(|db, _| {
            holds.iter().try_for_each(|(name, until)| save(db, name, &held(load(db, name)?, *until)))
        })
    }

    pub fn change(&mut self, name: &str, change: impl FnOnce(&mut ScopeState, Time)) -> Result<()> {
        self.transact(|db, now| {
            let mut state = load(db, name)?;
            change(&mut state, now);
            save(db, name, &state)
        })
    }

    /// Every scope that has not expired, by name.
    pub fn scopes(&self) -> Result<Vec<(String, ScopeState)>> {
        let mut select =
            self.connection.prepare("SELECT state, name FROM scopes WHERE expires > ?1 ORDER BY name")?;
        let rows = select.query_map([system_time().micros()], |row| Ok((row.get(1)?, state_in(row)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn is_untidy(&self) -> bool {
        self.owes_sync || self.rounds >= self.next_tidying
    }

    /// Does the slow work that earlier calls have put off, so that no start waits between grant and use.
    pub fn tidy(&mut self) -> Result<()> {
        if std::mem::take(&mut self.owes_sync) {
            self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
        }
        if self.rounds < self.next_tidying {
            return Ok(());
        }
        let long = if self.rounds < ROUNDS_BETWEEN_TIDYINGS { LONG_LOG_AT_START } else { LONG_LOG };
        self.next_tidying = self.rounds + ROUNDS_BETWEEN_TIDYINGS;
        self.transact(|db, now| {
            let prune =
                "DELETE FROM scopes WHERE rowid IN (SELECT rowid FROM scopes WHERE expires <= ?1 LIMIT ?2)";
            Ok(db.prepare_cached(prune)?.execute((now.micros(), MAX_PRUNED_AT_ONCE))?)
        })?;
        if fs::metadata(&self.log).is_ok_and(|log| log.len() > long) {
            // The first does the bulk while others go on. Alone, it would never catch up with them.
            self.connection
                .execute_batch("PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(TRUNCATE)")?;
        }
        Ok(())
    }

    /// The clock is read under the lock, so that all processes' rounds are in the order of their times.
    fn transact<T>(&mut self, work: impl FnOnce(&Connection, Time) -> Result<T>) -> Result<T> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = work(&transaction, system_time())?;
        transaction.commit()?;
        Ok(value)
    }
}

/// The names of scopes tell which hosts the user visits.
fn create(path: &Path) -> io::Result<()> {
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    path.parent().map_or(Ok(()), |folder| folders.recursive(true).create(folder))?;
    sqlite::private_file(path).map(drop)
}

fn load(db: &Connection, name: &str) -> Result<ScopeState> {
    let mut select = db.prepare_cached("SELECT state FROM scopes WHERE name = ?1")?;
    Ok(select.query_row([name], state_in).optional()?.unwrap_or_default())
}

fn save(db: &Connection, name: &str, state: &ScopeState) -> Result<()> {
    let json = serde_json::to_string(state).context(|| format!("the state of {name} cannot be written"))?;
    db.prepare_cached(
        "INSERT INTO scopes (name, expires, state) VALUES (?1, ?2, ?3)
         ON CONFLICT (name) DO UPDATE SET expires = excluded.expires, state = excluded.state",
    )?
    .execute((name, state.expires().micros(), json))?;
    Ok(())
}

fn state_in(row: &Row<'_>) -> rusqlite::Result<ScopeState> {
    Ok(ScopeState::from_json(row.get_ref(0)?.as_bytes().unwrap_or_default()))
}
