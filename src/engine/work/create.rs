//! Makes the work for a claimed or an internal request, and chooses its first way.

use std::sync::Arc;

use forbear_core::{Reason, Time};
use http::Method;
use http::header::ACCEPT_ENCODING;
use url::Url;

use super::{Purpose, Work};
use crate::engine::step::Way;
use crate::engine::tab::TabState;
use crate::engine::tokens::TokenRequest;
use crate::fetch::address::seems_public;
use crate::fetch::browser::Subrequest;
use crate::fetch::gateway::search;
use crate::fetch::inherit;
use crate::fetch::redirect::RedirectChain;
use crate::model::gateway::{Gateway, GatewayService};
use crate::model::redact::Secrets;
use crate::model::request::{FetchMode, RequestSpec, parse_url};
use crate::model::{ClaimedRequest, Failed, LaneName, Role};
use crate::settings::{Auth, RepeatWrites, Settings};

/// A small `--max-body` is meant for pages, and must not make robots.txt unreadable.
const MAX_ROBOTS_BODY: u64 = 16 << 20;

impl Work {
    pub fn new(mut claim: ClaimedRequest, lane: LaneName, settings: &Settings) -> Box<Work> {
        if let Some(endpoint) = claim.spec.search.as_ref().and_then(|_| settings.search_endpoint()) {
            claim.spec.url = endpoint;
        }
        let mode = settings.mode(&claim.spec);
        // A 304 says nothing of the pages after this one, or of what its scripts fetch.
        claim.previous.take_if(|previous| {
            previous.head.mode != FetchMode::Fetch
                || !matches!(mode, FetchMode::Fetch | FetchMode::Auto)
                || settings.pagination(&claim.spec.url, None, false).is_some()
                || claim.items.iter().any(|item| item.ancestry.lineage.is_some())
        });
        if !settings.prices_by_row() {
            claim.items.iter_mut().for_each(|item| item.meta = None);
        }
        let public_only =
            settings.is_public_only() || claim.items.iter().all(|item| item.provenance.public_only);
        let chain = RedirectChain::begin(&claim.spec, public_only);
        let mut secrets = Secrets::new(settings.secret_names(), settings.secrets());
        secrets.add_sent(&chain.url, &chain.headers);
        Box::new(Work {
            profile: settings.profile_of(&claim.spec),
            step_price: settings.first_price(&claim.spec, claim.row()),
            hop_price: None,
            model: claim.spec.model().map(|(name, _)| name),
            claim,
            lane,
            purpose: Purpose::Item,
            mode,
            secrets,
            public_only,
            gateway: None,
            way: Way::Direct,
            chain,
            has_begun: false,
            bearer: None,
            token_waits: 0,
            failed_attempts: 0,
            expires: Time::NEVER,
            detail: None,
            refresh: None,
            page: None,
            results: None,
            screenshot: None,
            fetch_entry: None,
        })
    }

    /// The request for the robots.txt that governs `page`.
    pub fn for_robots(page: &Url, public_only: bool, settings: &Settings) -> Box<Work> {
        let url = Url::parse(&format!("{}/robots.txt", page.origin().ascii_serialization()));
        let spec = RequestSpec::get(url.unwrap_or_else(|_| page.clone()));
        let mut work = Work::internal(spec, Purpose::Robots(Vec::new()), public_only, settings);
        work.profile.max_body = work.profile.max_body.max(MAX_ROBOTS_BODY);
        work
    }

    /// The request for a token. Asking twice does no harm, so it is repeated like a read.
    pub fn for_token(
        auth: Arc<Auth>,
        TokenRequest { spec, refresh_token }: TokenRequest,
        settings: &Settings,
    ) -> Box<Work> {
        let mut work = Work::internal(spec, Purpose::Token(auth), false, settings);
        work.profile.repeat_writes = RepeatWrites::Always;
        refresh_token.iter().for_each(|token| work.secrets.add(token));
        work
    }

    /// A request of a page in the browser, if its URL is one that can be fetched.
    pub fn for_tab(request: Subrequest, tab: Arc<TabState>, settings: &Settings) -> Option<Box<Work>> {
        let Subrequest { method, url, headers, body, is_navigation, reply } = request;
        let mut spec = RequestSpec::get(parse_url(url.as_str(), None).ok()?);
        spec.method = (method != Method::GET).then(|| method.to_string());
        spec.headers = tab.page.headers.clone();
        spec.headers.retain(|name, _| settings.secret_names().contains(name));
        inherit::credentials(&mut spec, &tab.page, settings);
        let public_only = tab.is_public;
        let purpose = Purpose::Subrequest { reply, tab, is_navigation };
        let mut work = Work::internal(spec, purpose, public_only, settings);
        work.chain.headers.extend(headers);
        work.chain.headers.remove(ACCEPT_ENCODING);
        work.chain.body = body;
        Some(work)
    }

    fn internal(spec: RequestSpec, purpose: Purpose, public_only: bool, settings: &Settings) -> Box<Work> {
        let mut work = Work::new(ClaimedRequest::without_items(spec), LaneName::default(), settings);
        work.purpose = purpose;
        work.step_price = work.next_price(settings);
        work.has_begun = true;
        work.public_only = public_only;
        work.chain.public_only = public_only;
        work
    }

    /// Sends the request through its gateway, if the settings give it one, or says why it cannot go there.
    pub fn choose_gateway(&mut self, settings: &Settings) -> Result<(), Failed> {
        let spec = &self.claim.spec;
        if let Some(search) = &spec.search {
            let invalid = |why| Failed::at_once(Reason::InvalidInput, why);
            let service = settings.search_service().map_err(invalid)?;
            search::refusal(service.provider, &search.query).map_or(Ok(()), |why| Err(invalid(why)))?;
            self.go_through(service, GatewayService::Search(search.results.min(settings.search_results())));
            return Ok(());
        }
        let Some(gateway) = settings.gateway(&spec.url) else { return Ok(()) };
        if let Some(why) = settings.gateway_refusal(spec) {
            return Err(Failed::at_once(Reason::GatewayUnsupported, why));
        }
        if self.has_role(Role::Sitemap) {
            let why = "a gateway gives Markdown, which a sitemap cannot be read from";
            return Err(Failed::at_once(Reason::GatewayUnsupported, why));
        }
        if self.chain.public_only && !seems_public(&spec.url) {
            return Err(Failed::at_once(Reason::PrivateAddress, "a public page led to a private address"));
        }
        self.go_through(gateway, GatewayService::first(self.mode));
        Ok(())
    }

    fn go_through(&mut self, gateway: &Arc<Gateway>, service: GatewayService) {
        self.gateway = Some(gateway.clone());
        self.way = Way::Gateway(service);
        self.claim.previous = None;
    }
}
