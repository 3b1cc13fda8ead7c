//! Tells when an answer is too old to act on.
//!
//! A start is counted when it is granted. Were it sent much later, it would reach the server among the
//! starts that others were granted since. A delay that every answer has shifts them all, and does no harm.

use std::collections::VecDeque;
use std::time::Duration;

use forbear_core::scope::ScopeView;

const REMEMBERED: usize = 8;
const LEAST_SLACK: Duration = Duration::from_millis(10);
/// Well within the lease on a slot.
const MAX_SLACK: Duration = Duration::from_secs(1);

/// The ages at which the last few answers arrived.
#[derive(Debug, Default)]
pub struct Lateness(VecDeque<Duration>);

impl Lateness {
    /// Takes note of an answer's age, and says whether it exceeds the usual by more than `slack`.
    pub fn is_late(&mut self, age: Duration, slack: Duration) -> bool {
        let usual = self.0.iter().min().copied();
        self.0.truncate(REMEMBERED - 1);
        self.0.push_front(age);
        age > usual.map_or(MAX_SLACK, |usual| usual.saturating_add(slack))
    }
}

/// How late a start in a scope may be: the margin with which the scope counts its shortest window.
pub fn slack(scope: &ScopeView) -> Duration {
    if scope.in_flight == 0 {
        // Nothing was granted.
        return Duration::MAX;
    }
    let set = scope.rates.iter().map(|rate| rate.window);
    let declared = scope.declared.iter().filter_map(|budget| budget.window);
    let learned = scope.learned_rate.map(|_| Duration::from_secs(1));
    let shortest = set.chain(declared).chain(learned).min();
    shortest.map_or(MAX_SLACK, |window| (window / 40).clamp(LEAST_SLACK, MAX_SLACK))
}

#[cfg(test)]
mod tests {
    use forbear_testkit::millis;

    use super::*;

    #[test]
    fn a_sudden_delay_is_late_and_a_lasting_one_becomes_the_usual() {
        let mut lateness = Lateness::default();
        let mut is_late = |age| lateness.is_late(millis(age), millis(25));

        assert_eq!([80, 100, 400, 81].map(&mut is_late), [false, false, true, false]);
        assert_eq!((0..20).filter(|_| is_late(300)).count(), REMEMBERED);
    }
}
