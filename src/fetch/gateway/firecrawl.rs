//! Firecrawl v2. It decides by itself whether a page needs a browser.

use forbear_core::Reason;
use forbear_core::signal::ResponseClass::{self, Permanent, TooConcurrent, Transient};
use serde::Deserialize;
use serde_json::{Value, json};

use super::GatewayRequest;
use super::reply::{Lenient, ReplyFields, Subject};

/// Firecrawl gets this share of our timeout, so that it reports its own timeout before we give up.
const TIMEOUT_SHARE: f64 = 0.9;
// The range of timeouts that we send to Firecrawl.
const MIN_TIMEOUT_MS: u128 = 1000;
const MAX_TIMEOUT_MS: u128 = 300_000;
/// Firecrawl rejects a higher `maxPages`.
const MAX_PDF_PAGES: u32 = 10_000;

pub fn body(request: &GatewayRequest<'_>) -> Value {
    let timeout =
        request.timeout.mul_f64(TIMEOUT_SHARE).as_millis().clamp(MIN_TIMEOUT_MS, MAX_TIMEOUT_MS) as u64;
    let mut body = json!({
        "url": request.target,
        "formats": ["markdown"],
        "timeout": timeout,
        // Evidence may be anywhere on the page.
        "onlyMainContent": false,
        // By default, Firecrawl answers a refusal with anti-bot proxies, and trusts any certificate.
        "proxy": "basic",
        "skipTlsVerification": false,
    });
    if let Some(pages) = request.max_pdf_pages {
        body["parsers"] = json!([{"type": "pdf", "maxPages": pages.min(MAX_PDF_PAGES)}]);
    }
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
    num_pages: Lenient<u32>,
    total_pages: Lenient<u32>,
}

pub fn read(json: &str) -> Option<ReplyFields> {
    let reply: FirecrawlReply = serde_json::from_str(json).ok()?;
    let data = reply.data.0.unwrap_or_default();
    let page = data.metadata.0.unwrap_or_default();
    let (code, message) = (reply.code.0.as_deref(), reply.error.0.as_deref());
    let (class, subject) = classify(code.unwrap_or_default(), message.unwrap_or_default()).unzip();
    let cached_at = page.cached_at.0.and_then(|stamp| stamp.parse::<jiff::Timestamp>().ok());
    Some(ReplyFields {
        has_failed: reply.success.0 == Some(false),
        class: class.flatten(),
        subject,
        // Firecrawl bills only a request that brings a document, and none of these failures does.
        is_free: subject.is_some(),
        pages: page.num_pages.0,
        total_pages: page.total_pages.0,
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

/// What a failure is about, and its class where the status would mislead. Firecrawl sends most of these with
/// a 500, and some only in words.
fn classify(code: &str, message: &str) -> Option<(Option<ResponseClass>, Subject)> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let (class, subject) = match code {
        "CONCURRENCY_QUEUE_TIMEOUT" => (TooConcurrent, Subject::Account),
        "SCRAPE_SSL_ERROR" => (Permanent(Reason::Tls), Subject::Target),
        "SCRAPE_DNS_RESOLUTION_ERROR" => (Permanent(Reason::Dns), Subject::Target),
        "SCRAPE_SITE_ERROR" => (Transient(Reason::Connection), Subject::Target),
        "SCRAPE_ALL_ENGINES_FAILED" => (Transient(Reason::ServerError), Subject::Target),
        "SCRAPE_PDF_ANTIBOT_ERROR" | "SCRAPE_DOCUMENT_ANTIBOT_ERROR" | "SCRAPE_SITE_RESTRICTION_BLOCKED" => {
            (Permanent(Reason::AccessPolicy), Subject::Target)
        }
        "UNSUPPORTED_SITE" | "unsafe_domain_blocked" | "THIRD_PARTY_DATA_TERMS_REQUIRED" => {
            (Permanent(Reason::GatewayUnsupported), Subject::Target)
        }
        "SCRAPE_UNSUPPORTED_FILE_ERROR" | "SCRAPE_PDF_OCR_REQUIRED" => {
            (Permanent(Reason::GatewayUnsupported), Subject::Document)
        }
        "SCRAPE_PDF_INSUFFICIENT_TIME_ERROR" => (Permanent(Reason::Timeout), Subject::Document),
        _ if code.starts_with("SCRAPE_") => return Some((None, Subject::Document)),
        _ if says(&["Concurrency limit"]) => (TooConcurrent, Subject::Account),
        _ if says(&["do not support this site", "website is not currently supported"]) => {
            (Permanent(Reason::GatewayUnsupported), Subject::Target)
        }
        _ => return None,
    };
    Some((Some(class), subject))
}
