//! What the user is told about a job beside the outcomes of its items.

use serde::{Deserialize, Serialize};

use super::request::{FetchMode, RequestSpec};
use super::{ItemId, Role};

pub const SITEMAP_WARNING: &str =
    "the body is a sitemap, and the pages that it lists were not fetched; give its URL with --sitemap";

/// A setting or a field of a row that did not do what the user is likely to expect of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub text: String,
    pub next_action: String,
}

impl Notice {
    pub fn new(text: impl Into<String>, next_action: impl Into<String>) -> Notice {
        Notice { text: text.into(), next_action: next_action.into() }
    }
}

/// The usable items whose documents were accepted with a warning.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Warnings {
    pub items: u64,
    /// A few of them, each with a different warning.
    pub examples: Vec<WarnedItem>,
}

#[derive(Clone, Debug, Serialize)]
pub struct WarnedItem {
    pub id: String,
    pub url: String,
    pub warning: String,
}

/// The facts about an item that show which settings it has made use of.
#[derive(Clone, Debug)]
pub struct ItemUse {
    pub seq: ItemId,
    pub spec: RequestSpec,
    pub role: Role,
    /// The URLs that its request was redirected to.
    pub redirects: Vec<String>,
    /// How its document was obtained, and its content type.
    pub document: Option<(FetchMode, Option<String>)>,
}

impl ItemUse {
    /// The use that a row makes before it is fetched.
    pub fn of_row(spec: RequestSpec, role: Role) -> ItemUse {
        ItemUse { seq: 0, spec, role, redirects: Vec::new(), document: None }
    }
}
