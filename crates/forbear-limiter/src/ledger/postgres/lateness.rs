//! Decides whether a reply from the database is too old to act on.
//!
//! A start is counted when it is granted. If it were sent much later, it would reach the server together
//! with the starts that others were granted since. A delay that all replies share does no harm.

use std::collections::VecDeque;
use std::time::Duration;

use forbear_core::scope::ScopeView;

/// The baseline is the lowest age among this many recent replies.
const REMEMBERED_REPLIES: usize = 8;
/// A scope counts each rate window as longer by this fraction, within the two bounds below.
const WINDOW_MARGIN_DIVISOR: u32 = 40;
const MIN_ALLOWED_DELAY: Duration = Duration::from_millis(10);
/// This is also well within the lease on a slot.
const MAX_ALLOWED_DELAY: Duration = Duration::from_secs(1);

/// How old the last few replies were when they arrived.
#[derive(Debug, Default)]
pub struct ReplyAges(VecDeque<Duration>);

impl ReplyAges {
    /// Records a reply's age, and returns whether it exceeds the baseline by more than `allowed_delay`.
    pub fn is_late(&mut self, age: Duration, allowed_delay: Duration) -> bool {
        let baseline = self.0.iter().min().copied();
        self.0.truncate(REMEMBERED_REPLIES - 1);
        self.0.push_front(age);
        age > baseline.map_or(MAX_ALLOWED_DELAY, |baseline| baseline.saturating_add(allowed_delay))
    }
}

/// How late a start in a scope may be. It is the margin that the scope adds to its shortest window.
pub fn allowed_delay(scope: &ScopeView) -> Duration {
    if scope.in_flight == 0 {
        // Nothing was granted.
        return Duration::MAX;
    }
    let set = scope.rates.iter().map(|rate| rate.window);
    let declared = scope.declared.iter().filter_map(|budget| budget.window);
    // A learned rate is in requests a second.
    let learned = scope.learned_rate.map(|_| Duration::from_secs(1));
    let Some(shortest) = set.chain(declared).chain(learned).min() else { return MAX_ALLOWED_DELAY };
    (shortest / WINDOW_MARGIN_DIVISOR).clamp(MIN_ALLOWED_DELAY, MAX_ALLOWED_DELAY)
}

#[cfg(test)]
mod tests {
    use forbear_testkit::millis;

    use super::*;

    #[test]
    fn a_sudden_delay_is_late_and_a_lasting_one_becomes_the_baseline() {
        let mut ages = ReplyAges::default();
        let mut is_late = |age| ages.is_late(millis(age), millis(25));

        assert_eq!([80, 100, 400, 81].map(&mut is_late), [false, false, true, false]);
        assert_eq!((0..20).filter(|_| is_late(300)).count(), REMEMBERED_REPLIES);
    }
}
