//! Work that a run takes from the queue, and the changes that it brings back.

use forbear_content::Rules;
use forbear_core::{Outcome, Reason, Time};
use serde::{Deserialize, Serialize};

use super::{
    Findings, HistoryEntry, InputRow, ItemId, LaneName, RequestId, ResponseHead, ResponseId, StoredDocument,
};
use crate::model::Provenance;
use crate::model::body::Body;
use crate::model::request::RequestSpec;

/// A leased request, with the items that wait for it.
#[derive(Clone, Debug)]
pub struct ClaimedRequest {
    pub request: RequestId,
    pub spec: RequestSpec,
    pub items: Vec<WaitingItem>,
    /// Attempts that have failed in earlier runs, since the last that did not.
    pub failures: u32,
    /// Whether it is queued only to see if its document has changed.
    pub is_refresh: bool,
    /// The request's last response, if it is an item's document.
    pub previous: Option<StoredDocument>,
    /// The result that stands for the request, if it is in the [`STORED_LANE`].
    pub stored: Option<StoredResult>,
}

#[derive(Clone, Debug)]
pub struct WaitingItem {
    pub item: ItemId,
    /// The row as it was claimed. A verdict on a row that has changed since is dropped.
    pub fingerprint: i64,
    pub rules: Rules,
    /// A document that the item accepted before the [`Stored`] response came.
    pub earlier: Option<StoredDocument>,
    pub provenance: Provenance,
}

#[derive(Clone, Debug)]
pub enum StoredResult {
    Response(StoredDocument),
    Failure(Failed),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failed {
    pub outcome: Outcome,
    pub detail: Option<String>,
}

#[derive(Debug)]
pub enum Change {
    Attempt(RequestId, Box<HistoryEntry>),
    /// A request that no item has asked for, such as for robots.txt.
    InternalAttempt(Box<HistoryEntry>),
    /// A write is about to be sent. If nothing follows, its outcome is unknown.
    Sending(RequestId),
    /// A request that may be billed is about to be sent. If no attempt follows, this one stands for it.
    Billing(RequestId, Box<HistoryEntry>),
    /// A whole response, and what each item makes of it.
    Fetched(RequestId, Box<(ResponseHead, Body)>, Vec<ItemResult>),
    /// What each item makes of a response that is stored already.
    Validated(RequestId, ResponseId, Vec<ItemResult>),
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
    pub fn finished_request(&self) -> Option<RequestId> {
        match *self {
            Change::Fetched(request, ..)
            | Change::Validated(request, ..)
            | Change::Unchanged(request, ..)
            | Change::Failed(request, _) => Some(request),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ItemResult {
    pub item: ItemId,
    pub fingerprint: i64,
    pub result: Result<Findings, (Reason, String)>,
    /// What the item's earlier document holds, if the rules reject the response and accept that.
    pub earlier: Option<Findings>,
    pub discoveries: Discoveries,
    /// Whether the page seems to be a shell that scripts would fill.
    pub needs_javascript: bool,
}

/// What a response leads to.
#[derive(Clone, Debug, Default)]
pub struct Discoveries {
    pub items: Vec<FoundItem>,
    pub next_page: NextPage,
}

#[derive(Clone, Debug)]
pub struct FoundItem {
    pub row: InputRow,
    pub provenance: Provenance,
}

#[derive(Clone, Debug, Default)]
pub enum NextPage {
    #[default]
    NotPaginated,
    End,
    Next(Box<FoundItem>),
}

/// A wait that a server stated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub scope: String,
    pub stated: Time,
    pub until: Time,
}
