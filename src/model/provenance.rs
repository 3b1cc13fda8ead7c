//! How an item came to be in the job: from an input, a sitemap, a link or pagination.

use serde::{Deserialize, Serialize};

/// What led to an item, and what follows from that for fetching it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    pub role: Role,
    /// How many steps of the same kind led to it: links, nested sitemaps, or pages.
    pub depth: u32,
    /// Whether a public page named it. If so, it must not be fetched from a private address.
    pub public_only: bool,
    /// The shape of the previous page, if it is a next page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<PageShape>,
}

/// The kind of step that led to an item.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A row of an input.
    #[default]
    Input,
    /// A sitemap, whose URLs join the job.
    Sitemap,
    /// An entry of a sitemap.
    Listed,
    /// A link on a page.
    Link,
    /// A next page of a paginated response.
    Page,
}

impl Provenance {
    /// How many links were followed to reach the item.
    pub fn link_depth(self) -> u32 {
        if self.role == Role::Link { self.depth } else { 0 }
    }
}

/// A digest of one page of a paginated response, to compare with the next page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageShape {
    /// Each key of a JSON object sets one bit. An array or an empty body sets all of them.
    pub keys: u64,
    /// A hash of the page's objects, if it has any.
    pub objects: Option<i64>,
}

impl PageShape {
    /// Whether this page has nothing in common with the JSON before it, like a maintenance notice.
    pub fn is_unrelated_to(self, before: PageShape) -> bool {
        let is_after_a_list = before.keys == u64::MAX && self.keys != u64::MAX && self.objects.is_none();
        before.keys != 0 && (self.keys & before.keys == 0 || is_after_a_list)
    }

    /// Whether this page has the same objects as the one before it.
    pub fn repeats(self, before: PageShape) -> bool {
        self.objects.is_some() && self.objects == before.objects
    }
}
