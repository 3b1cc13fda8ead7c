//! The items that an export takes, a page at a time.

use std::collections::HashMap;
use std::vec;

use forbear_common::error::Result;
use forbear_core::{State, Time};

use super::Export;
use crate::model::body::Chunks;
use crate::model::{ItemQuery, Position, ResponseId, StoredItem};
use crate::output::JobView;
use crate::output::content::ContentForm;
use crate::output::record::PendingRecord;

const PAGE: u32 = 256;
/// Bodies up to this size are read a page at a time, since a call to the store costs more than one does.
const SMALL: u64 = 32 * 1024;

pub struct Selection<'a> {
    pub view: &'a JobView<'a>,
    export: &'a Export,
    page: vec::IntoIter<StoredItem>,
    /// The small bodies of the rest of the page, once one has been wanted.
    bodies: Option<HashMap<ResponseId, Chunks>>,
    after: Position,
}

impl<'a> Selection<'a> {
    pub fn new(view: &'a JobView<'a>, export: &'a Export) -> Selection<'a> {
        Selection { view, export, page: vec::IntoIter::default(), bodies: None, after: Position::default() }
    }

    /// The same items from their start.
    pub fn rewound(&self) -> Selection<'a> {
        Selection::new(self.view, self.export)
    }

    pub async fn next_item(&mut self) -> Result<Option<StoredItem>> {
        loop {
            if self.page.as_slice().is_empty() {
                let query = ItemQuery::Page { after: self.after, states: self.states(), limit: PAGE };
                self.page = self.view.store.items(query).await?.into_iter();
                self.bodies = None;
            }
            let Some(item) = self.page.next() else { return Ok(None) };
            self.after = item.position;
            if !self.export.is_unresolved
                || item.outcome.state != State::Success
                || self.view.is_too_stale(&item)
            {
                return Ok(Some(item));
            }
        }
    }

    pub async fn next_entry(&mut self, form: ContentForm) -> Result<Option<PendingRecord>> {
        let mut last_failed = None;
        loop {
            let before = self.after;
            let Some(item) = self.next_item().await? else { return Ok(None) };
            let document = item.document.as_ref().map(|document| document.id);
            let chunks = self.small_body(&item).await;
            match PendingRecord::of(item, chunks, form, self.view).await {
                // A run may have replaced the document since this page of items was read.
                Err(_) if document.is_some() && document != last_failed => {
                    (last_failed, self.after, self.page) = (document, before, vec::IntoIter::default());
                }
                entry => return entry.map(Some),
            }
        }
    }

    /// Whatever goes wrong here shows when the body is read by itself.
    async fn small_body(&mut self, item: &StoredItem) -> Option<Chunks> {
        let small = |item: &StoredItem| item.document.as_ref().filter(|it| it.bytes <= SMALL).map(|it| it.id);
        let own = small(item)?;
        if self.bodies.is_none() {
            let ids: Vec<_> = self.page.as_slice().iter().filter_map(small).chain([own]).collect();
            let bodies = self.view.store.bodies(ids.clone()).await.unwrap_or_default();
            self.bodies = Some(ids.into_iter().zip(bodies).collect());
        }
        self.bodies.as_mut()?.remove(&own)
    }

    fn states(&self) -> Vec<State> {
        if self.export.is_unresolved && self.view.fresh_from == Time::EPOCH {
            State::ALL.iter().copied().filter(|state| *state != State::Success).collect()
        } else {
            self.export.states.clone()
        }
    }
}
