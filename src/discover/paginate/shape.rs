//! What a page of a chain looks like, so that the next can be held against it.

use forbear_content::Json;
use serde::{Deserialize, Serialize};

use super::{Pagination, objects};
use crate::digest;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// A bit for each key of a JSON object, and all of them for an array or an empty body.
    keys: u64,
    /// A hash of the page's objects, if it has any.
    objects: Option<i64>,
}

impl Shape {
    pub(super) fn of(json: &Json, pagination: &Pagination) -> Shape {
        let keys = json.root().members().filter(|members| !members.is_empty()).map_or(u64::MAX, |members| {
            members.iter().fold(0, |bits, (key, _)| bits | 1 << (digest::key([key]) & 63))
        });
        let objects = objects(json, pagination.items.as_ref()).ok().filter(|list| !list.is_empty());
        Shape { keys, objects: objects.map(|list| digest::key(list.iter().map(|object| object.text()))) }
    }

    /// Of a body that is not JSON.
    pub(super) fn of_other(len: u64) -> Shape {
        Shape { keys: if len == 0 { u64::MAX } else { 0 }, objects: None }
    }

    /// Whether this has nothing in common with the JSON before it, as a notice of maintenance has not.
    pub fn breaks_with(self, before: Shape) -> bool {
        let is_after_a_list = before.keys == u64::MAX && self.keys != u64::MAX && self.objects.is_none();
        before.keys != 0 && (self.keys & before.keys == 0 || is_after_a_list)
    }

    pub fn repeats(self, before: Shape) -> bool {
        self.objects.is_some() && self.objects == before.objects
    }
}
