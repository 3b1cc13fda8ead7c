//! Where limits are shared. A ledger applies each round atomically, on its own clock.

mod admin;
mod clerk;
#[cfg(test)]
mod conformance;
mod location;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod shared;
mod sqlite;
mod stored;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use forbear_common::error::Result;
use forbear_core::round::{Round, RoundReply};

pub use self::admin::LedgerAdmin;
pub use self::clerk::SqliteLedgerHandle;
pub use self::location::{LedgerLocation, LedgerSetting, NO_LEDGER, is_path};
pub use self::memory::MemoryLedger;
#[cfg(feature = "postgres")]
pub use self::postgres::{PostgresLedger, PostgresLedgerHandle};
pub use self::shared::SharedLedger;

#[async_trait]
pub trait Ledger: Send + Sync {
    async fn apply(&self, round: Round) -> Result<RoundReply>;

    /// Says that the run is ending, so that no round waits long for another process.
    fn begin_shutdown(&self) {}
}
