//! What the job keeps of responses and of attempts.

use std::collections::BTreeMap;

use forbear_content::Evidence;
use forbear_core::{Reason, Time};
use serde::{Deserialize, Serialize};

use super::request::FetchMode;
use super::{Mark, ResponseId, Timestamp};

/// What validation found in an accepted body: the text that met each rule, and any warnings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    /// This must stay the first field, because the store finds such items by how their JSON begins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub evidence: Vec<Evidence>,
    /// The values of the fields, as a JSON object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<String>,
    /// The store finds the lists that have a `since` by this key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub highest: Option<Mark>,
}

/// Everything that is kept of a response except its body. Credentials in it are masked.
#[derive(Clone, Debug, PartialEq)]
pub struct ResponseHead {
    pub status: u16,
    /// The URL of the last request.
    pub url: String,
    /// The page's own URL after redirects. A gateway may not report it.
    pub final_url: Option<String>,
    pub mode: FetchMode,
    /// The title that a gateway reports, for a body that does not hold one.
    pub title: Option<String>,
    /// When a gateway cached the page, if it answered from its cache.
    pub cached_at: Option<Time>,
    /// `None` if the server sent none, or if this kind of response has no body.
    pub content_type: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub fetched_at: Time,
    /// Whether it came from a public address.
    pub is_public: bool,
}

impl ResponseHead {
    /// The URL that the body's links are relative to.
    pub fn base(&self) -> &str {
        self.final_url.as_ref().unwrap_or(&self.url)
    }
}

/// A response in the store, without its body. Once an item accepts it, it is that item's document.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredDocument {
    pub id: ResponseId,
    pub head: ResponseHead,
    pub bytes: u64,
    pub sha256: Vec<u8>,
    /// When the server last sent it, or confirmed that it is unchanged.
    pub checked_at: Time,
}

/// One request in an item's history, as records print it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(rename = "Attempt"))]
pub struct HistoryEntry {
    pub run: i64,
    pub attempt: u32,
    /// `fetch`, `redirect`, `render`, `gateway` or `robots`.
    pub kind: String,
    pub observed_at: Timestamp,
    pub duration_ms: u64,
    pub method: String,
    pub url: String,
    pub scope: String,
    pub http_status: Option<u16>,
    pub target_status: Option<u16>,
    #[cfg_attr(test, schemars(with = "Option<crate::model::schema::ReasonName>"))]
    pub reason: Option<Reason>,
    pub error_code: Option<String>,
    pub retryable: Option<bool>,
    pub request_id: Option<String>,
    pub credits_used: Option<f64>,
    pub retry_after_ms: Option<u64>,
    pub delay_ms: Option<u64>,
    pub headers: BTreeMap<String, String>,
    pub excerpt: Option<String>,
    /// Whether it may have cost credits.
    #[serde(skip)]
    pub is_billed: bool,
}
