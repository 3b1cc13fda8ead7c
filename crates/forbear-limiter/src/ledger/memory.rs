//! A ledger for one process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use forbear_common::clock::Clock;
use forbear_common::error::Result;
use forbear_core::Time;
use forbear_core::round::{self, Round, RoundReply};
use forbear_core::scope::ScopeState;

use super::Ledger;

#[derive(Debug)]
pub struct MemoryLedger {
    clock: Clock,
    states: Mutex<States>,
}

impl MemoryLedger {
    pub fn new(clock: Clock) -> MemoryLedger {
        MemoryLedger { clock, states: Mutex::default() }
    }
}

#[async_trait]
impl Ledger for MemoryLedger {
    async fn apply(&self, round: Round) -> Result<RoundReply> {
        Ok(self.states.lock().unwrap_or_else(PoisonError::into_inner).settle(&round, self.clock.now()))
    }
}

#[derive(Debug, Default)]
pub(super) struct States(HashMap<Arc<str>, ScopeState>);

impl States {
    pub fn settle(&mut self, round: &Round, now: Time) -> RoundReply {
        let mut states: Vec<_> =
            round.updates.iter().map(|visit| self.0.remove(&visit.scope).unwrap_or_default()).collect();
        let answer = round::apply(round, &mut states, now);
        self.keep(round, states);
        answer
    }

    /// Takes the states in which a round has left its scopes.
    pub fn keep(&mut self, round: &Round, states: Vec<ScopeState>) {
        self.0.extend(round.updates.iter().map(|visit| visit.scope.clone()).zip(states));
    }

    /// The scopes that are held, and until when.
    pub fn holds(&self, now: Time) -> Vec<(Arc<str>, Time)> {
        self.0.iter().filter_map(|(name, state)| Some((name.clone(), state.held_until(now)?))).collect()
    }
}
