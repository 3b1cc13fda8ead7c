//! About once a second, what has changed becomes figures, health and alerts.

use std::collections::BTreeSet;
use std::sync::Arc;

use forbear_core::health::{AlertKind, Gauge, Queue, Turn};
use forbear_core::{Outcome, Reason, Time};

use super::observer::{TICK, whole_second};
use super::{Alert, LaneCount, Observation, Observer};
use crate::model::LaneName;

/// An alarm that has turned, and the scopes that it concerns.
type Turned = ((AlertKind, Turn), Vec<Arc<str>>);

/// Reviews come less often than each second where they would record more scopes than this.
const SCOPES_A_SECOND: usize = 500;
/// Rows that come faster than this are a list being piped in, which no queue is meant to keep up with.
const BULK_A_SECOND: f64 = 5000.0;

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
    /// Whether no required item is exhausted or unfinished, where an alert waits to hear that.
    pub is_mended: bool,
}

#[derive(Debug, Default)]
pub struct Review {
    pub observations: Vec<Observation>,
    pub alerts: Vec<Alert>,
}

impl Observer {
    /// Begins a review, and returns the lanes that are to be counted for it.
    pub fn begin_review(&mut self, now: Time, is_last: bool) -> Vec<LaneName> {
        let horizon = if is_last { Time::NEVER } else { now };
        let due: Vec<_> = self.agenda.range(..=(horizon, usize::MAX)).map(|(_, scope)| *scope).collect();
        for scope in due {
            self.scopes[scope].lanes.clone().into_iter().for_each(|lane| self.mark(now, lane));
        }
        self.due = None;
        self.changed.iter().map(|&lane| self.lanes[lane].name.clone()).collect()
    }

    pub fn is_open(&self, trouble: AlertKind) -> bool {
        self.alarms.open().contains(&trouble)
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
        let exhausted =
            lanes.iter().filter(|(id, count)| self.lanes[*id].has_exhausted && count.exhausted > 0);
        let exhausted: Vec<_> =
            exhausted.filter_map(|(id, _)| self.lanes[*id].scopes.first().copied()).collect();
        let scopes =
            self.absorb(now, lanes, |lane| end.is_some_and(|end| end.stop.is_some()) || run.has_work(lane));
        self.rests_until = whole_second(now) + TICK * scopes.len().div_ceil(SCOPES_A_SECOND).max(1) as u32;

        let (mut review, mut turns) = (Review::default(), Vec::<((AlertKind, Turn), Vec<_>)>::new());
        for id in scopes {
            let observation = self.review_scope(now, id, run, end.is_some());
            let Observation { scope, counts, reading, .. } = &observation;
            if let Some(turn) = self.alarms.on_scope(scope, reading.health, counts.accepted > 0) {
                match turns.iter_mut().find(|(known, _)| *known == turn) {
                    Some((_, scopes)) => scopes.push(scope.clone()),
                    None => turns.push((turn, vec![scope.clone()])),
                }
            }
            review.observations.push(observation);
        }
        turns.extend(self.judge_job(exhausted, end));
        review.alerts.extend(
            turns.into_iter().map(|((trouble, turn), scopes)| Alert::new(now, trouble, turn, scopes)),
        );

        if !self.lanes.is_empty() || !review.alerts.is_empty() {
            let mut whole = self.job.review(now, Gauge::default(), None, end.is_some());
            whole.reading.next_at = whole.reading.next_at.and(self.agenda.last().map(|(at, _)| *at));
            whole.reading.troubles = self.alarms.open();
            review.observations.push(whole);
        }
        review
    }

    /// Moves what has happened in lanes to their scopes, and returns those.
    fn absorb(
        &mut self,
        now: Time,
        lanes: Vec<(usize, LaneCount)>,
        has_work: impl Fn(&LaneName) -> bool,
    ) -> BTreeSet<usize> {
        let gained =
            lanes.iter().map(|(id, count)| count.queue.items.saturating_sub(self.lanes[*id].queue.items));
        let is_bulk = gained.sum::<u64>() as f64
            > BULK_A_SECOND * now.since(self.rests_until - TICK).max(TICK).as_secs_f64();
        let mut scopes = BTreeSet::new();
        for (id, count) in lanes {
            let lane = &mut self.lanes[id];
            let mut activity = std::mem::take(&mut lane.activity);
            activity.is_fed &= !is_bulk;
            let is_ours = lane.put_off.is_some() || has_work(&lane.name);
            let queue = Queue { queued: if is_ours { count.queue.queued } else { 0 }, ..count.queue };
            let before = std::mem::replace(&mut lane.queue, queue);
            lane.scopes.iter().for_each(|&scope| self.scopes[scope].absorb(&activity, before, queue));
            self.job.absorb(&activity, before, queue);
            scopes.extend(&lane.scopes);
            lane.is_changed = false;
            // The count may have been made before the commit of the item that is exhausted.
            if lane.has_exhausted && activity.counts.completed > 0 {
                self.mark(now, id);
            }
        }
        scopes
    }

    fn review_scope(&mut self, now: Time, id: usize, run: &impl LiveState, is_last: bool) -> Observation {
        let scope = &mut self.scopes[id];
        let mut gauge = run.gauge(now, &scope.name);
        let lanes = || scope.lanes.iter().map(|&lane| &self.lanes[lane]);
        if lanes().all(|lane| lane.is_stopped || !run.has_work(&lane.name)) {
            gauge.stopped = lanes().find_map(|lane| lane.put_off).or(gauge.stopped);
        }
        if let Some(at) = scope.next_at {
            self.agenda.remove(&(at, id));
        }
        let observation = scope.review(now, gauge, self.deadline, is_last);
        self.agenda.extend(scope.next_at.map(|at| (at, id)));
        if scope.watch.is_late() {
            self.late.insert(id)
        } else {
            self.late.remove(&id)
        };
        observation
    }

    fn judge_job(&mut self, exhausted: Vec<usize>, end: Option<RunEnd>) -> Vec<Turned> {
        let stop = end.and_then(|end| end.stop);
        let is_missed =
            stop.is_some_and(|stop| stop.reason == Some(Reason::Deadline)) && self.job.queue.queued > 0;
        let is_late = is_missed || !self.late.is_empty();
        // What an earlier run found is over only once this one has reached its end.
        let is_in_time =
            stop.is_none() && (end.is_some() || self.alarms.has_told(AlertKind::DeadlineOutOfReach));
        let is_mended = end.is_some_and(|end| end.is_mended);
        let findings = [
            (AlertKind::RequiredItemExhausted, !exhausted.is_empty(), is_mended, exhausted),
            (AlertKind::DeadlineOutOfReach, is_late, is_in_time, self.late.iter().copied().collect()),
        ];
        let known = findings.into_iter().filter(|(_, is_present, is_over, _)| *is_present || *is_over);
        let turns = known.filter_map(|(trouble, is_present, _, scopes)| {
            let turn = self.alarms.on_job(trouble, is_present)?;
            Some(((trouble, turn), scopes.into_iter().map(|id| self.scopes[id].name.clone()).collect()))
        });
        turns.collect()
    }
}
