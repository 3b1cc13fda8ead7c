//! Counts what the engine does. A request costs one look-up and a few additions here. All other work is left
//! to the next review, which visits only the lanes that have changed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use forbear_core::health::{OpenAlerts, QueueSize};
use forbear_core::{Outcome, Reason, State, Time};
use forbear_limiter::route::SORTED_LANE;

use super::records::{Observed, WHOLE_JOB};
use super::scope::{Activity, ScopeObserver};
use super::timeline::{TICK, floor_to_tick};
use crate::model::gateway::PRICE_PREFIX;
use crate::model::{Change, HistoryEntry, LaneName, RequestId};

/// A lane's items, as the job counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaneCount {
    pub queue: QueueSize,
    /// Required items that have used up their attempts or their time.
    pub exhausted: u64,
}

/// Lanes and scopes are referred to by their index in `lanes` and `scopes`.
#[derive(Default)]
pub struct Observer {
    pub(super) deadline: Option<Time>,
    pub(super) lanes: Vec<LaneObserver>,
    lane_ids: HashMap<LaneName, usize>,
    pub(super) scopes: Vec<ScopeObserver>,
    scope_ids: HashMap<Arc<str>, usize>,
    pub(super) job: ScopeObserver,
    /// The lane of each request that is in memory.
    request_lanes: HashMap<RequestId, usize>,
    /// For each scope in which earlier runs left work, when the oldest of it was queued.
    queued_since: HashMap<String, Time>,
    /// The lanes that the next review must visit.
    pub(super) changed: Vec<usize>,
    /// Scopes with work, by when they need a review if nothing happens in them.
    pub(super) schedule: BTreeSet<(Time, usize)>,
    /// When the changed lanes are to be reviewed.
    pub(super) due: Option<Time>,
    pub(super) no_review_before: Time,
    pub(super) alerts: OpenAlerts,
    /// The scopes that are expected to miss the deadline.
    pub(super) late: BTreeSet<usize>,
    /// Whether all files are read, so that any more input comes from a stream.
    pub is_streaming: bool,
}

#[derive(Default)]
pub(super) struct LaneObserver {
    pub name: LaneName,
    pub scopes: Vec<usize>,
    pub is_changed: bool,
    pub activity: Activity,
    pub queue: QueueSize,
    pub has_exhausted: bool,
    /// The outcome with which a hold, a breaker or a stop last deferred its work. A success clears it, unless
    /// the lane is stopped.
    pub deferred: Option<Outcome>,
    pub is_stopped: bool,
}

impl Observer {
    pub fn new(now: Time, deadline: Option<Time>) -> Observer {
        let job = ScopeObserver::new(WHOLE_JOB.into(), now, now);
        Observer { deadline, job, no_review_before: now, ..Observer::default() }
    }

    /// Takes over the open alerts and the queue ages that earlier runs have recorded.
    pub fn restore(&mut self, observed: Vec<Observed>) {
        for Observed { scope, readings, .. } in observed {
            let Some(last) = readings.into_iter().max_by_key(|reading| reading.at) else { continue };
            for kind in last.troubles {
                self.alerts.inherit_job(kind);
            }
            if scope != WHOLE_JOB {
                self.alerts.inherit_scope(scope.as_str().into(), last.health);
                self.queued_since.extend(last.oldest_queued.map(|since| (scope, since)));
            }
        }
    }

    pub fn on_claimed(&mut self, now: Time, lane: &LaneName, request: RequestId) {
        let id = self.touch(now, lane);
        self.request_lanes.insert(request, id);
    }

    /// Counts a request that has ended. After a redirect, `lane` may differ from the lane of its item.
    pub fn on_attempt(&mut self, now: Time, lane: &LaneName, attempt: &HistoryEntry, is_retry: bool) {
        let id = self.touch(now, lane);
        self.lanes[id].activity.on_attempt(attempt, is_retry);
    }

    /// Notes that rows of an input were added to these lanes.
    pub fn on_imported(&mut self, now: Time, lanes: &[LaneName]) {
        for name in lanes {
            let Some(&id) = self.lane_ids.get(name) else { continue };
            self.lanes[id].activity.is_fed |= self.is_streaming;
            self.mark_changed(now, id);
        }
    }

    /// Counts the outcomes and holds in a batch that is about to be stored.
    pub fn on_commit(&mut self, now: Time, changes: &[Change]) {
        for change in changes {
            match change {
                Change::Fetched(request, _, validations) => {
                    let accepted = validations.iter().any(|validation| validation.result.is_ok());
                    let rejection = Reason::ExpectedContentMissing.final_outcome();
                    self.on_outcome(now, *request, if accepted { Outcome::SUCCESS } else { rejection });
                }
                Change::Unchanged(request, ..) => self.on_outcome(now, *request, Outcome::SUCCESS),
                Change::Spared(request, _) => {
                    self.on_outcome(now, *request, Outcome::new(State::Deferred, Reason::EnoughSources))
                }
                Change::Failed(request, failed) => self.on_outcome(now, *request, failed.outcome),
                Change::LaneStopped(lane, outcome) => {
                    let id = self.touch(now, lane);
                    self.lanes[id].deferred = Some(*outcome);
                    self.lanes[id].is_stopped = true;
                }
                Change::Held(hold) => {
                    let Some(&id) = self.scope_ids.get(&*hold.scope) else { continue };
                    self.job.activity.counts.holds += u64::from(self.scopes[id].on_hold(hold));
                }
                _ => {}
            }
        }
    }

    fn on_outcome(&mut self, now: Time, request: RequestId, outcome: Outcome) {
        let Some(id) = self.request_lanes.remove(&request) else { return };
        self.mark_changed(now, id);
        let lane = &mut self.lanes[id];
        lane.activity.on_outcome(now, outcome.state);
        lane.has_exhausted |= matches!(outcome.state, State::RetryExhausted | State::BudgetExhausted);
        match outcome.reason {
            _ if lane.is_stopped => {}
            Some(Reason::CircuitOpen | Reason::ServerWait) => lane.deferred = Some(outcome),
            None if outcome.state == State::Success => lane.deferred = None,
            _ => {}
        }
    }

    /// When the next review is due.
    pub fn due(&self) -> Option<Time> {
        let next = self.due.into_iter().chain(self.schedule.first().map(|(at, _)| *at)).min()?;
        Some(next.max(self.no_review_before))
    }

    /// Finds or adds a lane, and marks it as changed.
    fn touch(&mut self, now: Time, name: &LaneName) -> usize {
        let id = self.lane_ids.get(name).copied().unwrap_or_else(|| self.add_lane(now, name));
        self.mark_changed(now, id);
        id
    }

    pub(super) fn mark_changed(&mut self, now: Time, lane: usize) {
        if !std::mem::replace(&mut self.lanes[lane].is_changed, true) {
            self.changed.push(lane);
            self.due.get_or_insert(floor_to_tick(now) + TICK);
        }
    }

    fn add_lane(&mut self, now: Time, name: &LaneName) -> usize {
        let (id, mut scopes) = (self.lanes.len(), Vec::new());
        for scope in
            name.split_whitespace().filter(|word| !word.starts_with(PRICE_PREFIX) && *word != SORTED_LANE)
        {
            let scope = *self.scope_ids.entry(scope.into()).or_insert_with_key(|name| {
                let queued_since = self.queued_since.remove(scope).unwrap_or(now);
                self.scopes.push(ScopeObserver::new(name.clone(), now, queued_since));
                self.scopes.len() - 1
            });
            self.scopes[scope].lanes.push(id);
            scopes.push(scope);
        }
        self.lanes.push(LaneObserver { name: name.clone(), scopes, ..LaneObserver::default() });
        self.lane_ids.insert(name.clone(), id);
        id
    }
}
