//! Lets requests that are not a job's items spend from the same budgets, under the same settings.
//!
//! The proxy, the Python clients and the library's `Limiter` send their requests themselves. Each makes a [`Call`]
//! of one, which says when an attempt may start and whether to make another.

mod call;
mod refusal;
#[cfg(test)]
mod tests;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

use forbear_common::error::{Error, Result};
use forbear_core::retry::RetryPolicy;
use forbear_limiter::route::Router;
use forbear_limiter::{Limiter, RequestInfo};
use http::{HeaderMap, Method};
use url::Url;

pub use self::call::{Call, Verdict};
pub use self::refusal::{Refusal, SHOULD_RETRY_HEADER, own_response};
use self::warnings::Warnings;
use crate::model::request::{IDEMPOTENCY_KEY, RequestSpec};
use crate::settings::{RepeatWrites, Settings};

/// A request as its sender describes it.
#[derive(Clone, Copy, Debug)]
pub struct CallRequest<'a> {
    pub method: &'a Method,
    pub url: &'a Url,
    /// Only credentials and an idempotency key matter.
    pub headers: &'a HeaderMap,
    /// The whole body, if the sender has it. A prompt without its body is counted as a plain request.
    pub body: Option<&'a [u8]>,
    /// False if the sender makes only one attempt, or cannot send the body twice.
    pub can_repeat: bool,
    /// The longest that it waits for its attempts together.
    pub max_wait: Option<Duration>,
}

/// Clones share one queue.
#[derive(Clone, Debug)]
pub struct Gate {
    settings: Arc<Settings>,
    limiter: Limiter,
    warnings: Arc<Warnings>,
}

impl Gate {
    /// Opens the ledger of the settings. It must be called within a Tokio runtime.
    pub fn open(
        settings: Arc<Settings>,
        warn: impl Fn(Error) + Clone + Send + Sync + 'static,
    ) -> Result<Gate> {
        let limiter = Limiter::shared(Router::default(), settings.ledger(), warn.clone())?;
        Ok(Gate { settings, limiter, warnings: Arc::new(Warnings::new(warn)) })
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    pub fn call(&self, request: CallRequest<'_>) -> Call {
        let CallRequest { method, url, headers, body, can_repeat, max_wait } = request;
        let settings = &self.settings;
        let mut spec = RequestSpec::get(url.clone());
        spec.method = Some(method.to_string());
        spec.body = body.and_then(|body| str::from_utf8(body).ok()).map(str::to_owned);
        let secrets = headers.iter().filter(|(name, _)| settings.secret_names().contains(name.as_str()));
        spec.headers.extend(
            secrets.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into()))),
        );
        let model = spec.model();
        // A prompt gets the time and the concurrency of a batch's rows, but not their rule for writes.
        spec.is_batch = model.as_ref().is_some_and(|(_, is_prompt)| *is_prompt);
        let mut profile = settings.profile_of(&spec);
        profile.repeat_writes = settings.repeat_writes(url).unwrap_or(RepeatWrites::Safe);

        let retries = RetryPolicy {
            attempts: if can_repeat { profile.policy.attempts } else { 1 },
            repeatable: !spec.is_write()
                || profile.repeat_writes == RepeatWrites::Always
                || headers.contains_key(IDEMPOTENCY_KEY),
            ..profile.policy
        };
        let price = settings.price(method, url, body.unwrap_or_default(), None);
        let info = RequestInfo {
            variant: if method.is_safe() {
                String::new()
            } else {
                model.map_or(method.to_string(), |(name, _)| name)
            },
            cost: price.cost.clone(),
            retries: Some(retries),
            ..RequestInfo::new(url.clone())
        };
        let route = price.route(settings.route_of(&spec, url, settings.credential(&spec, url)));
        Call::new(self.clone(), route, info, price, profile, max_wait)
    }

    /// How many scopes it has in memory.
    pub fn scope_count(&self) -> usize {
        self.limiter.scope_count()
    }

    /// Refuses all waiting and later calls, and sends the ledger what has been reported.
    pub async fn close(&self) -> Result<()> {
        self.limiter.shutdown().await
    }
}
