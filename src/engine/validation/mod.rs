//! The bodies that are being validated, on threads other than the event loop's.

mod stored;

use std::io;
use std::mem::take;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use forbear_common::cores;
use forbear_common::error::{Context, Result};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use self::stored::StoredReader;
use super::page::Page;
use super::work::Work;
use crate::model::body::CHUNK_BYTES;
use crate::model::{ItemResult, StoredDocument};
use crate::settings::Settings;
use crate::store::Store;

/// A longer queue would make validation no faster, and a crash would lose all of it.
const MAX_PAGES: usize = 256;
/// A body up to this size takes too little time to need a thread of its own, or a call of its own to the store.
const MAX_SMALL_BYTES: u64 = 64 * 1024;
/// Small pages share a task until they have this size together. It bounds how long they keep an I/O thread.
const GROUP_PAGE_BYTES: u64 = 256 * 1024;
/// This many small stored bodies are read and validated together.
const GROUP_BODIES: usize = 128;

pub struct Validated {
    pub work: Box<Work>,
    /// `None` if validating has panicked, which fails only this request.
    pub results: Option<Vec<ItemResult>>,
}

pub struct ValidationPool {
    settings: Arc<Settings>,
    cores: Cores,
    reader: Arc<StoredReader>,
    /// An error means that the disk cannot be read, and ends the run.
    tasks: JoinSet<Result<Vec<Validated>>>,
    /// Small bodies wait here until they fill a group, or the event loop has nothing more urgent to do.
    #[expect(clippy::vec_box, reason = "work moves between the engine's parts as a box")]
    small_pages: Vec<Box<Work>>,
    small_stored: Vec<(Box<Work>, StoredDocument)>,
    /// The fetched pages that it has, and the memory that they hold.
    pages: usize,
    bytes: u64,
}

impl ValidationPool {
    pub fn new(settings: Arc<Settings>, store: Arc<dyn Store>) -> ValidationPool {
        let cores = Cores(Arc::new(Semaphore::new(cores())));
        ValidationPool {
            reader: Arc::new(StoredReader::new(settings.clone(), store, cores.clone())),
            settings,
            cores,
            tasks: JoinSet::new(),
            small_pages: Vec::new(),
            small_stored: Vec::new(),
            pages: 0,
            bytes: 0,
        }
    }

    /// Validates the work's page.
    pub fn validate_page(&mut self, work: Box<Work>) {
        if let Some(page) = &work.page {
            self.pages += 1;
            self.bytes += memory_of(page);
        }
        // Nothing is known of how long a library caller's own validator takes.
        if page_len(&work) > MAX_SMALL_BYTES || self.settings.hooks().has_validators() {
            let (cores, settings) = (self.cores.clone(), self.settings.clone());
            self.tasks.spawn(cores.run(move || Ok(vec![validate_fetched(work, &settings)?])));
            return;
        }
        self.small_pages.push(work);
        if self.small_pages.iter().map(|work| page_len(work)).sum::<u64>() >= GROUP_PAGE_BYTES {
            self.begin_groups();
        }
    }

    /// Validates a document that is in the store already.
    pub fn validate_stored(&mut self, work: Box<Work>, document: StoredDocument) {
        if document.bytes > MAX_SMALL_BYTES {
            self.tasks.spawn(self.reader.clone().validate(vec![(work, document)]));
            return;
        }
        self.small_stored.push((work, document));
        if self.small_stored.len() == GROUP_BODIES {
            self.begin_groups();
        }
    }

    fn begin_groups(&mut self) {
        if !self.small_pages.is_empty() {
            let (group, settings) = (take(&mut self.small_pages), self.settings.clone());
            self.tasks.spawn(async move {
                group.into_iter().map(|work| validate_fetched(work, &settings)).collect()
            });
        }
        if !self.small_stored.is_empty() {
            self.tasks.spawn(self.reader.clone().validate(take(&mut self.small_stored)));
        }
    }

    /// Waits for some results. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Result<Vec<Validated>>> {
        self.begin_groups();
        let all = self.tasks.join_next().await?.context(|| "validation stopped").flatten();
        for page in all.iter().flatten().filter_map(|validated| validated.work.page.as_ref()) {
            self.pages -= 1;
            self.bytes -= memory_of(page);
        }
        Some(all)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn is_full(&self) -> bool {
        self.pages > MAX_PAGES
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.small_pages.is_empty() && self.small_stored.is_empty()
    }

    pub fn abort_all(&mut self) {
        (self.tasks, self.small_pages, self.small_stored) = Default::default();
    }
}

/// Lets one long validation run on each core.
#[derive(Clone)]
struct Cores(Arc<Semaphore>);

impl Cores {
    async fn run(
        self,
        validate: impl FnOnce() -> Result<Vec<Validated>> + Send + 'static,
    ) -> Result<Vec<Validated>> {
        let _core = self.0.acquire().await;
        tokio::task::spawn_blocking(validate).await.context(|| "validation stopped")?
    }
}

fn validate_fetched(mut work: Box<Work>, settings: &Arc<Settings>) -> Result<Validated> {
    // The store needs the body compressed, and doing that here keeps the work off the event loop.
    if let Some(page) = &mut work.page {
        page.body.chunks.compress().context(|| "cannot compress a body")?;
    }
    let Some(page) = &work.page else { return Ok(Validated { work, results: None }) };
    let (head, body) = (&page.head, &page.body);
    let results = guarded(|| {
        let validator = work.validator(settings, page.url.clone(), page.link_header());
        validator
            .without_reading(head, body.len)
            .map_or_else(|| validator.validate(head, body.len, &body.chunks, &[]), Ok)
    })?;
    Ok(Validated { work, results })
}

fn guarded(validate: impl FnOnce() -> io::Result<Vec<ItemResult>>) -> Result<Option<Vec<ItemResult>>> {
    catch_unwind(AssertUnwindSafe(validate)).ok().transpose().context(|| "cannot read a body back")
}

fn page_len(work: &Work) -> u64 {
    work.page.as_ref().map_or(0, |page| page.body.len)
}

/// A small body itself, or else its compressed form and the one chunk that is being read.
fn memory_of(Page { body, .. }: &Page) -> u64 {
    if body.len < CHUNK_BYTES as u64 { body.len } else { body.chunks.compressed_len() + CHUNK_BYTES as u64 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::SqliteStore;

    #[test]
    fn the_queue_for_validation_stays_short_however_small_the_bodies() {
        let settings = Settings::resolve(Default::default(), Default::default(), &|_| None).unwrap();
        let mut pool = ValidationPool::new(Arc::new(settings), Arc::new(SqliteStore::temporary().unwrap()));
        pool.pages = MAX_PAGES;
        assert!(!pool.is_full());
        pool.pages += 1;
        assert!(pool.is_full());
    }
}
