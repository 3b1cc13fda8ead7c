//! One thing that a server counts, as the user describes it: a token, an account or an endpoint.

use std::collections::HashSet;
use std::num::NonZeroU32;

use forbear_core::{Ceilings, Kind, Scope};
use serde::{Deserialize, Serialize};
use url::Url;

use super::layer::one_or_many;
use super::pattern::Pattern;
use super::routes::rates;
use super::units::RateSetting;
use crate::error::{Context, Result, bail};

/// Comes before a quota's name in the name of its scope.
pub const QUOTA_PREFIX: &str = "quota:";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    name: String,
    #[serde(rename = "match", deserialize_with = "one_or_many")]
    patterns: Vec<Pattern>,
    #[serde(default, deserialize_with = "one_or_many")]
    rate: Vec<RateSetting>,
    burst: Option<NonZeroU32>,
    concurrency: Option<NonZeroU32>,
}

impl Quota {
    pub(super) fn check_all(quotas: &[Quota]) -> Result<()> {
        let mut names = HashSet::new();
        for quota in quotas {
            quota.check().context(|| format!("[[quota]] {:?}", quota.name))?;
            if !names.insert(&quota.name) {
                bail!("two quotas are named {:?}; one quota can match a list of patterns", quota.name);
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        // Spaces part the scopes in a route's name.
        if self.name.is_empty() || self.name.contains(|c: char| c.is_whitespace() || c.is_control()) {
            bail!("a name is one word, such as \"catalog-token\"");
        }
        if self.patterns.is_empty() {
            bail!("`match` needs at least one pattern");
        }
        if self.burst.is_some() && rates(&self.rate).is_empty() {
            bail!("a burst needs a rate");
        }
        Ok(())
    }

    /// The quota's scope if it takes in `url`, and the pattern by which it does.
    ///
    /// The widest pattern decides, so that the scope is of one kind for all the URLs of a host.
    pub(super) fn scope(&self, url: &Url) -> Option<(&Pattern, Scope)> {
        let matching = self.patterns.iter().filter(|pattern| pattern.matches(url));
        let pattern = matching.min_by_key(|pattern| pattern.narrowness())?;
        let scope = Scope {
            name: format!("{QUOTA_PREFIX}{}", self.name).into(),
            kind: if pattern.endpoint().is_some() { Kind::Endpoint } else { Kind::Account },
            ceilings: Ceilings { rates: rates(&self.rate), burst: self.burst, concurrency: self.concurrency },
        };
        Some((pattern, scope))
    }

    pub(super) fn breadth(&self) -> usize {
        self.patterns.len()
    }
}
