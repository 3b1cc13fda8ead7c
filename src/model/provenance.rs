//! How an item came to be in the job.

use serde::{Deserialize, Serialize};

/// How an item came to be in the job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    pub role: Role,
    /// Steps of its own kind from where they began: links, nested sitemaps, or pages.
    pub depth: u32,
    /// Whether a public page named it, so that it may not be at a private address.
    pub public_only: bool,
    /// Of the page before it in its chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<PageShape>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Input,
    Sitemap,
    /// An entry of a sitemap.
    Listed,
    Link,
    /// A later page of an input.
    Page,
}

impl Provenance {
    pub fn links_away(self) -> u32 {
        if self.role == Role::Link { self.depth } else { 0 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageShape {
    /// A bit for each key of a JSON object, and all of them for an array or an empty body.
    pub keys: u64,
    /// A hash of the page's objects, if it has any.
    pub objects: Option<i64>,
}

impl PageShape {
    /// Whether this has nothing in common with the JSON before it, as a notice of maintenance has not.
    pub fn breaks_with(self, before: PageShape) -> bool {
        let is_after_a_list = before.keys == u64::MAX && self.keys != u64::MAX && self.objects.is_none();
        before.keys != 0 && (self.keys & before.keys == 0 || is_after_a_list)
    }

    pub fn repeats(self, before: PageShape) -> bool {
        self.objects.is_some() && self.objects == before.objects
    }
}
