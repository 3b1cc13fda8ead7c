//! Named limits that can span hosts, such as those of a token or an account.

use std::sync::Arc;

use forbear_common::digest;
use forbear_common::error::{Result, bail};
use forbear_core::{Ceilings, Route, Scope, ScopeKind};
use url::Url;

use super::is_plain_word;
use super::pattern::UrlPattern;

/// Comes before a quota's name in the name of its scope.
pub const QUOTA_PREFIX: &str = "quota:";
/// A longer value may be a key, and most keys are longer.
const MAX_SHOWN_VALUE_BYTES: usize = 30;

/// One set of ceilings that all matching URLs share, on top of their hosts' own.
#[derive(Clone, Debug)]
pub struct QuotaLimits {
    scope_name: Arc<str>,
    pub(super) patterns: Vec<UrlPattern>,
    ceilings: Ceilings,
}

impl QuotaLimits {
    /// Processes that use the same name and the same ledger share the quota.
    pub fn new(name: &str, patterns: Vec<UrlPattern>, ceilings: Ceilings) -> Result<QuotaLimits> {
        QuotaLimits::check_name(name)?;
        QuotaLimits::check_burst(&ceilings)?;
        Ok(QuotaLimits { scope_name: format!("{QUOTA_PREFIX}{name}").into(), patterns, ceilings })
    }

    pub fn scope_name(&self) -> &Arc<str> {
        &self.scope_name
    }

    /// A name has no spaces, because spaces separate the scopes in the name of a route.
    pub fn check_name(name: &str) -> Result<()> {
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_control()) {
            bail!("a name is one word, such as \"catalog-token\"");
        }
        Ok(())
    }

    pub fn check_burst(ceilings: &Ceilings) -> Result<()> {
        if ceilings.burst.is_some() && ceilings.rates.is_empty() {
            bail!("a burst needs a rate of requests, such as \"10/s\"");
        }
        Ok(())
    }

    /// If the quota applies to `url`, returns the pattern that matched and the quota's scope.
    ///
    /// The widest pattern decides, so that the scope is of one kind for all the URLs of a host.
    pub(super) fn scope(&self, url: &Url) -> Option<(&UrlPattern, Scope)> {
        let matching = self.patterns.iter().filter(|pattern| pattern.matches(url));
        let pattern = matching.min_by_key(|pattern| pattern.narrowness())?;
        let kind = if pattern.endpoint().is_some() { ScopeKind::Endpoint } else { ScopeKind::Account };
        Some((pattern, Scope { name: self.scope_name.clone(), kind, ceilings: self.ceilings.clone() }))
    }
}

/// The scope that takes a quota's place for the requests that share a value, such as one customer's.
#[derive(Clone, Debug)]
pub struct QuotaPart {
    whole: Arc<str>,
    name: Arc<str>,
}

impl QuotaPart {
    /// `whole` is the name of the quota's scope. A value that is not a short, plain word is hashed.
    pub fn new(whole: &Arc<str>, value: &str, is_secret: bool) -> QuotaPart {
        let name = if !is_secret && value.len() <= MAX_SHOWN_VALUE_BYTES && is_plain_word(value) {
            format!("{whole}/{value}")
        } else {
            format!("{whole}/#{:08x}", digest::key([value]) as u32)
        };
        QuotaPart { whole: whole.clone(), name: name.into() }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub fn is_of(&self, scope: &str) -> bool {
        *self.whole == *scope
    }

    /// `route` with this part in place of the whole quota.
    pub fn narrow(&self, mut route: Route) -> Route {
        let words = route.name.split(' ').map(|word| if self.is_of(word) { &*self.name } else { word });
        route.name = words.collect::<Vec<_>>().join(" ").into();
        for scope in route.scopes.iter_mut().filter(|scope| self.is_of(&scope.name)) {
            scope.name = self.name.clone();
        }
        route
    }
}
