//! One request's state while the engine has it.

mod create;
mod next_request;

use std::sync::Arc;

use forbear_content::{Refresh, Rules};
use forbear_core::cost::Cost;
use forbear_core::{Outcome, Reason, State, Time};
use forbear_limiter::HasUrl;
use tokio::sync::oneshot;
use url::Url;

use super::page::Page;
use super::step::Way;
use super::tab::TabState;
use super::tokens::Bearer;
use crate::discover::Discoverer;
use crate::fetch::browser::Resource;
use crate::fetch::redirect::RedirectChain;
use crate::model::gateway::{Gateway, GatewayService};
use crate::model::redact::Secrets;
use crate::model::request::{FetchMode, RequestSpec};
use crate::model::{Ancestry, ClaimedRequest, HistoryEntry, ItemResult, LaneName, RequestId, Role};
use crate::settings::{Auth, Price, RepeatWrites, RequestSettings, Settings};
use crate::validate::Validator;

/// How a request ends if handling it has panicked.
pub const INTERNAL_ERROR: Outcome = Outcome::new(State::NeedsReview, Reason::InternalError);

/// A request that holds a slot in each of its scopes.
pub type Started = forbear_core::schedule::InFlight<Box<Work>>;

pub fn is_retry(started: &Started) -> bool {
    started.attempt() > 1 && !started.is_redirect()
}

/// The id of an item's write, if a crash while it is in flight must not lead to a repeat.
pub fn unsafe_write(started: &Started) -> Option<RequestId> {
    started.work().queued_request().filter(|_| !started.is_repeatable() && !started.is_redirect())
}

/// Who waits for a request. Only an item's requests are in the store's queue; the others are internal.
#[derive(Debug)]
pub enum Purpose {
    Item,
    /// The history is kept, because an item that fails for lack of the file gets it.
    Robots(Vec<HistoryEntry>),
    /// The requests that need a token from this source.
    Token(Arc<Auth>),
    /// A page in the browser.
    Subrequest {
        reply: oneshot::Sender<Option<Resource>>,
        tab: Arc<TabState>,
        is_navigation: bool,
    },
}

/// The address of a gateway's screenshot.
#[derive(Debug)]
pub struct ScreenshotLink {
    pub spec: RequestSpec,
    pub public_only: bool,
}

#[derive(Debug)]
pub struct Work {
    pub claim: ClaimedRequest,
    /// The lane of the store that it was claimed from.
    pub lane: LaneName,
    pub purpose: Purpose,
    pub profile: RequestSettings,
    pub mode: FetchMode,
    pub secrets: Secrets,
    /// Whether only public pages have asked for it, so that it may not go to a private address.
    public_only: bool,
    pub gateway: Option<Arc<Gateway>>,
    /// Of the current step's first request, and of the redirect that it is following, if any.
    pub step_price: Price,
    pub hop_price: Option<Box<Price>>,
    /// The `model` that its body names. A server may count each apart.
    model: Option<String>,

    /// The way of the current step, and that step's next request.
    pub way: Way,
    pub chain: RedirectChain,
    pub has_begun: bool,
    /// The token that the next request carries, and how often the work has had to wait for a new one.
    pub bearer: Option<Bearer>,
    pub token_waits: u32,
    /// The attempts that have failed in earlier steps, and the failed renders.
    pub failed_attempts: u32,
    /// When the item's time budget ends, once its first request has started.
    pub expires: Time,
    /// What last went wrong, in words.
    pub detail: Option<String>,

    /// Where the last response sends its reader without an HTTP redirect.
    pub refresh: Option<Refresh>,
    /// The latest page that a step has brought.
    pub page: Option<Box<Page>>,
    /// The items' results, once `page` has been validated.
    pub results: Option<Vec<ItemResult>>,
    pub screenshot: Option<Box<ScreenshotLink>>,
    /// The history's entry for the fetch of a page that may be rendered. A render's entry is made from it.
    pub fetch_entry: Option<Box<HistoryEntry>>,
}

impl HasUrl for Box<Work> {
    fn url(&self) -> &Url {
        &self.chain.url
    }

    fn variant(&self) -> &str {
        if self.chain.method.is_safe() {
            ""
        } else {
            self.model.as_deref().unwrap_or(self.chain.method.as_str())
        }
    }

    fn cost(&self) -> Option<&Arc<Cost>> {
        self.price().cost.as_ref()
    }
}

impl Work {
    pub fn is_internal(&self) -> bool {
        !matches!(self.purpose, Purpose::Item)
    }

    /// The request's id in the store. An internal request has none.
    pub fn queued_request(&self) -> Option<RequestId> {
        (!self.is_internal()).then_some(self.claim.request)
    }

    pub fn is_for_tab(&self) -> bool {
        matches!(self.purpose, Purpose::Subrequest { .. })
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.claim.items.iter().any(|item| item.provenance.role == role)
    }

    /// Whether the page that it is about to fetch may go on to the browser.
    pub fn may_need_browser(&self) -> bool {
        self.mode != FetchMode::Fetch && self.way == Way::Direct && !self.is_internal()
    }

    /// Whether rendering could add anything to the page that it has.
    pub fn can_render(&self) -> bool {
        match (&self.gateway, &self.page) {
            _ if self.mode == FetchMode::Fetch => false,
            (Some(gateway), _) => gateway.provider.has_separate_render(),
            (None, page) => page.as_ref().is_some_and(|page| page.is_html()) && !self.has_role(Role::Sitemap),
        }
    }

    /// Whether every item asks for something to be in the page, which the browser can then wait for.
    pub fn asks_evidence(&self) -> bool {
        let asks = |rules| !Rules { reject: Vec::new(), ..rules }.requires_nothing();
        self.claim.items.iter().all(|item| asks(self.profile.rules.and(&item.rules)))
    }

    /// Whether a page of another origin has asked for it. Such a request gets none of the user's headers.
    pub fn is_third_party(&self) -> bool {
        let Purpose::Subrequest { tab, .. } = &self.purpose else { return false };
        tab.page.url.origin() != self.chain.url.origin()
    }

    /// A refresh repeats no write, unless the user says that the write is really a read.
    pub fn is_refresh_of_a_write(&self) -> bool {
        self.claim.is_refresh
            && self.claim.spec.is_write()
            && self.profile.repeat_writes != RepeatWrites::Always
    }

    /// The gateway that the next request goes to, if any, and what it is asked for.
    pub fn gateway_call(&self) -> Option<(&Gateway, GatewayService)> {
        let Way::Gateway(service) = self.way else { return None };
        Some((self.gateway.as_deref()?, service))
    }

    /// Goes back to the step's first URL, where each attempt begins.
    pub fn restart(&mut self) {
        if let Some(link) = &self.screenshot {
            self.chain = RedirectChain::begin(&link.spec, link.public_only);
        } else if !self.is_for_tab() {
            // A tab's request has nothing to undo, since the browser follows its own redirects.
            self.chain = RedirectChain::begin(&self.claim.spec, self.public_only);
        }
    }

    /// The validator for a body that came from `final_url`.
    pub fn validator(
        &self,
        settings: &Arc<Settings>,
        final_url: Url,
        link_header: Option<String>,
    ) -> Validator {
        let request = self.claim.spec.clone();
        Validator {
            url: self.secrets.mask_url(&request.url),
            items: self.claim.items.clone(),
            shared: self.profile.rules.clone(),
            selection: settings.view().readings.at(request.url.as_str()).selection,
            secrets: self.secrets.clone(),
            discoverer: Discoverer {
                settings: settings.clone(),
                request,
                final_url,
                link_header,
                ancestry: Ancestry::default(),
            },
        }
    }
}
