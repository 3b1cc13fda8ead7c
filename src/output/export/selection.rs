//! The items of an export, read a page at a time.

use std::vec;

use forbear_core::State;

use crate::error::Result;
use crate::output::advice::Advice;
use crate::output::content::Form;
use crate::output::record::Entry;
use crate::store::{Item, Position, Query, Store};

const PAGE: u32 = 256;

pub struct Selection<'a> {
    pub store: &'a dyn Store,
    pub advice: &'a Advice,
    states: &'a [State],
    page: vec::IntoIter<Item>,
    after: Position,
}

impl<'a> Selection<'a> {
    pub fn new(store: &'a dyn Store, advice: &'a Advice, states: &'a [State]) -> Selection<'a> {
        Selection { store, advice, states, page: vec::IntoIter::default(), after: Position::default() }
    }

    /// The same items, from their start.
    pub fn rewound(&self) -> Selection<'a> {
        Selection::new(self.store, self.advice, self.states)
    }

    pub async fn next_item(&mut self) -> Result<Option<Item>> {
        if self.page.len() == 0 {
            let query = Query::Page { after: self.after, states: self.states.to_vec(), limit: PAGE };
            self.page = self.store.items(query).await?.into_iter();
        }
        Ok(self.page.next().inspect(|item| self.after = item.position))
    }

    pub async fn next_entry(&mut self, form: Form) -> Result<Option<Entry>> {
        let Some(item) = self.next_item().await? else { return Ok(None) };
        Entry::of(item, form, self.store, self.advice).await.map(Some)
    }
}
