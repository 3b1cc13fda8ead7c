//! A rendered page's own requests.
//!
//! The browser has no network. They come back here as errands, so they obey the same limits and
//! address rule as any other, and a tab holds no slot.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use forbear_core::{Outcome, Reason, Time};
use tokio::sync::SetOnce;

use super::Engine;
use super::work::{Purpose, Work};
use crate::fetch::browser::{Resource, Subrequest};
use crate::fetch::http::HttpResponse;
use crate::model::Failed;
use crate::model::request::RequestSpec;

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
    pub fn new(page: RequestSpec, is_public: bool) -> Tab {
        let (cut_short, lost, held_until) = Default::default();
        Tab { page, is_public, cut_short, lost, held_until }
    }

    pub async fn lost(&self) -> &Failed {
        self.lost.wait().await
    }

    pub fn hold(&self, until: Time) {
        self.held_until.fetch_max(until.micros(), Relaxed);
    }

    /// Why a page that has not shown its evidence has had no fair chance to.
    pub fn excuse(&self, now: Time) -> Option<Failed> {
        let until = Time::from_micros(self.held_until.load(Relaxed));
        self.cut_short.get().cloned().or((until > now).then(|| Failed {
            outcome: Outcome::deferred_until(Reason::ServerWait, until),
            detail: Some("a request of the page had to wait for longer than --render-budget".to_owned()),
        }))
    }
}

impl Engine {
    pub(super) fn fetch_for_page(&mut self, now: Time, request: Subrequest, tab: Arc<Tab>) {
        let Some(work) = Work::for_page(request, tab, &self.parts.settings) else { return };
        let route = self.parts.settings.route(&work.chain.url, work.credential(&self.parts.settings));
        self.scheduler.push(now, &Arc::new(route), work.policy(), work);
    }
}

/// Hands a page the last answer to one of its requests, whatever its status.
pub(super) fn answer_page(work: Work, response: Option<HttpResponse>, outcome: Option<Outcome>) {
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
    let _ =
        reply.send(response.and_then(|HttpResponse { status, headers, sample: glimpse, body, .. }| {
            let body = body.map_or(Some(glimpse.start), |body| body.ok()?.read().ok())?;
            Some(Resource { status: status.as_u16(), headers, body })
        }));
}
