//! AnyCrawler's paid and free endpoints.

use forbear_core::signal::ResponseClass;
use forbear_core::{Reason, Time};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::reply::{Loose, ReplyFields};
use super::{GatewayRequest, GatewayService};

pub fn body(&GatewayRequest { target, service, fresh, .. }: &GatewayRequest<'_>) -> Value {
    let method = match service {
        GatewayService::Fetch => "fetch",
        GatewayService::Render => "render",
        GatewayService::Screenshot => return json!({"url": target, "full_page": true}),
    };
    json!({"url": target, "method": method, "accept_cache": !fresh, "markdown_variant": "markdown"})
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    ok: Loose<bool>,
    status_code: Loose<u16>,
    final_url: Loose<String>,
    cache_timestamp: Option<Box<RawValue>>,
    credits_used: Loose<f64>,
    results: Loose<Results>,
    error_code: Loose<String>,
    error_message: Loose<String>,
    retryable: Loose<bool>,
    /// The free endpoint's way to fail.
    error: Loose<Fault>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Results {
    title: Loose<String>,
    markdown: Loose<String>,
    snapshot_url: Loose<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fault {
    code: Loose<String>,
    message: Loose<String>,
}

pub fn read(json: &str) -> Option<ReplyFields> {
    let reply: Envelope = serde_json::from_str(json).ok()?;
    let (results, fault) = (reply.results.0.unwrap_or_default(), reply.error.0.unwrap_or_default());
    let code = reply.error_code.0.or(fault.code.0);
    Some(ReplyFields {
        has_failed: reply.ok.0 == Some(false),
        class: code.as_deref().and_then(class),
        blames_target: code.as_ref().is_some_and(|code| code.starts_with("UPSTREAM_")),
        code,
        message: reply.error_message.0.or(fault.message.0),
        retryable: reply.retryable.0,
        target_status: reply.status_code.0,
        credits: reply.credits_used.0,
        final_url: reply.final_url.0,
        cached_at: reply.cache_timestamp.and_then(|stamp| time(stamp.get())),
        title: results.title.0,
        markdown: results.markdown.0,
        snapshot_url: results.snapshot_url.0,
        warning: None,
    })
}

/// A code speaks for itself, since it may come inside a 200.
fn class(code: &str) -> Option<ResponseClass> {
    Some(match code {
        "INVALID_REQUEST" | "PAYLOAD_TOO_LARGE" | "DATABASE_NOT_CONFIGURED" | "WORKER_NOT_CONFIGURED" => {
            ResponseClass::Permanent(Reason::NotRetryable)
        }
        "INVALID_API_KEY" => ResponseClass::Permanent(Reason::Unauthorized),
        "INSUFFICIENT_CREDITS" => ResponseClass::Permanent(Reason::CreditExhausted),
        "ACCOUNT_NOT_ACTIVE" | "PAID_PLAN_REQUIRED" => ResponseClass::Permanent(Reason::Forbidden),
        "ROBOTS_DISALLOWED" => ResponseClass::Permanent(Reason::RobotsDisallowed),
        "RATE_LIMIT_REACHED" => ResponseClass::Throttled,
        "BROWSER_CONCURRENCY_LIMIT_REACHED" => ResponseClass::TooConcurrent,
        "RESERVATION_CONFLICT" | "UPSTREAM_CONNECTION_FAILED" => {
            ResponseClass::Transient(Reason::ServerError)
        }
        "UPSTREAM_TIMEOUT" => ResponseClass::Transient(Reason::Timeout),
        _ => return None,
    })
}

/// The format is not published, so this takes RFC 3339, and seconds or milliseconds since 1970.
fn time(json: &str) -> Option<Time> {
    let text = json.trim_matches('"');
    let micros = match text.parse::<f64>() {
        Ok(count) => (count * if count < 1e11 { 1e6 } else { 1e3 }) as i64,
        Err(_) => text.parse::<jiff::Timestamp>().ok()?.as_microsecond(),
    };
    const YEAR_2200: i64 = 7_258_118_400_000_000;
    (1..YEAR_2200).contains(&micros).then(|| Time::from_micros(micros))
}
