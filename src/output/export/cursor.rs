//! Reads the items of an export from the store, a page ahead of their use.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::vec;

use forbear_common::error::{Error, Result};
use forbear_core::{State, Time};
use futures_util::FutureExt;
use tokio::sync::mpsc;

use super::Export;
use crate::model::body::Chunks;
use crate::model::{ItemQuery, Position, ResponseId, StoredItem};
use crate::output::JobView;
use crate::output::content::ContentForm;
use crate::output::record::{LoadedRecord, PendingRecord};
use crate::store::Store;

/// A larger page takes more memory, and a smaller one more calls to the store.
pub const PAGE_ITEMS: u32 = 512;
/// A page's bodies up to this size are read in one call, since a call costs more than such a body does.
const MAX_BATCHED_BODY_BYTES: u64 = 32 * 1024;

pub struct ExportCursor<'a> {
    pub view: &'a JobView<'a>,
    pub export: &'a Export,
    page: Page,
    /// The pages that follow, once a task has begun to read them.
    next_pages: Option<mpsc::Receiver<Result<Page>>>,
    after: Position,
}

#[derive(Default)]
struct Page {
    items: vec::IntoIter<StoredItem>,
    small_bodies: HashMap<ResponseId, Chunks>,
}

impl<'a> ExportCursor<'a> {
    pub fn new(view: &'a JobView<'a>, export: &'a Export) -> Self {
        Self { view, export, page: Page::default(), next_pages: None, after: Position::default() }
    }

    /// A cursor at the beginning of the same items.
    pub fn again(&self) -> Self {
        Self::new(self.view, self.export)
    }

    pub async fn next_item(&mut self) -> Result<Option<StoredItem>> {
        self.next(false).await
    }

    async fn next(&mut self, with_bodies: bool) -> Result<Option<StoredItem>> {
        loop {
            let Some(item) = self.page.items.next() else {
                let pages = self.next_pages.take().unwrap_or_else(|| self.begin_reading(with_bodies));
                let Some(page) = self.next_pages.insert(pages).recv().await else { return Ok(None) };
                self.page = page?;
                continue;
            };
            self.after = item.position;
            if (!self.export.is_unresolved || !self.view.is_resolved(&item))
                && self.export.is_in_table(&item)
                && self.export.is_changed_enough(&item, self.view).await?
            {
                return Ok(Some(item));
            }
        }
    }

    pub async fn next_loaded(&mut self, form: ContentForm) -> Result<Option<LoadedRecord>> {
        let mut last_failed = None;
        loop {
            let before = self.after;
            let Some(item) = self.next(true).await? else { return Ok(None) };
            let document = item.document.as_ref().map(|document| document.id);
            let chunks = document.and_then(|id| self.page.small_bodies.remove(&id));
            match PendingRecord::load(item, chunks, form, self.view).await {
                // A run may have replaced the document since this page was read, so read the page again, once.
                Err(_) if document.is_some() && document != last_failed => {
                    last_failed = document;
                    (self.after, self.page, self.next_pages) = (before, Page::default(), None);
                }
                record => return record.map(Some),
            }
        }
    }

    fn begin_reading(&self, with_bodies: bool) -> mpsc::Receiver<Result<Page>> {
        let (store, after, states) = (self.view.store.clone(), self.after, self.states());
        let (sender, pages) = mpsc::channel(1);
        tokio::spawn(async move {
            // A panic must not look like the end of the job.
            let read =
                AssertUnwindSafe(read_pages(store, after, states, with_bodies, &sender)).catch_unwind().await;
            if let Err(error) = read.unwrap_or_else(|_| Err(Error::new("reading the job stopped"))) {
                let _ = sender.send(Err(error)).await;
            }
        });
        pages
    }

    /// The states to ask the store for. Under `--max-stale`, a success can be unresolved too.
    fn states(&self) -> Vec<State> {
        if self.export.is_unresolved && self.view.fresh_from == Time::EPOCH {
            State::ALL.iter().copied().filter(|state| *state != State::Success).collect()
        } else {
            self.export.states.clone()
        }
    }
}

/// Sends each page after a position, until the job or the receiver ends.
async fn read_pages(
    store: Arc<dyn Store>,
    mut after: Position,
    states: Vec<State>,
    with_bodies: bool,
    pages: &mpsc::Sender<Result<Page>>,
) -> Result<()> {
    loop {
        let items = store.items(ItemQuery::Page { after, states: states.clone(), limit: PAGE_ITEMS }).await?;
        let Some(last) = items.last() else { return Ok(()) };
        after = last.position;
        let small_bodies = if with_bodies { small_bodies(&*store, &items).await } else { HashMap::new() };
        if pages.send(Ok(Page { items: items.into_iter(), small_bodies })).await.is_err() {
            return Ok(());
        }
    }
}

/// Leaves out what it cannot read. The cursor then reads that body by itself, and reports the error if it recurs.
async fn small_bodies(store: &dyn Store, items: &[StoredItem]) -> HashMap<ResponseId, Chunks> {
    let documents = items.iter().filter_map(|item| item.document.as_ref());
    let ids: Vec<_> = documents.filter(|it| it.bytes <= MAX_BATCHED_BODY_BYTES).map(|it| it.id).collect();
    let bodies = store.bodies(ids.clone()).await.unwrap_or_default();
    // A run may have replaced one since its item was read.
    ids.into_iter().zip(bodies).filter(|(_, chunks)| chunks.compressed_len() > 0).collect()
}
