//! What the user said, resolved once into checked values.

mod additions;
mod check;
mod connection;
mod discovery;
mod file;
mod gateways;
mod headers;
mod layer;
mod ledger;
mod lists;
mod pattern;
mod quota;
mod rendering;
mod requests;
mod routes;
mod siblings;
mod site;
#[cfg(test)]
mod tests;
mod throttle;
mod variables;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use forbear_common::error::Result;
use forbear_content::Rules;
use forbear_core::retry::RetryPolicy;
pub use forbear_limiter::route::QUOTA_PREFIX;
use forbear_limiter::route::Router;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::additions::Additions;
use self::connection::Connections;
pub use self::connection::{Connection, Proxy};
use self::discovery::Sieve;
pub use self::discovery::{PaginatedSites, RobotsPolicy};
use self::headers::JobHeaders;
pub use self::headers::OWN_USER_AGENT;
pub use self::layer::Layer;
pub use self::ledger::{LedgerLocation, NO_LEDGER};
pub use self::lists::one_or_many;
#[cfg(test)]
pub use self::pattern::Pattern;
pub use self::siblings::Siblings;
use self::site::Site;
pub use self::throttle::ThrottleRule;
pub use self::variables::Environment;
use crate::model::gateway::Gateway;
use crate::model::hooks::Hooks;
use crate::model::redact::add_secret_names;
use crate::model::units::Span;

const ATTEMPTS: u32 = 4;
const TIMEOUT: Duration = Duration::from_secs(30);
const BUDGET: Duration = Duration::from_secs(2 * 3600);
const BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_BODY: u64 = 100_000_000;
const MAX_IN_FLIGHT: u32 = 256;

/// What the user has said for this run.
#[derive(Clone, Debug, Default)]
pub struct GivenSettings {
    pub flags: Layer,
    pub file: Option<Layer>,
    /// Stands in for the built-in defaults.
    pub fallback: Layer,
}

/// What a job keeps of its settings. The file's are apart, so that a key deleted from it is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedSettings {
    flags: Layer,
    file: Layer,
    /// The origin that a credential among the headers was given for.
    home: Option<Url>,
}

impl SavedSettings {
    /// Makes redaction know the names that the job was given, for a command that only reads it.
    pub fn restore_secret_names(&self) {
        add_secret_names(&self.file.secrets);
    }

    /// The limit that the job remembers, unless there is a file now to say otherwise.
    pub fn max_stale(&self, file: Option<&Layer>) -> Option<Span> {
        file.map_or(self.flags.max_stale.or(self.file.max_stale), |file| {
            file.max_stale.or(self.flags.max_stale)
        })
    }
}

#[derive(Debug)]
pub struct Settings {
    flags: Layer,
    /// All layers in one, less the sites.
    general: Layer,
    /// The narrowest first.
    sites: Vec<(Site, Additions)>,
    router: Router,
    ledger: LedgerLocation,
    sieve: Sieve,
    headers: JobHeaders,
    connections: Connections,
    gateways: Vec<Arc<Gateway>>,
    reshapes_rows: bool,
    hooks: Hooks,
    public_only: bool,
    memory: SavedSettings,
}

/// The settings of one request.
#[derive(Clone, Debug)]
pub struct Profile {
    pub policy: RetryPolicy,
    pub timeout: Duration,
    /// Whether a body that arrives steadily may outlast the timeout.
    pub lenient: bool,
    pub max_body: u64,
    pub idempotent: bool,
    pub rules: Rules,
    pub throttle: ThrottleRule,
    pub hooks: Hooks,
}

/// The value of a setting for some sites: a flag's, the narrowest site's, or the general one.
macro_rules! pick {
    ($settings:expr, $url:expr, $key:ident) => {
        $settings
            .flags
            .$key
            .or_else(|| $settings.sites_for($url).find_map(|(site, _)| site.$key))
            .or($settings.general.$key)
    };
}
use pick;

/// The evidence rules of a [`Layer`] or a [`Site`].
macro_rules! rules_of {
    ($keys:expr) => {
        tidied(Rules {
            expect: $keys.expect.clone(),
            expect_regex: $keys.expect_regex.clone(),
            expect_css: $keys.expect_css.clone(),
            expect_json: $keys.expect_json.clone(),
            reject: $keys.reject.clone(),
            min_chars: $keys.min_chars,
        })
    };
}
use rules_of;

impl Settings {
    pub fn resolve(
        given: GivenSettings,
        remembered: SavedSettings,
        environment: Environment<'_>,
    ) -> Result<Settings> {
        let GivenSettings { mut flags, mut file, fallback } = given;
        add_secret_names(&file.as_ref().unwrap_or(&remembered.file).secrets);
        flags.gather_headers()?;
        if let Some(file) = &mut file {
            // By itself first, while it still knows its lines.
            file.check(environment)?;
            file.gather_headers()?;
        }
        let last_time = remembered.flags.clone().over(remembered.file.clone());
        let below = file.clone().map_or(last_time.clone(), |file| file.over(remembered.flags.clone()));
        let memory = SavedSettings {
            flags: flags.clone().over(remembered.flags).without_secrets(),
            file: file.unwrap_or(remembered.file).without_secrets(),
            home: None,
        };
        let mut general = flags.clone().over(below).over(fallback);
        general.check(environment)?;
        let connections = Connections::of(&general, environment)?;
        let mut sites = Vec::new();
        // Of two that are equally narrow, the later in the file wins.
        for mut site in std::mem::take(&mut general.sites).into_iter().rev() {
            site.pattern.expand(environment)?;
            let additions = Additions::of(&site, environment)?;
            sites.push((site, additions));
        }
        sites.sort_by_key(|(site, _)| Reverse(site.pattern.narrowness()));
        Ok(Settings {
            router: routes::router(&flags, &general, sites.iter().map(|(site, _)| site), environment)?,
            ledger: LedgerLocation::choose(&flags, &general, environment)?,
            sieve: Sieve::of(&general)?,
            gateways: gateways::resolve(&flags, &general, &sites, environment)?,
            headers: JobHeaders::of(&flags, &general, environment)?.remembering(remembered.home),
            reshapes_rows: general.row_shape() != last_time.row_shape(),
            hooks: Hooks::default(),
            public_only: false,
            connections,
            flags,
            general,
            sites,
            memory,
        })
    }

    pub fn with_hooks(self, hooks: Hooks) -> Settings {
        Settings { hooks, ..self }
    }

    pub fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    pub fn to_saved(&self) -> SavedSettings {
        SavedSettings { home: self.headers.home_url(), ..self.memory.clone() }
    }

    pub fn ledger(&self) -> &LedgerLocation {
        &self.ledger
    }

    #[cfg(feature = "postgres")]
    pub fn for_job_in(mut self, database: &forbear_common::db::postgres::Address) -> Settings {
        self.ledger = self.ledger.for_job_in(database);
        self
    }

    /// For inputs that are not the user's own: no request but one to a gateway may reach a private address.
    #[cfg(feature = "cli")]
    pub fn for_public_addresses(self) -> Settings {
        Settings { public_only: true, ..self }
    }

    pub fn is_public_only(&self) -> bool {
        self.public_only
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.general.deadline.map(|deadline| deadline.0)
    }

    pub fn max_stale(&self) -> Option<Span> {
        self.general.max_stale
    }

    pub fn max_requests(&self) -> Option<u64> {
        self.general.max_requests
    }

    /// Whether a run may do only so much.
    pub fn has_cap(&self) -> bool {
        self.max_requests().or(self.max_credits()).or(self.max_pages()).is_some()
    }

    pub fn max_in_flight(&self) -> u32 {
        self.general.max_in_flight.map_or(MAX_IN_FLIGHT, u32::from)
    }

    fn sites_for<'a>(&'a self, url: &'a Url) -> impl Iterator<Item = &'a (Site, Additions)> {
        self.sites.iter().filter(|(site, _)| site.pattern.matches(url))
    }

    pub fn profile(&self, url: &Url) -> Profile {
        let timeout = pick!(self, url, timeout);
        Profile {
            policy: RetryPolicy {
                attempts: pick!(self, url, attempts).map_or(ATTEMPTS, u32::from),
                budget: span_or(pick!(self, url, budget), BUDGET),
                backoff: span_or(pick!(self, url, backoff), BACKOFF),
                max_backoff: span_or(pick!(self, url, max_backoff), MAX_BACKOFF),
                repeatable: true,
                is_suspect: false,
                is_internal: false,
            },
            timeout: span_or(timeout, self.deadline().map_or(TIMEOUT, |deadline| TIMEOUT.min(deadline / 2))),
            lenient: timeout.is_none(),
            max_body: pick!(self, url, max_body).map_or(MAX_BODY, |size| size.0),
            idempotent: self.sites_for(url).find_map(|(site, _)| site.idempotent).unwrap_or(false),
            rules: self
                .sites_for(url)
                .fold(rules_of!(self.general), |all, (site, _)| all.and(&rules_of!(site))),
            hooks: self.hooks.clone(),
            throttle: self.sites_for(url).find_map(|(site, _)| ThrottleRule::of(site)).unwrap_or_default(),
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let additions = self.sites.iter().map(|(_, additions)| additions).chain(self.headers.all());
        additions
            .flat_map(|additions| &additions.secrets)
            .chain(&self.connections.secrets)
            .chain(self.gateways.iter().flat_map(|gateway| &gateway.key))
            .map(String::as_str)
    }

    /// Changes when the evidence rules do, so that stored bodies are judged again.
    pub fn rules_fingerprint(&self) -> i64 {
        let sites = self.sites.iter().map(|(site, _)| (site.pattern.as_str(), rules_of!(site)));
        let all = sites.chain([("", rules_of!(self.general))]).filter(|(_, rules)| !rules.is_empty());
        forbear_common::digest::key(
            all.map(|rules| serde_json::to_string(&rules).unwrap_or_default())
                .chain([self.discovery_fingerprint()])
                .chain(self.hooks.validators.iter().map(|(name, _)| name.clone())),
        )
    }
}

/// Rules as they were typed, less the empty ones, which ask for nothing.
pub fn tidied(mut rules: Rules) -> Rules {
    let Rules { expect, expect_regex, expect_css, expect_json, reject, min_chars } = &mut rules;
    for texts in [expect, expect_regex, expect_css, expect_json, reject] {
        texts.retain(|text| !text.trim().is_empty());
    }
    min_chars.take_if(|least| *least == 0);
    rules
}

fn span_or(span: Option<Span>, default: Duration) -> Duration {
    span.map_or(default, |span| span.0)
}
