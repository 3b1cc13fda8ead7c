//! The ledger's tables: a row for each scope, and a transaction of two round trips for each round.
//!
//! Every call blocks. After an error the session may be inside a transaction, and must be dropped.

use std::time::{Duration, Instant};

use forbear_common::db::postgres::{Address, Tables, Timeouts, connect};
use forbear_common::error::{Context, Result, bail};
use forbear_core::Time;
use forbear_core::scope::ScopeState;
use postgres::{Client, SimpleQueryMessage};

use crate::ledger::stored;

const TABLES: Tables<'_> = Tables { noun: "ledger", migrations: &[include_str!("001_ledger.sql")] };

/// A frozen process loses its locks well before those that wait for them lose their slots.
const TIMEOUTS: Timeouts =
    Timeouts { statement: Duration::from_secs(10), idle_in_transaction: Duration::from_secs(1) };
/// A transaction gets its timeouts once more for each so many scopes. A crawl's last round has thousands.
const SCOPES_IN_A_TIMEOUT: usize = 1000;
const BETWEEN_PRUNINGS: Duration = Duration::from_secs(3600);
const MAX_PRUNED_AT_ONCE: u32 = 10_000;

pub struct Session {
    client: Client,
    next_pruning: Instant,
}

/// What a transaction has done.
pub struct Committed<T> {
    pub value: T,
    pub states: Vec<ScopeState>,
    /// The time that it went by, on the database's clock.
    pub now: Time,
    /// No later than that time, on our own clock.
    pub decided: Instant,
}

impl Session {
    /// Connects, and creates the tables if need be.
    pub fn open(address: &Address) -> Result<Session> {
        let mut client = connect(address, TIMEOUTS)?;
        TABLES.migrate(&mut client)?;
        // A process that freezes while a long answer is on its way is not idle, but stops acknowledging.
        client.batch_execute("SET synchronous_commit = off; SET tcp_user_timeout = '3s'")?;
        Ok(Session { client, next_pruning: Instant::now() })
    }

    /// Every scope that has not expired, by name, and the database's time. It creates nothing.
    pub fn survey(address: &Address) -> Result<(Vec<(String, ScopeState)>, Time)> {
        let mut client = connect(address, TIMEOUTS)?;
        let now: i64 =
            client.query_one("SELECT (extract(epoch FROM now()) * 1000000)::bigint", &[])?.try_get(0)?;
        let mut scopes = Vec::new();
        if TABLES.version(&mut client)? > 0 {
            for row in
                client.query("SELECT name, state FROM scopes WHERE expires > $1 ORDER BY name", &[&now])?
            {
                scopes.push((row.try_get(0)?, ScopeState::from_json(row.try_get::<_, &str>(1)?.as_bytes())));
            }
        }
        Ok((scopes, Time::from_micros(now)))
    }

    /// Applies `work` to the states of the scopes, which it gets in the order of `names`.
    pub fn transact<T>(
        &mut self,
        names: &[&str],
        work: impl FnOnce(&mut [ScopeState], Time) -> T,
    ) -> Result<Committed<T>> {
        let (mut states, now, decided) = self.lock(names)?;
        let before = stored::long_holds(&states, now);
        let value = work(&mut states, now);
        self.commit(names, &states, stored::long_holds(&states, now) != before)?;
        Ok(Committed { value, states, now, decided })
    }

    /// The clock is read under the locks, so that a scope's rounds are in the order of their times.
    fn lock(&mut self, names: &[&str]) -> Result<(Vec<ScopeState>, Time, Instant)> {
        // With one order for all, no two processes wait for each other.
        let mut order: Vec<_> = (0..names.len()).collect();
        order.sort_by_key(|&position| names[position]);
        let allowance = match u32::try_from(names.len() / SCOPES_IN_A_TIMEOUT) {
            Ok(more @ 1..) => format!(
                "SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = {};",
                (TIMEOUTS.statement * (more + 1)).as_millis(),
                (TIMEOUTS.idle_in_transaction * (more + 1)).as_millis(),
            ),
            _ => String::new(),
        };
        let sql = format!(
            "BEGIN; {allowance} SELECT lock_scopes({});
             SELECT ledger_micros(now()), ledger_micros(clock_timestamp())",
            array(order.iter().map(|&position| names[position])),
        );
        let sent = Instant::now();
        let messages = self.client.simple_query(&sql)?;
        let mut rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        });
        let mut states = vec![ScopeState::default(); names.len()];
        for (position, row) in order.into_iter().zip(&mut rows) {
            states[position] = ScopeState::from_json(row.try_get(0)?.unwrap_or_default().as_bytes());
        }
        let clock = rows.next();
        let time = |column: usize| clock?.try_get(column).ok()??.parse().ok().map(Time::from_micros);
        let (Some(began), Some(now)) = (time(0), time(1)) else { bail!("it did not tell the time") };
        let waited_for_locks = now.since(began).min(sent.elapsed());
        Ok((states, now, sent + waited_for_locks))
    }

    fn commit(&mut self, names: &[&str], states: &[ScopeState], is_durable: bool) -> Result<()> {
        let json: Result<Vec<_>, _> = states.iter().map(serde_json::to_string).collect();
        Ok(self.client.batch_execute(&format!(
            "SELECT save_scopes({}, {}::bigint[], {}); {} COMMIT",
            array(names),
            array(states.iter().map(|state| state.expires().micros().to_string())),
            array(json.context(|| "the state of a scope cannot be written")?),
            if is_durable { "SET LOCAL synchronous_commit = on;" } else { "" },
        ))?)
    }

    /// Drops expired scopes, if that is due.
    pub fn prune(&mut self) -> Result<()> {
        if Instant::now() < self.next_pruning {
            return Ok(());
        }
        self.next_pruning = Instant::now() + BETWEEN_PRUNINGS;
        Ok(self.client.batch_execute(&format!(
            "DELETE FROM scopes WHERE digest IN (
                 SELECT digest FROM scopes WHERE expires <= (SELECT ledger_micros(now()))
                 LIMIT {MAX_PRUNED_AT_ONCE} FOR UPDATE SKIP LOCKED)"
        ))?)
    }
}

/// An SQL literal. Statements that share a round trip cannot have parameters.
fn array(texts: impl IntoIterator<Item: AsRef<str>>) -> String {
    // An `E` string means the same whatever `standard_conforming_strings` is.
    let quoted = |text: &str| format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"));
    let texts: Vec<_> = texts.into_iter().map(|text| quoted(text.as_ref())).collect();
    format!("ARRAY[{}]::text[]", texts.join(","))
}
