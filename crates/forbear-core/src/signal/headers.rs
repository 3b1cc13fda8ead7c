//! Reads the headers that state one fact each: `Retry-After` and its variants, a limit's scope, an error
//! code, a challenge, a request id.
//!
//! Vendors put their own prefix on a common name, so most lists below hold the endings of names.

use std::time::Duration;

use http::HeaderMap;

use super::clock::ServerClock;
use super::duration::{MILLISECOND, SECOND};
use super::text::{self, MAX_NAME_CHARS};
use super::{CountedBy, category};

/// Headers that state a wait, with the unit of a bare number. The first ending that fits decides.
const WAITS: &[(&str, Duration)] = &[
    ("x-amz-retry-after", MILLISECOND),
    ("retry-after", SECOND),
    ("retry-after-ms", MILLISECOND),
    ("retry-after-millis", MILLISECOND),
    ("retry-after-milliseconds", MILLISECOND),
    ("retry-after-seconds", SECOND),
    ("retry-in", SECOND),
];
/// These mark a header as describing a limit that the server does not enforce yet.
const ADVISORY: &[&str] = &["beta-", "preview-", "shadow-", "dry-run", "dryrun", "report-only"];
const SHOULD_RETRY: &[&str] = &["should-retry", "retryable"];
const REASONS: &[&str] = &["limit-reason", "limited-reason"];
const ERROR_CODES: &[&str] = &["error-code", "errorcode", "error-type", "errortype"];
const SCOPES: &[&str] = &["limit-scope", "limit-type"];
const GLOBAL: &[&str] = &["limit-global"];
const CHALLENGES: &[&str] = &["-mitigated", "-waf-action", "-captcha"];
const REQUEST_IDS: &[&str] = &["request-id", "requestid"];
const TRACE_IDS: &[&str] = &["correlation-id", "trace-id", "cf-ray"];

/// These are not read as signals, but they explain a wait or a bill to whoever reads an item's history.
const INFORMATIVE: &[&str] = &["credits-used", "credits-reserved", "database-lag"];
/// The same, but matched as whole names.
const INFORMATIVE_NAMES: &[&str] = &["date", "age", "traceparent"];
/// The same, but matched anywhere in a name, since a window may follow it.
const USED_WEIGHT: &str = "used-weight";

/// The values of a [`CHALLENGES`] header which mean that the firewall stopped the request.
const CHALLENGE_ACTIONS: &[&str] = &["challenge", "captcha", "block"];

fn values<'a>(headers: &'a HeaderMap, endings: &'a [&str]) -> impl Iterator<Item = &'a str> {
    headers
        .iter()
        .filter(|(name, _)| ends_in(name.as_str(), endings))
        .filter_map(|(_, value)| Some(value.to_str().ok()?.trim()))
}

fn ends_in(name: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| name.ends_with(ending))
}

fn wait_unit(name: &str) -> Option<Duration> {
    WAITS.iter().find_map(|&(ending, unit)| name.ends_with(ending).then_some(unit))
}

pub(super) fn is_advisory(name: &str) -> bool {
    ADVISORY.iter().any(|word| name.contains(word))
}

/// The longest wait that `Retry-After` or any of its variants states.
pub(super) fn retry_after(headers: &HeaderMap, clock: ServerClock<'_>) -> Option<Duration> {
    longest_wait(headers, clock, false)
}

/// The wait of a limit that is said not to be enforced. Only a rejection shows that it is.
pub(super) fn advisory_wait(headers: &HeaderMap, clock: ServerClock<'_>) -> Option<Duration> {
    longest_wait(headers, clock, true)
}

fn longest_wait(headers: &HeaderMap, clock: ServerClock<'_>, advisory: bool) -> Option<Duration> {
    headers
        .iter()
        .filter_map(|(name, value)| {
            let unit = wait_unit(name.as_str()).filter(|_| is_advisory(name.as_str()) == advisory)?;
            Some((unit, value.to_str().ok()?))
        })
        .flat_map(|(unit, list)| text::members(list).filter_map(move |member| clock.until(member, unit)))
        .map(|stated| stated.length)
        .filter(|wait| !wait.is_zero())
        .max()
}

pub(super) fn should_retry(headers: &HeaderMap) -> Option<bool> {
    values(headers, SHOULD_RETRY).find_map(text::boolean)
}

/// Codes that name the failure, or the limit that was met.
pub(super) fn codes(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    // AWS follows its code with a colon and a link.
    values(headers, ERROR_CODES).chain(values(headers, REASONS)).filter_map(|code| code.split(':').next())
}

/// What the headers say that the limit applies to.
pub(super) fn counted(headers: &HeaderMap) -> Option<CountedBy> {
    let global = || values(headers, GLOBAL).find_map(text::boolean).map(category::global_scope);
    values(headers, SCOPES).chain(values(headers, REASONS)).find_map(category::counted).or_else(global)
}

/// Whether a firewall marked the response as its own challenge or block.
pub(super) fn is_challenge(headers: &HeaderMap) -> bool {
    values(headers, CHALLENGES)
        .any(|action| CHALLENGE_ACTIONS.iter().any(|word| action.eq_ignore_ascii_case(word)))
}

/// The id to quote to the server's operator: the application's if there is one, else a proxy's.
pub(super) fn request_id(headers: &HeaderMap) -> Option<String> {
    values(headers, REQUEST_IDS)
        .chain(values(headers, TRACE_IDS))
        .find_map(|id| text::clip(id, MAX_NAME_CHARS))
}

pub(super) fn is_diagnostic(name: &str) -> bool {
    let families =
        [SHOULD_RETRY, REASONS, ERROR_CODES, SCOPES, GLOBAL, CHALLENGES, REQUEST_IDS, TRACE_IDS, INFORMATIVE];
    INFORMATIVE_NAMES.contains(&name)
        || name.contains(USED_WEIGHT)
        || wait_unit(name).is_some()
        || families.iter().any(|endings| ends_in(name, endings))
}
