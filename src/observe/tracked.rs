//! One scope between two reviews, and what a review makes of it.

use std::sync::Arc;
use std::time::Duration;

use forbear_core::health::{Gauge, Queue, Sample, Watch};
use forbear_core::{Reason, State, Time};

use super::figures::millis;
use super::observer::{TICK, whole_second};
use super::{Counts, Observation, Point, ScopeReading};
use crate::model::{HistoryEntry, Hold};

/// What has happened since the last review.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Activity {
    pub counts: Counts,
    misses: u64,
    setbacks: u64,
    accepted_at: Option<Time>,
    /// Whether the last request, if there was one, was redirected.
    redirected: Option<bool>,
    pub is_fed: bool,
}

impl Activity {
    pub fn attempted(&mut self, attempt: &HistoryEntry, is_retry: bool) {
        use Reason::*;
        let is_setback = matches!(attempt.reason, Some(ServerError | Timeout | Connection | Truncated));
        let is_throttled = attempt.reason == Some(Throttled);
        // Our own cutting off is no failure of the scope's.
        let has_failed = attempt.reason.is_some_and(|reason| reason != Deadline);
        self.counts.attempts += 1;
        self.counts.retries += u64::from(is_retry);
        self.counts.throttled += u64::from(is_throttled);
        self.counts.failed += u64::from(has_failed && !is_throttled);
        self.misses += u64::from(has_failed);
        self.setbacks += u64::from(is_setback || is_throttled);
        self.redirected = Some(attempt.http_status.is_some_and(|status| status / 100 == 3));
    }

    pub fn ended(&mut self, now: Time, state: State) {
        self.counts.completed += u64::from(!state.resumes());
        self.misses += u64::from(state == State::ContentInvalid);
        if state == State::Success {
            self.counts.accepted += 1;
            self.accepted_at = Some(now);
        }
    }

    fn add(&mut self, more: &Activity) {
        self.counts += more.counts;
        self.misses += more.misses;
        self.setbacks += more.setbacks;
        self.accepted_at = self.accepted_at.max(more.accepted_at);
        self.redirected = more.redirected.or(self.redirected);
        self.is_fed |= more.is_fed;
    }
}

pub(super) struct Tracked {
    pub name: Arc<str>,
    pub lanes: Vec<usize>,
    pub activity: Activity,
    pub watch: Watch,
    /// Its place on the agenda.
    pub next_at: Option<Time>,
    pub queue: Queue,
    began: Time,
    reviewed: Time,
    totals: Counts,
    /// The end of the last hold that was stated, and of the one that the last review found.
    stated_until: Time,
    held_until: Time,
}

impl Tracked {
    pub fn new(name: Arc<str>, now: Time, queued_since: Time) -> Tracked {
        Tracked {
            name,
            lanes: Vec::new(),
            activity: Activity::default(),
            watch: Watch::new(now, queued_since),
            next_at: None,
            queue: Queue::default(),
            began: now,
            reviewed: now,
            totals: Counts::default(),
            stated_until: Time::EPOCH,
            held_until: Time::EPOCH,
        }
    }

    /// Counts a hold and says so, unless it only lengthens one.
    pub fn held(&mut self, hold: &Hold) -> bool {
        let is_new = hold.stated >= std::mem::replace(&mut self.stated_until, hold.until);
        self.activity.counts.holds += u64::from(is_new);
        is_new
    }

    /// Takes in what has happened in one of its lanes, whose queue has gone from `old` to `new`.
    pub fn absorb(&mut self, activity: &Activity, old: Queue, new: Queue) {
        self.activity.add(activity);
        self.queue.items = self.queue.items - old.items + new.items;
        self.queue.queued = self.queue.queued - old.queued + new.queued;
    }

    pub fn review(&mut self, now: Time, gauge: Gauge, deadline: Option<Time>, is_last: bool) -> Observation {
        let Activity { mut counts, misses, setbacks, accepted_at, redirected, is_fed } = self.activity;
        self.activity = Activity { redirected, ..Activity::default() };
        counts.waited_ms = millis(gauge.waited).saturating_sub(self.totals.waited_ms);
        self.totals += counts;
        let Counts { accepted, completed, .. } = counts;
        let (queue, is_away) = (self.queue, redirected == Some(true));
        let sample = Sample { gauge, queue, accepted, completed, misses, setbacks, is_fed, is_away };
        self.watch.sample(now, &sample, deadline);
        self.next_at = self.watch.next_sample(&sample).filter(|_| !is_last);

        let mean = |count| count as f64 / now.since(self.began).max(Duration::from_millis(1)).as_secs_f64();
        let (accepted_per_second, completed_per_second) = match self.next_at {
            Some(_) => (self.watch.accepted_per_second(), self.watch.completed_per_second()),
            None => (mean(self.totals.accepted), mean(self.totals.completed)),
        };
        let points = self.points(now, counts, &sample.gauge);
        let reading = ScopeReading {
            at: now,
            next_at: self.next_at,
            health: self.watch.health(),
            stall: self.watch.stall(),
            gauge: sample.gauge,
            accepted_per_second,
            completed_per_second,
            oldest_queued: self.watch.oldest_queued(),
            troubles: Vec::new(),
        };
        Observation { scope: self.name.clone(), counts, accepted_at, reading, points }
    }

    /// The time since the last review: a long hold by itself, and then the traffic.
    fn points(&mut self, now: Time, counts: Counts, gauge: &Gauge) -> Vec<Point> {
        let (from, to) = (std::mem::replace(&mut self.reviewed, now), now);
        let held_until = std::mem::replace(&mut self.held_until, gauge.held_until(now).unwrap_or_default());
        let pace = gauge.pace.map(|pace| pace.per_second);
        let quiet = |at, to: Time, is_held| Point {
            at,
            span: to.since(at),
            accepted: 0,
            throttled: 0,
            failed: 0,
            pace,
            is_held,
        };
        let Counts { accepted, throttled, failed, .. } = counts;
        let has_traffic = accepted + throttled + failed > 0;
        let hold_ends = whole_second(held_until.min(if has_traffic { to - TICK } else { to })).max(from);
        let is_held = self.held_until > now || counts.holds > 0;
        let traffic = Point { accepted, throttled, failed, ..quiet(hold_ends, to, is_held) };
        let hold = Some(quiet(from, hold_ends, true)).filter(|hold| !hold.span.is_zero());
        hold.into_iter().chain((has_traffic || traffic.span >= TICK / 2).then_some(traffic)).collect()
    }
}
