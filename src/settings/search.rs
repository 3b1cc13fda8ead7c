//! The service that answers searches, and how many results are taken.

use std::sync::Arc;

use forbear_common::error::{Result, bail};
use forbear_core::Route;
use url::Url;

use super::Settings;
use super::gateways::{key, parse_base};
use super::layer::Layer;
use super::variables::Environment;
use crate::model::gateway::{Gateway, GatewayService};
use crate::model::search::SearchVia;

const DEFAULT_RESULTS: u32 = 10;
const NO_SERVICE: &str =
    "a search needs a service: give --search-via anycrawler, firecrawl, brave, tavily or searxng";

#[derive(Debug)]
pub(super) struct SearchService {
    gateway: Arc<Gateway>,
    /// Why it has no key. A run that sends no search needs none.
    fault: Option<String>,
}

impl SearchService {
    pub(super) fn of(general: &Layer, environment: Environment<'_>) -> Result<Option<SearchService>> {
        let Some(via) = general.search_via else { return Ok(None) };
        let provider = via.provider();
        if general.results.is_some_and(|results| results.get() > via.max_results()) {
            bail!("--results can be at most {} with {}", via.max_results(), provider.name());
        }
        let given = parse_base("--search-url", general.search_url.as_deref().unwrap_or_default())?;
        let Some(base) = given.or_else(|| provider.base().parse().ok()) else {
            bail!("--search-via searxng needs the address of your instance, as --search-url");
        };
        let key = key("--search-via", provider, environment);
        let fault = key.as_ref().err().map(ToString::to_string);
        Ok(Some(SearchService {
            gateway: Arc::new(Gateway { provider, base, key: key.ok().flatten() }),
            fault,
        }))
    }

    pub(super) fn key(&self) -> Option<&String> {
        self.gateway.key.as_ref()
    }
}

impl Settings {
    /// The service to send a search to, or why there is none.
    pub fn search_service(&self) -> Result<&Arc<Gateway>, String> {
        let service = self.search.as_ref().ok_or(NO_SERVICE)?;
        if self.has_job_wide_credential() {
            return Err(
                "a search may lead to any host, so a credential needs a [[site]] in the configuration file"
                    .to_owned(),
            );
        }
        service.fault.clone().map_or(Ok(&service.gateway), Err)
    }

    pub fn search_endpoint(&self) -> Option<Url> {
        Some(self.search.as_ref()?.gateway.endpoint(self.search_call()))
    }

    fn search_call(&self) -> GatewayService {
        GatewayService::Search(self.search_results())
    }

    pub fn search_results(&self) -> u32 {
        self.general.results.map_or(DEFAULT_RESULTS, u32::from)
    }

    /// The route of every search, if there is a service.
    pub(super) fn search_route(&self) -> Option<Route> {
        let (gateway, endpoint) = (&self.search.as_ref()?.gateway, self.search_endpoint()?);
        let route = self.route_via(gateway, self.search_call(), &endpoint);
        Some(self.route_additions(&[&endpoint], &[], None).apply(route))
    }

    /// Whether the user has named this URL in a `[[site]]`.
    pub fn has_site(&self, url: &Url) -> bool {
        self.sites_for(url).next().is_some()
    }

    /// It changes when a stored search may lead to other results.
    pub(super) fn search_fingerprint(&self) -> Option<String> {
        self.general.results.map(|results| format!("results {results}"))
    }
}

impl SearchVia {
    fn max_results(self) -> u32 {
        if self == SearchVia::Tavily { 20 } else { 100 }
    }
}
