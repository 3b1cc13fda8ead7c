//! A scope's state as a database keeps it.

use std::time::Duration;

use forbear_core::Time;
use forbear_core::scope::ScopeState;
use serde_json::{Value, json};

/// A shorter hold is over before a machine that has lost power is back.
const DURABLE_HOLD: Duration = Duration::from_secs(10);

/// A state that does not parse, as one from another version may not, starts afresh but for its hold.
pub fn parse(json: &[u8]) -> ScopeState {
    serde_json::from_slice(json).unwrap_or_else(|_| {
        held(ScopeState::default(), hold_in(&serde_json::from_slice(json).unwrap_or_default()))
    })
}

/// The end of each hold that is worth a sync to disk.
pub fn long_holds(states: &[ScopeState], now: Time) -> Vec<Option<Time>> {
    states
        .iter()
        .map(|state| state.view(now).held_until.filter(|until| *until > now + DURABLE_HOLD))
        .collect()
}

/// The one key of a stored state that every version must keep.
const HOLD: &str = "held_until";

fn hold_in(state: &Value) -> Time {
    Time::from_micros(state[HOLD].as_i64().unwrap_or(0))
}

pub fn held(state: ScopeState, until: Time) -> ScopeState {
    let mut stored = json!(state);
    stored[HOLD] = json!(hold_in(&stored).max(until));
    serde_json::from_value(stored).unwrap_or(state)
}
