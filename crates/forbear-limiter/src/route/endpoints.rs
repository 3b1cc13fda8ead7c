//! Parts of a host that its server says are limited by themselves, so that they slow nothing else.

use std::collections::{HashMap, HashSet};

use forbear_core::signal::{CountedBy, ResponseClass, Signal};
use forbear_core::{Ceilings, Route, Scope, ScopeKind};
use url::Url;

/// A host with more than this has paths that are names of things, and is held whole.
const MAX_FOR_A_HOST: usize = 8;
/// Ends the name of such a scope, and tells it from one that a user has described.
const MARK: char = '*';

/// The names of the scopes, by origin.
#[derive(Debug, Default)]
pub struct Endpoints(HashMap<String, HashSet<String>>);

impl Endpoints {
    /// Takes note of any such scope in the name of a scope or a lane.
    pub fn restore(&mut self, names: &str) {
        for name in names.split(' ').filter(|name| name.ends_with(MARK)) {
            if let Ok(url) = Url::parse(name) {
                self.0.entry(url.origin().ascii_serialization()).or_default().insert(name.to_owned());
            }
        }
    }

    /// The route that a request should have had, if its rejection names its endpoint as the scope.
    pub fn discover(&mut self, route: &Route, url: &Url, signal: &Signal) -> Option<Route> {
        if signal.counted != Some(CountedBy::Endpoint)
            || !matches!(signal.class, ResponseClass::Throttled | ResponseClass::TooConcurrent)
        {
            return None;
        }
        let known = self.0.entry(url.origin().ascii_serialization()).or_default();
        if known.len() < MAX_FOR_A_HOST && !has_endpoint(route) {
            known.extend(name(url));
        }
        self.narrowed(route, url)
    }

    /// `route` with the scope of the endpoint that `url` is in, if it lacks that.
    pub fn narrowed(&self, route: &Route, url: &Url) -> Option<Route> {
        let known = self.0.get(&*route.scopes.first()?.name).filter(|_| !has_endpoint(route))?;
        let name = name(url).filter(|name| known.contains(name))?;
        let mut route = Route { name: format!("{} {name}", route.name).into(), ..route.clone() };
        route.scopes.push(Scope {
            name: name.into(),
            kind: ScopeKind::Endpoint,
            ceilings: Ceilings::default(),
        });
        Some(route)
    }
}

fn has_endpoint(route: &Route) -> bool {
    route.scopes.iter().any(|scope| scope.kind == ScopeKind::Endpoint)
}

/// The path up to its first segment that names a kind of thing: `/api/v2/search` of `/api/v2/search/7`.
fn name(url: &Url) -> Option<String> {
    let has_digit = |segment: &str| segment.contains(|c: char| c.is_ascii_digit());
    let is_version =
        |segment: &str| has_digit(segment) && segment.trim_start_matches('v').parse::<f32>().is_ok();
    let mut name = url.origin().ascii_serialization();
    for segment in url.path_segments()? {
        name.extend(["/", segment]);
        if !(matches!(segment, "api" | "rest") || is_version(segment)) {
            return (!segment.is_empty() && !has_digit(segment)).then(|| format!("{name}{MARK}"));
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
