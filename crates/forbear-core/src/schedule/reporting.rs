//! What a landing means for the scopes of its flight.

use super::completion::BLOCKING_WEIGHT;
use super::lane::ScopeId;
use super::trouble::{self, Trouble};
use super::{Completion, InFlight, Scheduler, SchedulerEvent};
use crate::round::{RequestReport, ScopeResult};
use crate::signal::ResponseClass;
use crate::{Outcome, Reason, State, Time};

impl<T> Scheduler<T> {
    /// Frees the flight's slots, and queues a report for each of its scopes, or else one that says nothing.
    pub(super) fn release(&mut self, now: Time, flight: &InFlight<T>, reports: Vec<RequestReport>) {
        self.in_flight -= 1;
        self.settle(flight.price, flight.cost);
        let lane = &mut self.lanes[flight.lane];
        lane.price = lane.price.max(flight.cost.ceil());
        let mut reports = reports.into_iter();
        for (position, &ticket) in flight.tickets.iter().enumerate() {
            let report = reports.next().unwrap_or_else(|| {
                RequestReport::bare(ticket, now.since(flight.sent), ScopeResult::Unrelated)
            });
            let id = self.lanes[flight.lane].scopes[position];
            let scope = &mut self.scopes[id];
            if report.result == ScopeResult::Served {
                (scope.proven, scope.trouble) = (true, None);
            }
            scope.in_flight -= 1;
            scope.reports.push(report);
            self.schedule(id, Some(now));
        }
    }

    /// Reports a result to the flight's scopes. If the whole scope is failing, says until when.
    pub(super) fn tell_scopes(
        &mut self,
        now: Time,
        flight: &InFlight<T>,
        landing: &Completion,
    ) -> Option<Time> {
        let (signal, has_failed) = (&landing.signal, landing.retry_reason().is_some());
        let is_served = landing.status.is_some() && !has_failed;
        let result = if is_served && !flight.task.progress.is_errand() {
            ScopeResult::Served
        } else {
            ScopeResult::Unrelated
        };
        let mut reports: Vec<_> =
            flight.tickets.iter().map(|&ticket| RequestReport::bare(ticket, landing.took, result)).collect();
        reports[landing.budgeted_in(&flight.route)].allowances = signal.allowances.clone();

        let position = landing.concerns(&flight.route);
        let (id, report) = (self.lanes[flight.lane].scopes[position], &mut reports[position]);
        (report.wait, report.max_in_flight) = (signal.wait, signal.max_in_flight);
        let scope = &mut self.scopes[id];
        scope.trouble.take_if(|_| is_served);
        if let Some(until) = signal.wait.map(|wait| now + wait).filter(|until| *until > scope.held_until) {
            (scope.held_since, scope.held_until) = (now, until);
            self.events.push_back(SchedulerEvent::Held { scope: scope.scope.name.clone(), until });
        }
        let down_until = has_failed.then(|| self.count_failure(now, id, flight, landing, report)).flatten();
        self.count_refusal(flight, landing);
        self.release(now, flight, reports);
        down_until
    }

    /// A refusal of access is an answer: repeated, it ends the scope's work for the run.
    fn count_refusal(&mut self, flight: &InFlight<T>, landing: &Completion) {
        let scopes = &self.lanes[flight.lane].scopes;
        if landing.signal.class == ResponseClass::Accept {
            scopes.iter().for_each(|&id| self.scopes[id].refusals = 0);
        } else if let Some((position, weight)) = landing.refusal(&flight.route) {
            let id = scopes[position];
            self.scopes[id].refusals += weight;
            if self.scopes[id].refusals >= BLOCKING_WEIGHT {
                self.stop_scope(id, Outcome::new(State::Deferred, Reason::ScopeBlocked));
            }
        }
    }

    fn count_failure(
        &mut self,
        now: Time,
        id: ScopeId,
        flight: &InFlight<T>,
        landing: &Completion,
        report: &mut RequestReport,
    ) -> Option<Time> {
        let scope = &mut self.scopes[id];
        let patience = trouble::patience(flight.route.patience, scope.proven);
        let first = !flight.task.progress.has_failed_before();
        let trouble = scope.trouble.get_or_insert_with(|| Trouble::new(now));
        trouble.count(now, first, report.ticket.probe, report.wait);
        let scope_down = trouble.is_scope_down(scope.proven);
        let (next_chance, patience_left) = (trouble.next_chance(now), trouble.patience_left(now, patience));
        report.longest_pause = patience_left.unwrap_or(patience);
        report.repeat = !first;
        report.result = match landing.signal.class {
            ResponseClass::Throttled => ScopeResult::Throttled,
            ResponseClass::TooConcurrent => ScopeResult::Crowded,
            _ if landing.may_be_limit() => ScopeResult::Doubtful { scope_down },
            _ => ScopeResult::Failed { scope_down },
        };
        if patience_left.is_none() {
            let reason = if next_chance > now { Reason::ServerWait } else { Reason::CircuitOpen };
            self.stop_scope(id, Outcome::deferred_until(reason, next_chance));
        }
        scope_down.then_some(next_chance)
    }
}
