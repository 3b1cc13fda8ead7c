//! From the network to whoever waits for the response.

use std::num::NonZeroU32;
use std::panic::{AssertUnwindSafe, catch_unwind};

use forbear_common::error::Result;
use forbear_core::robots::Robots;
use forbear_core::schedule::{Completion, Hop, Next};
use forbear_core::{Outcome, Rate, Reason, State, Time};

use crate::engine::event_loop::Engine;
use crate::engine::history;
use crate::engine::renderer::answer_tab;
use crate::engine::response::{Decoded, Received};
use crate::engine::robots::{self, Unqueued};
use crate::engine::sender::Returned;
use crate::engine::services::RunEvent;
use crate::engine::work::{INTERNAL_ERROR, Purpose, Work, is_retry};
use crate::model::{Change, Failed, HistoryEntry, ROBOTS_KIND, RequestId};

impl Engine {
    pub fn on_returned(&mut self, now: Time, (mut started, received): Returned) -> Result<()> {
        // Whatever a server sends, a panic in reading it costs only its own request.
        let read = received.and_then(|received| {
            let read = catch_unwind(AssertUnwindSafe(|| {
                let completion = received.completion(started.work(), now);
                self.limiter.learn_endpoint(&mut started, &completion);
                (history::completed(self.run, now, &started, &received, &completion), completion)
            }));
            Some((read.ok()?, received))
        });
        let Some((((mut entry, detail), completion), received)) = read else {
            self.cancel_sent(now, started, INTERNAL_ERROR);
            return Ok(());
        };
        if let Some(cost) = entry.credits_used.or((!entry.is_billed).then_some(0.0)) {
            started.bill(cost);
        }
        let work = started.work_mut();
        work.detail = detail.or(work.detail.take());
        note_for_purpose(work, &mut entry, &completion, now);
        if let Some(response) = received.response() {
            self.sender.keep_cookies(work, response);
        }

        let (request, is_internal) = (work.claim.request, work.is_internal());
        self.monitor.observer.on_attempt(now, &started.route().name, &entry, is_retry(&started));
        let (attempt, next) =
            (started.attempt(), self.limiter.scheduler.on_completion(now, started, &completion));
        if let Next::Retrying(delay) = next {
            entry.delay_ms = Some(history::millis(delay));
        }
        self.record(now, (!is_internal).then_some(request), entry);
        match next {
            Next::Retrying(_) => {}
            Next::Redirected(hop) => self.follow(now, hop, received),
            Next::Ended(work, outcome) if work.is_for_tab() => {
                answer_tab(*work, Some(received), Some(outcome))
            }
            Next::Ended(work, outcome) => self.fail(now, work, outcome),
            Next::Accepted(mut work) => match work.purpose {
                Purpose::Subrequest { .. } => answer_tab(*work, Some(received), None),
                Purpose::Robots(_) => self.on_robots_file(now, &work, received),
                Purpose::Item => {
                    work.failed_attempts += attempt - 1;
                    return self.on_response(now, work, received);
                }
            },
        }
        Ok(())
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
        let Some(response) = received.response() else {
            return self.fail(now, hop.into_work(), INTERNAL_ERROR);
        };
        work.chain.public_only |= response.is_public;
        match work.chain.follow(response.status, &response.headers) {
            Ok(()) => {
                let route = work.route(&self.services.settings);
                self.check_robots(now, Unqueued::Redirect(hop, route));
            }
            Err((reason, detail)) => {
                let failed = Failed { outcome: Outcome::new(State::Permanent, reason), detail: Some(detail) };
                self.fail_with(now, hop.into_work(), failed);
            }
        }
    }

    fn on_robots_file(&mut self, now: Time, work: &Work, received: Received) {
        let bytes = if let Some(Decoded::Bytes(bytes)) = received.decoded { bytes } else { Vec::new() };
        let url = &work.claim.spec.url;
        let file = Robots::parse(&bytes, self.services.settings.user_agent(url));
        if let Some(delay) = file.crawl_delay().filter(|delay| !delay.is_zero()) {
            let scope = robots::origin(url);
            (self.services.notify)(RunEvent::CrawlDelay { scope: &scope, delay });
            self.limiter.scheduler.restrict(&scope, Rate { count: NonZeroU32::MIN, window: delay });
        }
        let actions = self.robots.on_file(now, url, file);
        self.apply_robots(now, actions);
    }
}

/// Keeps what the work's purpose will need to know of a request that has ended.
fn note_for_purpose(work: &mut Work, entry: &mut HistoryEntry, completion: &Completion, now: Time) {
    match &mut work.purpose {
        Purpose::Item => work.fetch_entry = work.may_need_browser().then(|| Box::new(entry.clone())),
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
