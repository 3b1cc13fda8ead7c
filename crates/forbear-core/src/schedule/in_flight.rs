//! A request between its start and its landing, and what follows for its item.

use std::sync::Arc;
use std::time::Duration;

use super::lane::{LaneId, Task};
use super::{Completion, Scheduler};
use crate::retry::{Failure, Step};
use crate::round::Grant;
use crate::signal::ResponseClass;
use crate::{Outcome, Reason, Route, ScopeKind, State, Time};

/// Redirects that one attempt may follow, as in browsers.
const MAX_HOPS: u32 = 20;
/// The longest that an item waits for a limiter to empty before its last attempt.
const LONGEST_DRAIN: Duration = Duration::from_secs(60);

/// A request that holds a slot in each of its scopes until it is handed back.
#[derive(Debug)]
#[must_use]
pub struct InFlight<T> {
    pub(super) task: Task<T>,
    pub(super) lane: LaneId,
    pub(super) route: Arc<Route>,
    pub(super) tickets: Vec<Grant>,
    pub(super) sent: Time,
    /// The credit that is set aside for it, and what it is taken to have cost.
    pub(super) price: f64,
    pub(super) cost: f64,
}

impl<T> InFlight<T> {
    pub fn work(&self) -> &T {
        &self.task.work
    }

    pub fn work_mut(&mut self) -> &mut T {
        &mut self.task.work
    }

    /// Counted from one.
    pub fn attempt(&self) -> u32 {
        self.task.progress.attempts
    }

    pub fn is_redirect(&self) -> bool {
        self.task.hops > 0
    }

    pub fn is_repeatable(&self) -> bool {
        self.task.progress.is_repeatable()
    }

    pub fn route(&self) -> &Arc<Route> {
        &self.route
    }

    pub fn sent(&self) -> Time {
        self.sent
    }

    /// Says what the request has cost. Untold, the scheduler takes it to have cost its price.
    pub fn bill(&mut self, credits: f64) {
        self.cost = credits;
    }

    /// When the item's budget ends.
    pub fn expires(&self) -> Time {
        self.task.progress.expires.unwrap_or(Time::NEVER)
    }

    /// The name of the scope that `landing` speaks of.
    pub fn scope(&self, landing: &Completion) -> &Arc<str> {
        &self.route.scopes[landing.concerns(&self.route)].name
    }
}

/// What the caller does next with an item.
#[derive(Debug)]
pub enum Next<T> {
    /// Judge the body.
    Accepted(T),
    /// Pass it to [`Scheduler::follow`], or end it.
    Redirected(Hop<T>),
    /// Nothing: it will start again after this delay, or end in an [`Event`].
    Retrying(Duration),
    Ended(T, Outcome),
}

/// An item between two requests of one attempt.
#[derive(Debug)]
pub struct Hop<T>(Task<T>);

impl<T> Hop<T> {
    pub fn work_mut(&mut self) -> &mut T {
        &mut self.0.work
    }

    /// `outcome`, unless that would let the next run repeat a write.
    pub fn ending(&self, outcome: Outcome) -> Outcome {
        self.0.progress.ending(outcome)
    }

    pub fn into_work(self) -> T {
        self.0.work
    }
}

impl<T> Scheduler<T> {
    pub fn on_completion(&mut self, now: Time, flight: InFlight<T>, landing: &Completion) -> Next<T> {
        let scope_down_until = self.tell_scopes(now, &flight, landing);
        let window = flight.tickets[landing.concerns(&flight.route)].window.min(LONGEST_DRAIN);
        let mut task = flight.task;
        task.progress.reached |= landing.reached;
        let Some(reason) = landing.retry_reason() else {
            return match landing.signal.class {
                ResponseClass::Permanent(reason) => Next::Ended(task.work, reason.on_arrival()),
                ResponseClass::Redirect if task.hops < MAX_HOPS => Next::Redirected(Hop(task)),
                ResponseClass::Redirect => Next::Ended(task.work, Reason::TooManyRedirects.on_arrival()),
                _ => Next::Accepted(task.work),
            };
        };
        let answered = task.hops > 0 || matches!(reason, Reason::Throttled | Reason::ServerError);
        let failure = Failure { reason, answered, wait: landing.signal.wait, scope_down_until };
        match task.progress.after(now, &failure, self.deadline(), &mut self.rng) {
            Step::End(outcome) => Next::Ended(task.work, outcome),
            Step::RetryAt(at) => {
                task.hops = 0;
                let lane = task.home;
                self.enqueue(now, lane, task, at);
                if landing.may_be_limit() && landing.signal.wait.is_none() && now + window < self.deadline() {
                    self.lanes[lane].spare_last_attempts(now + window);
                }
                Next::Retrying(at.since(now))
            }
        }
    }

    /// Queues the next request of a redirect chain in its own scopes.
    pub fn follow(&mut self, now: Time, hop: Hop<T>, route: &Arc<Route>) {
        let Hop(mut task) = hop;
        task.hops += 1;
        let lane = self.lane_for(route);
        self.enqueue(now, lane, task, now);
    }

    /// Whether a wait has been stated since the flight was cleared to leave.
    pub fn is_held(&self, now: Time, flight: &InFlight<T>) -> bool {
        self.lanes[flight.lane].scopes.iter().any(|&scope| self.scopes[scope].hold_left(now).is_some())
    }

    /// Takes back a flight that has not left, at no cost to its item, and queues it on `route`.
    pub fn put_back(&mut self, now: Time, mut flight: InFlight<T>, route: &Arc<Route>) {
        flight.bill(0.0);
        self.release(now, &flight, Vec::new());
        self.sent -= 1;
        let (mut task, lane) = (flight.task, self.lane_for(route));
        if task.hops == 0 {
            task.progress.take_back_attempt();
            task.home = lane;
        }
        self.enqueue(now, lane, task, now);
    }

    /// Moves a flight to `route`, which adds an endpoint that its response has just told of.
    pub fn narrow(&mut self, flight: &mut InFlight<T>, route: &Arc<Route>) {
        let lane = self.lane_for(route);
        let old = self.lanes[flight.lane].scopes.clone();
        let tickets =
            self.lanes[lane].scopes.iter().map(|scope| match old.iter().position(|old| old == scope) {
                Some(position) => flight.tickets[position],
                None => {
                    self.scopes[*scope].in_flight += 1;
                    Grant { probe: false, ..flight.tickets[0] }
                }
            });
        flight.tickets = tickets.collect();
        let endpoints = route.scopes.iter().filter(|scope| scope.kind == ScopeKind::Endpoint);
        self.scopes[old[0]].endpoints.extend(endpoints.map(|scope| scope.name.clone()));
        (flight.lane, flight.route) = (lane, route.clone());
        if flight.task.hops == 0 {
            flight.task.home = lane;
        }
    }

    /// Takes back a request that the caller cut off, and says how its item ends.
    ///
    /// `left` is false if the request was never handed to the network.
    pub fn abandon(
        &mut self,
        now: Time,
        mut flight: InFlight<T>,
        left: bool,
        outcome: Outcome,
    ) -> (T, Outcome) {
        if !left {
            flight.bill(0.0);
        }
        self.release(now, &flight, Vec::new());
        let task = flight.task;
        if left && task.hops == 0 && !task.progress.is_repeatable() {
            return (task.work, Outcome::new(State::NeedsReview, Reason::UnknownOutcome));
        }
        (task.work, task.progress.ending(outcome))
    }
}
