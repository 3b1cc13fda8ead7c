//! Where limits are shared. A ledger applies each round atomically, on its own clock.

mod clerk;
#[cfg(test)]
mod conformance;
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
use forbear_core::round::{Answer, Round};

pub use self::clerk::Clerk;
pub use self::memory::MemoryLedger;
#[cfg(feature = "postgres")]
pub use self::postgres::{Line, PostgresLedger};
pub use self::shared::SharedLedger;

#[async_trait]
pub trait Ledger: Send + Sync {
    async fn settle(&self, round: Round) -> Result<Answer>;

    /// Says that the run is ending, so that no round waits long for another process.
    fn hurry(&self) {}
}
