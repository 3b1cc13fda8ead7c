//! The result of one item: its record, its document and its attempts.

use std::fmt;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use forbear_common::error::Result;
use forbear_core::{Reason, State};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::model::{self, Timestamp, header};
use crate::output::content::ContentForm;
use crate::output::{JobView, record};

/// The result of one item. It serializes like a line of `forbear export`, with every field.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Record {
    record: record::ExportRecord,
    #[serde(skip)]
    meta: Map<String, Value>,
    #[serde(skip)]
    response: ResponseParts,
}

/// What a [`Document`] has beyond the fields of an export.
#[derive(Default)]
struct ResponseParts {
    status: u16,
    headers: Vec<(String, String)>,
    is_raw: bool,
    /// A raw body that is not UTF-8, once it has been asked for.
    binary: OnceLock<Option<Vec<u8>>>,
}

/// The last response that was accepted for an item.
#[derive(Clone, Copy, Debug)]
pub struct Document<'a>(&'a record::RecordDocument, &'a ResponseParts);

/// One request that was sent. It serializes as an entry of a record's `history`.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(transparent)]
pub struct Attempt<'a>(pub(super) &'a model::HistoryEntry);

impl Record {
    pub(super) async fn load(
        item: model::StoredItem,
        form: ContentForm,
        view: &JobView<'_>,
    ) -> Result<Record> {
        let response = item.document.as_ref().map(|document| ResponseParts::of(&document.head, form));
        let record = record::PendingRecord::of(item, None, form, view).await?.with_content()?;
        let meta = serde_json::from_str(record.meta.get()).unwrap_or_default();
        Ok(Record { record, meta, response: response.unwrap_or_default() })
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

    /// The value of this name in the item's `meta`, of whatever type.
    pub fn meta_json(&self, name: &str) -> Option<&Value> {
        self.meta.get(name)
    }

    /// The value of a [field](crate::Job::field). A number that does not fit 64 bits is rounded; the record's JSON has
    /// all its digits.
    pub fn field(&self, name: &str) -> Option<Value> {
        serde_json::from_str::<Map<_, _>>(self.record.fields.get()).ok()?.remove(name)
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
        self.record.document.as_ref().map(|document| Document(document, &self.response))
    }

    /// Each request that was sent for it, in order, over all runs.
    pub fn history(&self) -> impl Iterator<Item = Attempt<'_>> {
        self.record.history.iter().map(Attempt)
    }
}

impl ResponseParts {
    fn of(head: &model::ResponseHead, form: ContentForm) -> ResponseParts {
        let text = |stored: &str| header::text(&header::unescape(stored)).into_owned();
        ResponseParts {
            status: head.status,
            headers: head.headers.iter().map(|(name, value)| (name.clone(), text(value))).collect(),
            is_raw: form == ContentForm::Raw,
            binary: OnceLock::new(),
        }
    }
}

impl fmt::Debug for ResponseParts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseParts").field("status", &self.status).finish_non_exhaustive()
    }
}

impl<'a> Document<'a> {
    /// The HTTP status of the response that brought the body.
    pub fn status(self) -> u16 {
        self.1.status
    }

    /// A header of that response, by its name in any case. See [`headers`](Self::headers).
    pub fn header(self, name: &str) -> Option<&'a str> {
        self.headers().find_map(|(own, value)| own.eq_ignore_ascii_case(name).then_some(value))
    }

    /// The headers of that response, with their names in lower case. The values of a repeated header are
    /// joined by commas, and credentials and cookies are masked.
    pub fn headers(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.1.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The bytes of the decompressed body, text or not, if the form is [`Content::Raw`](crate::Content::Raw).
    pub fn body(self) -> Option<&'a [u8]> {
        match self.content_base64() {
            Some(encoded) => self.1.binary.get_or_init(|| BASE64_STANDARD.decode(encoded).ok()).as_deref(),
            None => self.content().filter(|_| self.1.is_raw).map(str::as_bytes),
        }
    }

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

    /// When a refresh last brought something that reads differently, if one has.
    pub fn changed_at(self) -> Option<SystemTime> {
        self.0.changed_at.map(system_time)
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
