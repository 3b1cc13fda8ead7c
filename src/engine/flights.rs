//! Requests leaving, landing and being cut off.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use forbear_common::error::Result;
use forbear_core::schedule::{Hop, InFlight, Next, SchedulerEvent};
use forbear_core::{Outcome, Reason, State, Time};
use http::StatusCode;
use tokio::task::{Id, JoinError};

use super::gate::Visitor;
use super::relay::{self, Relayed};
use super::tab::answer_page;
use super::work::{self, Purpose, Work};
use super::{Engine, RunEvent, reading};
use crate::fetch::http::{Exchange, HttpResponse};
use crate::model::request::FetchMode;
use crate::model::{Change, Failed, HistoryEntry, Hold, ROBOTS, RequestId};

type Sent = Result<(Exchange, Option<Relayed>)>;

impl Engine {
    /// Sends a request at once, or a write or a billed one once the job knows of it.
    pub(super) fn depart(&mut self, now: Time, mut flight: InFlight<Box<Work>>) {
        if !std::mem::replace(&mut flight.work_mut().begun, true) {
            self.windows.began(&flight.work().lane);
        }
        if flight.attempt() > 1 && !flight.is_redirect() {
            flight.work_mut().restart();
        }
        if let Some(route) = self.endpoints.narrowed(flight.route(), &flight.work().chain.url) {
            return self.scheduler.put_back(now, flight, &Arc::new(route));
        }
        if matches!(&flight.work().purpose, Purpose::Resource { reply, .. } if reply.is_closed()) {
            return self.cut_off(now, flight, false, Outcome::CANCELLED);
        }
        if flight.route().price > 0 {
            self.note_billing(now, &flight, true);
            return self.unrecorded.push(flight);
        }
        if flight.is_repeatable() || flight.is_redirect() || flight.work().is_errand() {
            return self.send(now, flight);
        }
        self.outbox.push(now, Change::Sending(flight.work().claim.request));
        self.unrecorded.push(flight);
    }

    pub(super) fn send(&mut self, now: Time, mut flight: InFlight<Box<Work>>) {
        if !self.holds_lease(now) {
            let route = flight.route().clone();
            return self.scheduler.put_back(now, flight, &route);
        }
        let request = work::prepare(&mut flight, now, &self.parts.settings, &self.jars);
        let transport = self.parts.transport.clone();
        let order = flight.work().order().map(|order| (order, self.parts.spill_dir.clone()));
        let task = self.sending.spawn(async move {
            let exchange = transport.send(request).await?;
            match order {
                Some((order, spill_dir)) => relay::unwrap(order, exchange, spill_dir).await,
                None => Ok((exchange, None)),
            }
        });
        self.flights.insert(task.id(), flight);
    }

    pub(super) fn land(&mut self, now: Time, joined: Result<(Id, Sent), JoinError>) -> Result<()> {
        let id = joined.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        let Some(flight) = self.flights.remove(&id) else { return Ok(()) };
        match joined {
            Ok((_, sent)) => match (sent?, flight.work().order()) {
                ((exchange, relayed), Some(_)) => self.read_relayed(now, flight, &exchange, relayed),
                ((exchange, _), None) => self.read(now, flight, exchange)?,
            },
            Err(_) => self.cut_off(now, flight, true, INTERNAL_ERROR),
        }
        Ok(())
    }

    fn read(&mut self, now: Time, mut flight: InFlight<Box<Work>>, exchange: Exchange) -> Result<()> {
        let response = exchange.response.as_ref().ok();
        let read = std::panic::catch_unwind(AssertUnwindSafe(|| {
            let landing = reading::landing(flight.work(), &exchange, now);
            if let Some(route) =
                self.endpoints.discover(flight.route(), &flight.work().chain.url, &landing.0.signal)
            {
                self.scheduler.narrow(&mut flight, &Arc::new(route));
            }
            (reading::account(self.run, now, &flight, response, &landing), landing.0)
        }));
        let Ok(((mut attempt, detail), landing)) = read else {
            self.cut_off(now, flight, true, INTERNAL_ERROR);
            return Ok(());
        };

        let work = flight.work_mut();
        let (request, is_errand) = (work.claim.request, work.is_errand());
        work.status = landing.status;
        work.detail = detail.or(work.detail.take());
        if let Some(response) = response {
            self.jars.take_from(&response.headers, &work.chain.url, work.credential(&self.parts.settings));
        }
        if let Purpose::Robots(attempts) = &mut work.purpose {
            attempts.push(HistoryEntry { kind: ROBOTS.to_owned(), ..attempt.clone() });
            // That there is no such file is an answer, and no failure of the host's.
            attempt.reason.take_if(|reason| {
                *reason != Reason::Throttled && landing.status.is_some_and(|status| status / 100 == 4)
            });
        }
        if let (Purpose::Resource { tab, .. }, Some(wait)) =
            (&work.purpose, landing.signal.wait.filter(|_| attempt.reason.is_some()))
        {
            tab.hold(now + wait);
        }
        let is_for_page = matches!(work.purpose, Purpose::Resource { .. });
        let fetch = (work.mode != FetchMode::Fetch).then(|| attempt.clone());
        self.observe(now, &flight, &attempt);
        let next = self.scheduler.on_completion(now, flight, &landing);
        if let Next::Retrying(delay) = next {
            attempt.delay_ms = Some(reading::millis(delay));
        }
        self.record(now, request, is_errand, attempt);

        match (next, exchange.response.ok()) {
            (Next::Retrying(_), _) => {}
            (Next::Ended(work, outcome), response) if is_for_page => {
                answer_page(*work, response, Some(outcome))
            }
            (Next::Accepted(work), response) if is_for_page => answer_page(*work, response, None),
            (Next::Redirected(hop), response) if is_for_page => answer_page(*hop.into_work(), response, None),
            (Next::Ended(work, outcome), _) => self.fail(now, *work, outcome),
            (Next::Redirected(hop), Some(response)) => self.follow(now, hop, &response),
            (Next::Accepted(work), Some(response)) => self.accept(now, work, response, fetch)?,
            (Next::Redirected(hop), None) => self.fail(now, *hop.into_work(), INTERNAL_ERROR),
            (Next::Accepted(work), None) => self.fail(now, *work, INTERNAL_ERROR),
        }
        Ok(())
    }

    /// Hands a good response to whoever waits for it. `fetch` is its attempt, if it may go on to the browser.
    fn accept(
        &mut self,
        now: Time,
        work: Box<Work>,
        response: HttpResponse,
        fetch: Option<HistoryEntry>,
    ) -> Result<()> {
        let HttpResponse { status, headers, is_public, body, .. } = response;
        match body {
            _ if status == StatusCode::NOT_MODIFIED
                && let Some((stored, _)) = work.revalidation() =>
            {
                self.windows.released(&work.lane, true);
                self.outbox.push(now, Change::Unchanged(work.claim.request, stored, now));
            }
            Some(Ok(body)) if work.is_errand() => self.robots_arrived(now, &work, &body),
            Some(Ok(body)) if work.relay.is_some() => self.picture_arrived(now, work, &body),
            Some(Ok(body)) => {
                let head = reading::head(&work, status, &headers, is_public, now);
                match fetch.filter(|_| work.is_page(&head, body.len)) {
                    Some(fetch) => self.render(*work, fetch, headers, (head, body)),
                    None => self.judge_fetched(now, *work, head, reading::link_header(&headers), body)?,
                }
            }
            None | Some(Err(_)) => self.fail(now, *work, INTERNAL_ERROR),
        }
        Ok(())
    }

    pub(super) fn record(&mut self, now: Time, request: RequestId, is_errand: bool, attempt: HistoryEntry) {
        (self.parts.notify)(RunEvent::Attempt(&attempt));
        let attempt = Box::new(attempt);
        self.outbox.push(
            now,
            if is_errand { Change::InternalAttempt(attempt) } else { Change::Attempt(request, attempt) },
        );
    }

    fn follow(&mut self, now: Time, mut hop: Hop<Box<Work>>, response: &HttpResponse) {
        let (work, settings) = (hop.work_mut(), &self.parts.settings);
        work.chain.public_only |= response.is_public;
        match work.chain.follow(response.status, &response.headers) {
            Ok(()) => {
                let route = Arc::new(settings.route(&work.chain.url, work.credential(settings)));
                self.pass_gate(now, Visitor::Redirected(hop, route));
            }
            Err((reason, detail)) => {
                work.detail = Some(detail);
                self.fail(now, *hop.into_work(), Outcome::new(State::Permanent, reason));
            }
        }
    }

    /// Cancels every request in flight.
    pub(super) fn cut_off_all(&mut self, now: Time, outcome: Outcome) -> Result<()> {
        while let Some(joined) = self.sending.try_join_next_with_id() {
            self.land(now, joined)?;
        }
        self.sending.abort_all();
        self.sending.detach_all();
        for (_, flight) in std::mem::take(&mut self.flights) {
            self.cut_off(now, flight, true, outcome);
        }
        for flight in
            std::mem::take(&mut self.unrecorded).into_iter().chain(std::mem::take(&mut self.recording))
        {
            self.note_billing(now, &flight, false);
            self.cut_off(now, flight, false, outcome);
        }
        Ok(())
    }

    fn cut_off(&mut self, now: Time, flight: InFlight<Box<Work>>, left: bool, outcome: Outcome) {
        if left {
            let attempt = reading::attempt(self.run, now, &flight, outcome.reason);
            self.observe(now, &flight, &attempt);
            self.record(now, flight.work().claim.request, flight.work().is_errand(), attempt);
        }
        let (mut work, outcome) = self.scheduler.abandon(now, flight, left, outcome);
        if left {
            work.detail = Some("the request was cut off in flight".to_owned());
        }
        self.fail(now, *work, outcome);
    }

    pub(super) fn fail(&mut self, now: Time, mut work: Work, outcome: Outcome) {
        match work.purpose {
            Purpose::Robots(_) => return self.robots_failed(now, work, outcome),
            Purpose::Resource { .. } => return answer_page(work, None, Some(outcome)),
            Purpose::Item => {}
        }
        self.windows.released(&work.lane, work.begun);
        if let Some(relay) = work.relay {
            if let Some(fetched) = relay.fallback.filter(|_| !outcome.state.resumes()) {
                return self.outbox.push(now, fetched);
            }
            if relay.page.is_some() {
                work.detail = work.detail.map(|why| format!("the page came, but not its picture: {why}"));
            }
        }
        // What stops one worker is no outcome while others may go on.
        if self.worker.is_some() && self.scheduler.stopped() == Some(outcome) {
            return self.outbox.push(now, Change::Abandoned(work.claim.request));
        }
        let failed = if outcome == INTERNAL_ERROR {
            internal_error()
        } else {
            Failed { outcome, detail: work.detail }
        };
        self.outbox.push(now, Change::Failed(work.claim.request, failed));
    }

    /// Records what the scheduler has decided by itself.
    pub(super) fn take_events(&mut self, now: Time) {
        while let Some(event) = self.scheduler.poll_event() {
            match event {
                SchedulerEvent::Ended { work, outcome } if work.begun => self.fail(now, *work, outcome),
                // Its lane's stop, or the run's, speaks for it.
                SchedulerEvent::Ended { work, .. } => self.windows.released(&work.lane, false),
                SchedulerEvent::LaneStopped { route, outcome } => {
                    self.windows.close(&route);
                    self.outbox
                        .push(now, Change::LaneStopped(route.clone(), self.gate.explain(&route, outcome)));
                }
                SchedulerEvent::Endpoint(name) => self.endpoints.restore(&name),
                SchedulerEvent::Opened(route) => (self.parts.notify)(RunEvent::NewLane { route: &route }),
                SchedulerEvent::Held { scope, until } => {
                    (self.parts.notify)(RunEvent::Held { scope: &scope, wait: until.since(now) });
                    self.outbox
                        .push(now, Change::Held(Hold { scope: scope.to_string(), stated: now, until }));
                }
            }
        }
    }
}

pub(super) const INTERNAL_ERROR: Outcome = Outcome::new(State::NeedsReview, Reason::InternalError);

/// How an item ends when handling it has panicked.
pub(super) fn internal_error() -> Failed {
    Failed { outcome: INTERNAL_ERROR, detail: Some("forbear failed while handling this item".to_owned()) }
}
