//! What a run records in the job about each scope. The serialized field names are part of the stored format.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use forbear_core::health::{AlertKind, Gauge, Health, Stall};
use forbear_core::schedule::Bound;
use forbear_core::{Reason, Time};
use serde::{Deserialize, Serialize};

use super::timeline::Point;

/// The name under which the whole job is recorded, beside its scopes.
pub const WHOLE_JOB: &str = "";

/// The counters that add up over runs and workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Requests sent, redirect hops and robots.txt included.
    pub attempts: u64,
    pub throttled: u64,
    /// Requests that failed in any other way.
    pub failed: u64,
    pub retries: u64,
    /// Items that were accepted, or have failed for good.
    pub completed: u64,
    pub accepted: u64,
    /// Waits that the server stated.
    pub holds: u64,
    pub waited_ms: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Counts) {
        self.attempts += more.attempts;
        self.throttled += more.throttled;
        self.failed += more.failed;
        self.retries += more.retries;
        self.completed += more.completed;
        self.accepted += more.accepted;
        self.holds += more.holds;
        self.waited_ms += more.waited_ms;
    }
}

/// Each reason for which work was deferred, with each limit that kept it from waiting.
pub type Bounds = Vec<(Reason, Bound)>;

/// How one run last saw a scope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScopeReading {
    pub at: Time,
    /// When the next reading is due. `None` once the run has no more work in the scope.
    pub next_at: Option<Time>,
    pub health: Health,
    pub stall: Option<Stall>,
    pub gauge: Gauge,
    /// The recent rate while there is work, and afterwards the mean over the run.
    pub accepted_per_second: f64,
    pub completed_per_second: f64,
    pub oldest_queued: Option<Time>,
    /// The open alerts. Only the reading of the whole job has any.
    pub troubles: Vec<AlertKind>,
    /// The limits that made the run defer work. Only the reading of the whole job has any.
    pub bounds: Bounds,
}

/// What one review writes to the job for a scope.
#[derive(Clone, Debug)]
pub struct Observation {
    pub scope: Arc<str>,
    /// What was counted since the scope's last observation.
    pub counts: Counts,
    pub accepted_at: Option<Time>,
    pub reading: ScopeReading,
    pub points: Vec<Point>,
}

/// A scope's observations, added up and read back from the job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub scope: String,
    pub counts: Counts,
    pub accepted_at: Option<Time>,
    /// One from the last run that worked on the scope, and one from each worker that ran at the same time.
    pub readings: Vec<ScopeReading>,
}

/// The limits that made the last run, or any of the last workers, defer work.
pub fn bounds(observed: &[Observed]) -> Bounds {
    observed.iter().flat_map(|scope| &scope.readings).flat_map(|reading| reading.bounds.clone()).collect()
}

pub(super) fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}
