//! What the engine makes of an exchange: a landing for the scheduler, and an entry for the history.

use std::collections::BTreeMap;
use std::time::Duration;

use forbear_core::schedule::{Completion, InFlight};
use forbear_core::signal::{self, ResponseClass};
use forbear_core::{Reason, Time};
use http::header::{CONTENT_TYPE, LINK};
use http::{HeaderMap, Method, StatusCode};

use super::work::Work;
use crate::fetch::http::{Exchange, HttpResponse};
use crate::model::request::FetchMode;
use crate::model::text::clip;
use crate::model::{HistoryEntry, ResponseHead, Timestamp, hooks};
use crate::store::RunInfo;

/// Characters of an error body that the history keeps.
const EXCERPT: usize = 400;

/// How the request ended, and the transport's words if it was the transport that failed.
pub fn landing<'a>(work: &Work, exchange: &'a Exchange, now: Time) -> (Completion, Option<&'a str>) {
    let response = match &exchange.response {
        Ok(response) => response,
        Err(failure) => {
            return (
                Completion::without_response(failure.class, exchange.took, failure.reached),
                Some(&failure.detail),
            );
        }
    };
    let HttpResponse { status, headers, sample: glimpse, body, .. } = response;
    let status = status.as_u16();
    // A site's own sign of a throttle is read as the usual one, waits and all.
    let own = classify(work, response);
    let is_throttle = match own {
        Some(class) => matches!(class, hooks::Class::Throttle(_)),
        None => work.profile.throttle.matches(status, &glimpse.start),
    };
    let mut signal = signal::read(&signal::ResponseInfo {
        status: match own {
            _ if is_throttle => 429,
            Some(hooks::Class::Transient) => 503,
            _ => status,
        },
        headers,
        body_start: &glimpse.start,
        body_end: &glimpse.tail,
        now,
    });
    if is_throttle {
        signal.class = ResponseClass::Throttled;
    }
    match own {
        Some(hooks::Class::Accept) => signal.class = ResponseClass::Accept,
        Some(hooks::Class::Throttle(wait)) => {
            signal.wait = signal.wait.max(wait.filter(|wait| !wait.is_zero()))
        }
        Some(hooks::Class::Transient) => signal.class = ResponseClass::Transient(Reason::ServerError),
        Some(hooks::Class::Permanent) => signal.class = ResponseClass::Permanent(Reason::NotRetryable),
        None => {}
    }
    if status == StatusCode::NOT_MODIFIED && work.revalidation().is_some() {
        signal.class = ResponseClass::Accept;
    }
    // The head's waits and allowances stand even if the body fails.
    let failure =
        body.as_ref().and_then(|body| body.as_ref().err()).filter(|_| signal.class == ResponseClass::Accept);
    signal.class = failure.map_or(signal.class, |failure| failure.class);
    (
        Completion { signal, status: Some(status), took: exchange.took, reached: true },
        failure.map(|failure| &*failure.detail),
    )
}

/// What a library caller makes of a direct response for an item.
fn classify(work: &Work, response: &HttpResponse) -> Option<hooks::Class> {
    let Work { profile, secrets, chain, relay, .. } = work;
    if profile.hooks.classifiers.is_empty() || work.is_errand() || relay.is_some() {
        return None;
    }
    profile.hooks.classify(&hooks::Response {
        url: &secrets.url(&chain.url),
        status: response.status.as_u16(),
        headers: &secrets.headers(&response.headers, |_| true),
        body: &response.sample.start,
    })
}

/// The history's entry for a request that has brought no response.
pub fn attempt(
    run: RunInfo,
    now: Time,
    flight: &InFlight<Box<Work>>,
    reason: Option<Reason>,
) -> HistoryEntry {
    let Work { chain, secrets, relay, .. } = &**flight.work();
    let provider = flight.work().order().map(|(provider, _)| provider);
    let kind = match provider {
        Some(_) => "gateway",
        None if flight.is_redirect() => "redirect",
        None => "fetch",
    };
    HistoryEntry {
        run: run.id,
        attempt: flight.attempt() + relay.as_ref().map_or(0, |relay| relay.failures),
        kind: kind.to_owned(),
        observed_at: Timestamp(now),
        duration_ms: now.since(flight.sent()).as_millis() as u64,
        method: provider.map_or(chain.method.clone(), |provider| provider.method()).to_string(),
        url: secrets.url(&chain.url),
        scope: flight.route().scopes[0].name.to_string(),
        http_status: None,
        target_status: None,
        reason,
        error_code: None,
        retryable: None,
        request_id: None,
        credits_used: None,
        retry_after_ms: None,
        delay_ms: None,
        headers: BTreeMap::new(),
        excerpt: None,
        is_billed: flight.route().price > 0,
    }
}

/// The history's entry for a request that has landed, and words for its item if it failed.
pub fn account(
    run: RunInfo,
    now: Time,
    flight: &InFlight<Box<Work>>,
    response: Option<&HttpResponse>,
    (landing, own_words): &(Completion, Option<&str>),
) -> (HistoryEntry, Option<String>) {
    let (signal, secrets) = (&landing.signal, &flight.work().secrets);
    let reason = landing.reason();
    let refused = response.filter(|_| reason.is_some() && own_words.is_none());
    let attempt = HistoryEntry {
        scope: flight.scope(landing).to_string(),
        http_status: landing.status,
        error_code: signal.error_code.as_deref().map(|code| secrets.mask(code)),
        retryable: signal.retryable,
        request_id: signal.request_id.as_deref().map(|id| secrets.mask(id)),
        retry_after_ms: signal.wait.map(millis),
        headers: response
            .map(|response| secrets.headers(&response.headers, signal::is_diagnostic_header))
            .unwrap_or_default(),
        excerpt: refused
            .map(|response| secrets.words(&String::from_utf8_lossy(&response.sample.start)))
            .map(|words| clip(words.trim(), EXCERPT))
            .filter(|excerpt| !excerpt.is_empty()),
        ..attempt(run, now, flight, reason)
    };
    let detail = refused.map(|response| {
        let words = signal.message.as_ref().or(signal.error_code.as_ref());
        let status = format!(
            "{} {}",
            response.status.as_u16(),
            response.status.canonical_reason().unwrap_or_default()
        );
        let words = words
            .filter(|words| !status.contains(&**words))
            .map(|words| format!(": {}", secrets.words(words)));
        format!("HTTP {}{}", status.trim_end(), words.unwrap_or_default())
    });
    (attempt, detail.or_else(|| own_words.map(|words| secrets.mask(words))))
}

/// What is stored of a response beside its body.
pub fn head(
    work: &Work,
    status: StatusCode,
    headers: &HeaderMap,
    is_public: bool,
    now: Time,
) -> ResponseHead {
    let is_bodiless = work.chain.method == Method::HEAD
        || matches!(status, StatusCode::NO_CONTENT | StatusCode::RESET_CONTENT);
    let content_type = headers.get(CONTENT_TYPE).filter(|_| !is_bodiless);
    let url = work.secrets.url(&work.chain.url);
    ResponseHead {
        status: status.as_u16(),
        url: url.clone(),
        final_url: Some(url),
        mode: FetchMode::Fetch,
        title: None,
        cached_at: None,
        content_type: content_type
            .map(|value| work.secrets.mask_sparingly(&String::from_utf8_lossy(value.as_bytes()))),
        headers: work.secrets.headers(headers, |_| true),
        fetched_at: now,
        is_public,
    }
}

pub fn link_header(headers: &HeaderMap) -> Option<String> {
    let values: Vec<_> =
        headers.get_all(LINK).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    (!values.is_empty()).then(|| values.join(", "))
}

/// Rounded up, as a wait must be.
pub fn millis(span: Duration) -> u64 {
    span.as_micros().div_ceil(1000).min(i64::MAX as u128) as u64
}
