//! Counts what the engine does. A request costs a look-up and some additions; the rest waits for
//! the next review, which looks only at what has changed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use forbear_core::health::{Alarms, Queue};
use forbear_core::{Outcome, Reason, State, Time};

use super::tracked::{Activity, Tracked};
use super::{Observed, WHOLE_JOB};
use crate::model::{Change, HistoryEntry, LaneName, RequestId};

/// Reviews fall on whole seconds, so that the points of several workers line up.
pub(super) const TICK: Duration = Duration::from_secs(1);

/// A lane's items, as the job counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaneCount {
    pub queue: Queue,
    /// Required items that have used up their attempts or their time.
    pub exhausted: u64,
}

pub struct Observer {
    pub(super) deadline: Option<Time>,
    pub(super) lanes: Vec<Lane>,
    lane_ids: HashMap<LaneName, usize>,
    pub(super) scopes: Vec<Tracked>,
    scope_ids: HashMap<Arc<str>, usize>,
    pub(super) job: Tracked,
    /// The lane of each request that is in memory.
    homes: HashMap<RequestId, usize>,
    /// Since when earlier runs have left work queued.
    queued_since: HashMap<String, Time>,
    pub(super) changed: Vec<usize>,
    /// Scopes with work, by when they need a review if nothing happens in them.
    pub(super) agenda: BTreeSet<(Time, usize)>,
    pub(super) due: Option<Time>,
    pub(super) rests_until: Time,
    pub(super) alarms: Alarms,
    pub(super) late: BTreeSet<usize>,
    /// Whether all files are read, so that any more input comes from a stream.
    pub is_streaming: bool,
}

#[derive(Default)]
pub(super) struct Lane {
    pub name: LaneName,
    pub scopes: Vec<usize>,
    pub is_changed: bool,
    pub activity: Activity,
    pub queue: Queue,
    pub has_exhausted: bool,
    /// How its work was last put off for its scopes' sake, if nothing has succeeded since.
    pub put_off: Option<Outcome>,
    pub is_stopped: bool,
}

impl Observer {
    pub fn new(now: Time, deadline: Option<Time>) -> Observer {
        Observer {
            deadline,
            lanes: Vec::new(),
            lane_ids: HashMap::new(),
            scopes: Vec::new(),
            scope_ids: HashMap::new(),
            job: Tracked::new(WHOLE_JOB.into(), now, now),
            homes: HashMap::new(),
            queued_since: HashMap::new(),
            changed: Vec::new(),
            agenda: BTreeSet::new(),
            due: None,
            rests_until: now,
            alarms: Alarms::default(),
            late: BTreeSet::new(),
            is_streaming: false,
        }
    }

    /// Takes over what earlier runs have left open.
    pub fn restore(&mut self, observed: Vec<Observed>) {
        for Observed { scope, readings, .. } in observed {
            let Some(last) = readings.into_iter().max_by_key(|reading| reading.at) else { continue };
            last.troubles.into_iter().for_each(|trouble| self.alarms.inherit(trouble));
            if scope != WHOLE_JOB {
                self.alarms.inherit_scope(scope.as_str().into(), last.health);
                self.queued_since.extend(last.oldest_queued.map(|since| (scope, since)));
            }
        }
    }

    pub fn on_claimed(&mut self, now: Time, lane: &LaneName, request: RequestId) {
        let id = self.touch(now, lane);
        self.homes.insert(request, id);
    }

    /// A request has ended in `lane`, which after a redirect is not its item's.
    pub fn on_attempt(&mut self, now: Time, lane: &LaneName, attempt: &HistoryEntry, is_retry: bool) {
        let id = self.touch(now, lane);
        self.lanes[id].activity.attempted(attempt, is_retry);
    }

    /// Rows of an input have joined these lanes.
    pub fn on_imported(&mut self, now: Time, lanes: &[LaneName]) {
        for name in lanes {
            let Some(&id) = self.lane_ids.get(name) else { continue };
            self.lanes[id].activity.is_fed |= self.is_streaming;
            self.mark(now, id);
        }
    }

    /// Reads the outcomes off a batch that is on its way to the store.
    pub fn on_commit(&mut self, now: Time, changes: &[Change]) {
        for change in changes {
            match change {
                Change::Fetched(request, _, verdicts) => {
                    let accepted = verdicts.iter().any(|verdict| verdict.result.is_ok());
                    let rejection = Reason::ExpectedContentMissing.on_arrival();
                    self.ended(now, *request, if accepted { Outcome::SUCCESS } else { rejection });
                }
                Change::Unchanged(request, ..) => self.ended(now, *request, Outcome::SUCCESS),
                Change::Failed(request, failed) => self.ended(now, *request, failed.outcome),
                Change::LaneStopped(lane, outcome) => {
                    let id = self.touch(now, lane);
                    (self.lanes[id].put_off, self.lanes[id].is_stopped) = (Some(*outcome), true);
                }
                Change::Held(hold) => {
                    let Some(&id) = self.scope_ids.get(&*hold.scope) else { continue };
                    self.job.activity.counts.holds += u64::from(self.scopes[id].held(hold));
                }
                _ => {}
            }
        }
    }

    fn ended(&mut self, now: Time, request: RequestId, outcome: Outcome) {
        let Some(id) = self.homes.remove(&request) else { return };
        self.mark(now, id);
        let lane = &mut self.lanes[id];
        lane.activity.ended(now, outcome.state);
        lane.has_exhausted |= matches!(outcome.state, State::RetryExhausted | State::BudgetExhausted);
        match outcome.reason {
            _ if lane.is_stopped => {}
            Some(Reason::CircuitOpen | Reason::ServerWait) => lane.put_off = Some(outcome),
            None if outcome.state == State::Success => lane.put_off = None,
            _ => {}
        }
    }

    /// When the next review is due.
    pub fn due(&self) -> Option<Time> {
        let next = self.due.into_iter().chain(self.agenda.first().map(|(at, _)| *at)).min()?;
        Some(next.max(self.rests_until))
    }

    fn touch(&mut self, now: Time, name: &LaneName) -> usize {
        let id = self.lane_ids.get(name).copied().unwrap_or_else(|| self.add_lane(now, name));
        self.mark(now, id);
        id
    }

    pub(super) fn mark(&mut self, now: Time, lane: usize) {
        if !std::mem::replace(&mut self.lanes[lane].is_changed, true) {
            self.changed.push(lane);
            self.due.get_or_insert(whole_second(now) + TICK);
        }
    }

    fn add_lane(&mut self, now: Time, name: &LaneName) -> usize {
        let (id, mut scopes) = (self.lanes.len(), Vec::new());
        for scope in name.split_whitespace() {
            let scope = *self.scope_ids.entry(scope.into()).or_insert_with_key(|name| {
                let queued_since = self.queued_since.remove(scope).unwrap_or(now);
                self.scopes.push(Tracked::new(name.clone(), now, queued_since));
                self.scopes.len() - 1
            });
            self.scopes[scope].lanes.push(id);
            scopes.push(scope);
        }
        self.lanes.push(Lane { name: name.clone(), scopes, ..Lane::default() });
        self.lane_ids.insert(name.clone(), id);
        id
    }
}

pub(super) fn whole_second(time: Time) -> Time {
    Time::from_micros(time.micros() / 1_000_000 * 1_000_000)
}
