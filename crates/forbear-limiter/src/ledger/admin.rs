//! Lists and changes a ledger's scopes for a person, outside any round.

use forbear_common::clock::system_time;
use forbear_common::error::Result;
use forbear_core::Time;
use forbear_core::scope::ScopeState;

use super::LedgerLocation;
#[cfg(feature = "postgres")]
use super::postgres::PostgresLedgerHandle;
use super::sqlite::SqliteLedgerHandle;

/// A ledger of either kind, opened for a person who is waiting. Its calls fail if they cannot finish soon.
pub enum LedgerAdmin {
    Sqlite(SqliteLedgerHandle),
    #[cfg(feature = "postgres")]
    Postgres(PostgresLedgerHandle),
}

impl LedgerAdmin {
    /// Returns `None` if there is no ledger or its file does not exist yet. It creates nothing.
    pub fn open(location: &LedgerLocation) -> Result<Option<LedgerAdmin>> {
        #[cfg(feature = "postgres")]
        if let LedgerLocation::Postgres(address) = location {
            return Ok(Some(LedgerAdmin::Postgres(PostgresLedgerHandle::start(address.clone())?)));
        }
        let Some(path) = location.path()?.filter(|path| path.exists()) else { return Ok(None) };
        Ok(Some(LedgerAdmin::Sqlite(SqliteLedgerHandle::start(path)?)))
    }

    /// Every scope that has not expired, sorted by name, and the time on the ledger's clock.
    pub async fn scopes(&self) -> Result<(Vec<(String, ScopeState)>, Time)> {
        match self {
            LedgerAdmin::Sqlite(handle) => handle.call(|file| Ok((file.scopes()?, system_time()))).await,
            #[cfg(feature = "postgres")]
            LedgerAdmin::Postgres(handle) => handle.scopes().await,
        }
    }

    /// Applies `change` to one scope, atomically.
    pub async fn change(&self, scope: &str, change: fn(&mut ScopeState, Time)) -> Result<()> {
        let scope = scope.to_owned();
        match self {
            LedgerAdmin::Sqlite(handle) => handle.call(move |file| file.change(&scope, change)).await,
            #[cfg(feature = "postgres")]
            LedgerAdmin::Postgres(handle) => handle.change(scope, change).await,
        }
    }
}
