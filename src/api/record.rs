//! The result of one item: its record, its document and its attempts.

use std::time::{Duration, SystemTime};

use forbear_core::{Reason, State};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::model;
use crate::model::Timestamp;
use crate::output::record;

/// The result of one item. It serializes like a line of `forbear export`, with every field.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Record {
    record: record::ExportRecord,
    #[serde(skip)]
    meta: Map<String, Value>,
}

/// The last response that was accepted for an item.
#[derive(Clone, Copy, Debug)]
pub struct Document<'a>(&'a record::RecordDocument);

/// One request that was sent. It serializes as an entry of a record's `history`.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(transparent)]
pub struct Attempt<'a>(pub(super) &'a model::HistoryEntry);

impl Record {
    pub(super) fn new(record: record::ExportRecord) -> Record {
        Record { meta: serde_json::from_str(record.meta.get()).unwrap_or_default(), record }
    }

    /// The item's id, given or derived.
    pub fn id(&self) -> &str {
        &self.record.id
    }

    /// The item's URL, with any credential masked.
    pub fn url(&self) -> &str {
        &self.record.url
    }

    /// The id of the item that led to this one, if this one was discovered.
    pub fn parent(&self) -> Option<&str> {
        self.record.parent.as_deref()
    }

    /// Whether the job is insufficient without it.
    pub fn required(&self) -> bool {
        self.record.required
    }

    /// The claims that it is a source for.
    pub fn claims(&self) -> impl Iterator<Item = &str> {
        self.record.claims.iter().map(String::as_str)
    }

    /// The value that [`Item::meta`](crate::Item::meta) set for this name.
    pub fn meta(&self, name: &str) -> Option<&str> {
        self.meta.get(name)?.as_str()
    }

    /// How the item ended.
    pub fn state(&self) -> State {
        self.record.state
    }

    /// Why it did not succeed.
    pub fn reason(&self) -> Option<Reason> {
        self.record.reason
    }

    /// What went wrong, in words for a person.
    pub fn detail(&self) -> Option<&str> {
        self.record.detail.as_deref()
    }

    /// What to do about it, in words for a person.
    pub fn next_action(&self) -> Option<&str> {
        self.record.next_action.as_deref()
    }

    /// The earliest time at which another run can get further.
    pub fn not_before(&self) -> Option<SystemTime> {
        self.record.not_before.map(system_time)
    }

    /// What is doubtful about the document, or why it has no content.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.record.warnings.iter().map(String::as_str)
    }

    /// The last accepted document. After a failed refresh it is still there, marked [stale](Document::stale).
    pub fn document(&self) -> Option<Document<'_>> {
        self.record.document.as_ref().map(Document)
    }

    /// Each request that was sent for it, in order, over all runs.
    pub fn history(&self) -> impl Iterator<Item = Attempt<'_>> {
        self.record.history.iter().map(Attempt)
    }
}

impl<'a> Document<'a> {
    /// The URL after redirects. It is `None` if a gateway does not report it.
    pub fn final_url(self) -> Option<&'a str> {
        self.0.final_url.as_deref()
    }

    /// The page's title.
    pub fn title(self) -> Option<&'a str> {
        self.0.title.as_deref()
    }

    /// The media type, without parameters.
    pub fn content_type(self) -> Option<&'a str> {
        self.0.content_type.as_deref()
    }

    /// The size of the decompressed body.
    pub fn bytes(self) -> u64 {
        self.0.bytes
    }

    /// The SHA-256 of the decompressed body, in hexadecimal.
    pub fn sha256(self) -> &'a str {
        &self.0.sha256
    }

    /// When the body arrived.
    pub fn fetched_at(self) -> SystemTime {
        system_time(self.0.fetched_at)
    }

    /// When the server last confirmed that the body is current.
    pub fn checked_at(self) -> SystemTime {
        system_time(self.0.checked_at)
    }

    /// Whether a later attempt has failed, or the document is older than `max_stale`.
    pub fn stale(self) -> bool {
        self.0.stale
    }

    /// Each rule that was met, and the passage that met it.
    pub fn evidence(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.evidence.iter().map(|found| (&*found.rule, &*found.excerpt))
    }

    /// The body in the form that [`Job::content`](crate::Job::content) chose, if it is text.
    pub fn content(self) -> Option<&'a str> {
        self.0.content.as_deref()
    }

    /// A raw body that is not UTF-8, in Base64. There is then no [`content`](Self::content).
    pub fn content_base64(self) -> Option<&'a str> {
        self.0.content_base64.as_deref()
    }

    /// The text of a JSON body, unless the form is raw. There is then no [`content`](Self::content).
    pub fn json(self) -> Option<&'a str> {
        self.0.json.as_ref().map(|json| json.get())
    }
}

impl<'a> Attempt<'a> {
    /// The URL that was requested, with any credential masked.
    pub fn url(self) -> &'a str {
        &self.0.url
    }

    /// The host or quota whose budget it spent from.
    pub fn scope(self) -> &'a str {
        &self.0.scope
    }

    /// The status of the response, if one came.
    pub fn http_status(self) -> Option<u16> {
        self.0.http_status
    }

    /// Why it failed, if it did.
    pub fn reason(self) -> Option<Reason> {
        self.0.reason
    }

    /// How long it took.
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.duration_ms)
    }

    /// The wait that the server asked for.
    pub fn retry_after(self) -> Option<Duration> {
        self.0.retry_after_ms.map(Duration::from_millis)
    }
}

/// Times are capped at 8,000 years: later than any real wait, and within the range of every system's clock.
const MAX_SINCE_EPOCH: Duration = Duration::from_secs(8000 * 365 * 24 * 3600);

fn system_time(Timestamp(time): Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + time.since(forbear_core::Time::EPOCH).min(MAX_SINCE_EPOCH)
}
