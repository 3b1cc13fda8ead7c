//! A connection that keeps no state on the server between transactions.
//!
//! A pooler in transaction mode gives each transaction any of its server connections, and then passes that
//! on to another client. So every setting, lock and prepared statement must end with its transaction,
//! unless [`Session::is_direct`] shows that there is no pooler.

use std::fmt::Display;
use std::time::Duration;

use postgres::{Client, SimpleQueryMessage};

use super::schema::SCHEMA;
use crate::error::{Error, Result};

/// The time limits that the server applies to each transaction. Zero means no limit.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    pub statement: Duration,
    /// Ends the session of a frozen process, and so frees its locks.
    pub idle_in_transaction: Duration,
}

/// After an error it may be inside a transaction, and must be dropped.
pub struct Session {
    /// Use it only inside a transaction that began with [`Session::begin`].
    pub client: Client,
    /// The name that the login gave.
    application_name: String,
    settings: Vec<(&'static str, String)>,
}

impl Session {
    pub(super) fn new(client: Client, application_name: String, timeouts: Timeouts) -> Session {
        let mut session = Session { client, application_name, settings: Vec::new() };
        session.set("search_path", SCHEMA);
        session.set("statement_timeout", timeouts.statement.as_millis());
        session.set("idle_in_transaction_session_timeout", timeouts.idle_in_transaction.as_millis());
        session
    }

    /// Whether our own login started the server's process, so that no other client will get it.
    ///
    /// A pooler logs in by itself, and passes on a client's parameters with `SET` or not at all. Their
    /// source is then not `client`. Two are checked, since a pooler may be told to log in with our name.
    pub fn is_direct(&mut self) -> Result<bool> {
        let sql = "SELECT setting FROM pg_settings
            WHERE name IN ('application_name', 'client_encoding') AND source = 'client' ORDER BY name";
        let messages = self.client.simple_query(sql)?;
        let values = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok()?,
            _ => None,
        });
        Ok(values.eq([self.application_name.as_str(), "UTF8"]))
    }

    /// Gives every later transaction a setting. `value` is SQL.
    pub fn set(&mut self, name: &'static str, value: impl Display) {
        self.settings.retain(|(known, _)| *known != name);
        self.settings.push((name, value.to_string()));
    }

    /// The statements that begin a transaction. The caller may add its own, to share their round trip.
    pub fn begin(&self, isolation: &str) -> String {
        let settings = self.settings.iter().map(|(name, value)| format!("SET LOCAL {name} = {value};"));
        format!("BEGIN ISOLATION LEVEL {isolation};{}", settings.collect::<String>())
    }

    /// Runs `work` in a transaction. Its result must hold no row, since a row keeps its statement prepared.
    pub fn transact<T>(&mut self, work: impl FnOnce(&mut Client) -> Result<T>) -> Result<T> {
        // The driver may lose the words of an error that comes just before the connection closes.
        self.client.batch_execute(&self.begin("READ COMMITTED")).map_err(|error| {
            match error.is_closed() {
                true => Error::caused("it refused a transaction, as a pooler in statement mode does", error),
                false => error.into(),
            }
        })?;
        let value = work(&mut self.client)?;
        self.client.batch_execute("COMMIT")?;
        Ok(value)
    }
}
