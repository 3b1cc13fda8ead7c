//! The settings for links, sitemaps, pagination and robots.txt.

use forbear_common::error::{Context, Result};
use regex::Regex;
use serde::{Deserialize, Serialize};
use url::Url;

use super::pagination::Pagination;
use super::{Collections, Layer, Settings, pick};
use crate::model::Lineage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RobotsPolicy {
    Obey,
    Off,
}

/// `--include` and `--exclude`, which filter the URLs that links and sitemaps name.
#[derive(Debug)]
pub(super) struct UrlFilter {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
}

impl UrlFilter {
    pub fn of(layer: &Layer) -> Result<UrlFilter> {
        Ok(UrlFilter {
            include: compile_patterns(&layer.include)?,
            exclude: compile_patterns(&layer.exclude)?,
        })
    }
}

pub(super) fn compile_patterns(patterns: &[String]) -> Result<Vec<Regex>> {
    let compile = |text: &String| {
        // No regular expression begins with `*`, so such a text is a wildcard pattern like `*.pdf`.
        let wildcard = || text.split('*').map(regex::escape).collect::<Vec<_>>().join(".*") + "$";
        let source = if text.starts_with('*') { wildcard() } else { text.clone() };
        Regex::new(&source).context(|| format!("`{text}` is not a pattern for --include or --exclude"))
    };
    patterns.iter().filter(|text| !text.is_empty()).map(compile).collect()
}

impl Settings {
    /// A batch row calls an API and crawls nothing, so by default robots.txt is not read for it.
    pub fn obeys_robots(&self, url: &Url, is_batch: bool) -> bool {
        pick!(self, url, robots).map_or(!is_batch, |policy| *policy == RobotsPolicy::Obey)
    }

    /// How many links away from an input the job goes.
    pub fn follow(&self) -> u32 {
        self.general.follow.unwrap_or(0)
    }

    /// Whether a URL from a link or a sitemap passes `--include` and `--exclude`.
    pub fn wants(&self, found: &Url) -> bool {
        let any = |patterns: &[Regex]| patterns.iter().any(|pattern| pattern.is_match(found.as_str()));
        (self.url_filter.include.is_empty() || any(&self.url_filter.include))
            && !any(&self.url_filter.exclude)
    }

    pub fn max_pages(&self) -> Option<u64> {
        self.general.max_pages.filter(|max| *max > 0)
    }

    pub fn collections(&self) -> &Collections {
        &self.collections
    }

    /// How the pages that begin at `url` follow one another, if they are to be followed. With `by_default`, they
    /// are followed unless the user forbids it.
    pub fn pagination(&self, url: &Url, lineage: Option<&Lineage>, by_default: bool) -> Option<Pagination> {
        let of_site =
            self.collections.at(url, lineage).pagination().map(|(_, pagination)| pagination.clone());
        let is_on = self.general.paginate.unwrap_or(by_default || of_site.is_some());
        is_on.then(|| of_site.unwrap_or_default())
    }

    /// Changes when a stored body may lead to different items. Jobs store its hash, so its form is fixed.
    pub(super) fn discovery_fingerprint(&self) -> String {
        let Layer { follow, include, exclude, paginate, .. } = &self.general;
        let sites: Vec<_> = self
            .sites
            .iter()
            .filter_map(|(site, _)| Some((&site.pattern, site.paginate.as_ref()?)))
            .collect();
        serde_json::to_string(&(follow, include, exclude, paginate, sites)).unwrap_or_default()
    }
}
