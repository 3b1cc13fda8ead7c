//! A ledger for one process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use forbear_core::round::{self, Answer, Round};
use forbear_core::scope::ScopeState;

use super::Ledger;
use crate::clock::Clock;
use crate::error::Result;

#[derive(Debug)]
pub struct MemoryLedger {
    clock: Clock,
    states: Mutex<HashMap<Arc<str>, ScopeState>>,
}

impl MemoryLedger {
    pub fn new(clock: Clock) -> MemoryLedger {
        MemoryLedger { clock, states: Mutex::default() }
    }
}

#[async_trait]
impl Ledger for MemoryLedger {
    async fn settle(&self, round: Round) -> Result<Answer> {
        let mut all = self.states.lock().unwrap_or_else(PoisonError::into_inner);
        let names = || round.visits.iter().map(|visit| visit.scope.clone());
        let mut states: Vec<_> = names().map(|name| all.remove(&name).unwrap_or_default()).collect();
        let answer = round::settle(&round, &mut states, self.clock.now());
        all.extend(names().zip(states));
        Ok(answer)
    }
}
