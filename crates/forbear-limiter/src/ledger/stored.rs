//! What the ledgers in databases have in common.

use std::time::Duration;

use forbear_core::Time;
use forbear_core::scope::ScopeState;

/// A shorter hold is over before a machine that has lost power is back.
const DURABLE_HOLD: Duration = Duration::from_secs(10);

/// The end of each hold that is worth a sync to disk.
pub fn long_holds(states: &[ScopeState], now: Time) -> Vec<Option<Time>> {
    states.iter().map(|state| state.held_until(now + DURABLE_HOLD)).collect()
}

pub fn held(mut state: ScopeState, until: Time) -> ScopeState {
    state.hold(until);
    state
}
