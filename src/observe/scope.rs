//! What the observer keeps for one scope, and how a review turns that into an observation.

use std::sync::Arc;
use std::time::Duration;

use forbear_core::health::{Gauge, HealthSample, HealthTracker, QueueSize};
use forbear_core::{Reason, State, Time};

use super::records::{Counts, Observation, ScopeReading, millis};
use super::timeline::{Point, TICK, floor_to_tick};
use crate::model::{HistoryEntry, Hold};

/// Keeps a mean rate finite for a scope that ends in the moment it began.
const MIN_RATE_SPAN: Duration = Duration::from_millis(1);

/// What has happened in a lane or a scope since the last review.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Activity {
    pub counts: Counts,
    failures: u64,
    retryable_failures: u64,
    accepted_at: Option<Time>,
    /// Whether the last request, if there was one, was redirected.
    redirected: Option<bool>,
    /// Whether a live stream of input has added items.
    pub is_fed: bool,
}

impl Activity {
    pub fn on_attempt(&mut self, attempt: &HistoryEntry, is_retry: bool) {
        use Reason::*;
        let is_transient = matches!(attempt.reason, Some(ServerError | Timeout | Connection | Truncated));
        let is_throttled = attempt.reason == Some(Throttled);
        // A request that our own deadline cut off does not count against the scope.
        let has_failed = attempt.reason.is_some_and(|reason| reason != Deadline);
        self.counts.attempts += 1;
        self.counts.retries += u64::from(is_retry);
        self.counts.throttled += u64::from(is_throttled);
        self.counts.failed += u64::from(has_failed && !is_throttled);
        self.failures += u64::from(has_failed);
        self.retryable_failures += u64::from(is_transient || is_throttled);
        self.redirected = Some(attempt.http_status.is_some_and(|status| status / 100 == 3));
    }

    pub fn on_outcome(&mut self, now: Time, state: State) {
        self.counts.completed += u64::from(!state.resumes());
        self.failures += u64::from(state == State::ContentInvalid);
        if state == State::Success {
            self.counts.accepted += 1;
            self.accepted_at = Some(now);
        }
    }

    fn add(&mut self, more: &Activity) {
        self.counts += more.counts;
        self.failures += more.failures;
        self.retryable_failures += more.retryable_failures;
        self.accepted_at = self.accepted_at.max(more.accepted_at);
        self.redirected = more.redirected.or(self.redirected);
        self.is_fed |= more.is_fed;
    }
}

#[derive(Default)]
pub(super) struct ScopeObserver {
    pub name: Arc<str>,
    pub lanes: Vec<usize>,
    pub activity: Activity,
    pub tracker: HealthTracker,
    /// When the scope needs a review if nothing happens in it.
    pub next_at: Option<Time>,
    pub queue: QueueSize,
    began: Time,
    reviewed: Time,
    totals: Counts,
    /// The end of the last hold that the server stated.
    stated_until: Time,
    /// The end of the hold that was running at the last review.
    held_until: Time,
}

impl ScopeObserver {
    pub fn new(name: Arc<str>, now: Time, queued_since: Time) -> ScopeObserver {
        let tracker = HealthTracker::new(now, queued_since);
        ScopeObserver { name, tracker, began: now, reviewed: now, ..ScopeObserver::default() }
    }

    /// Counts a hold and returns true, unless it only extends the one before.
    pub fn on_hold(&mut self, hold: &Hold) -> bool {
        let is_new = hold.stated >= std::mem::replace(&mut self.stated_until, hold.until);
        self.activity.counts.holds += u64::from(is_new);
        is_new
    }

    /// Adds the activity of one of the scope's lanes, whose queue has gone from `old` to `new`.
    pub fn add_lane_activity(&mut self, activity: &Activity, old: QueueSize, new: QueueSize) {
        self.activity.add(activity);
        self.queue.items = self.queue.items - old.items + new.items;
        self.queue.queued = self.queue.queued - old.queued + new.queued;
    }

    pub fn review(&mut self, now: Time, gauge: Gauge, deadline: Option<Time>, is_last: bool) -> Observation {
        let activity = std::mem::take(&mut self.activity);
        self.activity.redirected = activity.redirected;
        let waited_ms = millis(gauge.waited).saturating_sub(self.totals.waited_ms);
        let counts = Counts { waited_ms, ..activity.counts };
        self.totals += counts;
        let sample = HealthSample {
            gauge,
            queue: self.queue,
            accepted: counts.accepted,
            completed: counts.completed,
            failures: activity.failures,
            retryable_failures: activity.retryable_failures,
            is_fed: activity.is_fed,
            was_redirected: activity.redirected == Some(true),
        };
        self.tracker.sample(now, &sample, deadline);
        self.next_at = self.tracker.next_sample(&sample).filter(|_| !is_last);

        let mean = |count| count as f64 / now.since(self.began).max(MIN_RATE_SPAN).as_secs_f64();
        let (accepted_per_second, completed_per_second) = match self.next_at {
            Some(_) => (self.tracker.accepted_per_second(), self.tracker.completed_per_second()),
            None => (mean(self.totals.accepted), mean(self.totals.completed)),
        };
        let points = self.points(now, counts, &sample.gauge);
        let reading = ScopeReading {
            at: now,
            next_at: self.next_at,
            health: self.tracker.health(),
            stall: self.tracker.stall(),
            gauge: sample.gauge,
            accepted_per_second,
            completed_per_second,
            oldest_queued: self.tracker.oldest_queued(),
            troubles: Vec::new(),
            bounds: Vec::new(),
        };
        Observation { scope: self.name.clone(), counts, accepted_at: activity.accepted_at, reading, points }
    }

    /// Covers the time since the last review with at most two points: a long hold, and then the traffic.
    fn points(&mut self, now: Time, counts: Counts, gauge: &Gauge) -> Vec<Point> {
        let from = std::mem::replace(&mut self.reviewed, now);
        let was_held_until =
            std::mem::replace(&mut self.held_until, gauge.held_until(now).unwrap_or_default());
        let pace = gauge.pace.map(|pace| pace.per_second);
        let Counts { accepted, throttled, failed, .. } = counts;
        let has_traffic = accepted + throttled + failed > 0;
        // Traffic gets at least the last tick.
        let at = floor_to_tick(was_held_until.min(if has_traffic { now - TICK } else { now })).max(from);

        let mut points = Vec::new();
        if at > from {
            points.push(Point { at: from, span: at.since(from), pace, is_held: true, ..Point::default() });
        }
        let span = now.since(at);
        if has_traffic || span >= TICK / 2 {
            let is_held = self.held_until > now || counts.holds > 0;
            points.push(Point { at, span, accepted, throttled, failed, pace, is_held });
        }
        points
    }
}
