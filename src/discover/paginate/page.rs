//! All that is known of one page: its objects, the fields around them, its request and the chain before it.

use std::collections::HashSet;

use forbear_common::digest;
use forbear_content::{JsonDocument, JsonNode};

use super::ApiPage;
use super::conventions::is_among;
use super::envelope::{Envelope, names_in};
use super::objects::{self, List, objects};
use super::sent::Sent;
use crate::model::PageShape;
use crate::settings::{Pagination, PaginationScheme};

/// The members that commonly identify an object.
const IDS: &str = "id uuid doi";

pub struct Page<'a> {
    pub api: &'a ApiPage<'a>,
    pub paging: &'a Pagination,
    /// `null` for a page that is not JSON.
    pub json: &'a JsonDocument,
    /// The link of an HTML page or a feed.
    pub html_link: Option<String>,
    /// The page's one evident list, if the settings name none.
    pub list: Option<List<'a>>,
    /// `None` if it is unclear which list holds them.
    pub objects: Option<Vec<JsonNode<'a>>>,
    pub envelope: Envelope<'a>,
    pub sent: Sent,
}

impl<'a> Page<'a> {
    pub fn of(
        api: &'a ApiPage<'a>,
        paging: &'a Pagination,
        json: &'a JsonDocument,
        outside: &'a JsonDocument,
    ) -> Result<Page<'a>, String> {
        let is_counted =
            matches!(paging.scheme(), PaginationScheme::Numbers(_) | PaginationScheme::Offsets(_));
        let objects = match objects(json, paging.items.as_ref()) {
            Err(why) if is_counted || paging.items.is_some() => return Err(why),
            objects => objects.ok(),
        };
        let list = objects::only_list(json.root()).filter(|_| paging.items.is_none());
        let to_list = paging.items.as_ref().map(names_in).or_else(|| Some(list.as_ref()?.path.clone()));
        let to_cursor = paging.cursor.as_ref().or(paging.next.as_ref()).map(names_in);
        let root = objects::head_and_list(json.root()).map_or(json.root(), |(head, _)| head);
        let envelope = Envelope::of(root, outside.root(), to_list.as_deref(), to_cursor.as_deref());
        let sent = Sent::of(api.request);
        let mut page = Page { api, paging, json, html_link: None, list, objects, envelope, sent };
        if page.may_be_one_object() && page.objects.is_none() && page.envelope.longest_list().is_none() {
            page.envelope.read_as_one_object();
        }
        Ok(page)
    }

    /// Whether the body names one thing, and neither the settings nor a page before it say that it is a page.
    pub fn may_be_one_object(&self) -> bool {
        let has_usual_list = self.list.as_ref().is_some_and(|list| list.is_usual);
        self.is_first() && self.is_automatic() && !has_usual_list && self.envelope.has_own_name()
    }

    pub fn is_first(&self) -> bool {
        self.api.pages_before == 0
    }

    pub fn is_automatic(&self) -> bool {
        matches!(self.paging.scheme(), PaginationScheme::Automatic)
    }

    pub fn count(&self) -> Option<u64> {
        self.objects.as_ref().map(|objects| objects.len() as u64)
    }

    pub fn is_empty(&self) -> bool {
        self.count() == Some(0)
    }

    /// Sums up the page's content, so that the next page can be compared with it. Jobs store the result.
    pub fn shape(&self) -> PageShape {
        let bit_of = |key: &str| 1 << (digest::key([key]) as u64 % u64::from(u64::BITS));
        let keys = match self.json.root().members().filter(|members| !members.is_empty()) {
            Some(members) => members.iter().fold(0, |bits, (key, _)| bits | bit_of(key)),
            None if self.json.root().text() == "null" => 0,
            None => u64::MAX,
        };
        let objects = self.objects.as_ref().filter(|list| !list.is_empty());
        let before = self.api.before.unwrap_or_default();
        let mut shape = PageShape {
            keys,
            objects: objects.map(|list| digest::key(list.iter().map(|object| object.text()))),
            identity: self.identity(),
            empty_pages: if self.is_empty() { before.empty_pages.saturating_add(1) } else { 0 },
            ..PageShape::default()
        };
        shape.landmark = match self.api.pages_before.saturating_add(1).is_power_of_two() {
            true => shape.objects,
            false => before.landmark,
        };
        shape
    }

    /// A hash that stays the same when a page comes again, even if a counter in one of its objects has moved.
    fn identity(&self) -> Option<i64> {
        let Some(objects) = &self.objects else {
            return self.json.root().members().map(|_| digest::key([self.json.root().text()]));
        };
        let id = |object: &JsonNode<'a>| {
            let members = object.get("node").unwrap_or(*object).members()?;
            members.into_iter().find(|(name, _)| is_among(name, IDS)).map(|(_, id)| id.text())
        };
        let ids: Vec<_> = objects.iter().map(id).collect::<Option<_>>()?;
        // An id that many objects share, such as a sensor's, does not tell pages apart.
        (ids.len() > 1 && ids.iter().collect::<HashSet<_>>().len() == ids.len()).then(|| digest::key(ids))
    }
}
