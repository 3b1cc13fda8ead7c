//! What follows from a request's result, for its scopes and for its item.

use std::sync::Arc;
use std::time::Duration;

use super::lane::{LaneId, ScopeId, Task};
use super::trouble::{self, Trouble};
use super::{Event, Scheduler};
use crate::retry::{Failure, Step};
use crate::round::{Observed, Report, Ticket};
use crate::signal::{Class, Signal};
use crate::{Kind, Outcome, Reason, Route, State, Time};

/// Redirects that one attempt may follow, as in browsers.
const MOST_HOPS: u32 = 20;
/// The status with which nginx and its kind enforce a limit unless told otherwise.
const UNAVAILABLE: u16 = 503;

/// A request that holds a slot in each of its scopes until it is handed back.
#[derive(Debug)]
#[must_use]
pub struct Flight<T> {
    pub(super) task: Task<T>,
    pub(super) lane: LaneId,
    pub(super) route: Arc<Route>,
    pub(super) tickets: Vec<Ticket>,
    pub(super) sent: Time,
}

impl<T> Flight<T> {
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

    pub fn sent(&self) -> Time {
        self.sent
    }

    /// When the item's budget ends.
    pub fn expires(&self) -> Time {
        self.task.progress.expires.unwrap_or(Time::NEVER)
    }

    /// The name of the scope that `landing` speaks of.
    pub fn scope(&self, landing: &Landing) -> &Arc<str> {
        &self.route.scopes[landing.concerns(&self.route)].name
    }
}

/// How a request ended. One that got no whole response has a signal with only its class.
#[derive(Clone, Debug)]
pub struct Landing {
    pub signal: Signal,
    pub status: Option<u16>,
    /// The time to the response's head, or to the failure.
    pub took: Duration,
    /// False only where the request provably never left.
    pub reached: bool,
}

impl Landing {
    /// A request that ended with no response.
    pub fn unanswered(class: Class, took: Duration, reached: bool) -> Landing {
        Landing { signal: Signal::bare(class), status: None, took, reached }
    }

    /// Why the request failed, if it did.
    pub fn reason(&self) -> Option<Reason> {
        match self.signal.class {
            Class::Permanent(reason) => Some(reason),
            _ => self.retry_reason(),
        }
    }

    /// Why the request is worth repeating, if it is.
    fn retry_reason(&self) -> Option<Reason> {
        match self.signal.class {
            Class::Throttled | Class::Crowded => Some(Reason::Throttled),
            Class::Transient(reason) => Some(reason),
            Class::Accept | Class::Redirect | Class::Permanent(_) => None,
        }
    }

    fn concerns(&self, route: &Route) -> usize {
        match self.signal.class {
            // One host's failures must not stop the other hosts of an account.
            Class::Transient(_) if self.status.is_some() => route.first_of(&[Kind::Endpoint]),
            Class::Transient(_) => 0,
            _ => route.counted_in(self.signal.counted),
        }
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

    pub fn into_work(self) -> T {
        self.0.work
    }
}

impl<T> Scheduler<T> {
    pub fn on_landing(&mut self, now: Time, flight: Flight<T>, landing: &Landing) -> Next<T> {
        let scope_down_until = self.tell_scopes(now, &flight, landing);
        let mut task = flight.task;
        task.progress.reached |= landing.reached;
        let Some(reason) = landing.retry_reason() else {
            return match landing.signal.class {
                Class::Permanent(reason) => Next::Ended(task.work, permanent(reason)),
                Class::Redirect if task.hops < MOST_HOPS => Next::Redirected(Hop(task)),
                Class::Redirect => Next::Ended(task.work, permanent(Reason::TooManyRedirects)),
                _ => Next::Accepted(task.work),
            };
        };
        let answered = task.hops > 0 || matches!(reason, Reason::Throttled | Reason::ServerError);
        let failure = Failure { reason, answered, wait: landing.signal.wait, scope_down_until };
        match task.progress.after(now, &failure, self.deadline(), &mut self.rng) {
            Step::End(outcome) => Next::Ended(task.work, outcome),
            Step::RetryAt(at) => {
                task.hops = 0;
                self.enqueue(now, task.home, task, at);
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

    /// Checks a first request that the caller has kept back a moment. If a wait was stated in the
    /// meantime, it returns to its lane at no cost to its item.
    pub fn confirm(&mut self, now: Time, flight: Flight<T>) -> Option<Flight<T>> {
        if self.lanes[flight.lane].scopes.iter().all(|&scope| self.scopes[scope].hold_left(now).is_none()) {
            return Some(flight);
        }
        self.release(now, &flight, None);
        self.sent -= 1;
        let mut task = flight.task;
        task.progress.attempts -= 1;
        self.enqueue(now, flight.lane, task, now);
        None
    }

    /// Takes back a request that the caller cut off, and says how its item ends.
    ///
    /// `left` is false if the request was never handed to the network.
    pub fn abandon(&mut self, now: Time, flight: Flight<T>, left: bool, outcome: Outcome) -> (T, Outcome) {
        self.release(now, &flight, None);
        let task = flight.task;
        if left && task.hops == 0 && !task.progress.is_repeatable() {
            return (task.work, Outcome::new(State::NeedsReview, Reason::UnknownOutcome));
        }
        (task.work, task.progress.ending(outcome))
    }

    /// Frees the flight's slots. The scope that a report concerns gets all of it, and the others
    /// hear only whether the request was served.
    fn release(&mut self, now: Time, flight: &Flight<T>, concerning: Option<(usize, &Report)>) {
        self.in_flight -= 1;
        for (position, &ticket) in flight.tickets.iter().enumerate() {
            let report = match concerning {
                Some((concerned, report)) if concerned == position => report.clone(),
                Some((_, report)) if report.result == Observed::Served => {
                    Report::bare(ticket, report.took, report.result)
                }
                _ => Report::bare(ticket, now.since(flight.sent), Observed::Unrelated),
            };
            let id = self.lanes[flight.lane].scopes[position];
            let scope = &mut self.scopes[id];
            if report.result == Observed::Served {
                scope.proven = true;
                scope.trouble = None;
            }
            scope.in_flight -= 1;
            scope.reports.push(report);
            self.schedule(id, Some(now));
        }
    }

    /// Reports a result to the flight's scopes. If the whole scope is failing, says until when.
    fn tell_scopes(&mut self, now: Time, flight: &Flight<T>, landing: &Landing) -> Option<Time> {
        let position = landing.concerns(&flight.route);
        let id = self.lanes[flight.lane].scopes[position];
        let signal = &landing.signal;
        let result = if landing.status.is_some() { Observed::Served } else { Observed::Unrelated };
        let mut report = Report {
            wait: signal.wait,
            allowances: signal.allowances.clone(),
            max_in_flight: signal.max_in_flight,
            ..Report::bare(flight.tickets[position], landing.took, result)
        };
        if let Some(until) =
            signal.wait.map(|wait| now + wait).filter(|until| *until > self.scopes[id].held_until)
        {
            self.scopes[id].held_until = until;
            self.events.push_back(Event::Held { scope: self.scopes[id].scope.name.clone(), until });
        }
        let down_until =
            landing.retry_reason().and_then(|_| self.count_failure(now, id, flight, landing, &mut report));
        self.release(now, flight, Some((position, &report)));
        down_until
    }

    fn count_failure(
        &mut self,
        now: Time,
        id: ScopeId,
        flight: &Flight<T>,
        landing: &Landing,
        report: &mut Report,
    ) -> Option<Time> {
        let scope = &mut self.scopes[id];
        let patience = trouble::patience(flight.route.patience, scope.proven);
        let first = flight.task.progress.last_failure.is_none();
        let trouble = scope.trouble.get_or_insert_with(|| Trouble::new(now));
        trouble.count(now, first, report.ticket.probe, report.wait);
        let scope_down = trouble.is_scope_down(scope.proven);
        let (next_chance, patience_left) = (trouble.next_chance(now), trouble.patience_left(now, patience));
        report.longest_pause = patience_left.unwrap_or(patience);
        report.result = match landing.signal.class {
            Class::Throttled => Observed::Throttled,
            Class::Crowded => Observed::Crowded,
            _ if landing.status == Some(UNAVAILABLE) => Observed::Doubtful { scope_down },
            _ => Observed::Failed { scope_down },
        };
        if patience_left.is_none() {
            let reason = if next_chance > now { Reason::ServerWait } else { Reason::CircuitOpen };
            self.stop_scope(id, Outcome::deferred_until(reason, next_chance));
        }
        scope_down.then_some(next_chance)
    }
}

/// How an item ends when the same request would get the same answer.
fn permanent(reason: Reason) -> Outcome {
    let state = match reason {
        Reason::TooLarge | Reason::InvalidEncoding => State::ContentInvalid,
        _ => State::Permanent,
    };
    Outcome::new(state, reason)
}
