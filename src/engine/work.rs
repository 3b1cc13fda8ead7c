//! One request's state while the engine has it, and how that becomes something to send.

use forbear_core::Time;
use forbear_core::retry::Policy;
use forbear_core::schedule::Flight;
use http::header::{ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, Method};
use url::Url;

use crate::judge::Jury;
use crate::policy::chain::Chain;
use crate::policy::cookies::Jars;
use crate::policy::redact::Secrets;
use crate::policy::request::IDEMPOTENCY_KEY;
use crate::settings::{Credential, Profile, Settings};
use crate::store::{Claim, Document, LaneName, ResponseId};
use crate::transport::Request;

#[derive(Debug)]
pub struct Work {
    pub claim: Claim,
    /// The lane that it was claimed from.
    pub lane: LaneName,
    pub profile: Profile,
    pub chain: Chain,
    pub secrets: Secrets,
    pub begun: bool,
    /// What last went wrong, in words.
    pub detail: Option<String>,
}

impl Work {
    pub fn new(claim: Claim, lane: LaneName, settings: &Settings) -> Box<Work> {
        let (profile, chain) = (settings.profile(&claim.spec.url), Chain::begin(&claim.spec));
        let mut secrets = Secrets::default();
        settings.secrets().for_each(|secret| secrets.add(secret));
        secrets.add_sent(&chain.url, &chain.headers);
        Box::new(Work { claim, lane, profile, chain, secrets, begun: false, detail: None })
    }

    /// Each attempt begins at the first URL.
    pub fn restart(&mut self) {
        self.chain = Chain::begin(&self.claim.spec);
    }

    pub fn policy(&self) -> Policy {
        let spec = &self.claim.spec;
        let repeatable =
            !spec.is_write() || self.profile.idempotent || spec.headers.contains_key(IDEMPOTENCY_KEY);
        let is_suspect = self.claim.failures >= self.profile.policy.attempts.saturating_mul(2);
        Policy { repeatable, is_suspect, ..self.profile.policy }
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

    pub fn jury(self) -> Jury {
        Jury {
            url: self.secrets.url(&self.claim.spec.url),
            items: self.claim.items,
            shared: self.profile.rules,
            secrets: self.secrets,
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
        public_only: false,
    }
}

fn add_query(url: &mut Url, pairs: &[(String, String)]) {
    for (name, value) in pairs {
        if url.query_pairs().all(|(present, _)| present != **name) {
            url.query_pairs_mut().append_pair(name, value);
        }
    }
}
