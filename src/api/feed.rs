//! Records on their way from the store to the caller, each item's exactly once.
//!
//! Items go out as their results are committed. A sweep at the end takes all the rest: those that were
//! invalid, finished in an earlier run, left unfinished, or passed over because the caller was slow.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use forbear_common::digest;
use forbear_common::error::Result;
use tokio::sync::mpsc;

use super::Record;
use crate::model::units::Span;
use crate::model::{ItemQuery, Position, RequestId, StoredItem};
use crate::output::JobView;
use crate::output::advice::Advice;
use crate::output::content::ContentForm;
use crate::output::record::PendingRecord;
use crate::store::Store;

const PAGE: u32 = 256;

pub struct Feed {
    store: Arc<dyn Store>,
    form: ContentForm,
    max_stale: Option<Span>,
    records: mpsc::Sender<Record>,
    sent: Sent,
}

impl Feed {
    pub fn new(
        store: Arc<dyn Store>,
        form: ContentForm,
        max_stale: Option<Span>,
        records: mpsc::Sender<Record>,
    ) -> Feed {
        Feed { store, form, max_stale, records, sent: Sent::default() }
    }

    pub async fn follow(&mut self, mut settled: mpsc::Receiver<Vec<RequestId>>) -> Result<()> {
        while let Some(requests) = settled.recv().await {
            for request in requests {
                let mut after = 0;
                while !self.records.is_closed() {
                    let items = self.store.items(ItemQuery::Sharing { request, after, limit: PAGE }).await?;
                    let is_last = items.len() < PAGE as usize;
                    for item in items {
                        after = item.seq;
                        if !item.outcome.state.resumes() {
                            self.send(item).await?;
                        }
                    }
                    if is_last {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    pub async fn sweep(mut self) -> Result<()> {
        let mut after = Position::default();
        while !self.records.is_closed() {
            let items = self.store.items(ItemQuery::Page { after, states: Vec::new(), limit: PAGE }).await?;
            let Some(last) = items.last() else { break };
            after = last.position;
            for item in items {
                self.send(item).await?;
            }
        }
        Ok(())
    }

    async fn send(&mut self, item: StoredItem) -> Result<()> {
        if self.sent.insert(&item)
            && let Ok(room) = self.records.reserve().await
        {
            let view = JobView::new(&*self.store, Advice::NoJob, self.max_stale);
            room.send(Record::new(PendingRecord::of(item, None, self.form, &view).await?.with_content()?));
        }
        Ok(())
    }
}

#[derive(Default)]
struct Sent {
    /// A bit for each input, by its number.
    inputs: HashMap<i64, u64>,
    /// Hashes of ids, since a found item can be deleted and its number used again.
    found: HashSet<i64>,
}

impl Sent {
    /// Returns whether the item is new.
    fn insert(&mut self, item: &StoredItem) -> bool {
        if item.parent.is_some() {
            return self.found.insert(digest::key([&item.id]));
        }
        let (word, bit) = (self.inputs.entry(item.seq / 64).or_default(), 1 << (item.seq % 64));
        let is_new = *word & bit == 0;
        *word |= bit;
        is_new
    }
}
