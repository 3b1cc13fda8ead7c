//! Applies a request's completion to its scopes. This is where a stated wait becomes a hold.

use super::completion::BLOCKING_WEIGHT;
use super::failure_streak::FailureStreak;
use super::lane::ScopeId;
use super::local_scope::StatedHold;
use super::{Completion, InFlight, Scheduler, SchedulerEvent};
use crate::round::{RequestReport, ScopeResult};
use crate::signal::ResponseClass;
use crate::{Outcome, Reason, State, Time};

impl<T> Scheduler<T> {
    /// Frees the request's slots, and queues a report for each scope. With no `reports`, they are neutral.
    pub(super) fn release(&mut self, now: Time, request: &InFlight<T>, reports: Vec<RequestReport>) {
        self.in_flight -= 1;
        self.settle_credits(request.price, request.cost);
        let lane = &mut self.lanes[request.lane];
        lane.in_flight -= 1;
        lane.used = now;
        lane.price = lane.price.max(request.cost.ceil());
        let mut reports = reports.into_iter();
        for (position, &grant) in request.grants.iter().enumerate() {
            let report = reports.next().unwrap_or_else(|| {
                RequestReport::bare(grant, now.since(request.sent), ScopeResult::Unrelated)
            });
            let id = self.lanes[request.lane].scopes[position];
            let scope = &mut self.scopes[id];
            if report.result == ScopeResult::Served {
                scope.proven = true;
                scope.failure_streak = None;
            }
            scope.in_flight -= 1;
            scope.reports.push(report);
            self.set_timer(id, Some(now));
        }
    }

    /// Reports a result to the request's scopes. If a whole scope is down, returns when it can next be tried.
    pub(super) fn report_to_scopes(
        &mut self,
        now: Time,
        request: &InFlight<T>,
        completion: &Completion,
    ) -> Option<Time> {
        let signal = &completion.signal;
        let has_failed = completion.retry_reason().is_some();
        let is_served = completion.status.is_some() && !has_failed;
        let result = if is_served && !request.task.progress.is_internal() {
            ScopeResult::Served
        } else {
            ScopeResult::Unrelated
        };
        let mut reports: Vec<_> =
            request.grants.iter().map(|&grant| RequestReport::bare(grant, completion.took, result)).collect();
        reports[completion.budget_position(&request.route)].allowances = signal.allowances.clone();

        let position = completion.scope_position(&request.route);
        let id = self.lanes[request.lane].scopes[position];
        let report = &mut reports[position];
        report.wait = signal.wait;
        report.max_in_flight = signal.max_in_flight;
        let scope = &mut self.scopes[id];
        scope.failure_streak.take_if(|_| is_served);
        if let Some(until) = signal.wait.map(|wait| now + wait).filter(|until| *until > scope.hold.until) {
            scope.hold = StatedHold { stated: now, until };
            self.events.push_back(SchedulerEvent::Held { scope: scope.name.clone(), until });
        }
        let down_until =
            has_failed.then(|| self.count_failure(now, id, request, completion, report)).flatten();
        self.count_refusal(now, request, completion);
        self.release(now, request, reports);
        down_until
    }

    /// Stops a scope that keeps refusing access, since more requests would be refused too.
    fn count_refusal(&mut self, now: Time, request: &InFlight<T>, completion: &Completion) {
        let scopes = &self.lanes[request.lane].scopes;
        if completion.signal.class == ResponseClass::Accept {
            for &id in scopes {
                self.scopes[id].refusals = 0;
            }
        } else if let Some((position, weight)) = completion.refusal(&request.route) {
            let id = scopes[position];
            self.scopes[id].refusals += weight;
            if self.scopes[id].refusals >= BLOCKING_WEIGHT {
                self.stop_scope(now, id, Outcome::new(State::Deferred, Reason::ScopeBlocked));
            }
        }
    }

    /// Adds a failure to the scope's streak, completes `report`, and stops the scope if its patience is over.
    fn count_failure(
        &mut self,
        now: Time,
        id: ScopeId,
        request: &InFlight<T>,
        completion: &Completion,
        report: &mut RequestReport,
    ) -> Option<Time> {
        let scope = &mut self.scopes[id];
        let patience = scope.patience(&request.route);
        report.is_retry = request.task.progress.has_failed_before();
        let streak = scope.failure_streak.get_or_insert_with(|| FailureStreak::new(now));
        streak.count(now, report);
        let scope_down = streak.is_scope_down(scope.proven);
        let next_try = streak.next_try(now);
        let patience_left = streak.patience_left(now, patience);
        report.longest_pause = patience_left.unwrap_or(patience);
        report.result = match completion.signal.class {
            ResponseClass::Throttled => ScopeResult::Throttled,
            ResponseClass::TooConcurrent => ScopeResult::TooConcurrent,
            _ if completion.may_be_limit() => ScopeResult::Unavailable { scope_down },
            _ => ScopeResult::Failed { scope_down },
        };
        if patience_left.is_none() {
            let reason = if next_try > now { Reason::ServerWait } else { Reason::CircuitOpen };
            self.stop_scope(now, id, Outcome::deferred_until(reason, next_try));
        }
        scope_down.then_some(next_try)
    }
}
