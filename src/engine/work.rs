//! One request's state while the engine has it, and how that becomes something to send.

use std::sync::Arc;

use forbear_core::Time;
use forbear_core::retry::RetryPolicy;
use forbear_core::schedule::InFlight;
use forbear_limiter::route::Credential;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, Method};
use tokio::sync::oneshot;
use url::Url;

use super::relay::{Relay, Step};
use super::tab::Tab;
use crate::discover::Discoverer;
use crate::fetch::browser::{Resource, Subrequest};
use crate::fetch::cookies::CookieJars;
use crate::fetch::http::HttpRequest;
use crate::fetch::inherit;
use crate::fetch::redirect::RedirectChain;
use crate::model::gateway::{GatewayService, Provider};
use crate::model::redact::{Secrets, is_secret_name};
use crate::model::request::{FetchMode, IDEMPOTENCY_KEY, RequestSpec, parse_url};
use crate::model::{ClaimedRequest, HistoryEntry, LaneName, ResponseHead, ResponseId, Role, StoredDocument};
use crate::settings::{Additions, Profile, Settings};
use crate::validate::Validator;

/// Far more than is read of it, whatever `--max-body` says of pages.
const LARGEST_ROBOTS: u64 = 16 << 20;

/// Who waits for a request. All but an item's are errands, which are in no lane of the store.
#[derive(Debug)]
pub enum Purpose {
    Item,
    /// With the errand's own history, which an item gets if the errand fails it.
    Robots(Vec<HistoryEntry>),
    /// A page in the browser has asked for it.
    Resource {
        reply: oneshot::Sender<Option<Resource>>,
        tab: Arc<Tab>,
        is_navigation: bool,
    },
}

#[derive(Debug)]
pub struct Work {
    pub claim: ClaimedRequest,
    /// The lane that it was claimed from.
    pub lane: LaneName,
    pub profile: Profile,
    pub chain: RedirectChain,
    /// Whether only public pages have asked for it.
    public_only: bool,
    pub secrets: Secrets,
    pub begun: bool,
    pub purpose: Purpose,
    pub mode: FetchMode,
    /// Set if a gateway is to fetch it.
    pub relay: Option<Box<Relay>>,
    /// When the item's budget ends, as of its last request.
    pub expires: Time,
    /// Of the last response.
    pub status: Option<u16>,
    /// What last went wrong, in words.
    pub detail: Option<String>,
}

impl Work {
    pub fn new(mut claim: ClaimedRequest, lane: LaneName, settings: &Settings) -> Box<Work> {
        let profile = settings.profile(&claim.spec.url);
        let mode = settings.mode(&claim.spec);
        // That a page has not changed says nothing of the pages after it, or of what its scripts fetch.
        claim.previous.take_if(|previous| {
            previous.head.mode != FetchMode::Fetch
                || !matches!(mode, FetchMode::Fetch | FetchMode::Auto)
                || settings.pagination(&claim.spec.url).is_some()
        });
        let public_only =
            settings.is_public_only() || claim.items.iter().all(|item| item.provenance.public_only);
        let chain = RedirectChain::begin(&claim.spec, public_only);
        let mut secrets = Secrets::default();
        settings.secrets().for_each(|secret| secrets.add(secret));
        secrets.add_sent(&chain.url, &chain.headers);
        Box::new(Work {
            claim,
            lane,
            profile,
            chain,
            public_only,
            secrets,
            begun: false,
            purpose: Purpose::Item,
            mode,
            relay: None,
            expires: Time::NEVER,
            status: None,
            detail: None,
        })
    }

    /// The errand of fetching the robots.txt that governs `page`.
    pub fn for_robots(page: &Url, public_only: bool, settings: &Settings) -> Box<Work> {
        let url = Url::parse(&format!("{}/robots.txt", page.origin().ascii_serialization()))
            .unwrap_or_else(|_| page.clone());
        let mut work =
            Work::errand(RequestSpec::get(url), Purpose::Robots(Vec::new()), public_only, settings);
        work.profile.max_body = work.profile.max_body.max(LARGEST_ROBOTS);
        work
    }

    /// The errand of a page's own request, if it is one that can be sent.
    pub fn for_page(request: Subrequest, tab: Arc<Tab>, settings: &Settings) -> Option<Box<Work>> {
        let Subrequest { method, url, headers, body, is_navigation, reply } = request;
        let mut spec = RequestSpec::get(parse_url(url.as_str(), None).ok()?);
        spec.method = (method != Method::GET).then(|| method.to_string());
        spec.headers = tab
            .page
            .headers
            .iter()
            .filter(|(name, _)| is_secret_name(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        inherit::credentials(&mut spec, &tab.page, settings);
        let public_only = tab.is_public;
        let mut work =
            Work::errand(spec, Purpose::Resource { reply, tab, is_navigation }, public_only, settings);
        work.chain.headers.extend(headers);
        work.chain.headers.remove(ACCEPT_ENCODING);
        work.chain.body = body;
        Some(work)
    }

    fn errand(spec: RequestSpec, purpose: Purpose, public_only: bool, settings: &Settings) -> Box<Work> {
        let (request, items, failures, is_refresh, previous, stored) = Default::default();
        let claim = ClaimedRequest { request, spec, items, failures, is_refresh, previous, stored };
        let mut work = Work::new(claim, LaneName::default(), settings);
        (work.begun, work.purpose, work.public_only, work.chain.public_only) =
            (true, purpose, public_only, public_only);
        work
    }

    /// Whether a browser could make anything of the response.
    pub fn is_page(&self, head: &ResponseHead, len: u64) -> bool {
        let is_html = forbear_content::media_type(head.content_type.as_deref())
            .is_none_or(|label| label.contains("html"));
        is_html && len > 0 && self.claim.items.iter().all(|item| item.provenance.role != Role::Sitemap)
    }

    pub fn is_errand(&self) -> bool {
        !matches!(self.purpose, Purpose::Item)
    }

    /// Whether a page has asked for it from another origin, and so may not borrow that origin's credentials.
    fn is_third_party(&self) -> bool {
        let Purpose::Resource { tab, .. } = &self.purpose else { return false };
        tab.page.url.origin() != self.chain.url.origin()
    }

    /// Each attempt begins at the first URL.
    pub fn restart(&mut self) {
        if let Some(Relay { step: Step::Download(picture, public_only), .. }) = self.relay.as_deref() {
            self.chain = RedirectChain::begin(picture, *public_only);
        } else if !matches!(self.purpose, Purpose::Resource { .. }) {
            // The browser follows its own redirects.
            self.chain = RedirectChain::begin(&self.claim.spec, self.public_only);
        }
    }

    /// Who the next request goes to, and for what, if it goes to a gateway.
    pub fn order(&self) -> Option<(Provider, GatewayService)> {
        let Relay { gateway, step: Step::Order(service), .. } = self.relay.as_deref()? else { return None };
        Some((gateway.provider, *service))
    }

    pub fn service(&self) -> Option<GatewayService> {
        self.order().map(|(_, service)| service)
    }

    /// Puts the chain where a stored response says that it ended.
    pub fn arrive_at(&mut self, final_url: &str) {
        if self.secrets.url(&self.chain.url) != final_url
            && let Ok(url) = final_url.parse()
        {
            self.chain.url = url;
        }
    }

    pub fn policy(&self) -> RetryPolicy {
        let spec = &self.claim.spec;
        let repeatable =
            !spec.is_write() || self.profile.idempotent || spec.headers.contains_key(IDEMPOTENCY_KEY);
        let is_suspect = self.claim.failures >= self.profile.policy.attempts.saturating_mul(2);
        RetryPolicy {
            repeatable,
            is_suspect,
            is_internal: matches!(self.purpose, Purpose::Robots(_)),
            ..self.profile.policy
        }
    }

    /// A refresh repeats no write, unless its site says that it is really a read.
    pub fn is_refresh_of_a_write(&self) -> bool {
        self.claim.is_refresh && self.claim.spec.is_write() && !self.profile.idempotent
    }

    /// The stored response that the chain's next request asks about, and the headers that ask.
    pub fn revalidation(&self) -> Option<(ResponseId, HeaderMap)> {
        let StoredDocument { id, head, .. } = self.claim.previous.as_ref()?;
        let conditions = [(IF_NONE_MATCH, ETAG), (IF_MODIFIED_SINCE, LAST_MODIFIED)];
        let headers: HeaderMap = conditions
            .into_iter()
            .filter(|(condition, _)| !self.chain.headers.contains_key(condition))
            .filter_map(|(condition, validator)| {
                Some((condition, head.headers.get(validator.as_str())?.parse().ok()?))
            })
            .collect();
        let is_same_resource =
            self.chain.method == Method::GET && self.secrets.url(&self.chain.url) == head.url;
        (is_same_resource && !headers.is_empty()).then_some((*id, headers))
    }

    /// The credential that the chain's next request carries.
    pub fn credential(&self, settings: &Settings) -> Option<Credential> {
        settings.credential(&self.claim.spec, &self.chain.url).filter(|_| !self.is_third_party())
    }

    /// A jury for work that may go on after the verdict.
    pub fn jury_meanwhile(&self, settings: &Arc<Settings>) -> Validator {
        Work::new(self.claim.clone(), self.lane.clone(), settings).jury(settings, None)
    }

    pub fn jury(self, settings: &Arc<Settings>, link_header: Option<String>) -> Validator {
        let Work { claim: ClaimedRequest { items, spec, .. }, profile, chain, secrets, .. } = self;
        Validator {
            url: secrets.url(&spec.url),
            items,
            shared: profile.rules,
            secrets,
            scout: Discoverer {
                settings: settings.clone(),
                request: spec,
                final_url: chain.url,
                link_header,
            },
        }
    }
}

/// The request of a flight that is about to leave.
pub fn prepare(
    flight: &mut InFlight<Box<Work>>,
    now: Time,
    settings: &Settings,
    jars: &CookieJars,
) -> HttpRequest {
    let (expires, work) = (flight.expires(), flight.work_mut());
    let budget_left = expires.since(now);
    work.expires = expires;
    let RedirectChain { url, method, headers: own, body, .. } = &work.chain;
    let (mut url, method, body) = (url.clone(), method.clone(), body.clone());
    let additions = if work.is_third_party() {
        Additions::default()
    } else {
        settings.additions(&url, &work.claim.spec.url)
    };
    let mut headers = additions.headers;
    headers.extend(own.clone());
    headers.extend(work.revalidation().map(|(_, conditions)| conditions).unwrap_or_default());
    if body.is_none() {
        headers.remove(CONTENT_LENGTH);
    }
    add_query(&mut url, &additions.query);
    jars.add_to(&mut headers, &url, work.credential(settings));
    work.secrets.add_sent(&url, &headers);

    let Profile { timeout, lenient, max_body, .. } = work.profile;
    // A gateway's browser gets the time that ours would, unless the user has said how long to wait.
    let renders = lenient && work.service().is_some_and(|service| service != GatewayService::Fetch);
    let timeout = if renders { timeout.max(settings.render_budget(&url)) } else { timeout }.min(budget_left);
    let direct = HttpRequest {
        method,
        url,
        headers,
        body,
        timeout,
        longest: if lenient { budget_left } else { timeout },
        max_body,
        public_only: work.chain.public_only || settings.is_public_only(),
    };
    match work.relay.as_ref().zip(work.service()) {
        Some((relay, service)) => relay.request(service, direct, settings),
        None => direct,
    }
}

fn add_query(url: &mut Url, pairs: &[(String, String)]) {
    for (name, value) in pairs {
        if url.query_pairs().all(|(present, _)| present != **name) {
            url.query_pairs_mut().append_pair(name, value);
        }
    }
}
