//! Which scopes a request spends from.

use std::cmp::Reverse;
use std::num::NonZeroU32;

use forbear_core::{Ceilings, Rate, Route, Scope, ScopeKind};
use forbear_limiter::route::Credential;
use url::Url;

use super::site::Site;
use super::{BUDGET, PATIENCE, Settings, pick, span_or};
use crate::model::request::RequestSpec;
use crate::model::units::RateSetting;

const CONCURRENCY: NonZeroU32 = NonZeroU32::new(8).unwrap();

impl Settings {
    /// The credential that goes to `url` in a chain that began with `spec`.
    pub fn credential(&self, spec: &RequestSpec, url: &Url) -> Option<Credential> {
        let own = spec.credential().filter(|_| url.origin() == spec.url.origin());
        own.map(Credential::of)
            .or_else(|| self.additions(url, &spec.url).credential.as_deref().map(Credential::of))
    }

    pub fn route(&self, url: &Url, credential: Option<Credential>) -> Route {
        let origin = url.origin().ascii_serialization();
        let mut scopes = vec![Scope {
            name: origin.as_str().into(),
            kind: ScopeKind::Host,
            ceilings: self.host_ceilings(url),
        }];
        for scope in self.described_scopes(url, &origin) {
            if scopes.iter().all(|earlier| earlier.name != scope.name) {
                scopes.push(scope);
            }
        }
        if let Some(id) = credential {
            let names = [
                (ScopeKind::Credential, format!("credential:{id}")),
                (ScopeKind::Client, format!("{origin}#{id}")),
            ];
            scopes.extend(names.map(|(kind, name)| Scope {
                name: name.into(),
                kind,
                ceilings: Ceilings::default(),
            }));
        }
        Route {
            name: scopes.iter().map(|scope| &*scope.name).collect::<Vec<_>>().join(" ").into(),
            scopes,
            patience: span_or(pick!(self, url, patience), PATIENCE),
            longest_hold: span_or(pick!(self, url, budget), BUDGET),
            price: 0,
        }
    }

    /// The scopes of quotas, and of sites that limit a part of a host. The narrowest come first.
    fn described_scopes(&self, url: &Url, origin: &str) -> Vec<Scope> {
        let sites = self.sites_for(url).map(|(site, _)| site);
        let endpoints =
            sites.filter(|site| !site.rate.is_empty() || site.concurrency.is_some()).filter_map(|site| {
                let name = format!("{origin}{}", site.pattern.endpoint()?).into();
                let ceilings =
                    Ceilings { rates: rates(&site.rate), burst: None, concurrency: site.concurrency };
                Some((&site.pattern, Scope { name, kind: ScopeKind::Endpoint, ceilings }))
            });
        let quotas = self.general.quotas.iter().filter_map(|quota| quota.scope(url));
        let mut scopes: Vec<_> = endpoints.chain(quotas).collect();
        scopes.sort_by_key(|(pattern, _)| Reverse(pattern.narrowness()));
        scopes.into_iter().map(|(_, scope)| scope).collect()
    }

    /// Only a site limits a gateway's host: the general ceilings are meant for each of the targets.
    pub(super) fn gateway_ceilings(&self, url: &Url) -> Ceilings {
        let site = self.whole_sites(url).find(|site| !site.rate.is_empty());
        let concurrency = self.whole_sites(url).find_map(|site| site.concurrency).unwrap_or(CONCURRENCY);
        Ceilings {
            rates: rates(site.iter().flat_map(|site| &site.rate)),
            burst: None,
            concurrency: Some(concurrency),
        }
    }

    /// The sites that take in all of a URL's host.
    fn whole_sites<'a>(&'a self, url: &'a Url) -> impl Iterator<Item = &'a Site> {
        self.sites_for(url).map(|(site, _)| site).filter(|site| site.pattern.endpoint().is_none())
    }

    /// A site's ceilings replace the general ones. A flag can lower them, but never lifts them.
    fn host_ceilings(&self, url: &Url) -> Ceilings {
        let sites = || self.whole_sites(url);
        let rates = match sites().find(|site| !site.rate.is_empty()) {
            Some(site) => rates(site.rate.iter().chain(&self.flags.rate)),
            None => rates(&self.general.rate),
        };
        let concurrency = match sites().find_map(|site| site.concurrency) {
            Some(most) => self.flags.concurrency.map_or(most, |flag| flag.min(most)),
            None => self.general.concurrency.unwrap_or(CONCURRENCY),
        };
        Ceilings { rates, burst: None, concurrency: Some(concurrency) }
    }
}

pub(super) fn rates<'a>(settings: impl IntoIterator<Item = &'a RateSetting>) -> Vec<Rate> {
    settings.into_iter().filter_map(|setting| setting.0).collect()
}
