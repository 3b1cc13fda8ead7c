//! The bodies that are being validated, at most one on each core.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use forbear_common::error::{Context, Result};
use forbear_core::Reason;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::page::Page;
use super::work::Work;
use crate::model::body::{CHUNK_BYTES, Chunks, NOT_INTACT};
use crate::model::{ItemResult, ResponseId, StoredDocument, header};
use crate::settings::Settings;
use crate::store::Store;
use crate::validate::Validator;

/// A longer queue would make validation no faster, and a crash would lose all of it.
const MAX_PAGES: usize = 256;
/// A body up to this size takes too little time to need a thread of its own, or a call of its own to the store.
const MAX_SMALL_BYTES: u64 = 64 * 1024;
/// This many small stored bodies are read and validated together.
const GROUP_BODIES: usize = 128;

pub struct Validated {
    pub work: Box<Work>,
    /// `None` if validating has panicked, which fails only this request.
    pub results: Option<Vec<ItemResult>>,
}

/// A document that is in the store already, and the work that waits for its results.
struct Stored {
    work: Box<Work>,
    document: StoredDocument,
    validator: Validator,
}

pub struct ValidationPool {
    settings: Arc<Settings>,
    cores: Arc<Semaphore>,
    /// An error means that the disk cannot be read, and ends the run.
    tasks: JoinSet<Result<Vec<Validated>>>,
    /// Small stored bodies, which wait for [`ValidationPool::begin_stored`].
    group: Vec<Stored>,
    /// The fetched pages among the tasks, and the memory that they hold.
    pages: usize,
    bytes: u64,
}

impl ValidationPool {
    pub fn new(settings: Arc<Settings>) -> ValidationPool {
        let cores = Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
        ValidationPool { settings, cores, tasks: JoinSet::new(), group: Vec::new(), pages: 0, bytes: 0 }
    }

    /// Validates the work's page. It returns the result at once if that costs less than a task would.
    pub fn validate_page(&mut self, work: Box<Work>) -> Option<Result<Validated>> {
        let Some(page) = &work.page else { return Some(Ok(Validated { work, results: None })) };
        let validator = work.validator(&self.settings, page.url.clone(), page.link_header());
        if let Some(results) = validator.without_reading(&page.head, page.body.len) {
            return Some(Ok(Validated { work, results: Some(results) }));
        }
        if validator.is_quick(page.body.len) {
            return Some(validate_page(work, &validator));
        }
        self.pages += 1;
        self.bytes += memory_of(page);
        let cores = self.cores.clone();
        let is_brief = page.body.len <= MAX_SMALL_BYTES && !validator.has_custom_validators();
        self.tasks.spawn(async move {
            let validate = move || Ok(vec![validate_page(work, &validator)?]);
            if is_brief {
                return validate();
            }
            let _core = cores.acquire().await;
            off_thread(validate).await
        });
        None
    }

    /// Validates a document that is in the store already.
    pub fn validate_stored(&mut self, work: Box<Work>, document: StoredDocument, store: &Arc<dyn Store>) {
        // The stored URL has its secrets masked, so the request's own is better where they are the same.
        let (own_url, stored_url) = (&work.chain.url, document.head.base());
        let redirected = stored_url.parse().ok().filter(|_| work.secrets.mask_url(own_url) != stored_url);
        let final_url = redirected.unwrap_or_else(|| own_url.clone());
        let links = document.head.headers.get("link").map(|links| header::links(&header::unescape(links)));
        let validator = work.validator(&self.settings, final_url, links);
        let stored = Stored { work, document, validator };
        if stored.document.bytes > MAX_SMALL_BYTES {
            return self.spawn(vec![stored], store);
        }
        self.group.push(stored);
        if self.group.len() == GROUP_BODIES {
            self.begin_stored(store);
        }
    }

    /// Must follow the last of a series of calls to [`ValidationPool::validate_stored`].
    pub fn begin_stored(&mut self, store: &Arc<dyn Store>) {
        let group = std::mem::take(&mut self.group);
        if !group.is_empty() {
            self.spawn(group, store);
        }
    }

    fn spawn(&mut self, group: Vec<Stored>, store: &Arc<dyn Store>) {
        let (cores, store) = (self.cores.clone(), store.clone());
        self.tasks.spawn(async move {
            let _core = cores.acquire().await;
            validate_group(group, &*store).await
        });
    }

    pub async fn next(&mut self) -> Option<Result<Vec<Validated>>> {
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
        self.tasks.is_empty()
    }

    pub fn abort_all(&mut self) {
        self.tasks = JoinSet::new();
    }
}

async fn validate_group(group: Vec<Stored>, store: &dyn Store) -> Result<Vec<Validated>> {
    let (mut done, mut unread) = (Vec::new(), Vec::new());
    for stored in group {
        match stored.validator.without_reading(&stored.document.head, stored.document.bytes) {
            Some(results) => done.push(Validated { work: stored.work, results: Some(results) }),
            None => unread.push(stored),
        }
    }
    let bodies = match &unread[..] {
        [] => return Ok(done),
        [only] => vec![store.body(only.document.id, u64::MAX).await?],
        small => store.bodies(small.iter().map(|stored| stored.document.id).collect()).await?,
    };
    let mut loaded = Vec::new();
    for (stored, chunks) in unread.into_iter().zip(bodies) {
        let mut earlier = Vec::new();
        for document in stored.validator.items.iter().filter_map(|item| item.earlier.as_ref()) {
            let chunks = store.body(document.id, u64::MAX).await?;
            earlier.extend(chunks.is_intact(&document.sha256).then_some((document.id, chunks)));
        }
        loaded.push((stored, chunks, earlier));
    }
    let validated = loaded.into_iter().map(|(stored, chunks, earlier)| stored.validate(chunks, &earlier));
    off_thread(|| done.into_iter().map(Ok).chain(validated).collect()).await
}

impl Stored {
    fn validate(self, mut chunks: Chunks, earlier: &[(ResponseId, Chunks)]) -> Result<Validated> {
        let Stored { work, document, validator } = self;
        let results = guarded(|| {
            chunks.keep_uncompressed();
            if !chunks.is_intact(&document.sha256) {
                let damaged =
                    |item| ItemResult::new(item, Err((Reason::InvalidEncoding, NOT_INTACT.to_owned())));
                return Ok(validator.items.iter().map(damaged).collect());
            }
            validator.validate(&document.head, document.bytes, &chunks, earlier)
        })?;
        Ok(Validated { work, results })
    }
}

fn validate_page(work: Box<Work>, validator: &Validator) -> Result<Validated> {
    let results = match &work.page {
        Some(page) => guarded(|| validator.validate(&page.head, page.body.len, &page.body.chunks, &[]))?,
        None => None,
    };
    Ok(Validated { work, results })
}

fn guarded(validate: impl FnOnce() -> io::Result<Vec<ItemResult>>) -> Result<Option<Vec<ItemResult>>> {
    catch_unwind(AssertUnwindSafe(validate)).ok().transpose().context(|| "cannot read a body back")
}

async fn off_thread(
    validate: impl FnOnce() -> Result<Vec<Validated>> + Send + 'static,
) -> Result<Vec<Validated>> {
    tokio::task::spawn_blocking(validate).await.context(|| "validation stopped")?
}

/// The compressed body, and one chunk of it uncompressed.
fn memory_of(page: &Page) -> u64 {
    page.body.chunks.compressed_len() + page.body.len.min(CHUNK_BYTES as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queue_for_validation_stays_short_however_small_the_bodies() {
        let settings = Settings::resolve(Default::default(), Default::default(), &|_| None).unwrap();
        let mut pool = ValidationPool::new(Arc::new(settings));
        pool.pages = MAX_PAGES;
        assert!(!pool.is_full());
        pool.pages += 1;
        assert!(pool.is_full());
    }
}
