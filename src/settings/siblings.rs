//! Notices when a rate that is for each host meets several hosts that probably share one limit.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use forbear_core::Route;
use url::Url;

use super::{QUOTA_PREFIX, Settings};
use crate::model::units::RateSetting;

#[derive(Debug)]
pub struct Siblings {
    rates: Vec<RateSetting>,
    /// For each domain, a host for each set of quotas met there. `None` once it has had its warning.
    domains: HashMap<String, Option<Vec<Member>>>,
}

#[derive(Debug)]
struct Member {
    host: String,
    quotas: Vec<Arc<str>>,
}

/// Two hosts of one domain that each get the whole rate. It prints as advice.
#[derive(Debug)]
pub struct Unjoined {
    domain: String,
    hosts: [String; 2],
    rates: Vec<RateSetting>,
}

impl Siblings {
    pub fn new(settings: &Settings) -> Siblings {
        let rates = settings.general.rate.iter().copied().filter(|rate| rate.0.is_some()).collect();
        Siblings { rates, domains: HashMap::new() }
    }

    /// Takes note of a route. It answers at most once for each domain.
    pub fn meet(&mut self, route: &Route) -> Option<Unjoined> {
        if self.rates.is_empty() {
            return None;
        }
        let origin = Url::parse(&route.scopes.first()?.name).ok()?;
        let host = origin.domain()?.trim_end_matches('.');
        let domain = domain_of(host)?;
        let names = route.scopes.iter().map(|scope| &scope.name);
        let quotas: Vec<_> = names.filter(|name| name.starts_with(QUOTA_PREFIX)).cloned().collect();

        let entry = self.domains.entry(domain.to_owned()).or_insert(Some(Vec::new()));
        let members = entry.as_mut()?;
        let is_joined = |member: &Member| member.quotas.iter().any(|quota| quotas.contains(quota));
        if let Some(other) = members.iter().find(|member| member.host != host && !is_joined(member)) {
            let hosts = [other.host.clone(), host.to_owned()];
            *entry = None;
            return Some(Unjoined { domain: domain.to_owned(), hosts, rates: self.rates.clone() });
        }
        if members.iter().all(|member| member.quotas != quotas) {
            members.push(Member { host: host.to_owned(), quotas });
        }
        None
    }
}

/// The registrable domain, except that nobody registers a name directly under `localhost`.
fn domain_of(host: &str) -> Option<&str> {
    match host.split_once('.') {
        None | Some((_, "localhost")) if host.ends_with("localhost") => Some("localhost"),
        _ => psl::domain_str(host),
    }
}

impl fmt::Display for Unjoined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Unjoined { domain, hosts: [first, second], rates } = self;
        let rates: Vec<_> = rates.iter().copied().map(String::from).collect();
        writeln!(f, "--rate is for each host, so {first} and {second} each get all of it.")?;
        writeln!(f, "If {domain} counts its hosts together, add this to forbear.toml:\n")?;
        writeln!(f, "[[quota]]\nname = {domain:?}\nmatch = [{domain:?}, \"*.{domain}\"]\nrate = {rates:?}")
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
        routes.filter_map(|route| siblings.meet(&route)).map(|unjoined| unjoined.to_string()).collect()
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
    fn the_block_that_is_shown_joins_the_hosts() {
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
