//! A review: about once a second, the observer turns what has changed into observations and alerts.

use std::collections::BTreeSet;
use std::sync::Arc;

use forbear_core::health::AlertKind::{self, DeadlineOutOfReach, RequiredItemExhausted};
use forbear_core::health::{AlertStatus, Gauge, QueueSize};
use forbear_core::{Outcome, Reason, Time};

use super::alert::Alert;
use super::observer::{LaneCount, Observer};
use super::records::Observation;
use super::timeline::{TICK, floor_to_tick};
use crate::model::LaneName;

/// Bounds the writes to the store. A review of more scopes than this delays the next one in proportion.
const MAX_SCOPES_PER_TICK: usize = 500;
/// Rows that arrive faster than this are a list being piped in, which no queue is expected to keep up with.
const MAX_STREAM_ROWS_PER_SECOND: f64 = 5000.0;

/// What a review needs to know of the run.
pub trait LiveState {
    fn gauge(&self, now: Time, scope: &str) -> Gauge;
    /// Whether this run has anything left to do in a lane.
    fn has_work(&self, lane: &LaneName) -> bool;
}

/// How the run has ended.
#[derive(Clone, Copy, Debug)]
pub struct RunEnd {
    pub stop: Option<Outcome>,
    /// Whether the exhaustion alert can be resolved, because no required item is exhausted or unfinished.
    pub is_fixed: bool,
}

#[derive(Debug, Default)]
pub struct Review {
    pub observations: Vec<Observation>,
    pub alerts: Vec<Alert>,
}

impl Observer {
    /// Begins a review, and returns the lanes whose items the caller must count for it.
    pub fn begin_review(&mut self, now: Time, is_last: bool) -> Vec<LaneName> {
        let horizon = if is_last { Time::NEVER } else { now };
        let due: Vec<_> = self.schedule.range(..=(horizon, usize::MAX)).map(|(_, scope)| *scope).collect();
        for scope in due {
            for lane in self.scopes[scope].lanes.clone() {
                self.mark_changed(now, lane);
            }
        }
        self.due = None;
        self.changed.iter().map(|&lane| self.lanes[lane].name.clone()).collect()
    }

    pub fn is_open(&self, kind: AlertKind) -> bool {
        self.alerts.of_job().contains(&kind)
    }

    /// Ends a review, with a count for each lane that [`Observer::begin_review`] named.
    pub fn review(
        &mut self,
        now: Time,
        counts: Vec<LaneCount>,
        run: &impl LiveState,
        end: Option<RunEnd>,
    ) -> Review {
        let lanes: Vec<_> = self.changed.drain(..counts.len()).zip(counts).collect();
        let exhausted = (lanes.iter())
            .filter(|(id, count)| self.lanes[*id].has_exhausted && count.exhausted > 0)
            .filter_map(|(id, _)| self.lanes[*id].scopes.first().copied())
            .collect();
        let was_stopped = end.is_some_and(|end| end.stop.is_some());
        let scopes = self.collect_activity(now, lanes, |lane| was_stopped || run.has_work(lane));
        let ticks = scopes.len().div_ceil(MAX_SCOPES_PER_TICK).max(1);
        self.no_review_before = floor_to_tick(now) + TICK * ticks as u32;

        let mut review = Review::default();
        // Scopes whose alerts change in the same way share one alert.
        let mut changes = Vec::<((AlertKind, AlertStatus), Vec<Arc<str>>)>::new();
        for id in scopes {
            let observation = self.review_scope(now, id, run, end.is_some());
            let Observation { scope, counts, reading, .. } = &observation;
            if let Some(change) = self.alerts.on_scope(scope, reading.health, counts.accepted > 0) {
                match changes.iter_mut().find(|(known, _)| *known == change) {
                    Some((_, scopes)) => scopes.push(scope.clone()),
                    None => changes.push((change, vec![scope.clone()])),
                }
            }
            review.observations.push(observation);
        }
        for ((kind, status), scopes) in changes {
            review.alerts.push(Alert::new(now, kind, status, scopes));
        }
        review.alerts.extend(self.exhaustion_alert(now, exhausted, end));
        review.alerts.extend(self.deadline_alert(now, end));

        if !self.lanes.is_empty() || !review.alerts.is_empty() {
            let mut whole = self.job.review(now, Gauge::default(), None, end.is_some());
            whole.reading.next_at = whole.reading.next_at.and(self.schedule.last().map(|(at, _)| *at));
            whole.reading.troubles = self.alerts.of_job();
            review.observations.push(whole);
        }
        review
    }

    /// Moves the activity of lanes to their scopes, and returns those scopes.
    fn collect_activity(
        &mut self,
        now: Time,
        lanes: Vec<(usize, LaneCount)>,
        has_work: impl Fn(&LaneName) -> bool,
    ) -> BTreeSet<usize> {
        let gained =
            lanes.iter().map(|(id, count)| count.queue.items.saturating_sub(self.lanes[*id].queue.items));
        let elapsed = now.since(self.no_review_before - TICK).max(TICK);
        let is_bulk = gained.sum::<u64>() as f64 > MAX_STREAM_ROWS_PER_SECOND * elapsed.as_secs_f64();
        let mut scopes = BTreeSet::new();
        for (id, count) in lanes {
            let lane = &mut self.lanes[id];
            let mut activity = std::mem::take(&mut lane.activity);
            activity.is_fed &= !is_bulk;
            // Items that this run is not going to fetch do not count as its queue.
            let is_ours = lane.deferred.is_some() || has_work(&lane.name);
            let queue = QueueSize { queued: if is_ours { count.queue.queued } else { 0 }, ..count.queue };
            let before = std::mem::replace(&mut lane.queue, queue);
            for &scope in &lane.scopes {
                self.scopes[scope].add_lane_activity(&activity, before, queue);
            }
            self.job.add_lane_activity(&activity, before, queue);
            scopes.extend(&lane.scopes);
            lane.is_changed = false;
            // The lane may have been counted before its exhausted item was stored, so it is counted again.
            if lane.has_exhausted && activity.counts.completed > 0 {
                self.mark_changed(now, id);
            }
        }
        scopes
    }

    fn review_scope(&mut self, now: Time, id: usize, run: &impl LiveState, is_last: bool) -> Observation {
        let scope = &mut self.scopes[id];
        let mut gauge = run.gauge(now, &scope.name);
        let lanes = || scope.lanes.iter().map(|&lane| &self.lanes[lane]);
        if lanes().all(|lane| lane.is_stopped || !run.has_work(&lane.name)) {
            gauge.stopped = lanes().find_map(|lane| lane.deferred).or(gauge.stopped);
        }
        if let Some(at) = scope.next_at {
            self.schedule.remove(&(at, id));
        }
        let observation = scope.review(now, gauge, self.deadline, is_last);
        self.schedule.extend(scope.next_at.map(|at| (at, id)));
        if scope.tracker.is_late() {
            self.late.insert(id);
        } else {
            self.late.remove(&id);
        }
        observation
    }

    fn exhaustion_alert(&mut self, now: Time, scopes: Vec<usize>, end: Option<RunEnd>) -> Option<Alert> {
        let is_present = !scopes.is_empty();
        if !is_present && !end.is_some_and(|end| end.is_fixed) {
            return None;
        }
        let status = self.alerts.on_job(RequiredItemExhausted, is_present)?;
        Some(Alert::new(now, RequiredItemExhausted, status, self.scope_names(&scopes)))
    }

    fn deadline_alert(&mut self, now: Time, end: Option<RunEnd>) -> Option<Alert> {
        let stop = end.and_then(|end| end.stop);
        let is_missed =
            stop.is_some_and(|stop| stop.reason == Some(Reason::Deadline)) && self.job.queue.queued > 0;
        let is_late = is_missed || !self.late.is_empty();
        // An alert that an earlier run fired is resolved only once this run has reached its end.
        let may_resolve = stop.is_none() && (end.is_some() || self.alerts.has_fired(DeadlineOutOfReach));
        if !is_late && !may_resolve {
            return None;
        }
        let status = self.alerts.on_job(DeadlineOutOfReach, is_late)?;
        Some(Alert::new(now, DeadlineOutOfReach, status, self.scope_names(&self.late)))
    }

    fn scope_names<'a>(&self, ids: impl IntoIterator<Item = &'a usize>) -> Vec<Arc<str>> {
        ids.into_iter().map(|&id| self.scopes[id].name.clone()).collect()
    }
}
