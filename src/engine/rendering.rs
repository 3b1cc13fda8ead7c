//! Pages that go through the browser between arriving and being judged.
//!
//! The browser has no network. The page itself is fetched like any other, and its own requests come
//! back here as errands, so they obey the same limits and address rule, and a tab holds no slot.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use forbear_core::{Outcome, Reason, State, Time};
use http::HeaderMap;
use tokio::sync::SetOnce;
use tokio::sync::mpsc::{self, UnboundedSender};
use url::Url;

use super::judging::{Judged, Trial};
use super::work::{Purpose, Work};
use super::{Engine, Parts};
use crate::body::{Body, Spool};
use crate::browser::{Page, RenderFailure, Rendered, Resource, Subrequest};
use crate::clock::Stamp;
use crate::error::{Context, Result};
use crate::judge::Jury;
use crate::policy::request::{Mode, RequestSpec};
use crate::store::{Attempt, Change, Failed, Head, RequestId};
use crate::transport::Response;

/// With this many pages at the browser or waiting for it, no more are fetched for it.
const BACKLOG: usize = 8;

/// What the requests of one page have in common.
#[derive(Debug)]
pub struct Tab {
    /// The page's own request, whose credentials its origin gets.
    pub page: RequestSpec,
    pub is_public: bool,
    /// Set if the run's limits, and not the page, kept one of them from an answer.
    cut_short: OnceLock<Failed>,
    /// Set if the page has left for one that failed, so that what the tab shows is an error.
    lost: SetOnce<Failed>,
    /// When the last of them that was throttled may go again, in microseconds.
    held_until: AtomicI64,
}

impl Tab {
    pub fn hold(&self, until: Time) {
        self.held_until.fetch_max(until.micros(), Relaxed);
    }

    /// Why a page that has not shown its evidence has had no fair chance to.
    fn excuse(&self, now: Time) -> Option<Failed> {
        let until = Time::from_micros(self.held_until.load(Relaxed));
        self.cut_short.get().cloned().or((until > now).then(|| Failed {
            outcome: Outcome::deferred_until(Reason::ServerWait, until),
            detail: Some("a request of the page had to wait for longer than --render-budget".to_owned()),
        }))
    }
}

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
    parts: Parts,
    errands: UnboundedSender<(Subrequest, Arc<Tab>)>,
    request: RequestId,
    jury: Jury,
    mode: Mode,
    headers: HeaderMap,
    /// The entry of the fetch, which those of the renderings are modelled on.
    fetch: Attempt,
    attempts: u32,
    expires: Time,
    max_body: u64,
}

impl Engine {
    pub(super) fn render(&mut self, work: Work, fetch: Attempt, headers: HeaderMap, fetched: (Head, Body)) {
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

    pub(super) fn fetch_for_page(&mut self, now: Time, request: Subrequest, tab: Arc<Tab>) {
        let Some(work) = Work::for_page(request, tab, &self.parts.settings) else { return };
        let route = self.parts.settings.route(&work.chain.url, work.credential(&self.parts.settings));
        self.scheduler.push(now, &Arc::new(route), work.policy(), work);
    }
}

/// Hands a page the last answer to one of its requests, whatever its status.
pub(super) fn answer_page(work: Work, response: Option<Response>, outcome: Option<Outcome>) {
    let Purpose::Resource { reply, tab, is_navigation } = work.purpose else { return };
    // A third party that is down must not keep a page from ever being done.
    let is_ours = |outcome: &Outcome| {
        outcome.state.resumes() && !matches!(outcome.reason, Some(Reason::CircuitOpen | Reason::ScopeBlocked))
    };
    if let Some(outcome) = outcome.filter(is_ours) {
        let detail =
            Some(format!("the page's request for {} went unanswered", work.secrets.url(&work.chain.url)));
        tab.cut_short.get_or_init(|| Failed { outcome, detail });
    }
    if let Some(outcome) = outcome.filter(|_| is_navigation) {
        let (url, why) = (work.secrets.url(&work.chain.url), work.detail.as_deref().unwrap_or("no answer"));
        let _ =
            tab.lost.set(Failed { outcome, detail: Some(format!("the page's script led to {url}: {why}")) });
    }
    let _ = reply.send(response.and_then(|Response { status, headers, glimpse, body, .. }| {
        let body = body.map_or(Some(glimpse.start), |body| whole(&body.ok()?).ok())?;
        Some(Resource { status: status.as_u16(), headers, body })
    }));
}

fn whole(body: &Body) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(body.len as usize);
    body.chunks.reader().read_to_end(&mut bytes).map(|_| bytes)
}

impl Rendering {
    async fn run(self, (head, body): (Head, Body)) -> Result<Vec<Change>> {
        let (request, mode) = (self.request, self.mode);
        let mut document = Resource { status: head.status, headers: self.headers.clone(), body: Vec::new() };
        let mut fallback = None;
        if mode == Mode::Auto {
            let change = self.judged(self.jury.clone(), head.clone(), body).await?;
            let Change::Fetched(_, fetched, verdicts) = &change else { return Ok(vec![change]) };
            if !verdicts.iter().any(|verdict| verdict.needs_javascript) {
                return Ok(vec![change]);
            }
            document.body = whole(&fetched.1).context(|| "cannot read a body back")?;
            fallback = verdicts.iter().all(|verdict| verdict.result.is_ok()).then_some(change);
        } else {
            document.body = whole(&body).context(|| "cannot read a body back")?;
        }

        let mut changes = Vec::new();
        for attempt in self.fetch.attempt.. {
            let page = self.jury.scout.request.clone();
            let tab = Arc::new(Tab {
                page,
                is_public: head.is_public,
                cut_short: OnceLock::new(),
                lost: SetOnce::new(),
                held_until: AtomicI64::default(),
            });
            let began = self.parts.clock.now();
            let result = tokio::select! {
                biased;
                failed = tab.lost.wait() => {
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
        let Parts { settings, clock, browser, .. } = &self.parts;
        let (url, jury) = (self.jury.scout.final_url.clone(), self.jury.clone());
        let (network, mut requests) = mpsc::unbounded_channel();
        let page = Page {
            user_agent: settings.user_agent(&url).to_owned(),
            budget: settings
                .render_budget(&url)
                .min(self.expires.since(clock.now()).max(Duration::from_secs(1))),
            url: without_user(url),
            document: document.clone(),
            max_body: self.max_body,
            screenshot: self.mode == Mode::Screenshot,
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

    fn entry(&self, attempt: u32, began: Time, failure: Option<&RenderFailure>) -> Attempt {
        let now = self.parts.clock.now();
        Attempt {
            attempt,
            kind: "render".to_owned(),
            observed_at: Stamp(now),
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
        let entry = Attempt { reason, excerpt, ..self.entry(attempt, began, None) };
        [Change::Attempt(self.request, Box::new(entry)), Change::Failed(self.request, failed.clone())]
    }

    async fn conclude(&self, fetched: Head, rendered: Rendered, tab: &Tab) -> Result<Change> {
        let Rendered { html, final_url, screenshot, is_settled } = rendered;
        let mut jury = self.jury.clone();
        let head = Head {
            final_url: Some(jury.secrets.url(&final_url)),
            content_type: Some(crate::judge::RENDERED.to_owned()),
            mode: if self.mode == Mode::Screenshot { Mode::Screenshot } else { Mode::Render },
            ..fetched
        };
        jury.scout.final_url = final_url;
        let mut spool = Spool::new(self.parts.spill_dir.clone());
        let body = spool
            .write(html.as_bytes())
            .and_then(|()| spool.finish())
            .context(|| "cannot write a body to disk")?;

        let mut change = self.judged(jury, head, Body { picture: screenshot, ..body }).await?;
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

    async fn judged(&self, jury: Jury, head: Head, body: Body) -> Result<Change> {
        Trial { request: self.request, jury, head, body }.hold_off_thread().await
    }
}

/// A script can read its page's address.
fn without_user(mut url: Url) -> Url {
    let _ = (url.set_username(""), url.set_password(None));
    url
}
