//! Takes an item from an accepted response through its remaining steps to its outcome.

use std::panic::{AssertUnwindSafe, catch_unwind};

use forbear_core::{Outcome, Reason, State, Time};
use http::StatusCode;

use crate::engine::event_loop::Engine;
use crate::engine::renderer::{RenderAttempt, RenderError, RendererEvent};
use crate::engine::response::Received;
use crate::engine::step::{self, NextStep, StepResult, Way};
use crate::engine::validation::Validated;
use crate::engine::work::{INTERNAL_ERROR, Work};
use crate::engine::{history, refresh};
use crate::fetch::gateway::CutPdf;
use crate::model::{Change, HistoryEntry, StoredResult};

impl Engine {
    pub(super) fn on_response(&mut self, now: Time, mut work: Box<Work>, received: Received) {
        if received.response().is_some_and(|response| response.status == StatusCode::NOT_MODIFIED)
            && let Some((stored, _)) = work.revalidation()
        {
            self.finish(now, &work, Change::Unchanged(work.claim.request, stored, now));
            return;
        }
        match catch_unwind(AssertUnwindSafe(|| received.deliver(&mut work, now))) {
            Ok(Ok(())) => self.advance(now, work, StepResult::Fetched),
            Ok(Err(failed)) => self.fail_with(now, work, failed),
            Err(_) => self.fail(now, work, INTERNAL_ERROR),
        }
    }

    /// Takes an item's next step.
    fn advance(&mut self, now: Time, mut work: Box<Work>, result: StepResult) {
        match step::next(work.mode, work.way, work.can_render(), result) {
            NextStep::Fetch(Way::Browser) => self.render(now, work),
            NextStep::Fetch(way) => {
                work.way = way;
                work.detail = None;
                work.restart();
                work.step_price = work.next_price(&self.services.settings);
                if now < work.expires {
                    self.queue(now, work.route(&self.services.settings), work);
                } else {
                    self.fail(now, work, Outcome::new(State::BudgetExhausted, Reason::Timeout));
                }
            }
            NextStep::Validate => self.validation.validate_page(work),
            NextStep::Finish => self.finish_with_page(now, work),
            NextStep::Fail(outcome) => self.fail(now, work, outcome),
        }
    }

    fn render(&mut self, now: Time, mut work: Box<Work>) {
        let Some(page) = work.page.take() else { return self.fail(now, work, INTERNAL_ERROR) };
        let was_full = self.renderer.is_full();
        work.way = Way::Browser;
        self.renderer.render(work, page);
        // This is the browser's back-pressure. Other requests go on, since the tabs wait for some of them.
        if self.renderer.is_full() && !was_full {
            self.renderer
                .pause(self.limiter.scheduler.withdraw_unstarted(now, |work| work.may_need_browser()));
        }
    }

    pub fn on_renderer_event(&mut self, now: Time, event: RendererEvent) {
        match event {
            RendererEvent::Subrequest(request, tab) => {
                if let Some(work) = Work::for_tab(*request, tab, &self.services.settings) {
                    self.queue(now, work.route(&self.services.settings), work);
                }
            }
            RendererEvent::Ended(attempt) => {
                self.on_rendered(now, attempt);
                for (route, work) in self.renderer.resume() {
                    self.queue(now, route, work);
                }
            }
        }
    }

    fn on_rendered(&mut self, now: Time, attempt: RenderAttempt) {
        let RenderAttempt { mut work, began, troubles, result } = attempt;
        let (reason, detail) = match &result {
            Ok(()) => (None, None),
            Err(RenderError::Browser(failure)) => {
                (Some(failure.reason), Some(work.secrets.mask(&failure.detail)))
            }
            Err(RenderError::Final(failed)) => (failed.outcome.reason, failed.detail.clone()),
        };
        work.detail = detail;
        if let Some(fetch) = &work.fetch_entry {
            let entry = history::rendered(fetch, work.failed_attempts + 1, began, now);
            let entry = HistoryEntry { reason, excerpt: history::render_excerpt(&work, &troubles), ..entry };
            self.outbox.push(now, Change::Attempt(work.claim.request, Box::new(entry)));
        }
        match result {
            Ok(()) => {
                work.results = None;
                self.advance(now, work, StepResult::Fetched)
            }
            Err(RenderError::Browser(failure)) => {
                work.failed_attempts += 1;
                let has_attempts = work.failed_attempts < work.profile.policy.attempts;
                let result = StepResult::RenderFailed {
                    reason: failure.reason,
                    has_attempts,
                    has_time: now < work.expires,
                };
                self.advance(now, work, result)
            }
            Err(RenderError::Final(failed)) => {
                // The fetched copy must not stand in for a page whose script leads to an error.
                work.results = None;
                self.fail(now, work, failed.outcome);
            }
        }
    }

    pub fn on_validated(&mut self, now: Time, Validated { mut work, results }: Validated) {
        match (results, &work.claim.stored, &work.page) {
            (Some(mut results), Some(StoredResult::Response(document)), _) => {
                if let Some(cut) = CutPdf::of(&document.head) {
                    cut.tell(&mut results);
                }
                self.finish(now, &work, Change::Validated(work.claim.request, document.id, results));
            }
            (Some(mut results), _, Some(page)) => match page.qualify(&mut results, || work.asks_evidence()) {
                Ok(()) => {
                    refresh::tell_unfollowed(&work, page, &mut results);
                    let needs_render = page.needs_render(&results) || work.chain.has_route();
                    let mut step = StepResult::Validated { needs_render };
                    if let Some(cut) = CutPdf::of(&page.head) {
                        cut.tell(&mut results);
                        let pages =
                            self.limiter.scheduler.credits_left().and_then(|left| cut.pages_within(left));
                        step = pages.map_or(step, |pages| StepResult::Cut { pages });
                    }
                    work.results = Some(results);
                    self.advance(now, work, step);
                }
                Err(failed) => self.fail_with(now, work, failed),
            },
            _ => self.fail(now, work, INTERNAL_ERROR),
        }
    }

    pub(super) fn finish_with_page(&mut self, now: Time, mut work: Box<Work>) {
        let Some((page, results)) = work.page.take().zip(work.results.take()) else {
            return self.fail(now, work, INTERNAL_ERROR);
        };
        let fetched = Box::new((page.head, page.body));
        self.finish(now, &work, Change::Fetched(work.claim.request, fetched, results));
    }

    /// Ends the engine's work on an item's request.
    pub(super) fn finish(&mut self, now: Time, work: &Work, change: Change) {
        self.count_sources(work, &change);
        self.intake.prefetch.release(&work.lane, work.has_begun);
        self.outbox.push(now, change);
    }
}
