//! Runs calls on the ledger's connection, on a database thread.

use std::time::Duration;

use forbear_common::db::postgres::{NO_ANSWER, PostgresAddress};
use forbear_common::db::{DbActor, DbHandle};
use forbear_common::error::{Context, Result};
use forbear_core::Time;
use forbear_core::scope::ScopeState;

use super::connection::LedgerConnection;

/// Bounds how long a person waits, beyond the login, for a server that says nothing.
const ADMIN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct PostgresLedgerHandle {
    thread: DbHandle<LedgerActor>,
    admin_timeout: Duration,
}

struct LedgerActor {
    address: PostgresAddress,
    connection: Option<LedgerConnection>,
}

impl DbActor for LedgerActor {
    fn maintain(&mut self) {
        // A failure closes the connection. A lasting fault will show in the next call.
        self.connection.take_if(|connection| connection.prune().is_err());
    }
}

impl PostgresLedgerHandle {
    /// Starts the thread. It connects at the first call, and again after any call that fails.
    pub fn start(address: PostgresAddress) -> Result<PostgresLedgerHandle> {
        let admin_timeout = address.max_login_time() + ADMIN_TIMEOUT;
        let thread = DbHandle::spawn("ledger", LedgerActor { address, connection: None })?;
        Ok(PostgresLedgerHandle { thread, admin_timeout })
    }

    /// Every scope that has not expired, sorted by name, and the database's time.
    pub async fn scopes(&self) -> Result<(Vec<(String, ScopeState)>, Time)> {
        self.with_timeout(self.thread.call(|actor| LedgerConnection::read_scopes(&actor.address))).await
    }

    pub async fn change(&self, name: String, change: fn(&mut ScopeState, Time)) -> Result<()> {
        self.with_timeout(self.call(move |connection| {
            connection.transact(&[&name], |states, now| change(&mut states[0], now)).map(drop)
        }))
        .await
    }

    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut LedgerConnection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let call = self.thread.call(|LedgerActor { address, connection }| {
            let mut open = connection.take().map_or_else(|| LedgerConnection::open(address), Ok)?;
            let value = work(&mut open)?;
            *connection = Some(open);
            Ok(value)
        });
        call.await
    }

    async fn with_timeout<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(self.admin_timeout, call).await.context(|| NO_ANSWER)?
    }
}
