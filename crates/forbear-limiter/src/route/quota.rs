//! Named limits that can span hosts, such as those of a token or an account.

use std::sync::Arc;

use forbear_common::error::{Result, bail};
use forbear_core::{Ceilings, Scope, ScopeKind};
use url::Url;

use super::pattern::UrlPattern;

/// Comes before a quota's name in the name of its scope.
pub const QUOTA_PREFIX: &str = "quota:";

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

    /// A name has no spaces, because spaces separate the scopes in the name of a route.
    pub fn check_name(name: &str) -> Result<()> {
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_control()) {
            bail!("a name is one word, such as \"catalog-token\"");
        }
        Ok(())
    }

    pub fn check_burst(ceilings: &Ceilings) -> Result<()> {
        if ceilings.burst.is_some() && ceilings.rates.is_empty() {
            bail!("a burst needs a rate");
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
