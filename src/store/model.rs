//! What goes into a store and comes out of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use forbear_content::{Evidence, Rules};
use forbear_core::{Outcome, Reason, State, Time};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::body::Body;
use crate::clock::Stamp;
use crate::discover::Lead;
use crate::policy::request::{Mode, RequestSpec};
use crate::settings::Memory;

pub type InputId = i64;
pub type ItemId = i64;
pub type RequestId = i64;
pub type ResponseId = i64;
/// The name of a route.
pub type LaneName = Arc<str>;

/// The lane of requests that need no sending, only their stored result applied to an item.
pub const STORED_LANE: &str = "";
/// The `kind` of an attempt that was counted as an errand, and is in a history only to explain it.
pub const ROBOTS: &str = "robots";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub id: i64,
    pub reach: Reach,
}

/// Which of the queued requests a run sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    All,
    /// Those that its [`Aim`] selects, and those that they lead to.
    Selected,
    None,
}

#[derive(Clone, Debug)]
pub struct RunPlan {
    pub now: Time,
    pub memory: Memory,
    pub rules_fingerprint: i64,
    pub aim: Aim,
}

/// Which items a run takes up.
#[derive(Clone, Debug)]
pub enum Aim {
    /// All that are unfinished, and those whose documents were last checked before this.
    Resume {
        checked_before: Time,
    },
    Retry(Selection),
    /// Only those whose documents were last checked before this.
    Refresh {
        checked_before: Time,
    },
    /// None for sending: stored bodies are judged again.
    Check,
}

/// Items by their outcome. An empty list allows any value.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub states: Vec<State>,
    pub reasons: Vec<Reason>,
}

impl Selection {
    pub fn contains(&self, outcome: Outcome) -> bool {
        (self.states.is_empty() || self.states.contains(&outcome.state))
            && (self.reasons.is_empty()
                || outcome.reason.is_some_and(|reason| self.reasons.contains(&reason)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// What makes it the same input in another run.
    pub key: String,
    /// What records call it. URLs on the command line have no name.
    pub name: Option<String>,
    /// Changes when a file does. Only files have one, and only files are mirrored.
    pub fingerprint: Option<String>,
    /// The fingerprint of the copy that the job last began to read.
    pub opened_as: Option<String>,
    pub complete: bool,
    pub layout: Layout,
}

/// What the user has said of where a list keeps its rows and their fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub sheet: Option<String>,
    /// Each field's column, by name or number. An empty name means no column.
    pub columns: BTreeMap<String, String>,
}

impl Layout {
    /// This layout, with what it leaves unsaid taken from an earlier one.
    pub fn over(&self, earlier: &Layout) -> Layout {
        let columns = if self.columns.is_empty() { &earlier.columns } else { &self.columns };
        Layout { sheet: self.sheet.clone().or_else(|| earlier.sheet.clone()), columns: columns.clone() }
    }
}

/// One row of an input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub line: u64,
    pub id: Option<String>,
    /// What the id derives from, if the row gives none.
    pub identity: i64,
    /// Equal for identical rows.
    pub fingerprint: i64,
    /// As records show it.
    pub url: String,
    /// The request and its lane, or why the row has none.
    pub request: Result<(RequestSpec, LaneName), String>,
    pub rules: Rules,
    pub required: bool,
    pub priority: i64,
    pub claims: Vec<String>,
    /// A JSON object.
    pub meta: Option<String>,
    /// Whether its document is a sitemap, whose URLs join the job.
    pub is_sitemap: bool,
}

impl Row {
    /// Equal for equal `meta`, in whatever order its keys are.
    pub fn meta_key(&self) -> i64 {
        self.meta.as_deref().map_or(0, |meta| crate::digest::key([crate::input::canonical(meta)]))
    }
}

/// A leased request, with the items that wait for it.
#[derive(Clone, Debug)]
pub struct Claim {
    pub request: RequestId,
    pub spec: RequestSpec,
    pub items: Vec<Wanted>,
    /// Attempts that have failed in earlier runs, since the last that did not.
    pub failures: u32,
    /// Whether it is queued only to see if its document has changed.
    pub is_refresh: bool,
    /// The request's last response, if it is an item's document.
    pub previous: Option<Document>,
    /// The result that stands for the request, if it is in the [`STORED_LANE`].
    pub stored: Option<Stored>,
}

#[derive(Clone, Debug)]
pub struct Wanted {
    pub item: ItemId,
    /// The row as it was claimed. A verdict on a row that has changed since is dropped.
    pub fingerprint: i64,
    pub rules: Rules,
    /// A document that the item accepted before the [`Stored`] response came.
    pub earlier: Option<Document>,
    pub lead: Lead,
}

#[derive(Clone, Debug)]
pub enum Stored {
    Response(Document),
    Failure(Failed),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failed {
    pub outcome: Outcome,
    pub detail: Option<String>,
}

#[derive(Debug)]
pub enum Change {
    Attempt(RequestId, Box<Attempt>),
    /// A request that no item has asked for, such as for robots.txt.
    Errand(Box<Attempt>),
    /// A write is about to be sent. If nothing follows, its outcome is unknown.
    Sending(RequestId),
    /// A request that may be billed is about to be sent. If no attempt follows, this one stands for it.
    Billing(RequestId, Box<Attempt>),
    /// A whole response, and what each item makes of it.
    Fetched(RequestId, Box<(Head, Body)>, Vec<Verdict>),
    /// What each item makes of a response that is stored already.
    Judged(RequestId, ResponseId, Vec<Verdict>),
    /// The server says that a stored response still stands at this time.
    Unchanged(RequestId, ResponseId, Time),
    Failed(RequestId, Failed),
    /// The request was not sent. Any item that waits for it is queued anew.
    Unwanted(RequestId),
    /// A worker that is stopping leaves the request to others. It is safe to send again.
    Abandoned(RequestId),
    /// The request belongs in another lane.
    Moved(RequestId, LaneName),
    LaneStopped(LaneName, Outcome),
    Held(Hold),
}

impl Change {
    /// The request whose items this may finish.
    pub fn settles(&self) -> Option<RequestId> {
        match *self {
            Change::Fetched(request, ..)
            | Change::Judged(request, ..)
            | Change::Unchanged(request, ..)
            | Change::Failed(request, _) => Some(request),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub item: ItemId,
    pub fingerprint: i64,
    pub result: Result<Findings, (Reason, String)>,
    /// What the item's earlier document holds, if the rules reject the response and accept that.
    pub earlier: Option<Findings>,
    pub finds: Finds,
    /// Whether the page seems to be a shell that scripts would fill.
    pub needs_javascript: bool,
}

/// What a response leads to.
#[derive(Clone, Debug, Default)]
pub struct Finds {
    pub items: Vec<Found>,
    pub sequel: Sequel,
}

#[derive(Clone, Debug)]
pub struct Found {
    pub row: Row,
    pub lead: Lead,
}

#[derive(Clone, Debug, Default)]
pub enum Sequel {
    #[default]
    NotPaginated,
    End,
    Next(Box<Found>),
}

/// What was found in an accepted body.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    pub evidence: Vec<Evidence>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What is kept of a response beside its body. Nothing in it is secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub status: u16,
    /// Of the last request.
    pub url: String,
    /// Where the page turned out to be. A gateway may not say.
    pub final_url: Option<String>,
    pub mode: Mode,
    /// What a gateway says of the page, where the body cannot.
    pub title: Option<String>,
    pub cached_at: Option<Time>,
    /// `None` also where the response has no body by its nature.
    pub content_type: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub fetched_at: Time,
    /// Whether it came from a public address.
    pub is_public: bool,
}

impl Head {
    /// What the body's links are relative to.
    pub fn base(&self) -> &str {
        self.final_url.as_ref().unwrap_or(&self.url)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub id: ResponseId,
    pub head: Head,
    pub bytes: u64,
    pub sha256: Vec<u8>,
    pub checked_at: Time,
}

/// One request in an item's history, as records print it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Attempt {
    pub run: i64,
    pub attempt: u32,
    /// `fetch`, `redirect`, `render`, `gateway` or `robots`.
    pub kind: String,
    pub observed_at: Stamp,
    pub duration_ms: u64,
    pub method: String,
    pub url: String,
    pub scope: String,
    pub http_status: Option<u16>,
    pub target_status: Option<u16>,
    #[cfg_attr(test, schemars(with = "Option<crate::schema::ReasonName>"))]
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

/// A wait that a server stated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub scope: String,
    pub stated: Time,
    pub until: Time,
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub tallies: Vec<Tally>,
    pub requests: u64,
    pub requests_in_last_run: u64,
    pub throttled: u64,
    /// Of the documents that the last run refreshed.
    pub refreshed: Refreshed,
    /// When the usable document that has gone longest unchecked was checked.
    pub oldest_check: Option<Time>,
    pub credits: Credits,
    pub duplicates: u64,
    /// The names of the inputs that were not read to their end.
    pub unread: Vec<String>,
    pub holds: Vec<Hold>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Refreshed {
    pub changed: u64,
    pub unchanged: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Credits {
    /// The sum of those that gateways have reported, if any has.
    pub known: Option<f64>,
    /// Attempts that may have been billed, and did not say.
    pub unknown_attempts: u64,
    /// Of the first thousand of those that have one.
    pub unknown_request_ids: Vec<String>,
}

impl Refreshed {
    pub fn count(&mut self, is_same: bool) {
        *if is_same { &mut self.unchanged } else { &mut self.changed } += 1;
    }
}

/// How many items are alike in all of these.
#[derive(Clone, Debug)]
pub struct Tally {
    pub lane: String,
    pub outcome: Outcome,
    pub required: bool,
    pub usable: bool,
    pub claims: Vec<String>,
    pub items: u64,
}

/// Which items to read. They come in the order of their inputs.
#[derive(Clone, Debug)]
pub enum Query {
    /// The next `limit` after a position, of those in these states, or of all.
    Page { after: Position, states: Vec<State>, limit: u32 },
    /// The next `limit` after an item, of those that share a request, in the order that they joined the job.
    Sharing { request: RequestId, after: ItemId, limit: u32 },
    /// Those with this id, or else with one of these URLs.
    Named { id: String, urls: Vec<String> },
    /// Some of those that a run began and that ended this way.
    Examples { outcome: Outcome, limit: u32 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub input: InputId,
    pub pass: i64,
    pub line: u64,
}

#[derive(Debug)]
pub struct Item {
    pub seq: ItemId,
    pub position: Position,
    pub id: String,
    pub url: String,
    pub file: Option<String>,
    /// The id of the item that led to it.
    pub parent: Option<String>,
    pub required: bool,
    pub claims: Vec<String>,
    pub meta: Option<Box<RawValue>>,
    pub outcome: Outcome,
    pub detail: Option<String>,
    /// The last accepted response.
    pub document: Option<Document>,
    pub findings: Findings,
    pub history: Vec<Attempt>,
}
