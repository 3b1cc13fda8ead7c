//! Where limits are shared. A ledger applies each round atomically, on its own clock.

mod memory;

use async_trait::async_trait;
use forbear_core::round::{Answer, Round};

pub use self::memory::MemoryLedger;
use crate::error::Result;

#[async_trait]
pub trait Ledger: Send + Sync {
    async fn settle(&self, round: Round) -> Result<Answer>;
}
