//! Gives an endpoint its own scope when the server says that it has its own limit, so that a hold on it
//! does not slow the rest of the host.

use std::collections::{HashMap, HashSet};

use forbear_core::signal::{CountedBy, ResponseClass, Signal};
use forbear_core::{Route, Scope, ScopeKind};
use url::Url;

use super::budgets::{is_prefix, without_budgets};

/// With more than this, a host's paths probably name single things. Further rejections hold the whole host.
const MAX_ENDPOINTS_PER_HOST: usize = 8;
/// Ends the name of a learned endpoint, which tells it from one that the user has configured.
const LEARNED_SUFFIX: char = '*';

/// The names of the learned endpoints, by origin.
#[derive(Debug, Default)]
pub(crate) struct Endpoints(HashMap<String, HashSet<String>>);

impl Endpoints {
    /// Adds the learned endpoints that appear in the name of a scope or a route.
    pub fn restore(&mut self, names: &str) {
        for name in names.split(' ').filter(|name| name.ends_with(LEARNED_SUFFIX)) {
            if let Ok(url) = Url::parse(name) {
                self.0.entry(url.origin().ascii_serialization()).or_default().insert(name.to_owned());
            }
        }
    }

    /// Forgets the endpoints of a host. The ledger reports them again when the host is next used.
    pub fn forget(&mut self, origin: &str) {
        self.0.remove(origin);
    }

    /// If a rejection says that the endpoint is limited, learns it and returns the route with its scope.
    pub fn discover(&mut self, route: &Route, url: &Url, signal: &Signal) -> Option<Route> {
        if signal.counted != Some(CountedBy::Endpoint)
            || !matches!(signal.class, ResponseClass::Throttled | ResponseClass::TooConcurrent)
        {
            return None;
        }
        let known = self.0.entry(url.origin().ascii_serialization()).or_default();
        if known.len() < MAX_ENDPOINTS_PER_HOST && !has_endpoint(route) {
            known.extend(name(url));
        }
        self.narrowed(route, url)
    }

    /// `route` with the scope of the endpoint that `url` is in, if it lacks that.
    pub fn narrowed(&self, route: &Route, url: &Url) -> Option<Route> {
        let known = self.0.get(&*route.scopes.first()?.name).filter(|_| !has_endpoint(route))?;
        let name = name(url).filter(|name| known.contains(name))?;
        let mut route = without_budgets(route);
        route.name = format!("{} {name}", route.name).into();
        route.scopes.push(Scope::without_ceilings(name, ScopeKind::Endpoint));
        Some(route)
    }
}

fn has_endpoint(route: &Route) -> bool {
    route.scopes.iter().any(|scope| scope.kind == ScopeKind::Endpoint)
}

/// The path up to its first segment that names a kind of thing: `/api/v2/search` of `/api/v2/search/7`.
fn name(url: &Url) -> Option<String> {
    let has_digit = |segment: &str| segment.contains(|c: char| c.is_ascii_digit());
    let mut name = url.origin().ascii_serialization();
    for segment in url.path_segments()? {
        name.extend(["/", segment]);
        if !is_prefix(segment) {
            return (!segment.is_empty() && !has_digit(segment)).then(|| format!("{name}{LEARNED_SUFFIX}"));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_the_first_segment_that_names_a_kind_of_thing() {
        let endpoint = |path: &str| name(&format!("https://a.test{path}").parse().unwrap());
        assert_eq!(endpoint("/api/v2/search/7?q=1").as_deref(), Some("https://a.test/api/v2/search*"));
        assert_eq!(endpoint("/users/ann").as_deref(), Some("https://a.test/users*"));
        for path in ["/", "/page-7", "/v1/7"] {
            assert_eq!(endpoint(path), None, "{path}");
        }
    }
}
