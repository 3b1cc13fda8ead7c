//! The job: inputs, items, requests, their queue, and what came of them.
//!
//! Requests and items are stored apart. A request has the place in the queue, the history and the
//! responses; an item has rules, an outcome and its accepted response. Many items can share one
//! request. Every call is a batch and a transaction.

#[cfg(test)]
mod conformance;
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
mod fleet;
#[cfg(feature = "postgres")]
mod postgres;
mod run;
mod sql;
mod sqlite;

use async_trait::async_trait;
use forbear_common::error::Result;
use forbear_core::{Outcome, Time};

pub use self::fleet::*;
#[cfg(feature = "postgres")]
pub use self::postgres::{JobAddress, PostgresStore};
pub use self::run::*;
pub use self::sql::Backend;
pub use self::sqlite::{Access, SqliteStore};
use crate::model::body::Chunks;
use crate::model::{
    Change, ClaimedRequest, Input, InputId, InputRow, ItemCount, ItemQuery, LaneName, ResponseId, StoredItem,
    Totals,
};
use crate::observe::{LaneCount, Observation, Observed, Point};
use crate::settings::SavedSettings;

#[async_trait]
pub trait Store: Send + Sync {
    /// The settings that the last run left.
    async fn saved_settings(&self) -> Result<SavedSettings>;

    async fn inputs(&self) -> Result<Vec<Input>>;

    /// Opens a run: settles writes that a crash cut off, and queues what the run is to take up.
    async fn begin_run(&self, plan: RunPlan) -> Result<RunInfo>;

    /// Notes that these inputs are about to be read, and returns their ids.
    async fn open_inputs(&self, inputs: Vec<Input>) -> Result<Vec<InputId>>;

    /// Takes in rows, and returns the lanes that have gained work.
    async fn import(&self, run: RunInfo, input: InputId, rows: Vec<InputRow>) -> Result<Vec<LaneName>>;

    /// Notes that these inputs were read to their end. Edited rows find their items, and rows
    /// that a file no longer has are removed. Returns the lanes that have gained work.
    async fn close_inputs(&self, run: RunInfo, inputs: Vec<InputId>) -> Result<Vec<LaneName>>;

    /// The lanes that have queued requests.
    async fn lanes(&self) -> Result<Vec<LaneName>>;

    /// Leases up to so many requests of each lane, the most urgent first. Among equals, those that
    /// failed in earlier runs come last, so that they cannot keep the others from ever being tried.
    async fn claim(&self, run: RunInfo, wants: Vec<(LaneName, u32)>) -> Result<Vec<Vec<ClaimedRequest>>>;

    /// Applies all of the changes or none, and returns the lanes that have gained work.
    async fn commit(&self, run: RunInfo, changes: Vec<Change>) -> Result<Vec<LaneName>>;

    /// Closes a run. Items that it never started take `stop` as their outcome, unless others work on.
    async fn end_run(&self, run: RunInfo, now: Time, stop: Option<Outcome>) -> Result<()>;

    async fn totals(&self) -> Result<Totals>;

    /// Of the items that [`Store::totals`] counts as usable, those last checked before a time.
    async fn overdue(&self, checked_before: Time) -> Result<Vec<ItemCount>>;

    async fn count_lanes(&self, lanes: Vec<LaneName>) -> Result<Vec<LaneCount>>;

    /// Adds to the counts and timelines of scopes, and replaces the run's readings of them.
    async fn observe(&self, run: RunInfo, observations: Vec<Observation>) -> Result<()>;

    /// What runs have recorded of each scope, and of the whole job.
    async fn observed(&self) -> Result<Vec<Observed>>;

    /// A scope's traffic over time, in order.
    async fn timeline(&self, scope: &str, most_points: usize) -> Result<Vec<Point>>;

    async fn items(&self, query: ItemQuery) -> Result<Vec<StoredItem>>;

    /// Claims, and for each the ids of its first sources that have no usable document, or one last
    /// checked before a time.
    async fn missing_sources(&self, checked_before: Time, most_each: u32) -> Result<Vec<(String, String)>>;

    /// A stored body, or at least its first `most` bytes.
    async fn body(&self, response: ResponseId, most: u64) -> Result<Chunks>;

    /// Several whole bodies at the cost of one call. They had better be small.
    async fn bodies(&self, responses: Vec<ResponseId>) -> Result<Vec<Chunks>>;

    /// The PNG that was kept beside a body.
    async fn screenshot(&self, response: ResponseId) -> Result<Option<Vec<u8>>>;
}
