//! Pages that go through the browser between arriving and being judged.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use forbear_common::error::{Context, Result};
use forbear_core::{Outcome, Reason, State, Time};
use http::HeaderMap;
use tokio::sync::mpsc::{self, UnboundedSender};
use url::Url;

use super::judging::{Judged, Trial};
use super::tab::Tab;
use super::work::Work;
use super::{Engine, Services};
use crate::fetch::browser::{RenderFailure, RenderRequest, Rendered, Resource, Subrequest};
use crate::model::body::{Body, BodyWriter};
use crate::model::request::FetchMode;
use crate::model::{Change, Failed, HistoryEntry, RequestId, ResponseHead, Timestamp};
use crate::validate::Validator;

/// With this many pages at the browser or waiting for it, no more are fetched for it.
const BACKLOG: usize = 8;

#[derive(Default)]
pub(super) struct Backlog {
    pages: usize,
    /// Work that waits to be fetched, and its route.
    pub waiting: VecDeque<super::gate::Visitor>,
}

impl Backlog {
    pub fn is_full(&self) -> bool {
        self.pages >= BACKLOG
    }
}

/// One page on its way through the browser.
struct Rendering {
    parts: Services,
    errands: UnboundedSender<(Subrequest, Arc<Tab>)>,
    request: RequestId,
    jury: Validator,
    mode: FetchMode,
    headers: HeaderMap,
    /// The entry of the fetch, which those of the renderings are modelled on.
    fetch: HistoryEntry,
    attempts: u32,
    expires: Time,
    max_body: u64,
}

impl Engine {
    pub(super) fn render(
        &mut self,
        work: Work,
        fetch: HistoryEntry,
        headers: HeaderMap,
        fetched: (ResponseHead, Body),
    ) {
        self.windows.released(&work.lane, true);
        self.backlog.pages += 1;
        let rendering = Rendering {
            parts: self.parts.clone(),
            errands: self.errands.clone(),
            request: work.claim.request,
            mode: work.mode,
            attempts: work.profile.policy.attempts,
            expires: work.expires,
            max_body: work.profile.max_body,
            jury: work.jury(&self.parts.settings, super::reading::link_header(&headers)),
            headers,
            fetch,
        };
        self.judging.spawn(async move { rendering.run(fetched).await.map(Judged::Rendered) });
    }

    pub(super) fn rendering_ended(&mut self, now: Time) {
        self.backlog.pages -= 1;
        if !self.backlog.is_full() {
            let count = if self.backlog.pages == 0 { usize::MAX } else { 2 };
            for _ in 0..count.min(self.backlog.waiting.len()) {
                self.backlog.waiting.pop_front().into_iter().for_each(|visitor| self.pass_gate(now, visitor));
            }
        }
    }
}

impl Rendering {
    async fn run(self, (head, body): (ResponseHead, Body)) -> Result<Vec<Change>> {
        let (request, mode) = (self.request, self.mode);
        let mut document = Resource { status: head.status, headers: self.headers.clone(), body: Vec::new() };
        let mut fallback = None;
        if mode == FetchMode::Auto {
            let change = self.judged(self.jury.clone(), head.clone(), body).await?;
            let Change::Fetched(_, fetched, verdicts) = &change else { return Ok(vec![change]) };
            if !verdicts.iter().any(|verdict| verdict.needs_javascript) {
                return Ok(vec![change]);
            }
            document.body = fetched.1.read().context(|| "cannot read a body back")?;
            fallback = verdicts.iter().all(|verdict| verdict.result.is_ok()).then_some(change);
        } else {
            document.body = body.read().context(|| "cannot read a body back")?;
        }

        let mut changes = Vec::new();
        for attempt in self.fetch.attempt.. {
            let tab = Arc::new(Tab::new(self.jury.scout.request.clone(), head.is_public));
            let began = self.parts.clock.now();
            let result = tokio::select! {
                biased;
                failed = tab.lost() => {
                    changes.extend(self.lost(attempt, began, failed));
                    break;
                }
                result = self.in_browser(&document, &tab) => result?,
            };
            changes
                .push(Change::Attempt(request, Box::new(self.entry(attempt, began, result.as_ref().err()))));
            let RenderFailure { reason, detail } = match result {
                Ok(rendered) => {
                    changes.push(self.conclude(head, rendered, &tab).await?);
                    break;
                }
                Err(failure) => failure,
            };
            let outcome = match reason {
                Reason::TooLarge => reason.on_arrival(),
                _ if attempt >= self.attempts => Outcome::new(State::RetryExhausted, reason),
                _ if self.parts.clock.now() >= self.expires => Outcome::new(State::BudgetExhausted, reason),
                _ => continue,
            };
            let failed = Failed { outcome, detail: Some(self.jury.secrets.mask(&detail)) };
            changes.push(fallback.unwrap_or(Change::Failed(request, failed)));
            break;
        }
        Ok(changes)
    }

    async fn in_browser(
        &self,
        document: &Resource,
        tab: &Arc<Tab>,
    ) -> Result<Result<Rendered, RenderFailure>> {
        let Services { settings, clock, browser, .. } = &self.parts;
        let (url, jury) = (self.jury.scout.final_url.clone(), self.jury.clone());
        let (network, mut requests) = mpsc::unbounded_channel();
        let page = RenderRequest {
            user_agent: settings.user_agent(&url).to_owned(),
            budget: settings
                .render_budget(&url)
                .min(self.expires.since(clock.now()).max(Duration::from_secs(1))),
            url: without_user(url),
            document: document.clone(),
            max_body: self.max_body,
            screenshot: self.mode == FetchMode::Screenshot,
            is_ready: jury
                .awaits_evidence()
                .then(|| Arc::new(move |html: &str| jury.is_satisfied_by(html)) as _),
            network,
        };
        let forward = async {
            while let Some(request) = requests.recv().await {
                let _ = self.errands.send((request, tab.clone()));
            }
            std::future::pending().await
        };
        tokio::select! {
            result = browser.get()?.render(page) => result,
            never = forward => never,
        }
    }

    fn entry(&self, attempt: u32, began: Time, failure: Option<&RenderFailure>) -> HistoryEntry {
        let now = self.parts.clock.now();
        HistoryEntry {
            attempt,
            kind: "render".to_owned(),
            observed_at: Timestamp(now),
            duration_ms: now.since(began).as_millis() as u64,
            http_status: None,
            reason: failure.map(|failure| failure.reason),
            excerpt: failure.map(|failure| self.jury.secrets.mask(&failure.detail)),
            request_id: None,
            retry_after_ms: None,
            headers: Default::default(),
            ..self.fetch.clone()
        }
    }

    fn lost(&self, attempt: u32, began: Time, failed: &Failed) -> [Change; 2] {
        let (reason, excerpt) = (failed.outcome.reason, failed.detail.clone());
        let entry = HistoryEntry { reason, excerpt, ..self.entry(attempt, began, None) };
        [Change::Attempt(self.request, Box::new(entry)), Change::Failed(self.request, failed.clone())]
    }

    async fn conclude(&self, fetched: ResponseHead, rendered: Rendered, tab: &Tab) -> Result<Change> {
        let Rendered { html, final_url, screenshot, is_settled } = rendered;
        let mut jury = self.jury.clone();
        let head = ResponseHead {
            final_url: Some(jury.secrets.url(&final_url)),
            content_type: Some(crate::validate::RENDERED.to_owned()),
            mode: if self.mode == FetchMode::Screenshot { FetchMode::Screenshot } else { FetchMode::Render },
            ..fetched
        };
        jury.scout.final_url = final_url;
        let mut spool = BodyWriter::new(self.parts.spill_dir.clone());
        let body = spool
            .write(html.as_bytes())
            .and_then(|()| spool.finish())
            .context(|| "cannot write a body to disk")?;

        let mut change = self.judged(jury, head, Body { screenshot: screenshot, ..body }).await?;
        if let Change::Fetched(_, _, verdicts) = &mut change {
            let is_proven =
                self.jury.awaits_evidence() && verdicts.iter().all(|verdict| verdict.result.is_ok());
            if let Some(failed) = tab.excuse(self.parts.clock.now()).filter(|_| !is_proven) {
                return Ok(Change::Failed(self.request, failed));
            }
            let findings = verdicts.iter_mut().filter_map(|verdict| verdict.result.as_mut().ok());
            findings.filter(|_| !is_settled && !is_proven).for_each(|findings| {
                findings.warnings.push("the page was still changing when --render-budget ran out".to_owned());
            });
        }
        Ok(change)
    }

    async fn judged(&self, jury: Validator, head: ResponseHead, body: Body) -> Result<Change> {
        Trial { request: self.request, jury, head, body }.hold_off_thread().await
    }
}

/// A script can read its page's address.
fn without_user(mut url: Url) -> Url {
    let _ = (url.set_username(""), url.set_password(None));
    url
}
