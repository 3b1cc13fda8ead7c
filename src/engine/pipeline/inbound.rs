//! Reads each response, reports it to the limiter, and passes it to whoever waits for it.

use std::num::NonZeroU32;
use std::panic::{AssertUnwindSafe, catch_unwind};

use forbear_core::cost::{Basis, Cost};
use forbear_core::schedule::{Completion, Hop, Next};
use forbear_core::signal::ResponseClass;
use forbear_core::{Outcome, Rate, Reason, ScopeKind, State, Time};
use http::StatusCode;

use crate::engine::event_loop::Engine;
use crate::engine::renderer::answer_tab;
use crate::engine::response::{Decoded, Received};
use crate::engine::robots::{self, Unqueued};
use crate::engine::sender::Returned;
use crate::engine::services::RunEvent;
use crate::engine::work::{INTERNAL_ERROR, Purpose, Started, Work, is_retry, unsafe_write};
use crate::engine::{history, refresh};
use crate::model::{Change, Failed, HistoryEntry, ROBOTS_KIND, RequestId, Used};

const UNCOUNTED_OUTPUT: &str = "--max-cost cannot count a reply that reports no usage, if its request has no max_tokens. \
    Give max_tokens, or for a stream, \"stream_options\": {\"include_usage\": true}";

impl Engine {
    pub fn on_returned(&mut self, now: Time, (mut started, received): Returned) {
        // Whatever a server sends, a panic in receiving or reading it fails only its own request.
        if let Some(received) = received
            && let Ok((completion, entry)) =
                catch_unwind(AssertUnwindSafe(|| self.read(now, &mut started, &received)))
        {
            if let Some(auth) = self.judge_token(now, &started, &completion) {
                let blameless = HistoryEntry { reason: None, ..entry.clone() };
                self.monitor.observer.on_attempt(now, &started.route().name, &blameless, is_retry(&started));
                self.record(now, started.work().queued_request(), entry);
                self.withdraw(now, &auth, started, true);
                return;
            }
            let is_stale = received.exchange.is_stale
                && started.may_resend(&completion, started.work().chain.method.is_safe());
            let has_progressed = received.response().is_some_and(|response| response.has_progressed)
                && completion.signal.wait.is_none()
                && now < started.expires();
            let next = self.report(now, started, &completion, entry, is_stale || has_progressed);
            return self.on_next(now, next, received);
        }
        self.cancel_sent(now, started, INTERNAL_ERROR);
    }

    /// Works out how a request has ended, and keeps what its work will need of that.
    fn read(&mut self, now: Time, started: &mut Started, received: &Received) -> (Completion, HistoryEntry) {
        started.work_mut().refresh = received.response().and_then(|it| refresh::find(started.work(), it));
        let mut completion = received.completion(started.work(), now);
        self.limiter.learn(now, started, &mut completion);
        let (mut entry, detail) = history::completed(self.run, now, started, received, &completion);
        if let Some(cost) = entry.credits_used.or((!entry.is_billed).then_some(0.0)) {
            started.bill(cost);
        }
        self.tell_unreported(started.work(), &completion);
        let work = started.work_mut();
        work.detail = detail.or(work.detail.take());
        save_attempt_details(work, &mut entry, &completion, now);
        if let Some(response) = received.response() {
            self.sender.keep_cookies(work, response);
        }
        (completion, entry)
    }

    /// Says once for each quota, and once for the run's cap, that a success does not report what it has cost.
    fn tell_unreported(&mut self, work: &Work, Completion { signal, status, .. }: &Completion) {
        if signal.class != ResponseClass::Accept || *status == Some(304) || work.is_internal() {
            return;
        }
        let is_unbounded =
            |cost: &Cost| cost.basis == Basis::Prompt && cost.size.is_some_and(|size| size.max_output == 0);
        let is_uncounted = signal.usage.total.is_none()
            && work.price().cost.as_deref().is_some_and(is_unbounded)
            && self.services.settings.cost_caps().any(|cap| Basis::Prompt.is_in(&cap.unit));
        let uncounted = is_uncounted.then(|| ("", UNCOUNTED_OUTPUT.to_owned()));
        for (quota, warning) in work.price().unreported(&signal.quota_uses).chain(uncounted) {
            if self.unreported_quotas.insert(quota.to_owned()) {
                (self.services.notify)(RunEvent::Warning(&warning));
            }
        }
    }

    /// Reports a request to the limiter and to the history, and returns what the limiter has decided.
    ///
    /// A request that `goes_on` is sent again at the cost of no attempt: its connection was stale, or its download has grown.
    fn report(
        &mut self,
        now: Time,
        mut started: Started,
        completion: &Completion,
        mut entry: HistoryEntry,
        goes_on: bool,
    ) -> Next<Box<Work>> {
        let (request, attempt) = (started.work().queued_request(), started.attempt());
        let write = unsafe_write(&started);
        if let Some(used) = reported_use(&started, completion) {
            self.outbox.push(now, used);
        }
        let (observer, scheduler) = (&mut self.monitor.observer, &mut self.limiter.scheduler);
        let mut next = if goes_on {
            let blameless = HistoryEntry { reason: None, ..entry.clone() };
            observer.on_attempt(now, &started.route().name, &blameless, is_retry(&started));
            scheduler.resend(now, started, completion)
        } else {
            observer.on_attempt(now, &started.route().name, &entry, is_retry(&started));
            // A retry begins at the step's first URL again.
            started.work_mut().hop_price = None;
            scheduler.on_completion(now, started, completion)
        };
        match &mut next {
            Next::Retrying(delay) => entry.delay_ms = Some(history::millis(*delay)),
            Next::Accepted(work) => work.failed_attempts += attempt - 1,
            Next::Redirected(_) | Next::Ended(..) => {}
        }
        self.record(now, request, entry);
        // A write that is to be repeated has had no effect, so a crash during its wait leaves nothing to review.
        if let (Next::Retrying(_), Some(write)) = (&next, write) {
            self.outbox.push(now, Change::Abandoned(write));
        }
        next
    }

    fn on_next(&mut self, now: Time, next: Next<Box<Work>>, received: Received) {
        match next {
            Next::Retrying(_) => {}
            Next::Redirected(hop) => self.follow(now, hop, received),
            Next::Ended(work, outcome) if work.is_for_tab() => {
                answer_tab(*work, Some(received), Some(outcome))
            }
            Next::Ended(work, outcome) => match &work.purpose {
                Purpose::Token(auth) if self.retries_token_request(now, auth, &received) => {}
                _ => self.fail(now, work, outcome),
            },
            Next::Accepted(work) => match work.purpose {
                Purpose::Subrequest { .. } => answer_tab(*work, Some(received), None),
                Purpose::Token(auth) => self.on_token_reply(now, &auth, received),
                Purpose::Robots(_) => self.on_robots_file(now, work, received),
                Purpose::Item => self.on_response(now, work, received),
            },
        }
    }

    /// Adds an entry to a request's history. An internal request has none, and is only counted.
    pub(super) fn record(&mut self, now: Time, request: Option<RequestId>, entry: HistoryEntry) {
        (self.services.notify)(RunEvent::Attempt(&entry));
        let change = match request {
            Some(request) => Change::Attempt(request, Box::new(entry)),
            None => Change::InternalAttempt(Box::new(entry)),
        };
        self.outbox.push(now, change);
    }

    fn follow(&mut self, now: Time, mut hop: Hop<Box<Work>>, received: Received) {
        let work = hop.work_mut();
        if work.is_for_tab() {
            // The browser follows its own redirects.
            return answer_tab(*hop.into_work(), Some(received), None);
        }
        if matches!(work.purpose, Purpose::Token(_)) {
            let why = "it redirects, and a secret goes only to `token_url`; give the final address";
            return self.fail_with(now, hop.into_work(), Failed::at_once(Reason::NotRetryable, why));
        }
        // Following a gateway's redirect would take its key along.
        let Some(response) = received.response().filter(|_| work.gateway_call().is_none()) else {
            return self.fail(now, hop.into_work(), INTERNAL_ERROR);
        };
        work.chain.public_only |= response.is_public;
        let followed = match refresh::redirect(work).cloned() {
            Some(target) => work.chain.follow_to(StatusCode::SEE_OTHER, target.as_str()),
            None => work.chain.follow(response.status, &response.headers),
        };
        match followed {
            Ok(()) => {
                work.hop_price = Some(Box::new(work.next_price(&self.services.settings)));
                let route = work.route(&self.services.settings);
                self.check_robots(now, Unqueued::Redirect(hop, route));
            }
            Err((reason, detail)) => {
                let failed = Failed { outcome: Outcome::new(State::Permanent, reason), detail: Some(detail) };
                self.fail_with(now, hop.into_work(), failed);
            }
        }
    }

    fn on_robots_file(&mut self, now: Time, work: Box<Work>, received: Received) {
        let Some(Decoded::Robots(file)) = received.decoded else {
            return self.fail(now, work, INTERNAL_ERROR);
        };
        let url = &work.claim.spec.url;
        if let Some(delay) = file.crawl_delay().filter(|delay| !delay.is_zero()) {
            let scope = robots::origin(url);
            (self.services.notify)(RunEvent::CrawlDelay { scope: &scope, delay });
            self.limiter.scheduler.restrict(&scope, Rate { count: NonZeroU32::MIN, window: delay });
        }
        let actions = self.robots.on_file(now, url, file);
        self.apply_robots(now, actions);
    }
}

/// What the response to a prompt or a query says that it has used, in its model's scope or else its host's.
fn reported_use(started: &Started, Completion { signal, .. }: &Completion) -> Option<Change> {
    started.work().price().cost.as_ref()?.size?;
    let (used, scopes) =
        (Used::of(signal.usage, signal.class == ResponseClass::Accept)?, &started.route().scopes);
    let scope = scopes.iter().find(|scope| scope.kind == ScopeKind::Model).or(scopes.first())?;
    Some(Change::Used(scope.name.clone(), Box::new(used)))
}

/// Keeps what the work's purpose will need to know of a request that has ended.
fn save_attempt_details(work: &mut Work, entry: &mut HistoryEntry, completion: &Completion, now: Time) {
    match &mut work.purpose {
        Purpose::Item => work.fetch_entry = work.may_need_browser().then(|| Box::new(entry.clone())),
        Purpose::Token(_) => {}
        Purpose::Robots(history) => {
            history.push(HistoryEntry { kind: ROBOTS_KIND.to_owned(), ..entry.clone() });
            // A 4xx for robots.txt means "no rules", so it must not count against the host.
            let is_client_error = completion.status.is_some_and(|status| (400..500).contains(&status));
            entry.reason.take_if(|reason| is_client_error && *reason != Reason::Throttled);
        }
        Purpose::Subrequest { tab, .. } => {
            if let Some(wait) = completion.signal.wait.filter(|_| entry.reason.is_some()) {
                tab.hold(now + wait);
            }
        }
    }
}
