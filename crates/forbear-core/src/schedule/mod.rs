//! Decides, for one process, which request starts next and what becomes of each.
//!
//! Work waits in lanes, and holds no slot, task or socket while it does. A lane with work that is
//! ready asks the ledger for starts; if a scope has no room, the lane parks there until the scope
//! comes up on the agenda. So a held host delays no other, and nothing ever scans all lanes.
//!
//! The caller passes in the time and does all I/O: it takes rounds to the ledger, sends what
//! [`Scheduler::on_answer`] returns, and reports each result.

mod asking;
mod completion;
mod gauging;
mod in_flight;
mod lane;
mod local;
mod purse;
mod reporting;
mod trouble;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use fastrand::Rng;

use self::asking::Asked;
pub use self::completion::Completion;
pub use self::in_flight::{Hop, InFlight, Next};
use self::lane::{Lane, LaneId, Place, ScopeId, Task};
use self::local::Local;
use self::purse::Purse;
use crate::retry::{Progress, RetryPolicy};
use crate::round::ProcessId;
use crate::{Outcome, Rate, Reason, Route, Scope, State, Time};

/// The limits of one run.
#[derive(Clone, Copy, Debug)]
pub struct RunLimits {
    pub deadline: Option<Time>,
    pub max_requests: Option<u64>,
    pub max_credits: Option<u64>,
    pub max_in_flight: u32,
}

/// Something that the caller must record.
#[derive(Debug)]
pub enum SchedulerEvent<T> {
    /// Waiting work has ended.
    Ended { work: T, outcome: Outcome },
    /// Work with this route has come for the first time.
    Opened(Arc<Route>),
    /// Nothing more of this route starts in this run.
    LaneStopped { route: Arc<str>, outcome: Outcome },
    /// A server has stated a wait.
    Held { scope: Arc<str>, until: Time },
    /// Another process, or an earlier run, has found a part of a host with a limit of its own.
    Endpoint(Arc<str>),
}

#[derive(Debug)]
pub struct Scheduler<T> {
    process: ProcessId,
    limits: RunLimits,
    rng: Rng,
    lanes: Vec<Lane<T>>,
    lane_ids: HashMap<Arc<str>, LaneId>,
    scopes: Vec<Local>,
    scope_ids: HashMap<Arc<str>, ScopeId>,
    recalled: HashMap<String, (Time, Time)>,
    ready: VecDeque<LaneId>,
    sleeping: BTreeSet<(Time, LaneId)>,
    /// Scopes by when they next have something to tell or ask the ledger.
    agenda: BTreeSet<(Time, ScopeId)>,
    asked: Option<Asked>,
    waiting: usize,
    in_flight: u32,
    sent: u64,
    purse: Purse,
    stopped: Option<Outcome>,
    events: VecDeque<SchedulerEvent<T>>,
}

impl<T> Scheduler<T> {
    pub fn new(limits: RunLimits, seed: u64) -> Scheduler<T> {
        let mut rng = Rng::with_seed(seed);
        Scheduler {
            process: ProcessId(rng.u64(..)),
            limits,
            rng,
            lanes: Vec::new(),
            lane_ids: HashMap::new(),
            scopes: Vec::new(),
            scope_ids: HashMap::new(),
            recalled: HashMap::new(),
            ready: VecDeque::new(),
            sleeping: BTreeSet::new(),
            agenda: BTreeSet::new(),
            asked: None,
            waiting: 0,
            in_flight: 0,
            sent: 0,
            purse: Purse::default(),
            stopped: None,
            events: VecDeque::new(),
        }
    }

    /// Restores a wait that a server stated to an earlier run. Call it before adding work.
    pub fn restore_hold(&mut self, scope: String, stated: Time, until: Time) {
        self.recalled.insert(scope, (stated, until));
    }

    /// Adds a ceiling to a scope that work has come for.
    pub fn restrict(&mut self, scope: &str, rate: Rate) {
        let Some(&id) = self.scope_ids.get(scope) else { return };
        let rates = &mut self.scopes[id].scope.ceilings.rates;
        if !rates.contains(&rate) {
            rates.push(rate);
        }
    }

    pub fn push(&mut self, now: Time, route: &Arc<Route>, policy: RetryPolicy, work: T) {
        let home = self.lane_for(route);
        self.enqueue(now, home, Task { work, progress: Progress::new(policy), home, hops: 0 }, now);
    }

    /// Ends all waiting work with `outcome`, and starts no more. The first stop stands.
    pub fn stop(&mut self, outcome: Outcome) {
        if self.stopped.is_none() {
            self.stopped = Some(outcome);
            (0..self.lanes.len()).for_each(|lane| self.empty_lane(lane, outcome));
        }
    }

    /// Why the run has stopped starting requests, if it has.
    pub fn stopped(&self) -> Option<Outcome> {
        self.stopped
    }

    pub fn poll_event(&mut self) -> Option<SchedulerEvent<T>> {
        self.events.pop_front()
    }

    /// Whether no work is waiting or in flight.
    pub fn is_empty(&self) -> bool {
        self.waiting == 0 && self.in_flight == 0
    }

    /// When [`Scheduler::poll_round`] next has something to do, unless a result or work comes first.
    pub fn next_wake(&self) -> Option<Time> {
        let deadline = self.limits.deadline.filter(|_| self.stopped.is_none());
        let timers = [self.agenda.first(), self.sleeping.first()].into_iter().flatten().map(|timer| timer.0);
        timers.filter(|_| self.asked.is_none()).chain(deadline).min()
    }

    fn deadline(&self) -> Time {
        self.limits.deadline.unwrap_or(Time::NEVER)
    }

    fn enforce_limits(&mut self, now: Time) {
        if now >= self.deadline() {
            self.stop(Outcome::new(State::Deferred, Reason::Deadline));
        } else if self.limits.max_requests.is_some_and(|most| self.sent >= most) {
            self.stop(Outcome::new(State::Deferred, Reason::RequestCap));
        }
    }

    fn lane_for(&mut self, route: &Arc<Route>) -> LaneId {
        if let Some(&id) = self.lane_ids.get(&route.name) {
            return id;
        }
        let id = self.lanes.len();
        let scopes: Vec<_> = route.scopes.iter().map(|scope| self.scope_for(scope)).collect();
        scopes.iter().for_each(|&scope| self.scopes[scope].lanes.push(id));
        let stopped = scopes.iter().find_map(|&scope| self.scopes[scope].stopped);
        self.lanes.push(Lane::new(route.clone(), scopes));
        self.lane_ids.insert(route.name.clone(), id);
        self.events.push_back(SchedulerEvent::Opened(route.clone()));
        if let Some(outcome) = stopped {
            self.stop_lane(id, outcome);
        }
        id
    }

    fn scope_for(&mut self, scope: &Scope) -> ScopeId {
        *self.scope_ids.entry(scope.name.clone()).or_insert_with(|| {
            self.scopes.push(Local::new(scope.clone(), self.recalled.remove(&*scope.name)));
            self.scopes.len() - 1
        })
    }

    fn enqueue(&mut self, now: Time, lane: LaneId, task: Task<T>, not_before: Time) {
        if let Some(outcome) = self.lanes[lane].stopped.or(self.stopped) {
            return self.end(task, outcome);
        }
        self.waiting += 1;
        self.lanes[lane].push(task, not_before);
        if self.lanes[lane].place != Place::Queued {
            self.place(now, lane);
        }
    }

    /// Puts a lane that is in no queue on the list that its work calls for.
    fn place(&mut self, now: Time, id: LaneId) {
        let lane = &mut self.lanes[id];
        if let Place::Sleeping(until) = lane.place {
            self.sleeping.remove(&(until, id));
        }
        lane.place = match lane.ready_at() {
            None => Place::Idle,
            Some(at) if at > now => {
                self.sleeping.insert((at, id));
                Place::Sleeping(at)
            }
            Some(_) => {
                self.ready.push_back(id);
                Place::Queued
            }
        };
    }

    /// Sets, moves or clears a scope's place on the agenda.
    fn schedule(&mut self, scope: ScopeId, due: Option<Time>) {
        if let Some(old) = std::mem::replace(&mut self.scopes[scope].due, due) {
            self.agenda.remove(&(old, scope));
        }
        self.agenda.extend(due.map(|due| (due, scope)));
    }

    fn end(&mut self, task: Task<T>, outcome: Outcome) {
        self.events
            .push_back(SchedulerEvent::Ended { outcome: task.progress.ending(outcome), work: task.work });
    }

    fn empty_lane(&mut self, lane: LaneId, outcome: Outcome) {
        for task in self.lanes[lane].take_all() {
            self.waiting -= 1;
            self.end(task, outcome);
        }
    }

    fn stop_lane(&mut self, lane: LaneId, outcome: Outcome) {
        if self.lanes[lane].stopped.is_none() {
            self.lanes[lane].stopped = Some(outcome);
            self.events.push_back(SchedulerEvent::LaneStopped {
                route: self.lanes[lane].route.name.clone(),
                outcome,
            });
            self.empty_lane(lane, outcome);
        }
    }

    fn stop_scope(&mut self, scope: ScopeId, outcome: Outcome) {
        if self.scopes[scope].stopped.is_none() {
            self.scopes[scope].stopped = Some(outcome);
            self.scopes[scope].lanes.clone().into_iter().for_each(|lane| self.stop_lane(lane, outcome));
        }
    }
}
