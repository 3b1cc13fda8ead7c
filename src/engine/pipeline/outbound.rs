//! Admits the requests that were claimed from the store, queues them for the limiter, and sends them.

use std::sync::Arc;

use forbear_core::cost::Excess;
use forbear_core::schedule::SchedulerEvent;
use forbear_core::{Outcome, Reason, Route, Time};
use forbear_limiter::route::SORTED_LANE;

use super::claims::ENOUGH_SOURCES;
use crate::engine::event_loop::Engine;
use crate::engine::history;
use crate::engine::outbox::CommitResult;
use crate::engine::prefetch::Prefetch;
use crate::engine::robots::{RobotsAction, Unqueued};
use crate::engine::services::RunEvent;
use crate::engine::work::{Purpose, Started, Work, is_retry, unsafe_write};
use crate::model::{Change, ClaimedRequest, Failed, HistoryEntry, Hold, LaneName, StoredResult};

impl Engine {
    pub fn on_claimed(&mut self, now: Time, lanes: Vec<(LaneName, Vec<ClaimedRequest>)>) {
        for (lane, claims) in lanes {
            for claim in claims {
                self.admit(now, Work::new(claim, lane.clone(), &self.services.settings));
            }
        }
    }

    fn admit(&mut self, now: Time, mut work: Box<Work>) {
        let (request, settings) = (work.claim.request, &self.services.settings);
        if work.claim.items.is_empty() || work.is_refresh_of_a_write() {
            return self.finish(now, &work, Change::Unwanted(request));
        }
        match work.claim.stored.clone() {
            Some(StoredResult::Failure(failed)) => {
                return self.finish(now, &work, Change::Failed(request, failed));
            }
            Some(StoredResult::Response(document)) => {
                return self.validation.validate_stored(work, document);
            }
            None => {}
        }
        if work.claim.is_ranked {
            self.limiter.keep_order();
        }
        let mut route = settings.first_route(&work.claim.spec, work.claim.row());
        if work.lane.strip_prefix(&*route.name).is_some_and(|rest| rest.trim_start() == SORTED_LANE) {
            // It stays there until more is known, so that each run need not sort the list again.
            route.name = work.lane.clone();
        }
        let route = self.limiter.narrowed(&route, &work).unwrap_or(route);
        if route.name != work.lane {
            // The settings, or what is known of its host, have changed since it was queued.
            return self.finish(now, &work, Change::Moved(request, route.name));
        }
        self.monitor.observer.on_claimed(now, &work.lane, request);
        if let Err(failed) = work.choose_gateway(settings) {
            return self.fail_with(now, work, failed);
        }
        if let Some(why) = work.step_price.fault.take() {
            return self.fail_with(now, work, Failed::at_once(Reason::InvalidInput, why));
        }
        self.check_claims(now, work, Arc::new(route));
    }

    pub(super) fn check_robots(&mut self, now: Time, request: Unqueued) {
        let action = self.robots.check(now, request, &self.services.settings);
        self.apply_robots(now, action);
    }

    pub(super) fn apply_robots(&mut self, now: Time, actions: impl IntoIterator<Item = RobotsAction>) {
        for action in actions {
            match action {
                RobotsAction::Allow(Unqueued::First(work, route)) => self.queue(now, route, work),
                RobotsAction::Allow(Unqueued::Redirect(mut hop, route)) => {
                    let route = self.limiter.narrowed(&route, hop.work_mut()).map_or(route, Arc::new);
                    self.limiter.scheduler.follow(now, hop, &route)
                }
                RobotsAction::Refuse(Unqueued::First(work, _), failed) => self.refuse(now, work, failed),
                RobotsAction::Refuse(Unqueued::Redirect(hop, _), failed) => {
                    let outcome = hop.ending(failed.outcome);
                    self.fail_with(now, hop.into_work(), Failed { outcome, ..failed });
                }
                RobotsAction::Fetch(work) => self.queue(now, work.route(&self.services.settings), work),
                RobotsAction::Recheck(request) => self.check_robots(now, request),
                RobotsAction::Record(change) => self.outbox.push(now, change),
            }
        }
    }

    /// Ends work that cannot be queued. If a later run may do better, the rest of its lane is left for that.
    pub(super) fn refuse(&mut self, now: Time, work: Box<Work>, failed: Failed) {
        if failed.outcome.state.resumes() && !work.is_internal() && self.intake.prefetch.close(&work.lane) {
            self.outbox.push(now, Change::LaneStopped(work.lane.clone(), failed.outcome));
        }
        self.fail_with(now, work, failed);
    }

    /// Hands work to the limiter, which starts it when its scopes have room, and retries it.
    pub(super) fn queue(&mut self, now: Time, route: Arc<Route>, work: Box<Work>) {
        let Some((mut route, mut work)) = self.wait_for_token(now, route, work) else { return };
        if let Some(narrowed) = self.limiter.narrowed(&route, &work) {
            route = Arc::new(narrowed);
            count_as_begun(&mut work, &mut self.intake.prefetch);
        }
        if self.renderer.is_full() && work.may_need_browser() {
            self.renderer.pause([(route, work)]);
        } else if let Some(until) = work.claim.held_until.take().filter(|until| *until > now) {
            count_as_begun(&mut work, &mut self.intake.prefetch);
            self.limiter.scheduler.push_held(now, &route, work.retry_policy(now), work, until);
        } else {
            self.limiter.scheduler.push(now, &route, work.retry_policy(now), work);
        }
    }

    /// Moves the work in memory to the lanes that responses have revealed. `admit` moves the rest.
    pub fn reroute(&mut self, now: Time) {
        self.limiter.reroute(now, |work, _| count_as_begun(work, &mut self.intake.prefetch));
    }

    /// Records what the limiter has decided by itself.
    pub fn take_scheduler_events(&mut self, now: Time) {
        while let Some(event) = self.limiter.poll_event() {
            match event {
                SchedulerEvent::Ended { work, outcome } if work.has_begun => self.fail(now, work, outcome),
                // Work that never began takes its outcome from its lane or from the run.
                SchedulerEvent::Ended { work, .. } => {
                    self.sources.iter_mut().for_each(|sources| sources.on_ended(work.claim.request));
                    self.intake.prefetch.release(&work.lane, false);
                }
                SchedulerEvent::TooLarge { mut work, outcome, excess: Excess { budget, cost, limit } } => {
                    count_as_begun(&mut work, &mut self.intake.prefetch);
                    let why = if outcome.reason == Some(Reason::CostCap) {
                        format!("it alone could cost {cost} {budget}, which is more than --max-cost")
                    } else {
                        format!("it would cost about {cost} of the budget `{budget}`, whose limit is {limit}")
                    };
                    self.fail_with(now, work, Failed { outcome, detail: Some(why) });
                }
                SchedulerEvent::LaneStopped { route, outcome } => {
                    self.intake.prefetch.close(&route);
                    let outcome = self.robots.explain(&route, outcome);
                    self.outbox.push(now, Change::LaneStopped(route, outcome));
                }
                SchedulerEvent::Held { scope, until } => {
                    (self.services.notify)(RunEvent::Held { scope: &scope, wait: until.since(now) });
                    self.outbox
                        .push(now, Change::Held(Hold { scope: scope.to_string(), stated: now, until }));
                }
                SchedulerEvent::Opened(route) => (self.services.notify)(RunEvent::NewLane { route: &route }),
                SchedulerEvent::Endpoint(_) => {}
            }
        }
    }

    pub fn on_starts(&mut self, now: Time, starts: Vec<Started>) {
        self.take_scheduler_events(now);
        for started in starts {
            self.start(now, started);
        }
    }

    fn start(&mut self, now: Time, mut started: Started) {
        count_as_begun(started.work_mut(), &mut self.intake.prefetch);
        if is_retry(&started) {
            started.work_mut().restart();
        }
        let Some(started) = self.limiter.confirm(now, started) else { return };
        let work = started.work();
        if matches!(&work.purpose, Purpose::Subrequest { reply, .. } if reply.is_closed()) {
            return self.cancel_unsent(now, started, Outcome::CANCELLED);
        }
        if self.sources.as_ref().is_some_and(|sources| sources.is_needless(work.claim.request)) {
            return self.cancel_unsent(now, started, ENOUGH_SOURCES);
        }
        // A request that costs credits, or a write that must not be repeated, is recorded before it is sent.
        let sending = unsafe_write(&started).map(Change::Sending);
        match self.billing(now, &started, true).or(sending) {
            Some(change) => self.outbox.push_before_sending(now, change, started),
            None => self.send(now, started),
        }
    }

    pub fn on_committed(&mut self, now: Time, committed: CommitResult) {
        if !committed.finished.is_empty() {
            (self.services.notify)(RunEvent::Committed(&committed.finished));
        }
        self.intake.prefetch.on_work_added(&committed.lanes_with_work);
        for started in committed.may_send {
            self.send_after_pause(now, started);
        }
    }

    /// Sends a request that was kept back after its turn came, unless a hold has begun meanwhile.
    pub(super) fn send_after_pause(&mut self, now: Time, started: Started) {
        let has_moved = self.limiter.narrowed(started.route(), started.work()).is_some();
        if has_moved || self.limiter.scheduler.is_held(now, &started) {
            self.unbill(now, &started);
            self.put_back(now, started);
        } else {
            self.send(now, started);
        }
    }

    fn send(&mut self, now: Time, started: Started) {
        if !self.holds_lease(now) {
            self.put_back(now, started);
        } else if let Some(started) = self.attach_token(now, started) {
            self.sender.send(now, started);
        }
    }

    fn put_back(&mut self, now: Time, started: Started) {
        if let Some(request) = unsafe_write(&started) {
            self.outbox.push(now, Change::Abandoned(request));
        }
        let route = started.route().clone();
        self.limiter.scheduler.put_back(now, started, &route);
    }

    /// For a request that costs credits, the change that says whether it may have been billed.
    fn billing(&self, now: Time, started: &Started, is_billed: bool) -> Option<Change> {
        (started.route().price > 0).then(|| {
            let entry = HistoryEntry { is_billed, ..history::unanswered(self.run, now, started, None) };
            Change::Billing(started.work().claim.request, Box::new(entry))
        })
    }

    pub(super) fn unbill(&mut self, now: Time, started: &Started) {
        if let Some(change) = self.billing(now, started, false) {
            self.outbox.push(now, change);
        }
    }
}

/// Work that has begun gets an outcome of its own, and leaves room for other work from its lane of the store.
fn count_as_begun(work: &mut Work, prefetch: &mut Prefetch) {
    if !std::mem::replace(&mut work.has_begun, true) {
        prefetch.on_begun(&work.lane);
    }
}
