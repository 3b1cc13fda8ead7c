//! A request between its start and its completion, and what happens to its item next.

use std::sync::Arc;
use std::time::Duration;

use super::caps::Reservation;
use super::lane::{LaneId, LaneTask};
use super::{Completion, Scheduler};
use crate::retry::{RetryDecision, RetryableFailure};
use crate::round::Grant;
use crate::signal::ResponseClass;
use crate::{Outcome, Reason, Route, State, Time};

/// Redirects that one attempt may follow, as in browsers.
const MAX_HOPS: u32 = 20;
/// The longest that an item waits for the server's limiter to empty before its last attempt.
const MAX_DRAIN_WAIT: Duration = Duration::from_secs(60);

/// A request that holds a slot in each of its scopes until it is handed back.
#[derive(Debug)]
#[must_use]
pub struct InFlight<T> {
    pub(super) task: LaneTask<T>,
    pub(super) lane: LaneId,
    pub(super) route: Arc<Route>,
    pub(super) grants: Vec<Grant>,
    pub(super) sent: Time,
    /// Whether nothing suggested that the server might reject it.
    pub(super) is_low_risk: bool,
    /// The credits that are reserved for it.
    pub(super) price: f64,
    pub(super) cost: f64,
    pub(super) reservations: Vec<Reservation>,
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

    pub fn is_resend(&self) -> bool {
        self.task.is_resend
    }

    /// Whether [`Scheduler::resend`] may take it. `is_read` is about this request, which may follow a write.
    pub fn may_resend(&self, completion: &Completion, is_read: bool) -> bool {
        let is_safe = is_read || self.is_repeatable() || !completion.may_have_acted();
        is_safe && !self.is_resend() && completion.signal.wait.is_none()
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

    /// Sets what the request has cost. The default is its price.
    pub fn bill(&mut self, credits: f64) {
        self.cost = credits;
    }

    /// When the item's budget ends.
    pub fn expires(&self) -> Time {
        self.task.progress.expires.unwrap_or(Time::NEVER)
    }

    /// The name of the scope that `completion` applies to.
    pub fn scope(&self, completion: &Completion) -> &Arc<str> {
        &self.route.scopes[completion.scope_position(&self.route)].name
    }
}

/// What the caller does next with an item.
#[derive(Debug)]
pub enum Next<T> {
    /// Validate the body.
    Accepted(T),
    /// Pass it to [`Scheduler::follow`], or end it.
    Redirected(Hop<T>),
    /// Do nothing. The item starts again after this delay, or ends in a [`SchedulerEvent`](super::SchedulerEvent).
    Retrying(Duration),
    Ended(T, Outcome),
}

/// An item between two requests of one attempt, and the earliest time for the second.
#[derive(Debug)]
pub struct Hop<T>(LaneTask<T>, Time);

impl<T> Hop<T> {
    pub fn work_mut(&mut self) -> &mut T {
        &mut self.0.work
    }

    /// Returns `outcome`, or asks for review if `outcome` would let the next run repeat a write.
    pub fn ending(&self, outcome: Outcome) -> Outcome {
        self.0.progress.ending(outcome)
    }

    pub fn into_work(self) -> T {
        self.0.work
    }
}

impl<T> Scheduler<T> {
    /// Frees a request's slots, reports its result to its scopes, and decides what its item does next.
    pub fn on_completion(&mut self, now: Time, mut request: InFlight<T>, completion: &Completion) -> Next<T> {
        self.settle_caps(now, &request, Some(completion));
        let scope_down_until = self.report_to_scopes(now, &mut request, completion);
        let position = completion.scope_position(&request.route);
        let window = request.grants[position].window.min(MAX_DRAIN_WAIT);
        let is_held = completion.may_be_limit() && completion.signal.wait.is_some();
        let is_priced = self.lanes[request.lane].is_priced;
        request.task.put_off_until =
            if is_held && !is_priced { self.put_off_until(now, &request, position) } else { now };
        let mut task = request.task;
        task.progress.reached |= completion.may_have_acted();
        task.is_resend = false;
        let Some(reason) = completion.retry_reason() else {
            return match completion.signal.class {
                ResponseClass::Permanent(reason) => Next::Ended(task.work, reason.final_outcome()),
                ResponseClass::Redirect if task.hops < MAX_HOPS => {
                    self.redirect(now, task, completion.signal.item_wait)
                }
                ResponseClass::Redirect => Next::Ended(task.work, Reason::TooManyRedirects.final_outcome()),
                _ => Next::Accepted(task.work),
            };
        };
        let answered = task.hops > 0 || matches!(reason, Reason::Throttled | Reason::ServerError);
        let wait = completion.signal.wait.max(completion.signal.item_wait);
        let failure = RetryableFailure { reason, answered, wait, scope_down_until };
        match task.progress.after_failure(now, &failure, self.deadline(), &mut self.rng) {
            RetryDecision::End(outcome) => {
                self.note_item_bound(outcome, &task.progress);
                Next::Ended(task.work, outcome)
            }
            RetryDecision::RetryAt(at) => {
                task.hops = 0;
                let lane = task.first_lane;
                // Jitter would part the retries that are to go together, or let others take a budget first.
                let at = if task.put_off_until > now || is_held && is_priced {
                    now + wait.unwrap_or_default()
                } else {
                    at
                };
                self.enqueue(now, lane, task, at);
                if completion.may_be_limit()
                    && completion.signal.wait.is_none()
                    && now + window < self.deadline()
                {
                    self.lanes[lane].postpone_last_attempts(now + window);
                }
                Next::Retrying(at.since(now))
            }
        }
    }

    /// Queues a request again that has met a stale connection. That says nothing of its item or its scopes, so
    /// it costs no attempt and is no failure.
    pub fn resend(&mut self, now: Time, request: InFlight<T>, completion: &Completion) -> Next<T> {
        self.settle_caps(now, &request, Some(completion));
        self.release(now, &request, Vec::new());
        let InFlight { mut task, lane, .. } = request;
        task.progress.reached |= completion.may_have_acted();
        task.is_resend = true;
        self.enqueue(now, lane, task, now);
        Next::Retrying(Duration::ZERO)
    }

    /// Lets an item follow a redirect after the wait that came with it, or defers it if it cannot wait.
    fn redirect(&mut self, now: Time, task: LaneTask<T>, wait: Option<Duration>) -> Next<T> {
        let at = now + wait.unwrap_or_default();
        if wait.is_none() || !task.progress.outlasts_budget(at) && at < self.deadline() {
            return Next::Redirected(Hop(task, at));
        }
        let outcome = task.progress.ending(Outcome::deferred_until(Reason::ServerWait, at));
        self.note_item_bound(outcome, &task.progress);
        Next::Ended(task.work, outcome)
    }

    /// Queues the next request of a redirect chain in its own scopes.
    pub fn follow(&mut self, now: Time, hop: Hop<T>, route: &Arc<Route>) {
        let Hop(mut task, not_before) = hop;
        task.hops += 1;
        let lane = self.lane_for(route);
        self.enqueue(now, lane, task, not_before.max(now));
    }

    /// Whether a server has stated a wait since the request was granted.
    pub fn is_held(&self, now: Time, request: &InFlight<T>) -> bool {
        self.lanes[request.lane].scopes.iter().any(|&scope| self.scopes[scope].hold_left(now).is_some())
    }

    /// Takes back a request that was not sent, and queues it on `route`. It does not count as an attempt.
    pub fn put_back(&mut self, now: Time, mut request: InFlight<T>, route: &Arc<Route>) {
        self.release_unsent(now, &mut request);
        self.sent -= 1;
        let (mut task, lane) = (request.task, self.lane_for(route));
        if task.begins_attempt() {
            task.progress.undo_attempt();
        }
        if task.hops == 0 {
            task.first_lane = lane;
        }
        self.enqueue(now, lane, task, now);
    }

    /// Takes back a request that the caller has cancelled, and returns how its item ends.
    ///
    /// `was_sent` is false if the request was never handed to the network.
    pub fn abandon(
        &mut self,
        now: Time,
        mut request: InFlight<T>,
        was_sent: bool,
        outcome: Outcome,
    ) -> (T, Outcome) {
        if was_sent {
            let class = ResponseClass::Transient(Reason::Timeout);
            self.settle_caps(now, &request, Some(&Completion::without_response(class, Duration::ZERO, true)));
            self.release(now, &request, Vec::new());
        } else {
            self.release_unsent(now, &mut request);
        }
        let task = request.task;
        if was_sent && task.hops == 0 && !task.progress.is_repeatable() {
            return (task.work, Outcome::new(State::NeedsReview, Reason::UnknownOutcome));
        }
        (task.work, task.progress.ending(outcome))
    }
}
