//! The ledger's file: a row for each scope, and a transaction for each round.
//!
//! Every call blocks, and fails as busy if another process keeps the lock for more than a moment.

use std::collections::HashMap;
use std::fs::{self, DirBuilder};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use forbear_common::clock::system_time;
use forbear_common::db::sqlite::{self, FileFormat, beside};
use forbear_common::error::{Context, Result};
use forbear_core::Time;
use forbear_core::round::{self, Round, RoundReply};
use forbear_core::scope::ScopeState;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior};

use crate::ledger::durability::long_holds;
use crate::ledger::scope_map::SavedState;

const FORMAT: FileFormat<'_> = FileFormat {
    noun: "ledger",
    // "frbl"
    application_id: 0x6672_626c,
    migrations: &[include_str!("001_ledger.sql")],
};

/// About as long as a round keeps the lock. SQLite's own sleeps are ten to a thousand times that.
const BUSY_PAUSE: Duration = Duration::from_micros(100);
/// Bounds how long a call blocks on a locked file, since it may be running on an async caller's thread.
const MAX_BUSY_TRIES: i32 = 300;
/// Spreads the cost of pruning and of checking the log's size over many rounds.
const ROUNDS_BETWEEN_PRUNINGS: u64 = 256;
/// Bounds how long one pruning keeps the lock.
const MAX_PRUNED_AT_ONCE: u32 = 1000;
/// A row's expiry is rounded up to this, so that most rounds need not write its index too.
const EXPIRY_STEP_MICROS: i64 = 60_000_000;
/// The write-ahead log is emptied past this size. That stops every process for a sync, so it must be rare.
const MAX_LOG_BYTES: u64 = 16 << 20;
/// A new process empties a smaller log, because each process that starts alone has to read all of it.
const MAX_LOG_BYTES_AT_START: u64 = 1 << 20;

#[derive(Debug)]
pub struct LedgerFile {
    connection: Connection,
    log_path: PathBuf,
    rounds: u64,
    /// The count of rounds at which the next pruning is due.
    next_pruning: u64,
    needs_sync: bool,
    /// The states that the last round saved. Parsing one again would take longer than the round itself.
    last_saved: HashMap<Arc<str>, (Arc<str>, ScopeState)>,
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
            tries < MAX_BUSY_TRIES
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
            log_path: beside(&path, "-wal"),
            rounds: 0,
            next_pruning: 1,
            needs_sync: false,
            last_saved: HashMap::new(),
        })
    }

    /// Applies a round. Returns the reply and the new states of the round's scopes.
    pub fn apply(&mut self, round: &Round) -> Result<(RoundReply, Vec<SavedState>)> {
        let mut last_saved = std::mem::take(&mut self.last_saved);
        let (reply, states, saved, extends_hold) = self.transact(|db, now| {
            let states =
                round.updates.iter().map(|update| load(db, &update.scope, last_saved.remove(&update.scope)));
            let mut states = states.collect::<Result<Vec<_>>>()?;
            let before = long_holds(&states, now);
            let reply = round::apply(round, &mut states, now);
            let saved = round.updates.iter().zip(&states).map(|(update, state)| {
                save(db, &update.scope, state).map(|json| SavedState::new(state, json, now))
            });
            let (saved, extends_hold) =
                (saved.collect::<Result<Vec<_>>>()?, long_holds(&states, now) != before);
            Ok((reply, states, saved, extends_hold))
        })?;

        self.rounds += 1;
        self.needs_sync |= extends_hold;
        let names = round.updates.iter().map(|update| update.scope.clone());
        self.last_saved = names.zip(saved.iter().map(|saved| saved.json.clone()).zip(states)).collect();
        Ok((reply, saved))
    }

    /// Makes each scope's hold last at least until the time given.
    pub fn extend_holds(&mut self, holds: &[(Arc<str>, Time)]) -> Result<()> {
        self.needs_sync |= !holds.is_empty();
        self.transact(|db, _| {
            for (name, until) in holds {
                let mut state = load(db, name, None)?;
                state.hold(*until);
                save(db, name, &state)?;
            }
            Ok(())
        })
    }

    pub fn change(&mut self, name: &str, change: impl FnOnce(&mut ScopeState, Time)) -> Result<()> {
        self.transact(|db, now| {
            let mut state = load(db, name, None)?;
            change(&mut state, now);
            save(db, name, &state).map(drop)
        })
    }

    /// Every scope that has not expired, sorted by name.
    pub fn scopes(&self) -> Result<Vec<(String, ScopeState)>> {
        let mut select =
            self.connection.prepare("SELECT state, name FROM scopes WHERE expires > ?1 ORDER BY name")?;
        let rows = select.query_map([system_time().micros()], |row| Ok((row.get(1)?, read_state(row)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn needs_maintenance(&self) -> bool {
        self.needs_sync || self.rounds >= self.next_pruning
    }

    /// Syncs, prunes and empties the log, as far as each is due. Rounds leave this slow work for later,
    /// so that it never delays a request between its grant and its start.
    pub fn maintain(&mut self) -> Result<()> {
        if std::mem::take(&mut self.needs_sync) {
            self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
        }
        if self.rounds < self.next_pruning {
            return Ok(());
        }
        let max_bytes =
            if self.rounds < ROUNDS_BETWEEN_PRUNINGS { MAX_LOG_BYTES_AT_START } else { MAX_LOG_BYTES };
        self.next_pruning = self.rounds + ROUNDS_BETWEEN_PRUNINGS;
        self.transact(|db, now| {
            let prune =
                "DELETE FROM scopes WHERE rowid IN (SELECT rowid FROM scopes WHERE expires <= ?1 LIMIT ?2)";
            Ok(db.prepare_cached(prune)?.execute((now.micros(), MAX_PRUNED_AT_ONCE))?)
        })?;
        if fs::metadata(&self.log_path).is_ok_and(|log| log.len() > max_bytes) {
            // PASSIVE copies most of the log while other processes go on writing, but never catches up
            // with them. TRUNCATE stops them for the rest.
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

/// Only the user may read the file and its folder, because scope names show which hosts they visit.
fn create(path: &Path) -> io::Result<()> {
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    path.parent().map_or(Ok(()), |folder| folders.recursive(true).create(folder))?;
    sqlite::private_file(path).map(drop)
}

/// `known` is a state with its JSON. It serves if no other process has changed the scope since.
fn load(db: &Connection, name: &str, known: Option<(Arc<str>, ScopeState)>) -> Result<ScopeState> {
    let mut select = db.prepare_cached("SELECT state FROM scopes WHERE name = ?1")?;
    let read = |row: &Row<'_>| match known {
        Some((json, state)) if row.get_ref(0)?.as_bytes() == Ok(json.as_bytes()) => Ok(state),
        _ => read_state(row),
    };
    Ok(select.query_row([name], read).optional()?.unwrap_or_default())
}

/// Returns the JSON that it has stored.
fn save(db: &Connection, name: &str, state: &ScopeState) -> Result<Arc<str>> {
    let json = state.to_json().context(|| format!("the state of {name} cannot be written"))?;
    let expires = (state.expires().micros() / EXPIRY_STEP_MICROS + 1).saturating_mul(EXPIRY_STEP_MICROS);
    let row = (name, expires, &json);
    if db.prepare_cached("UPDATE scopes SET state = ?3 WHERE name = ?1 AND expires = ?2")?.execute(row)? == 0
    {
        db.prepare_cached(
            "INSERT INTO scopes (name, expires, state) VALUES (?1, ?2, ?3)
             ON CONFLICT (name) DO UPDATE SET expires = excluded.expires, state = excluded.state",
        )?
        .execute(row)?;
    }
    Ok(json.into())
}

fn read_state(row: &Row<'_>) -> rusqlite::Result<ScopeState> {
    Ok(ScopeState::from_json(row.get_ref(0)?.as_bytes().unwrap_or_default()))
}
