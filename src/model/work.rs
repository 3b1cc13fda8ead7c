//! Work that a run takes from the queue, and the changes that it brings back.

use forbear_content::Rules;
use forbear_core::{Outcome, Reason, Time};
use serde::{Deserialize, Serialize};

use super::{Attempt, Document, Findings, Head, ItemId, LaneName, RequestId, ResponseId, Row};
use crate::model::Lead;
use crate::model::body::Body;
use crate::model::request::RequestSpec;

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

/// A wait that a server stated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub scope: String,
    pub stated: Time,
    pub until: Time,
}
