//! The user's settings, merged and checked once for each run.
//!
//! The flags, the configuration file and the job's saved settings are each a [`Layer`].
//! [`Settings::resolve`] merges them. Most other files here add the methods for one topic to [`Settings`].

mod additions;
mod auth;
mod base_url;
mod check;
mod collections;
mod connection;
mod cookie_file;
mod costs;
mod curl;
mod discovery;
mod effect;
mod file;
mod gateways;
mod headers;
mod layer;
mod ledger;
mod lists;
mod pacing;
mod pagination;
mod pattern;
mod price;
mod profile;
mod quota;
mod reading;
mod rendering;
mod requests;
mod routes;
mod row_template;
mod rules;
mod saved;
mod search;
mod selectors;
mod siblings;
mod since;
mod site;
#[cfg(test)]
mod tests;
mod throttle;
mod toml_error;
mod variables;
mod view;
mod writes;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use forbear_common::error::Result;
pub use forbear_limiter::route::QUOTA_PREFIX;
use forbear_limiter::route::Router;
use url::Url;

pub use self::additions::Additions;
pub use self::auth::{Auth, OAuthClient};
use self::base_url::parse_base_url;
pub use self::collections::{Collection, Collections, MAX_CHILD_DEPTH, MAX_TABLE_CHARS};
use self::connection::ConnectionTable;
pub use self::connection::{ConnectionSettings, Proxy};
pub use self::cookie_file::GivenCookie;
#[cfg(test)]
pub use self::costs::{CostSetting, UsedSetting};
pub use self::discovery::RobotsPolicy;
use self::discovery::UrlFilter;
pub use self::effect::{Usage, applies_to_proxy};
pub use self::headers::DEFAULT_USER_AGENT;
use self::headers::JobHeaders;
pub use self::layer::Layer;
pub use self::ledger::{LedgerLocation, NO_LEDGER};
pub use self::lists::one_or_many;
pub use self::pacing::PaceSetting;
pub use self::pagination::{Pagination, PaginationScheme, ParameterPlace};
#[cfg(test)]
pub use self::pattern::Pattern;
pub use self::price::{MAX_USED_BODY_BYTES, Price};
use self::profile::DEFAULT_BUDGET;
pub use self::profile::RequestSettings;
use self::quota::ResolvedQuota;
pub use self::reading::Reading;
pub use self::row_template::{FilledRow, RowTemplate};
pub use self::rules::tidied;
pub use self::saved::{GivenSettings, SavedSettings};
use self::search::SearchService;
pub use self::selectors::SelectorChange;
use self::selectors::Selectors;
pub use self::siblings::Siblings;
pub use self::since::{Since, compare_marks};
use self::site::Site;
pub use self::throttle::ThrottleRule;
pub use self::variables::{Environment, unexpanded_variable};
pub use self::view::ViewSettings;
pub use self::writes::RepeatWrites;
use crate::model::cost::counts_requests;
use crate::model::gateway::Gateway;
use crate::model::hooks::Hooks;
use crate::model::redact::SecretNames;

/// Bounds the sockets and the bodies that one process holds at a time.
const DEFAULT_MAX_IN_FLIGHT: u32 = 256;
const DEFAULT_KEPT_VERSIONS: u32 = 2;

#[derive(Debug)]
pub struct Settings {
    /// This run's flags alone, because they also override sites.
    flags: Layer,
    /// This run's flags and file, without what the job remembers.
    given: Layer,
    /// All layers merged, without the sites.
    general: Layer,
    /// Each site and what it adds to requests, the narrowest first.
    sites: Vec<(Site, Additions)>,
    quotas: Vec<Arc<ResolvedQuota>>,
    secret_names: SecretNames,
    router: Router,
    ledger: LedgerLocation,
    url_filter: UrlFilter,
    headers: JobHeaders,
    connections: ConnectionTable,
    gateways: Vec<Arc<Gateway>>,
    search: Option<SearchService>,
    view: Arc<ViewSettings>,
    base_url: Option<Url>,
    last_base_url: Option<Url>,
    row_template: Option<RowTemplate>,
    collections: Collections,
    cookies: Vec<GivenCookie>,
    reshapes_rows: bool,
    hooks: Hooks,
    public_only: bool,
    saved: SavedSettings,
}

/// The value of a setting for a URL: a flag's, else the narrowest matching site's, else the general one.
macro_rules! pick {
    ($settings:expr, $url:expr, $key:ident) => {
        ($settings.flags.$key.as_ref())
            .or_else(|| $settings.sites_for($url).find_map(|(site, _)| site.$key.as_ref()))
            .or($settings.general.$key.as_ref())
    };
}
use pick;

impl Settings {
    /// Merges and checks the settings. Flags override the file, which overrides what the job saved.
    pub fn resolve(
        given: GivenSettings,
        mut earlier: SavedSettings,
        environment: Environment<'_>,
    ) -> Result<Settings> {
        let GivenSettings { mut flags, mut file, fallback } = given;
        let names = SecretNames::with(&file.as_ref().unwrap_or(&earlier.file).secrets);
        earlier.forget_commands();
        let url = flags.url.clone().or_else(|| earlier.under(file.as_ref()).url);
        let has_template = url.is_some_and(|url| !url.is_empty());
        flags.merge_curl_keys(has_template);
        flags.merge_header_keys()?;
        if let Some(file) = &mut file {
            // The file is checked by itself first, because merging loses its line numbers.
            file.check(environment)?;
            file.merge_curl_keys(has_template);
            file.merge_header_keys()?;
        }
        let mut general = flags.clone().over(earlier.under(file.as_ref())).over(fallback);
        general.check(environment)?;
        let (mut last_run, row_template) = (earlier.under(None), RowTemplate::take(&mut general)?);
        let has_new_shape = general.row_shape() != last_run.row_shape()
            || RowTemplate::take(&mut last_run).ok().flatten() != row_template;
        let collections = Collections::of(&general.sites, environment, drop);
        let view = Arc::new(ViewSettings::of(&flags, &general, environment)?);
        let cookie_files = general.cookie.iter().filter(|path| !path.is_empty());
        let cookies = cookie_files
            .map(|path| cookie_file::read(path))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect();
        let connections = ConnectionTable::of(&general, environment)?;
        let selectors = Selectors::of(&flags.headers, &general, &names, environment);
        let mut sites = Vec::new();
        // The order is reversed so that of two equally narrow sites, the later in the file wins.
        for mut site in std::mem::take(&mut general.sites).into_iter().rev() {
            site.pattern.expand(environment)?;
            let additions = Additions::of(&site, &names, environment)?;
            sites.push((site, additions));
        }
        sites.sort_by_key(|(site, _)| Reverse(site.pattern.narrowness()));
        let change = SelectorChange::since(&earlier, &selectors, [&flags, &general], &sites, environment);
        let base_of = |layer: &Layer| parse_base_url(layer.base_url.as_deref().unwrap_or_default());
        let (base_url, last_base_url) = (base_of(&general)?, base_of(&last_run)?);
        Ok(Settings {
            given: flags.clone().over(file.clone().unwrap_or_default()),
            quotas: general.quotas.iter().map(|quota| quota.resolve(environment)).collect::<Result<_>>()?,
            router: routes::router(&flags, &general, sites.iter().map(|(site, _)| site), environment)?,
            ledger: LedgerLocation::choose(&flags, &general, environment)?,
            url_filter: UrlFilter::of(&general)?,
            gateways: gateways::resolve(&flags, &general, &sites, environment)?,
            headers: JobHeaders::of(&flags, &general, &names, environment)?
                .with_home(earlier.home, base_url.as_ref()),
            reshapes_rows: has_new_shape || base_url != last_base_url,
            search: SearchService::of(&general, environment)?,
            view,
            row_template,
            collections,
            cookies,
            base_url,
            last_base_url,
            saved: SavedSettings {
                flags: flags.clone().over(earlier.flags).without_secrets(&names),
                file: file.unwrap_or(earlier.file).without_secrets(&names),
                home: None,
                selectors: Some(selectors),
                change,
                notices: Vec::new(),
                outdated_writes: 0,
                matched_in_browser: earlier.matched_in_browser,
            },
            hooks: Hooks::default(),
            public_only: false,
            secret_names: names,
            connections,
            flags,
            general,
            sites,
        })
    }

    pub fn with_hooks(self, hooks: Hooks) -> Settings {
        Settings { hooks, ..self }
    }

    pub fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    pub fn to_saved(&self) -> SavedSettings {
        SavedSettings { home: self.headers.home_url(), ..self.saved.clone() }
    }

    pub fn ledger(&self) -> &LedgerLocation {
        &self.ledger
    }

    #[cfg(feature = "postgres")]
    pub fn for_job_in(mut self, database: &forbear_common::db::postgres::PostgresAddress) -> Settings {
        self.ledger = self.ledger.for_job_in(database);
        self
    }

    /// Keeps every request away from private addresses, except those to a gateway. It is for inputs
    /// that are not the user's own.
    pub fn with_public_only(self, public_only: bool) -> Settings {
        Settings { public_only, ..self }
    }

    pub fn is_public_only(&self) -> bool {
        self.public_only
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.general.deadline.map(|deadline| deadline.0)
    }

    pub fn view(&self) -> &Arc<ViewSettings> {
        &self.view
    }

    pub fn keep_versions(&self) -> u32 {
        self.general.keep_versions.unwrap_or(DEFAULT_KEPT_VERSIONS)
    }

    pub fn max_requests(&self) -> Option<u64> {
        let caps = self.general.max_cost.iter().filter(|cap| counts_requests(&cap.0.unit));
        caps.map(|cap| cap.0.limit.units() as u64).chain(self.general.max_requests).min()
    }

    /// Whether the run has a limit on its requests, credits, costs or pages.
    pub fn has_cap(&self) -> bool {
        self.max_requests().or(self.max_credits()).or(self.max_pages()).is_some()
            || !self.general.max_cost.is_empty()
    }

    pub fn max_in_flight(&self) -> u32 {
        self.general.max_in_flight.map_or(DEFAULT_MAX_IN_FLIGHT, u32::from)
    }

    fn sites_for<'a>(&'a self, url: &'a Url) -> impl Iterator<Item = &'a (Site, Additions)> {
        self.sites.iter().filter(|(site, _)| site.pattern.matches(url))
    }

    /// The cookies of the files that `--cookie` names.
    pub fn cookies(&self) -> &[GivenCookie] {
        &self.cookies
    }

    pub fn secret_names(&self) -> &SecretNames {
        &self.secret_names
    }

    /// Every value that must be masked in output.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let additions = self.sites.iter().map(|(_, additions)| additions).chain(self.headers.all());
        additions
            .flat_map(|additions| &additions.secrets)
            .chain(&self.connections.secrets)
            .chain(self.gateways.iter().flat_map(|gateway| &gateway.key))
            .chain(self.search.iter().filter_map(SearchService::key))
            .map(String::as_str)
    }
}
