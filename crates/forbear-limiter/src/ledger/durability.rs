//! Decides which rounds must reach the disk.
//!
//! A sync for every round would be too slow. A ledger in a database syncs only when a round changes a
//! long hold, because losing that would make the next process ignore a wait that the server asked for.

use std::time::Duration;

use forbear_core::Time;
use forbear_core::scope::ScopeState;

/// A shorter hold would be over before a machine that lost power had restarted.
const MIN_DURABLE_HOLD: Duration = Duration::from_secs(10);

/// For each state, the end of its hold, if that is far enough away to be worth a sync.
pub fn long_holds(states: &[ScopeState], now: Time) -> Vec<Option<Time>> {
    states.iter().map(|state| state.held_until(now + MIN_DURABLE_HOLD)).collect()
}
