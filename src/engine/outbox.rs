//! Changes on their way to the store, which commits many in each transaction.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use forbear_common::error::Result;
use forbear_core::Time;

use super::call::PendingCall;
use super::work::Started;
use crate::model::{Change, LaneName, NextPage, RequestId};
use crate::store::{RunInfo, Store};

/// Each commit rewrites a page of every index, so changes gather for this long first. It is also most of
/// what a crash can lose.
const LINGER: Duration = Duration::from_millis(50);
/// Past either of these, no request starts until the store has caught up. They bound the memory in use.
const MAX_BYTES: u64 = 32 << 20;
const MAX_CHANGES: usize = 8192;
/// A batch that reaches this part of either limit is committed without lingering.
const EARLY_COMMIT_DIVISOR: usize = 4;

pub struct Outbox {
    changes: Vec<Change>,
    size: BatchSize,
    /// Requests that may be sent once these changes are durable.
    held_back: Vec<Started>,
    due: Option<Time>,
    commit: PendingCall<(Vec<LaneName>, Vec<RequestId>)>,
    /// The same two for the commit that is running.
    committing_size: BatchSize,
    committing_held_back: Vec<Started>,
}

#[derive(Clone, Copy, Default)]
struct BatchSize {
    bytes: u64,
    changes: usize,
}

pub struct CommitResult {
    pub lanes_with_work: Vec<LaneName>,
    pub finished: Vec<RequestId>,
    pub may_send: Vec<Started>,
}

impl Outbox {
    pub fn new() -> Outbox {
        Outbox {
            changes: Vec::new(),
            size: BatchSize::default(),
            held_back: Vec::new(),
            due: None,
            commit: PendingCall::none(),
            committing_size: BatchSize::default(),
            committing_held_back: Vec::new(),
        }
    }

    pub fn push(&mut self, now: Time, mut change: Change) {
        let is_large = self.size.bytes > MAX_BYTES / EARLY_COMMIT_DIVISOR as u64
            || self.size.changes > MAX_CHANGES / EARLY_COMMIT_DIVISOR;
        let due = if is_large || is_urgent(&change) { now } else { now + LINGER };
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
        if let Change::Fetched(_, fetched, _) = &mut change {
            fetched.1.chunks.drop_uncompressed();
            self.size.bytes += fetched.1.chunks.compressed_len();
        }
        self.size.changes += 1;
        self.changes.push(change);
    }

    /// Keeps a request back until `change` is durable, so that a crash cannot hide that it was sent.
    pub fn push_before_sending(&mut self, now: Time, change: Change, started: Started) {
        self.push(now, change);
        self.held_back.push(started);
    }

    /// Takes every request that is kept back.
    pub fn take_held_back(&mut self) -> Vec<Started> {
        self.held_back.drain(..).chain(self.committing_held_back.drain(..)).collect()
    }

    /// When the next commit is due, unless one is running.
    pub fn due(&self) -> Option<Time> {
        self.due.filter(|_| !self.commit.is_running())
    }

    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub fn begin_commit(&mut self, store: Arc<dyn Store>, run: RunInfo) {
        self.due = None;
        self.committing_size = take(&mut self.size);
        self.committing_held_back = take(&mut self.held_back);
        let changes = take(&mut self.changes);
        let finished = changes.iter().filter_map(Change::finished_request).collect();
        self.commit.start(async move { Ok((store.commit(run, changes).await?, finished)) });
    }

    pub async fn committed(&mut self) -> Result<CommitResult> {
        let (lanes_with_work, finished) = self.commit.result().await?;
        self.committing_size = BatchSize::default();
        Ok(CommitResult { lanes_with_work, finished, may_send: take(&mut self.committing_held_back) })
    }

    /// `bytes_coming` are those of the bodies that are still being validated.
    pub fn is_full(&self, bytes_coming: u64) -> bool {
        self.size.bytes + self.committing_size.bytes + bytes_coming > MAX_BYTES
            || self.size.changes + self.committing_size.changes > MAX_CHANGES
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && !self.commit.is_running()
    }
}

/// Whether a request waits for the change, or a crash must not lose it.
fn is_urgent(change: &Change) -> bool {
    match change {
        Change::Sending(_) | Change::Billing(..) | Change::Held(_) | Change::Moved(..) => true,
        Change::Fetched(_, _, results) => {
            results.iter().any(|result| matches!(result.discoveries.next_page, NextPage::Next(_)))
        }
        _ => false,
    }
}
