//! What the sites say about a list of objects: how it pages, its table, its children and its increments.

use std::cmp::Reverse;

use forbear_common::error::{Error, Result, bail};
use url::Url;

use super::since::Since;
use super::site::Site;
use super::{Environment, Layer, Pagination, SavedSettings};
use crate::model::Lineage;
use crate::model::template::Template;

/// The most levels of children under an input. It ends a cycle of lists that lead to each other.
pub const MAX_CHILD_DEPTH: usize = 8;
/// Every object leads to this many requests at most.
const MAX_EACH: usize = 32;
/// Excel's limit for the name of a sheet.
pub const MAX_TABLE_CHARS: usize = 31;

/// The sites that describe a list, the narrowest first. An export can have these without any credential.
#[derive(Clone, Debug, Default)]
pub struct Collections(Vec<Site>);

/// The list at one URL.
#[derive(Clone, Copy)]
pub struct Collection<'a> {
    sites: &'a [Site],
    url: &'a Url,
    lineage: Option<&'a Lineage>,
}

impl Collections {
    /// `sites` are in the file's order. One whose `match` cannot be expanded is left out, and `warn` gets the reason.
    pub(super) fn of(sites: &[Site], environment: Environment<'_>, warn: impl Fn(Error)) -> Collections {
        let is_relevant =
            |site: &&Site| site.paginate.is_some() || site.table.is_some() || site.reads_objects();
        let mut sites: Vec<_> = sites.iter().rev().filter(is_relevant).cloned().collect();
        sites.retain_mut(|site| site.pattern.expand(environment).map_err(&warn).is_ok());
        sites.sort_by_key(|site| Reverse(site.pattern.narrowness()));
        Collections(sites)
    }

    pub fn at<'a>(&'a self, url: &'a Url, lineage: Option<&'a Lineage>) -> Collection<'a> {
        Collection { sites: &self.0, url, lineage }
    }

    pub fn has_since(&self) -> bool {
        self.0.iter().any(|site| site.since.is_some())
    }

    /// Whether objects may belong to different tables.
    pub fn has_tables(&self) -> bool {
        self.has_children() || self.0.iter().filter(|site| site.table.is_some()).count() > 1
    }

    pub fn has_children(&self) -> bool {
        self.0.iter().any(|site| !site.each.is_empty())
    }

    /// They change when a stored page may lead to other children, or have another mark.
    pub(super) fn fingerprints(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|site| site.reads_objects()).map(|site| {
            let field = site.since.as_ref().map(|since| &since.field);
            serde_json::to_string(&(&site.pattern, &site.each, site.depth, &site.table, field))
                .unwrap_or_default()
        })
    }
}

impl<'a> Collection<'a> {
    /// A child's URL often begins with its list's. So a site does not apply to its own children, unless it has a `depth`.
    fn sites(self) -> impl Iterator<Item = &'a Site> {
        self.sites.iter().filter(move |site| {
            site.pattern.matches(self.url) && (self.levels_from(site) == 0 || site.levels() > 1)
        })
    }

    fn levels_from(self, site: &Site) -> usize {
        self.lineage
            .iter()
            .flat_map(|lineage| &lineage.sites)
            .filter(|name| *name == site.pattern.as_str())
            .count()
    }

    /// The `match` and the `paginate` of the site that has one.
    pub fn pagination(self) -> Option<(&'a str, &'a Pagination)> {
        self.sites().find_map(|site| Some((site.pattern.as_str(), site.paginate.as_ref()?)))
    }

    pub fn table(self) -> Option<&'a str> {
        self.sites().find_map(|site| site.table.as_deref()).or(self.lineage.map(|lineage| &*lineage.table))
    }

    /// The `match` and the `each` of the site that has one.
    pub fn each(self) -> Option<(&'a str, &'a [String])> {
        let site = self.sites().find(|site| !site.each.is_empty())?;
        (self.levels_from(site) < site.levels()).then(|| (site.pattern.as_str(), &site.each[..]))
    }

    pub fn since(self) -> Option<&'a Since> {
        self.sites().find_map(|site| site.since.as_ref())
    }

    pub fn reads_objects(self) -> bool {
        self.each().is_some() || self.since().is_some()
    }
}

impl Site {
    fn reads_objects(&self) -> bool {
        !self.each.is_empty() || self.since.is_some()
    }

    /// Keeps its URLs from leading to others, for a command that fetches only one.
    #[cfg(feature = "cli")]
    pub fn stand_alone(&mut self) {
        (self.each, self.depth, self.since) = (Vec::new(), None, None);
    }

    fn levels(&self) -> usize {
        self.depth.map_or(1, |depth| depth.get() as usize)
    }

    pub(super) fn check_children(&self) -> Result<()> {
        if self.each.len() > MAX_EACH {
            bail!("`each` takes at most {MAX_EACH} URLs");
        }
        if self.levels() > MAX_CHILD_DEPTH || self.depth.is_some() && self.each.is_empty() {
            bail!("`depth` needs `each`, and is at most {MAX_CHILD_DEPTH}");
        }
        for text in &self.each {
            let template = Template::parse(text);
            if !template.has_names() {
                bail!(
                    "`each` has no placeholder in \"{text}\"; name a key of each object in double braces, as in /users/{{{{id}}}}"
                );
            }
            if !template.has_fixed_origin() || text.contains("${") {
                bail!(
                    "\"{text}\" must be a URL or a path, with no placeholder in its host and no ${{VARIABLE}}"
                );
            }
        }
        Ok(())
    }
}

pub(super) fn check_table_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_- .".contains(c));
    if !is_plain
        || name.trim().is_empty()
        || name.chars().count() > MAX_TABLE_CHARS
        || name.to_lowercase().starts_with("sqlite_")
    {
        bail!(
            "a table's name has 1 to {MAX_TABLE_CHARS} letters, digits, spaces, dots, - or _, and does not begin with sqlite_"
        );
    }
    Ok(())
}

impl SavedSettings {
    /// The collections of `file`, or without one, those that the job remembers.
    pub fn collections(
        &self,
        file: Option<&Layer>,
        environment: Environment<'_>,
        warn: impl Fn(Error),
    ) -> Collections {
        Collections::of(&self.under(file).sites, environment, warn)
    }
}
