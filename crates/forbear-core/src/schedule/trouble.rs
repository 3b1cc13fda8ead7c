//! How long a scope has been failing in this run, and whether the fault is the scope's.

use std::time::Duration;

use crate::Time;

/// One URL that fails is that URL's problem. This many in a row are the scope's.
const URLS_IN_A_ROW: u32 = 5;
/// A scope that has never worked gets less benefit of the doubt, and less patience.
const URLS_IN_A_ROW_UNPROVEN: u32 = 3;
const PATIENCE_UNPROVEN: Duration = Duration::from_secs(60);
/// Stated waits that do not count against the patience.
const EXCUSED_WAITS: u32 = 2;
/// At a slow pace the patience can pass between two requests, and two failures prove little.
const FAILURES_TO_GIVE_UP: u32 = 3;

/// The failures since a scope's last success.
#[derive(Debug)]
pub(super) struct Trouble {
    /// When they began, moved on by the excused waits.
    since: Time,
    failures: u32,
    urls: u32,
    waits: u32,
    held_until: Time,
    probed: bool,
}

/// The patience that applies to a scope.
pub(super) fn patience(set: Duration, proven: bool) -> Duration {
    if proven { set } else { set.min(PATIENCE_UNPROVEN) }
}

impl Trouble {
    pub fn new(now: Time) -> Trouble {
        Trouble { since: now, failures: 0, urls: 0, waits: 0, held_until: now, probed: false }
    }

    /// Counts a failure. `first` is false for a URL that has failed before.
    pub fn count(&mut self, now: Time, first: bool, probe: bool, wait: Option<Duration>) {
        self.failures += 1;
        self.urls += u32::from(first);
        self.probed |= probe;
        let Some(until) = wait.map(|wait| now + wait) else { return };
        // Requests that were in flight together bring back the same wait, not one each.
        self.waits += u32::from(now >= self.held_until);
        if self.waits <= EXCUSED_WAITS {
            self.since = self.since + until.since(self.held_until.max(now));
        }
        self.held_until = self.held_until.max(until);
    }

    pub fn is_scope_down(&self, proven: bool) -> bool {
        self.urls >= if proven { URLS_IN_A_ROW } else { URLS_IN_A_ROW_UNPROVEN }
    }

    /// The soonest that the scope could be tried again.
    pub fn next_chance(&self, now: Time) -> Time {
        self.held_until.max(now)
    }

    /// What is left of `patience` at the next chance, or `None` once it is time to give up.
    pub fn patience_left(&self, now: Time, patience: Duration) -> Option<Duration> {
        let left = (self.since + patience).since(self.next_chance(now));
        (!left.is_zero() || !(self.probed || self.failures >= FAILURES_TO_GIVE_UP)).then_some(left)
    }
}
