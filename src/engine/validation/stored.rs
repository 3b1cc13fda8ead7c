//! Reads bodies back from the store, and validates them again.

use std::sync::Arc;

use forbear_common::cores;
use forbear_common::error::Result;
use forbear_core::Reason;
use tokio::sync::Semaphore;

use super::{Cores, Validated, guarded};
use crate::engine::work::Work;
use crate::model::body::{Chunks, NOT_INTACT};
use crate::model::{ItemResult, ResponseId, StoredDocument, header};
use crate::settings::Settings;
use crate::store::Store;
use crate::validate::Validator;

/// Bodies of this size together may wait for a core, so that the cores have work while the store is writing.
const READ_AHEAD_BYTES: usize = 16 << 20;

pub(super) struct StoredReader {
    settings: Arc<Settings>,
    store: Arc<dyn Store>,
    cores: Cores,
    /// It has a permit for each byte.
    read_ahead: Semaphore,
    /// A group takes no more permits than this, so that each core can have one however large its bodies are.
    share_of_core: u64,
}

/// A document, and the work that waits for its results.
struct Stored {
    work: Box<Work>,
    document: StoredDocument,
    validator: Validator,
}

impl StoredReader {
    pub fn new(settings: Arc<Settings>, store: Arc<dyn Store>, pool: Cores) -> StoredReader {
        let (read_ahead, share_of_core) =
            (Semaphore::new(READ_AHEAD_BYTES), (READ_AHEAD_BYTES / cores()) as u64);
        StoredReader { settings, store, cores: pool, read_ahead, share_of_core }
    }

    /// `group` is one document, or several small ones.
    pub async fn validate(
        self: Arc<Self>,
        group: Vec<(Box<Work>, StoredDocument)>,
    ) -> Result<Vec<Validated>> {
        let bytes = group.iter().map(|(_, document)| document.bytes).sum::<u64>().min(self.share_of_core);
        let _room = self.read_ahead.acquire_many(bytes as u32).await;

        let (mut done, mut unread) = (Vec::new(), Vec::new());
        for (work, document) in group {
            let validator = self.validator(&work, &document);
            match validator.without_reading(&document.head, document.bytes) {
                Some(results) => done.push(Validated { work, results: Some(results) }),
                None => unread.push(Stored { work, document, validator }),
            }
        }
        let bodies = match &unread[..] {
            [] => return Ok(done),
            [only] => vec![self.store.body(only.document.id, u64::MAX).await?],
            small => self.store.bodies(small.iter().map(|stored| stored.document.id).collect()).await?,
        };

        let mut loaded = Vec::with_capacity(unread.len());
        for (stored, chunks) in unread.into_iter().zip(bodies) {
            let mut earlier = Vec::new();
            for document in stored.validator.items.iter().filter_map(|item| item.earlier.as_ref()) {
                let chunks = self.store.body(document.id, u64::MAX).await?;
                earlier.extend(chunks.is_intact(&document.sha256).then_some((document.id, chunks)));
            }
            loaded.push((stored, chunks, earlier));
        }
        let validated = loaded.into_iter().map(|(stored, chunks, earlier)| stored.validate(chunks, &earlier));
        self.cores.clone().run(|| done.into_iter().map(Ok).chain(validated).collect()).await
    }

    fn validator(&self, work: &Work, document: &StoredDocument) -> Validator {
        // The stored URL has its secrets masked, so the request's own is better where they are the same.
        let (own_url, stored_url) = (&work.chain.url, document.head.base());
        let redirected =
            (work.secrets.mask_url(own_url) != stored_url).then(|| stored_url.parse().ok()).flatten();
        let links = document.head.headers.get("link").map(|links| header::links(&header::unescape(links)));
        work.validator(&self.settings, redirected.unwrap_or_else(|| own_url.clone()), links)
    }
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
