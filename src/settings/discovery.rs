//! What a job goes looking for beyond its inputs, and what robots.txt may keep from it.

use forbear_common::error::{Context, Result};
use regex::Regex;
use serde::{Deserialize, Serialize};
use url::Url;

use super::pattern::Pattern;
use super::{Layer, SavedSettings, Settings, pick};
use crate::discover::paginate::Pagination;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RobotsPolicy {
    Obey,
    Off,
}

/// Which of the URLs that links and sitemaps name are wanted.
#[derive(Debug)]
pub(super) struct Sieve {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
}

impl Sieve {
    pub fn of(layer: &Layer) -> Result<Sieve> {
        let compile = |patterns: &[String]| -> Result<Vec<Regex>> {
            patterns.iter().filter(|text| !text.is_empty()).map(|text| pattern(text)).collect()
        };
        Ok(Sieve { include: compile(&layer.include)?, exclude: compile(&layer.exclude)? })
    }
}

/// No regular expression begins with `*`, so one that does is a wildcard pattern such as `*.pdf`.
fn pattern(text: &str) -> Result<Regex> {
    let wildcard = || text.split('*').map(regex::escape).collect::<Vec<_>>().join(".*") + "$";
    let source = if text.starts_with('*') { wildcard() } else { text.to_owned() };
    Regex::new(&source).context(|| format!("`{text}` is not a pattern for --include or --exclude"))
}

/// The sites that have a `paginate`, for a command that sends nothing and so needs no secrets.
#[derive(Debug)]
pub struct PaginatedSites(Vec<(Pattern, Pagination)>);

impl PaginatedSites {
    /// The narrowest that matches, and its `match`.
    pub fn find(&self, url: &Url) -> Option<(&str, &Pagination)> {
        let matching = self.0.iter().filter(|(pattern, _)| pattern.matches(url));
        let (pattern, pagination) = matching.max_by_key(|(pattern, _)| pattern.narrowness())?;
        Some((pattern.as_str(), pagination))
    }
}

impl SavedSettings {
    /// Those that the job remembers, unless there is a file now to say otherwise.
    pub fn paginated_sites(&self, file: Option<&Layer>) -> PaginatedSites {
        let sites = file.unwrap_or(&self.file).sites.iter();
        PaginatedSites(
            sites.filter_map(|site| Some((site.pattern.clone(), site.paginate.clone()?))).collect(),
        )
    }
}

impl Settings {
    pub fn obeys_robots(&self, url: &Url) -> bool {
        pick!(self, url, robots) != Some(RobotsPolicy::Off)
    }

    /// How many links away from an input the job goes.
    pub fn follow(&self) -> u32 {
        self.general.follow.unwrap_or(0)
    }

    pub fn wants(&self, found: &Url) -> bool {
        let any = |patterns: &[Regex]| patterns.iter().any(|pattern| pattern.is_match(found.as_str()));
        (self.sieve.include.is_empty() || any(&self.sieve.include)) && !any(&self.sieve.exclude)
    }

    pub fn max_pages(&self) -> Option<u64> {
        self.general.max_pages.filter(|most| *most > 0)
    }

    /// How the pages that begin at `url` follow one another, if they are to be followed.
    pub fn pagination(&self, url: &Url) -> Option<Pagination> {
        let described = self.sites_for(url).find_map(|(site, _)| site.paginate.clone());
        match self.general.paginate {
            Some(false) => None,
            Some(true) => Some(described.unwrap_or_default()),
            None => described,
        }
    }

    /// Changes when a stored body may lead to other items than it did.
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
