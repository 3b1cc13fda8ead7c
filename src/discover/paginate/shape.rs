//! What a page of a chain looks like, so that the next can be held against it.

use forbear_common::digest;
use forbear_content::Json;

use super::{Pagination, objects};
use crate::model::PageShape;

pub(super) fn of(json: &Json, pagination: &Pagination) -> PageShape {
    let keys = json.root().members().filter(|members| !members.is_empty()).map_or(u64::MAX, |members| {
        members.iter().fold(0, |bits, (key, _)| bits | 1 << (digest::key([key]) & 63))
    });
    let objects = objects(json, pagination.items.as_ref()).ok().filter(|list| !list.is_empty());
    PageShape { keys, objects: objects.map(|list| digest::key(list.iter().map(|object| object.text()))) }
}

/// Of a body that is not JSON.
pub(super) fn of_other(len: u64) -> PageShape {
    PageShape { keys: if len == 0 { u64::MAX } else { 0 }, objects: None }
}
