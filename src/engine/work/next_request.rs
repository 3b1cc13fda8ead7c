//! What the work's next request costs, carries and spends from.

use std::sync::Arc;

use forbear_common::digest;
use forbear_core::retry::RetryPolicy;
use forbear_core::{Route, Time};
use forbear_limiter::route::Credential;
use http::header::{AUTHORIZATION, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, Method};

use super::{Purpose, Work};
use crate::engine::step::Way;
use crate::model::request::IDEMPOTENCY_KEY;
use crate::model::{ResponseId, StoredDocument, header};
use crate::settings::{Auth, Price, RepeatWrites, Settings};

/// A URL that has used up its attempts in this many runs is taken to fail for reasons of its own.
const SUSPECT_AFTER_RUNS: u32 = 2;

impl Work {
    /// The price of the next request.
    pub fn price(&self) -> &Price {
        self.hop_price.as_deref().unwrap_or(&self.step_price)
    }

    /// Prices the next request, once a redirect or a new step has changed it.
    pub fn next_price(&self, settings: &Settings) -> Price {
        let (chain, row) = (&self.chain, self.claim.row());
        match self.gateway_call() {
            Some((gateway, service)) => {
                settings.price_via(&self.claim.spec, Some(&gateway.endpoint(service)), row)
            }
            None if self.is_internal() => settings.price(&chain.method, &chain.url, &[], None).incidental(),
            None => settings.price(&chain.method, &chain.url, chain.body.as_deref().unwrap_or_default(), row),
        }
    }

    /// The source of the token that the next request needs, if it needs one.
    pub fn auth<'a>(&self, settings: &'a Settings) -> Option<&'a Arc<Auth>> {
        let takes_token = self.way == Way::Direct
            && !matches!(self.purpose, Purpose::Token(_) | Purpose::Robots(_))
            && !self.is_third_party();
        settings
            .auth(&self.chain.url, &self.claim.spec.url)
            .filter(|_| takes_token && !self.chain.headers.contains_key(AUTHORIZATION))
    }

    /// The key under which a download that is cut off is kept, if the next request is of a kind that can resume.
    pub fn download(&self) -> Option<i64> {
        let can_resume = !self.is_internal()
            && self.way == Way::Direct
            && !self.claim.spec.is_write()
            && self.chain.method == Method::GET;
        can_resume.then(|| digest::key([self.claim.spec.url.as_str()]) ^ self.claim.request)
    }

    /// The credential that the next request carries.
    pub fn credential(&self, settings: &Settings) -> Option<Credential> {
        settings.credential(&self.claim.spec, &self.chain.url).filter(|_| !self.is_third_party())
    }

    /// The scopes that the next request spends from.
    pub fn route(&self, settings: &Settings) -> Arc<Route> {
        let url = &self.chain.url;
        Arc::new(self.price().route(match (self.gateway_call(), &self.screenshot) {
            (Some((gateway, service)), _) => settings.route_via(gateway, service, url),
            (None, Some(link)) => settings.route(url, settings.credential(&link.spec, url)),
            (None, None) => settings.route_of(&self.claim.spec, url, self.credential(settings)),
        }))
    }

    /// The bounds of the next step: the attempts and the time that earlier steps have left.
    pub fn retry_policy(&self, now: Time) -> RetryPolicy {
        let (spec, whole) = (&self.claim.spec, self.profile.policy);
        RetryPolicy {
            attempts: whole.attempts.saturating_sub(self.failed_attempts).max(1),
            budget: whole.budget.min(self.expires.since(now)),
            repeatable: !spec.is_write()
                || self.profile.repeat_writes == RepeatWrites::Always
                || spec.headers.contains_key(IDEMPOTENCY_KEY),
            is_suspect: self.claim.failures >= whole.attempts.saturating_mul(SUSPECT_AFTER_RUNS),
            is_internal: matches!(self.purpose, Purpose::Robots(_)),
            ..whole
        }
    }

    /// If the next request can be conditional, the stored response that it asks about and its headers.
    pub fn revalidation(&self) -> Option<(ResponseId, HeaderMap)> {
        let StoredDocument { id, head, .. } = self.claim.previous.as_ref()?;
        let headers: HeaderMap = [(IF_NONE_MATCH, ETAG), (IF_MODIFIED_SINCE, LAST_MODIFIED)]
            .into_iter()
            .filter(|(condition, _)| !self.chain.headers.contains_key(condition))
            .filter_map(|(condition, source)| {
                Some((condition, header::unescape(head.headers.get(source.as_str())?).try_into().ok()?))
            })
            .collect();
        let is_same_resource =
            self.chain.method == Method::GET && self.secrets.mask_url(&self.chain.url) == head.url;
        (is_same_resource && !headers.is_empty()).then_some((*id, headers))
    }
}
