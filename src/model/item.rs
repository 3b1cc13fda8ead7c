//! Items as they are read back.

use forbear_core::{Outcome, State};
use serde_json::value::RawValue;

use super::{Findings, HistoryEntry, InputId, ItemId, RequestId, StoredDocument};

/// Which items to read. They come in the order of their inputs.
#[derive(Clone, Debug)]
pub enum ItemQuery {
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
pub struct StoredItem {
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
    pub document: Option<StoredDocument>,
    pub findings: Findings,
    pub history: Vec<HistoryEntry>,
}
