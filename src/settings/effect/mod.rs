//! Finds the settings that had no effect.
//!
//! A dry run and the end of a run both show a [`Usage`] the job's items, and then ask it for its notices.
//! It goes by the whole job, so a resumed run says what the first one did.

mod ceilings;
mod proxied;
mod remembered;
#[cfg(test)]
mod tests;
mod unused;

use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::Arc;

use forbear_core::Pacing;
use regex::Regex;
use url::Url;

pub use self::proxied::applies_to_proxy;
use super::Settings;
use super::discovery::compile_patterns;
use super::pattern::Pattern;
use crate::model::gateway::GatewayService;
use crate::model::request::FetchMode;
use crate::model::{ItemUse, Notice, Role};

/// Bounds the origins among which the nearest to an unmatched pattern is sought.
const MAX_ORIGINS: usize = 256;

/// What the items that have been seen so far make use of.
#[derive(Clone)]
pub struct Usage {
    settings: Arc<Settings>,
    /// The name and the patterns of each site and quota that no URL has matched.
    unmatched: Vec<(String, Vec<Pattern>)>,
    /// The first URL that each of the others has matched.
    matched: BTreeMap<String, Url>,
    origins: BTreeSet<String>,
    /// The `--include` patterns that no found item matches.
    unfound: Vec<(String, Regex)>,
    /// The units of `--max-cost` that no request has.
    uncounted: Vec<String>,
    roles: Vec<Role>,
    /// The most results that any search asks for, if there is a search.
    most_results: Option<u32>,
    /// Whether any item has each of these.
    has_document: bool,
    has_json: bool,
    has_rendered: bool,
    asks_rendering: bool,
    asks_browser: bool,
    has_given_method: bool,
    has_given_body: bool,
    has_base: bool,
    /// Whether an item is of a site that has an `each` or a `since`, and is of a kind that those apply to.
    has_list: bool,
    has_write: bool,
    has_adaptive_pace: bool,
}

impl Usage {
    pub fn new(settings: Arc<Settings>) -> Usage {
        let sites = settings.sites.iter().map(|(site, _)| {
            let shown = settings.secret_names.mask_by_name(site.pattern.as_str());
            (format!("[[site]] \"{shown}\""), vec![site.pattern.clone()])
        });
        let quotas = settings
            .quotas
            .iter()
            .map(|quota| (format!("[[quota]] {:?}", quota.name), quota.patterns.clone()));
        let includes = settings.general.include.iter();
        let unfound = includes
            .filter_map(|text| Some((text.clone(), compile_patterns(slice::from_ref(text)).ok()?.pop()?)));
        Usage {
            unfound: unfound.collect(),
            unmatched: sites.chain(quotas).collect(),
            uncounted: settings.cost_caps().map(|cap| cap.unit.clone()).collect(),
            settings,
            matched: BTreeMap::new(),
            origins: BTreeSet::new(),
            roles: Vec::new(),
            most_results: None,
            has_document: false,
            has_json: false,
            has_rendered: false,
            asks_rendering: false,
            asks_browser: false,
            has_given_method: false,
            has_given_body: false,
            has_base: false,
            has_list: false,
            has_write: false,
            has_adaptive_pace: false,
        }
    }

    pub fn see_item(&mut self, ItemUse { spec, role, redirects, document, .. }: &ItemUse) {
        let settings = self.settings.clone();
        if let Some(search) = &spec.search {
            self.most_results = self.most_results.max(Some(search.results));
            return settings.search_endpoint().iter().for_each(|url| self.see_url(url));
        }
        let (mode, gateway) = (settings.mode(spec), settings.gateway(&spec.url));
        if !self.roles.contains(role) {
            self.roles.push(*role);
        }
        if self.origins.len() < MAX_ORIGINS {
            self.origins.insert(spec.url.origin().ascii_serialization());
        }
        self.see_url(&spec.url);
        redirects.iter().for_each(|url| self.see_request(url));
        if let Some(gateway) = gateway {
            self.see_url(&gateway.endpoint(GatewayService::first(mode)));
        }
        if matches!(role, Role::Link | Role::Listed | Role::Result) {
            self.unfound.retain(|(_, pattern)| !pattern.is_match(spec.url.as_str()));
        }
        self.asks_rendering |= mode != FetchMode::Fetch;
        self.asks_browser |= mode != FetchMode::Fetch && gateway.is_none();
        let method = settings.general.request.as_deref().unwrap_or_default();
        self.has_given_method |= spec.method().as_str().eq_ignore_ascii_case(method);
        self.has_given_body |= settings.row_template.is_some()
            || settings.general.get == Some(true)
            || spec.body.as_ref().is_some_and(|body| *body == settings.general.data.join("&"));
        self.has_base |= settings.base_url().is_some_and(|base| spec.url.as_str().starts_with(base.as_str()));
        self.has_list |= *role == Role::Input && settings.collections.at(&spec.url, None).reads_objects();
        self.has_write |= spec.is_write();
        self.has_adaptive_pace =
            self.has_adaptive_pace || settings.first_route(spec, None).pacing != Pacing::Fixed;
        if !self.uncounted.is_empty()
            && let Some(cost) = settings.first_price(spec, None).cost
        {
            self.uncounted.retain(|unit| !cost.has_unit(unit));
        }
        if let Some((mode, content_type)) = document {
            self.has_document = true;
            self.has_rendered |= *mode != FetchMode::Fetch;
            self.has_json |= content_type.as_ref().is_some_and(|label| label.contains("json"));
        }
    }

    /// Notes a request that is no item's own, such as a redirect or one that a page in the browser makes.
    pub fn see_request(&mut self, url: &str) {
        if !self.unmatched.is_empty()
            && let Ok(url) = url.parse()
        {
            self.see_url(&url);
        }
    }

    fn see_url(&mut self, url: &Url) {
        let is_matched =
            |(_, patterns): &mut (_, Vec<Pattern>)| patterns.iter().any(|pattern| pattern.matches(url));
        for (table, _) in self.unmatched.extract_if(.., is_matched) {
            self.matched.insert(table, url.clone());
        }
    }

    /// The tables that a job must remember as matched, because it keeps no record of a browser's requests.
    pub fn matched_in_browser(&self) -> BTreeSet<String> {
        let now = self.matched.keys().filter(|_| self.asks_browser);
        now.chain(&self.settings.saved.matched_in_browser).cloned().collect()
    }

    /// Whether further items could change nothing, since every setting has had its effect.
    pub fn is_settled(&self) -> bool {
        self.unused(true).is_empty()
    }

    /// `is_finished` says that every item has been tried, so that no more can be found.
    pub fn notices(&self, is_finished: bool) -> Vec<Notice> {
        let mut notices = self.unused(is_finished);
        notices.extend(self.settings.unused_by_any_item());
        notices.extend(self.settings.capped_settings(self.settings.max_in_flight()));
        for url in self.matched.values() {
            for notice in self.settings.capped_paths(url) {
                if !notices.contains(&notice) {
                    notices.push(notice);
                }
            }
        }
        notices
    }
}
