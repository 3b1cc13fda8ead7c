//! The job's logic, written once for every database that can hold one.

pub mod batch;
mod branches;
mod chains;
mod claims;
mod commit;
pub mod db;
mod found;
mod history;
pub mod import;
mod items;
mod lifetimes;
mod notices;
mod observed;
mod outdated;
pub mod queue;
mod read;
mod requests;
mod responses;
mod results;
pub mod runs;
mod sources;
mod unlisted;
mod usage;
pub mod value;
mod versions;
pub mod workers;

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use forbear_common::error::Result;
use forbear_core::{Outcome, Time};

use self::db::Db;
use super::{RunInfo, RunPlan, Store};
use crate::model::body::Chunks;
use crate::model::claim::ClaimSource;
use crate::model::{
    Change, ChangeCounts, ClaimedRequest, Comparison, GoneItem, Input, InputId, InputRow, ItemCount, ItemId,
    ItemQuery, ItemUse, LaneName, Notice, ResponseId, StoredBodies, StoredItem, SyncedList, Totals,
    TracedItem, Version, Versions,
};
use crate::observe::{LaneCount, Observation, Observed, Point};
use crate::settings::SavedSettings;

/// What a transaction does, which decides what other transactions may run at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Intent {
    /// It sees the job as it was at one moment.
    Read,
    /// It changes only requests that its run has leased or is leasing, their items, and figures.
    WriteLeased,
    /// It also adds items with new requests, which no other transaction does at the same time.
    Add,
    Write,
}

/// A database that holds a job.
pub trait Backend: Send + Sync {
    /// The most rows that one transaction imports.
    const MAX_IMPORT_ROWS: usize = usize::MAX;

    /// The folder for temporary files that hold large bodies.
    fn spill_dir(&self) -> Arc<Path>;

    /// Runs `work` in a transaction. It may be run again, but takes effect once.
    fn transact<T: Send + 'static>(
        &self,
        intent: Intent,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> + Send;
}

#[async_trait]
impl<B: Backend> Store for B {
    async fn saved_settings(&self) -> Result<SavedSettings> {
        self.transact(Intent::Read, runs::saved_settings).await
    }

    async fn inputs(&self) -> Result<Vec<Input>> {
        self.transact(Intent::Read, import::inputs).await
    }

    async fn synced_lists(&self, checked_before: Time) -> Result<Vec<SyncedList>> {
        self.transact(Intent::Read, move |db| branches::synced_lists(db, checked_before)).await
    }

    async fn begin_run(&self, plan: RunPlan) -> Result<RunInfo> {
        self.transact(Intent::Write, move |db| runs::begin(db, &plan)).await
    }

    async fn open_inputs(&self, inputs: Vec<Input>) -> Result<Vec<InputId>> {
        self.transact(Intent::Write, move |db| import::open(db, &inputs)).await
    }

    async fn import(&self, run: RunInfo, input: InputId, mut rows: Vec<InputRow>) -> Result<Vec<LaneName>> {
        let mut gained = Vec::new();
        while !rows.is_empty() {
            let rest = rows.split_off(rows.len().min(B::MAX_IMPORT_ROWS));
            let batch = std::mem::replace(&mut rows, rest);
            gained.extend(self.transact(Intent::Add, move |db| import::rows(db, run, input, &batch)).await?);
        }
        Ok(gained)
    }

    async fn close_inputs(&self, run: RunInfo, inputs: Vec<InputId>) -> Result<Vec<LaneName>> {
        let (mut gained, mut seen) = (Vec::new(), HashSet::new());
        loop {
            let inputs = inputs.clone();
            let step = self.transact(Intent::Write, move |db| match import::place_some(db, run, &inputs)? {
                None => import::close(db, run, &inputs).map(ControlFlow::Break),
                Some(lanes) => Ok(ControlFlow::Continue(lanes)),
            });
            let step = step.await?;
            let (ControlFlow::Continue(lanes) | ControlFlow::Break(lanes)) = &step;
            gained.extend(lanes.iter().filter(|&lane| seen.insert(lane.clone())).cloned());
            if step.is_break() {
                return Ok(gained);
            }
        }
    }

    async fn lanes(&self) -> Result<Vec<LaneName>> {
        self.transact(Intent::Read, queue::lanes).await
    }

    async fn claim(&self, run: RunInfo, wants: Vec<(LaneName, u32)>) -> Result<Vec<Vec<ClaimedRequest>>> {
        self.transact(Intent::WriteLeased, move |db| claims::claim(db, run, &wants)).await
    }

    async fn commit(&self, run: RunInfo, changes: Vec<Change>) -> Result<Vec<LaneName>> {
        let intent = changes.iter().map(commit::intent).max().unwrap_or(Intent::WriteLeased);
        self.transact(intent, move |db| commit::apply(db, run, &changes)).await
    }

    async fn end_run(&self, run: RunInfo, now: Time, stop: Option<Outcome>) -> Result<()> {
        self.transact(Intent::Write, move |db| runs::end(db, run, now, stop)).await
    }

    async fn trace(&self, after: ItemId, limit: u32) -> Result<Vec<TracedItem>> {
        self.transact(Intent::Read, move |db| unlisted::trace(db, after, limit)).await
    }

    async fn bodies_of(&self, item: ItemId) -> Result<Option<StoredBodies>> {
        let spill_dir = self.spill_dir();
        self.transact(Intent::Read, move |db| {
            unlisted::bodies_of(db, item, || Chunks::new(spill_dir.clone()))
        })
        .await
    }

    async fn unlist(&self, items: Vec<(ItemId, &'static str)>) -> Result<()> {
        self.transact(Intent::Write, move |db| unlisted::unlist(db, &items)).await
    }

    async fn note_input(&self, input: InputId, found: Vec<Notice>) -> Result<()> {
        self.transact(Intent::Write, move |db| notices::note_input(db, input, &found)).await
    }

    async fn note_settings(&self, found: Vec<Notice>, matched_in_browser: BTreeSet<String>) -> Result<()> {
        self.transact(Intent::Write, move |db| notices::note_settings(db, &found, &matched_in_browser)).await
    }

    async fn item_uses(&self, after: ItemId, limit: u32) -> Result<Vec<ItemUse>> {
        self.transact(Intent::Read, move |db| notices::item_uses(db, after, limit)).await
    }

    async fn totals(&self) -> Result<Totals> {
        self.transact(Intent::Read, read::totals).await
    }

    async fn overdue(&self, checked_before: Time) -> Result<Vec<ItemCount>> {
        self.transact(Intent::Read, move |db| read::overdue(db, checked_before)).await
    }

    async fn count_lanes(&self, lanes: Vec<LaneName>) -> Result<Vec<LaneCount>> {
        self.transact(Intent::Read, move |db| observed::count_lanes(db, &lanes)).await
    }

    async fn observe(&self, run: RunInfo, mut observations: Vec<Observation>) -> Result<()> {
        // All workers lock rows in the same order, so they cannot deadlock.
        observations.sort_unstable_by(|a, b| a.scope.cmp(&b.scope));
        self.transact(Intent::WriteLeased, move |db| observed::record(db, run, &observations)).await
    }

    async fn observed(&self) -> Result<Vec<Observed>> {
        self.transact(Intent::Read, observed::all).await
    }

    async fn timeline(&self, scope: &str, max_points: usize) -> Result<Vec<Point>> {
        let scope = scope.to_owned();
        self.transact(Intent::Read, move |db| observed::timeline(db, &scope, max_points)).await
    }

    async fn items(&self, query: ItemQuery) -> Result<Vec<StoredItem>> {
        self.transact(Intent::Read, move |db| read::items(db, &query)).await
    }

    async fn missing_sources(&self, checked_before: Time, max_each: u32) -> Result<Vec<(String, String)>> {
        self.transact(Intent::Read, move |db| read::missing_sources(db, checked_before, max_each)).await
    }

    async fn claim_sources(&self, fresh_from: Time, only_warned: bool) -> Result<Vec<ClaimSource>> {
        self.transact(Intent::Read, move |db| sources::of_claims(db, fresh_from, only_warned)).await
    }

    async fn versions(&self, id: String) -> Result<Vec<Version>> {
        self.transact(Intent::Read, move |db| Ok(versions::of_items(db, std::slice::from_ref(&id))?.concat()))
            .await
    }

    async fn uncompared(&self, limit: u32) -> Result<Vec<Versions>> {
        self.transact(Intent::Read, move |db| versions::uncompared(db, limit)).await
    }

    async fn settle_versions(&self, items: Vec<(String, Vec<Comparison>)>, keep: u32) -> Result<()> {
        self.transact(Intent::Write, move |db| versions::settle(db, &items, keep)).await
    }

    async fn recount_changes(&self, now: Time, has_ended: bool) -> Result<ChangeCounts> {
        // Most jobs have had no refresh, and need not keep other workers waiting.
        if self.changes().await?.since.is_none() {
            return Ok(ChangeCounts::default());
        }
        self.transact(Intent::Write, move |db| lifetimes::recount(db, now, has_ended)).await
    }

    async fn changes(&self) -> Result<ChangeCounts> {
        self.transact(Intent::Read, lifetimes::counts).await
    }

    async fn gone(&self, since: Time) -> Result<Vec<GoneItem>> {
        self.transact(Intent::Read, move |db| lifetimes::gone(db, since)).await
    }

    async fn body(&self, response: ResponseId, max_bytes: u64) -> Result<Chunks> {
        let spill_dir = self.spill_dir();
        self.transact(Intent::Read, move |db| {
            responses::read(db, response, max_bytes, Chunks::new(spill_dir.clone()))
        })
        .await
    }

    async fn bodies(&self, responses: Vec<ResponseId>) -> Result<Vec<Chunks>> {
        let spill_dir = self.spill_dir();
        self.transact(Intent::Read, move |db| responses::read_each(db, &responses, &spill_dir)).await
    }

    async fn screenshot(&self, response: ResponseId) -> Result<Option<Vec<u8>>> {
        self.transact(Intent::Read, move |db| responses::screenshot(db, response)).await
    }
}
