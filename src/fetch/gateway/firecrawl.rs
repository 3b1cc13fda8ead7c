//! Firecrawl v2. It decides by itself whether a page needs a browser.

use forbear_core::signal::ResponseClass;
use serde::Deserialize;
use serde_json::{Value, json};

use super::GatewayRequest;
use super::reply::{Loose, ReplyFields};

pub fn body(order: &GatewayRequest<'_>) -> Value {
    // It should give up, and say so, before we do.
    let timeout = order.timeout.mul_f64(0.9).as_millis().clamp(1000, 300_000) as u64;
    // Evidence may be anywhere on the page.
    let mut body =
        json!({"url": order.target, "formats": ["markdown"], "onlyMainContent": false, "timeout": timeout});
    if order.fresh {
        body["maxAge"] = json!(0);
    }
    body
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    success: Loose<bool>,
    data: Loose<Data>,
    error: Loose<String>,
    code: Loose<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    markdown: Loose<String>,
    warning: Loose<String>,
    metadata: Loose<Metadata>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    status_code: Loose<u16>,
    error: Loose<String>,
    url: Loose<String>,
    title: Loose<String>,
    credits_used: Loose<f64>,
    cached_at: Loose<String>,
}

pub fn read(json: &str) -> Option<ReplyFields> {
    let reply: Envelope = serde_json::from_str(json).ok()?;
    let data = reply.data.0.unwrap_or_default();
    let page = data.metadata.0.unwrap_or_default();
    let is_crowded = reply.error.0.as_ref().is_some_and(|words| words.contains("Concurrency limit"));
    let cached_at = page.cached_at.0.and_then(|stamp| stamp.parse::<jiff::Timestamp>().ok());
    Some(ReplyFields {
        has_failed: reply.success.0 == Some(false),
        class: is_crowded.then_some(ResponseClass::TooConcurrent),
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
