//! Firecrawl v2. It decides by itself whether a page needs a browser.

use forbear_core::signal::ResponseClass;
use serde::Deserialize;
use serde_json::{Value, json};

use super::GatewayRequest;
use super::reply::{Lenient, ReplyFields};

/// Firecrawl gets this share of our timeout, so that it reports its own timeout before we give up.
const TIMEOUT_SHARE: f64 = 0.9;
// The range of timeouts that we send to Firecrawl.
const MIN_TIMEOUT_MS: u128 = 1000;
const MAX_TIMEOUT_MS: u128 = 300_000;

pub fn body(request: &GatewayRequest<'_>) -> Value {
    let timeout =
        request.timeout.mul_f64(TIMEOUT_SHARE).as_millis().clamp(MIN_TIMEOUT_MS, MAX_TIMEOUT_MS) as u64;
    // We ask for more than the main content, because evidence may be anywhere on the page.
    let mut body =
        json!({"url": request.target, "formats": ["markdown"], "onlyMainContent": false, "timeout": timeout});
    if request.fresh {
        body["maxAge"] = json!(0);
    }
    body
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FirecrawlReply {
    success: Lenient<bool>,
    data: Lenient<FirecrawlData>,
    error: Lenient<String>,
    code: Lenient<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FirecrawlData {
    markdown: Lenient<String>,
    warning: Lenient<String>,
    metadata: Lenient<FirecrawlMetadata>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FirecrawlMetadata {
    status_code: Lenient<u16>,
    error: Lenient<String>,
    url: Lenient<String>,
    title: Lenient<String>,
    credits_used: Lenient<f64>,
    cached_at: Lenient<String>,
}

pub fn read(json: &str) -> Option<ReplyFields> {
    let reply: FirecrawlReply = serde_json::from_str(json).ok()?;
    let data = reply.data.0.unwrap_or_default();
    let page = data.metadata.0.unwrap_or_default();
    let is_too_concurrent =
        reply.error.0.as_ref().is_some_and(|message| message.contains("Concurrency limit"));
    let cached_at = page.cached_at.0.and_then(|stamp| stamp.parse::<jiff::Timestamp>().ok());
    Some(ReplyFields {
        has_failed: reply.success.0 == Some(false),
        class: is_too_concurrent.then_some(ResponseClass::TooConcurrent),
        code: reply.code.0,
        message: reply.error.0.or(page.error.0),
        target_status: page.status_code.0,
        credits: page.credits_used.0,
        final_url: page.url.0,
        cached_at: cached_at.map(|stamp| forbear_core::Time::from_micros(stamp.as_microsecond())),
        title: page.title.0,
        markdown: data.markdown.0,
        warning: data.warning.0,
        ..ReplyFields::default()
    })
}
