//! The ledger of a process that shares its limits with no other.

use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use forbear_common::clock::Clock;
use forbear_common::error::Result;
use forbear_core::round::{Round, RoundReply};

use super::Ledger;
use super::scope_map::ScopeMap;

#[derive(Debug)]
pub struct MemoryLedger {
    clock: Clock,
    pub(super) scopes: Mutex<ScopeMap>,
}

impl MemoryLedger {
    pub fn new(clock: Clock) -> MemoryLedger {
        MemoryLedger { clock, scopes: Mutex::default() }
    }
}

#[async_trait]
impl Ledger for MemoryLedger {
    async fn apply(&self, round: Round) -> Result<RoundReply> {
        Ok(self.scopes.lock().unwrap_or_else(PoisonError::into_inner).apply(&round, self.clock.now()))
    }
}
