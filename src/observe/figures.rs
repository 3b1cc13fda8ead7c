//! The figures of a job and of each scope, worked out from what its runs have recorded.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use forbear_core::health::{AlertKind, Gauge, Health, Pace, Stall, WaitReason, Watch};
use forbear_core::{State, Time};
use serde::{Deserialize, Serialize};

use super::Point;
use crate::model::{ItemCount, Timestamp};

/// The name under which the whole job is recorded, beside its scopes.
pub const WHOLE_JOB: &str = "";
/// How long a reading may be overdue before its run is taken for dead.
const OVERDUE: Duration = Duration::from_secs(30);

/// With more scopes at work than this, the process may be slower than any one of them.
const CROWD: usize = 32;

/// What adds up over runs and workers.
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

/// How one run last saw a scope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScopeReading {
    pub at: Time,
    /// When the run will look again at the latest. `None` once it has no more work there.
    pub next_at: Option<Time>,
    pub health: Health,
    pub stall: Option<Stall>,
    pub gauge: Gauge,
    /// Of late while there is work, and then over the whole run.
    pub accepted_per_second: f64,
    pub completed_per_second: f64,
    pub oldest_queued: Option<Time>,
    /// Of the whole job only.
    pub troubles: Vec<AlertKind>,
}

/// What a run has to record of a scope.
#[derive(Clone, Debug)]
pub struct Observation {
    pub scope: Arc<str>,
    /// Since its last observation.
    pub counts: Counts,
    pub accepted_at: Option<Time>,
    pub reading: ScopeReading,
    pub points: Vec<Point>,
}

/// What a job holds of a scope.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub scope: String,
    pub counts: Counts,
    pub accepted_at: Option<Time>,
    /// Of the last run that worked it, and of those beside that one.
    pub readings: Vec<ScopeReading>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    #[serde(flatten)]
    pub counts: Counts,
    pub throttled_share: Option<f64>,
    pub retries_per_item: Option<f64>,
    pub accepted_per_second: f64,
    /// Items that this run or the next is to take up.
    pub queued: u64,
    pub oldest_queued_ms: Option<u64>,
    pub last_accepted_at: Option<Timestamp>,
    pub eta_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScopeFigures {
    pub scope: String,
    pub health: Health,
    pub stall: Option<Stall>,
    #[serde(flatten)]
    pub figures: Figures,
    pub pace: Option<Pace>,
    pub held_until: Option<Timestamp>,
    pub breaker: Breaker,
    pub waiting: Option<Waiting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Breaker {
    Closed,
    /// Only probes go, one at a time.
    Open,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Waiting {
    #[serde(rename = "for")]
    pub awaits: WaitReason,
    pub until: Option<Timestamp>,
    /// The scope that has no room, if that is another.
    pub scope: Option<Arc<str>>,
}

/// The figures of the job, and those of its scopes with the ones that matter most first.
pub fn figures(observed: &[Observed], tallies: &[ItemCount], now: Time) -> (Figures, Vec<ScopeFigures>) {
    let mut queues = HashMap::<&str, u64>::new();
    for tally in tallies.iter().filter(|tally| tally.outcome.state.resumes()) {
        let scopes = tally.lane.split_whitespace().chain([WHOLE_JOB]);
        scopes.for_each(|scope| *queues.entry(scope).or_default() += tally.items);
    }
    let queued = |scope: &str| queues.get(scope).copied().unwrap_or_default();
    let mut scopes: Vec<_> =
        observed.iter().map(|observed| ScopeFigures::new(observed, queued(&observed.scope), now)).collect();
    let whole = scopes.iter().position(|scope| scope.scope == WHOLE_JOB);
    let mut job = whole.map(|position| scopes.remove(position).figures).unwrap_or_default();
    scopes.sort_by_key(|scope| {
        let Figures { eta_ms, queued, counts, .. } = scope.figures;
        Reverse((scope.health, eta_ms, queued, counts.attempts))
    });
    let each = || scopes.iter().map(|scope| &scope.figures);
    job.queued = queued(WHOLE_JOB);
    job.counts.waited_ms = each().map(|scope| scope.counts.waited_ms).fold(0, u64::saturating_add);
    job.oldest_queued_ms = each().filter_map(|scope| scope.oldest_queued_ms).max();
    // The job ends with its slowest scope, and no sooner than the longest hold.
    let holds = scopes.iter().filter(|scope| scope.figures.queued > 0).filter_map(|scope| scope.held_until);
    let least =
        each().filter_map(|scope| scope.eta_ms).chain(holds.map(|end| millis(end.0.since(now)))).max();
    let is_pending = tallies.iter().any(|tally| tally.outcome.state == State::Pending);
    let is_crowded = each().filter(|scope| scope.queued > 0).count() > CROWD;
    job.eta_ms = job
        .eta_ms
        .filter(|_| is_crowded || job.queued == 0)
        .max(least.filter(|least| *least > 0))
        .filter(|_| is_pending || job.queued == 0);
    (job, scopes)
}

impl ScopeFigures {
    fn new(
        Observed { scope, counts, accepted_at, readings }: &Observed,
        queued: u64,
        now: Time,
    ) -> ScopeFigures {
        let is_live = |reading: &&ScopeReading| reading.next_at.is_some_and(|next| now < next + OVERDUE);
        let live: Vec<_> = readings.iter().filter(is_live).collect();
        let unseen = ScopeReading::default();
        let last = readings.iter().max_by_key(|reading| reading.at).unwrap_or(&unseen);
        let worst = live.iter().copied().max_by_key(|reading| (reading.health, reading.at)).unwrap_or(last);
        let is_abandoned = live.is_empty() && last.next_at.is_some() && queued > 0;
        let rate = |rate: fn(&ScopeReading) -> f64| -> f64 {
            match live[..] {
                [] if is_abandoned => 0.0,
                [] => readings.iter().map(rate).sum(),
                _ => live.iter().map(|reading| rate(reading) * Watch::fading(now.since(reading.at))).sum(),
            }
        };
        let gauge = &worst.gauge;
        let wait = gauge
            .wait
            .as_ref()
            .filter(|wait| !live.is_empty() && (wait.until > now || !wait.awaits.is_hold()));
        let waited_since =
            wait.filter(|wait| wait.scope.is_none()).map(|wait| wait.until.min(now).since(worst.at));
        let oldest = readings.iter().filter_map(|reading| reading.oldest_queued).min().filter(|_| queued > 0);
        // A rate that fades during a hold says nothing of the time after it.
        let completing = live.iter().map(|reading| reading.completed_per_second).sum();
        let eta = gauge.eta(now, queued, completing).filter(|_| queued == 0 || !live.is_empty());
        let ratio = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
        ScopeFigures {
            scope: scope.clone(),
            health: if is_abandoned { Health::Stalled } else { worst.health },
            stall: if is_abandoned { Some(Stall::Abandoned) } else { worst.stall },
            figures: Figures {
                counts: Counts { waited_ms: counts.waited_ms + waited_since.map_or(0, millis), ..*counts },
                throttled_share: ratio(counts.throttled, counts.attempts),
                retries_per_item: ratio(counts.retries, counts.completed),
                accepted_per_second: rate(|reading| reading.accepted_per_second),
                queued,
                oldest_queued_ms: oldest.map(|oldest| millis(now.since(oldest))),
                last_accepted_at: accepted_at.map(Timestamp),
                eta_ms: eta.map(millis),
            },
            pace: gauge.pace,
            held_until: gauge.held_until(now).map(Timestamp),
            breaker: if gauge.is_breaker_open { Breaker::Open } else { Breaker::Closed },
            waiting: wait.map(|wait| Waiting {
                awaits: wait.awaits,
                until: (wait.until > now).then_some(Timestamp(wait.until)),
                scope: wait.scope.clone(),
            }),
        }
    }
}

pub(super) fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}
