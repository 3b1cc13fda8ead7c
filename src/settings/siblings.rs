//! Warns when `--rate`, which is for each host, is applied to several hosts that probably share one limit.

use std::collections::HashMap;
use std::sync::Arc;

use forbear_core::Route;
use url::Url;

use super::{QUOTA_PREFIX, Settings};

/// The hosts of each domain that a run has seen so far.
#[derive(Debug)]
pub struct Siblings {
    /// The general rates, as the user would write them.
    rates: Vec<String>,
    /// For each domain, one host for each different set of quotas. `None` after the warning for that domain.
    domains: HashMap<String, Option<Vec<SeenHost>>>,
}

#[derive(Debug)]
struct SeenHost {
    host: String,
    quotas: Vec<Arc<str>>,
}

impl Siblings {
    pub fn new(settings: &Settings) -> Siblings {
        let rates = settings.general.rate.iter().copied().filter(|rate| rate.0.is_some());
        Siblings { rates: rates.map(String::from).collect(), domains: HashMap::new() }
    }

    /// Records a route, and returns a warning at most once for each domain.
    pub fn warning_for(&mut self, route: &Route) -> Option<String> {
        if self.rates.is_empty() {
            return None;
        }
        let origin = Url::parse(&route.scopes.first()?.name).ok()?;
        let host = origin.domain()?.trim_end_matches('.');
        let domain = domain_of(host)?;
        let names = route.scopes.iter().map(|scope| &scope.name);
        let quotas: Vec<_> = names.filter(|name| name.starts_with(QUOTA_PREFIX)).cloned().collect();

        let entry = self.domains.entry(domain.to_owned()).or_insert(Some(Vec::new()));
        let seen_hosts = entry.as_mut()?;
        let shares_quota = |seen: &SeenHost| seen.quotas.iter().any(|quota| quotas.contains(quota));
        if let Some(other) = seen_hosts.iter().find(|seen| seen.host != host && !shares_quota(seen)) {
            let warning = format!(
                "--rate is for each host, so {} and {host} each get all of it.\n\
                 If {domain} counts its hosts together, add this to forbear.toml:\n\n\
                 [[quota]]\nname = {domain:?}\nmatch = [{domain:?}, \"*.{domain}\"]\nrate = {:?}\n",
                other.host, self.rates
            );
            *entry = None;
            return Some(warning);
        }
        if seen_hosts.iter().all(|seen| seen.quotas != quotas) {
            seen_hosts.push(SeenHost { host: host.to_owned(), quotas });
        }
        None
    }
}

/// The registrable domain. Names directly under `localhost` count as one domain.
fn domain_of(host: &str) -> Option<&str> {
    match host.split_once('.') {
        None | Some((_, "localhost")) if host.ends_with("localhost") => Some("localhost"),
        _ => psl::domain_str(host),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{GivenSettings, SavedSettings};

    fn advice(file: &str, hosts: &[&str]) -> Vec<String> {
        let given = GivenSettings { file: Some(toml::from_str(file).unwrap()), ..GivenSettings::default() };
        let settings = Settings::resolve(given, SavedSettings::default(), &|_| None).unwrap();
        let mut siblings = Siblings::new(&settings);
        let routes =
            hosts.iter().map(|host| settings.route(&format!("http://{host}").parse().unwrap(), None));
        routes.filter_map(|route| siblings.warning_for(&route)).collect()
    }

    #[test]
    fn siblings_are_different_names_under_one_registrable_domain() {
        for (hosts, warnings) in [
            (&["a.example.com", "b.example.com", "c.example.com"][..], 1),
            (&["example.co.uk", "www.example.co.uk", "a.example.org", "b.example.org"], 2),
            (&["a.localhost", "b.localhost"], 1),
            (&["a.shop.localhost", "b.shop.localhost"], 1),
            (&["a.co.uk", "b.co.uk", "a.github.io", "b.github.io"], 0),
            (&["example.com", "example.com:8080"], 0),
            (&["127.0.0.1", "127.1.0.1", "[::1]"], 0),
        ] {
            assert_eq!(advice("rate = '5/s'", hosts).len(), warnings, "{hosts:?}");
            assert_eq!(advice("rate = 'learned'", hosts).len(), 0);
        }
    }

    #[test]
    fn the_suggested_quota_ends_the_warning() {
        let (rate, hosts) =
            ("rate = ['5/s', '100/h']", ["example.com", "a.example.com", "b.a.example.com:81"]);
        let shown = advice(rate, &hosts).remove(0);
        let block = &shown[shown.find("[[quota]]").unwrap()..];

        assert!(block.contains(r#"rate = ["5/s", "100/h"]"#), "{block}");
        assert_eq!(advice(&format!("{rate}\n{block}"), &hosts).len(), 0);
        assert_eq!(
            advice(&format!("{rate}\n[[quota]]\nname = 'q'\nmatch = '*.example.com'"), &hosts).len(),
            1
        );
    }
}
