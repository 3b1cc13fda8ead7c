//! One request's state while the engine has it, and how that becomes something to send.

use std::sync::Arc;

use forbear_core::Time;
use forbear_core::retry::Policy;
use forbear_core::schedule::Flight;
use http::header::{ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, Method};
use url::Url;

use crate::discover::Scout;
use crate::judge::Jury;
use crate::policy::chain::Chain;
use crate::policy::cookies::Jars;
use crate::policy::redact::Secrets;
use crate::policy::request::{IDEMPOTENCY_KEY, RequestSpec};
use crate::settings::{Credential, Profile, Settings};
use crate::store::{Attempt, Claim, Document, LaneName, ResponseId};
use crate::transport::Request;

/// Far more than is read of it, whatever `--max-body` says of pages.
const LARGEST_ROBOTS: u64 = 16 << 20;

#[derive(Debug)]
pub struct Work {
    pub claim: Claim,
    /// The lane that it was claimed from.
    pub lane: LaneName,
    pub profile: Profile,
    pub chain: Chain,
    /// Whether only public pages have asked for it.
    public_only: bool,
    pub secrets: Secrets,
    pub begun: bool,
    /// Set for robots.txt, which is in no lane of the store and has no item.
    pub is_errand: bool,
    /// An errand's own history, which an item gets if the errand fails it.
    pub attempts: Vec<Attempt>,
    /// Of the last response.
    pub status: Option<u16>,
    /// What last went wrong, in words.
    pub detail: Option<String>,
}

impl Work {
    pub fn new(mut claim: Claim, lane: LaneName, settings: &Settings) -> Box<Work> {
        let profile = settings.profile(&claim.spec.url);
        // That the first page has not changed says nothing of the rest.
        claim.previous.take_if(|_| settings.pagination(&claim.spec.url).is_some());
        let public_only = claim.items.iter().all(|item| item.lead.public_only);
        let chain = Chain::begin(&claim.spec, public_only);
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
            is_errand: false,
            attempts: Vec::new(),
            status: None,
            detail: None,
        })
    }

    /// The errand of fetching the robots.txt that governs `page`.
    pub fn for_robots(page: &Url, public_only: bool, settings: &Settings) -> Box<Work> {
        let url = Url::parse(&format!("{}/robots.txt", page.origin().ascii_serialization()))
            .unwrap_or_else(|_| page.clone());
        let (request, items, failures, is_refresh, previous, stored) = Default::default();
        let claim =
            Claim { request, spec: RequestSpec::get(url), items, failures, is_refresh, previous, stored };
        let mut work = Work::new(claim, LaneName::default(), settings);
        (work.begun, work.is_errand, work.public_only) = (true, true, public_only);
        work.profile.max_body = work.profile.max_body.max(LARGEST_ROBOTS);
        work.restart();
        work
    }

    /// Each attempt begins at the first URL.
    pub fn restart(&mut self) {
        self.chain = Chain::begin(&self.claim.spec, self.public_only);
    }

    /// Puts the chain where a stored response says that it ended.
    pub fn arrive_at(&mut self, final_url: &str) {
        if self.secrets.url(&self.chain.url) != final_url
            && let Ok(url) = final_url.parse()
        {
            self.chain.url = url;
        }
    }

    pub fn policy(&self) -> Policy {
        let spec = &self.claim.spec;
        let repeatable =
            !spec.is_write() || self.profile.idempotent || spec.headers.contains_key(IDEMPOTENCY_KEY);
        let is_suspect = self.claim.failures >= self.profile.policy.attempts.saturating_mul(2);
        Policy { repeatable, is_suspect, is_errand: self.is_errand, ..self.profile.policy }
    }

    /// A refresh repeats no write, unless its site says that it is really a read.
    pub fn is_refresh_of_a_write(&self) -> bool {
        self.claim.is_refresh && self.claim.spec.is_write() && !self.profile.idempotent
    }

    /// The stored response that the chain's next request asks about, and the headers that ask.
    pub fn revalidation(&self) -> Option<(ResponseId, HeaderMap)> {
        let Document { id, head, .. } = self.claim.previous.as_ref()?;
        let conditions = [(IF_NONE_MATCH, ETAG), (IF_MODIFIED_SINCE, LAST_MODIFIED)];
        let headers: HeaderMap = conditions
            .into_iter()
            .filter(|(condition, _)| !self.chain.headers.contains_key(condition))
            .filter_map(|(condition, validator)| {
                Some((condition, head.headers.get(validator.as_str())?.parse().ok()?))
            })
            .collect();
        let is_same_resource =
            self.chain.method == Method::GET && self.secrets.url(&self.chain.url) == head.final_url;
        (is_same_resource && !headers.is_empty()).then_some((*id, headers))
    }

    /// The credential that the chain's next request carries.
    pub fn credential(&self, settings: &Settings) -> Option<Credential> {
        settings.credential(&self.claim.spec, &self.chain.url)
    }

    pub fn jury(self, settings: &Arc<Settings>, link_header: Option<String>) -> Jury {
        let Work { claim: Claim { items, spec, .. }, profile, chain, secrets, .. } = self;
        Jury {
            url: secrets.url(&spec.url),
            items,
            shared: profile.rules,
            secrets,
            scout: Scout { settings: settings.clone(), request: spec, final_url: chain.url, link_header },
        }
    }
}

/// The request of a flight that is about to leave.
pub fn prepare(flight: &mut Flight<Box<Work>>, now: Time, settings: &Settings, jars: &Jars) -> Request {
    let budget_left = flight.expires().since(now);
    let work = flight.work_mut();
    let Chain { url, method, headers: own, body, .. } = &work.chain;
    let (mut url, method, body) = (url.clone(), method.clone(), body.clone());
    let additions = settings.additions(&url, &work.claim.spec.url);
    let mut headers = additions.headers;
    headers.extend(own.clone());
    headers.extend(work.revalidation().map(|(_, conditions)| conditions).unwrap_or_default());
    add_query(&mut url, &additions.query);
    jars.add_to(&mut headers, &url, work.credential(settings));
    work.secrets.add_sent(&url, &headers);

    let Profile { timeout, lenient, max_body, .. } = work.profile;
    let timeout = timeout.min(budget_left);
    Request {
        method,
        url,
        headers,
        body,
        timeout,
        longest: if lenient { budget_left } else { timeout },
        max_body,
        public_only: work.chain.public_only,
    }
}

fn add_query(url: &mut Url, pairs: &[(String, String)]) {
    for (name, value) in pairs {
        if url.query_pairs().all(|(present, _)| present != **name) {
            url.query_pairs_mut().append_pair(name, value);
        }
    }
}
