//! Tracks how long a scope has been failing in this run, and whether the whole scope is at fault.

use std::time::Duration;

use super::suspicion::{Evidence, Suspicion};
use crate::Time;
use crate::round::RequestReport;

/// One failing URL says little about its scope. This many different ones in a row mean that it is down.
const FAILED_URLS_FOR_OUTAGE: u32 = 5;
/// The same, for a scope that has never served a request.
const FAILED_URLS_FOR_OUTAGE_UNPROVEN: u32 = 3;
/// The first few waits that a server states do not count against the patience.
const MAX_FREE_WAITS: u32 = 2;
/// At a slow pace the patience can pass between two requests, and two failures prove little.
const MIN_FAILURES_TO_GIVE_UP: u32 = 3;

/// The failures since a scope's last success.
#[derive(Debug)]
pub(super) struct FailureStreak {
    /// When the failures began, moved later by the length of each free wait.
    since: Time,
    failures: u32,
    pub suspicion: Suspicion,
    /// Whether a failure was about the whole scope by its nature, so that no other item need confirm it.
    pub is_about_scope: bool,
    /// How many separate waits the server has stated.
    waits: u32,
    held_until: Time,
    probed: bool,
}

impl FailureStreak {
    pub fn new(now: Time) -> FailureStreak {
        FailureStreak {
            since: now,
            failures: 0,
            suspicion: Suspicion::default(),
            is_about_scope: false,
            waits: 0,
            held_until: now,
            probed: false,
        }
    }

    /// Counts the failure that `report` describes.
    pub fn count(&mut self, now: Time, report: &RequestReport, evidence: Evidence) {
        self.failures += 1;
        self.suspicion.add(evidence);
        self.probed |= report.grant.probe;
        let Some(until) = report.wait.map(|wait| now + wait) else { return };
        // Requests that were in flight together bring back the same wait, not one each.
        self.waits += u32::from(now >= self.held_until);
        if self.waits <= MAX_FREE_WAITS {
            self.since = self.since + until.since(self.held_until.max(now));
        }
        self.held_until = self.held_until.max(until);
    }

    /// How many items must fail to show an outage.
    pub fn items_for_outage(proven: bool) -> u32 {
        if proven { FAILED_URLS_FOR_OUTAGE } else { FAILED_URLS_FOR_OUTAGE_UNPROVEN }
    }

    /// The soonest that the scope could be tried again.
    pub fn next_try(&self, now: Time) -> Time {
        self.held_until.max(now)
    }

    /// What is left of `patience` at the next try, or `None` once it is time to give up.
    pub fn patience_left(&self, now: Time, patience: Duration) -> Option<Duration> {
        let left = (self.since + patience).since(self.next_try(now));
        let has_tried_enough = self.probed || self.failures >= MIN_FAILURES_TO_GIVE_UP;
        let is_scopes_fault = self.is_about_scope || self.suspicion.is_confirmed();
        if left.is_zero() && has_tried_enough && is_scopes_fault { None } else { Some(left) }
    }
}
