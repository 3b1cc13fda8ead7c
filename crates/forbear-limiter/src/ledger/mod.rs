//! Ledgers, in which processes share the state of each scope.
//!
//! [`LedgerLocation::open`] gives the ledger in memory, in a SQLite file or in PostgreSQL. All three apply
//! the same function, [`forbear_core::round::apply`], and differ only in how they lock and store.

mod admin;
#[cfg(test)]
mod conformance;
mod durability;
mod location;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod scope_map;
mod sqlite;

use async_trait::async_trait;
use forbear_common::error::{Error, Result};
use forbear_core::round::{Round, RoundReply};

pub use self::admin::LedgerAdmin;
pub use self::location::{LedgerLocation, LedgerSetting, NO_LEDGER, is_ledger_path};
pub use self::memory::MemoryLedger;

#[async_trait]
pub trait Ledger: Send + Sync {
    /// Applies a round atomically, on the ledger's own clock.
    async fn apply(&self, round: Round) -> Result<RoundReply>;

    /// Tells the ledger that the process is ending, so that no round waits long for a lock or a server.
    fn begin_shutdown(&self) {}
}

/// A callback for a ledger's only warning. It is `None` once it has been called.
type WarnOnce = Option<Box<dyn FnOnce(Error) + Send>>;
