//! One thing that a server counts, as the user describes it: a token, an account or an endpoint.

use std::collections::HashSet;
use std::num::NonZeroU32;

use forbear_common::error::{Error, Result};
use forbear_core::{Ceilings, Scope, ScopeKind};
use serde::{Deserialize, Serialize};
use url::Url;

use super::lists::one_or_many;
use super::pattern::Pattern;
use super::routes::rates;
use super::variables::Environment;
use crate::model::units::RateSetting;

/// Comes before a quota's name in the name of its scope.
pub const QUOTA_PREFIX: &str = "quota:";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The result of checking each key. `names` are those of the quotas before this one.
    pub(super) fn findings<'a>(
        &'a self,
        names: &mut HashSet<&'a str>,
        environment: Environment<'_>,
    ) -> [(&'static str, Result<()>); 5] {
        let need = |holds: bool, why: &str| if holds { Ok(()) } else { Err(Error::new(why)) };
        // Spaces part the scopes in a route's name.
        let is_word =
            !self.name.is_empty() && !self.name.contains(|c: char| c.is_whitespace() || c.is_control());
        [
            ("name", need(is_word, "a name is one word, such as \"catalog-token\"")),
            ("name", need(names.insert(&self.name), "two quotas have this name; one can match a list")),
            ("match", need(!self.patterns.is_empty(), "`match` needs at least one pattern")),
            ("match", self.clone().expand(environment)),
            ("burst", need(self.burst.is_none() || !rates(&self.rate).is_empty(), "a burst needs a rate")),
        ]
    }

    pub(super) fn expand(&mut self, environment: Environment<'_>) -> Result<()> {
        self.patterns.iter_mut().try_for_each(|pattern| pattern.expand(environment))
    }

    /// The quota's scope if it takes in `url`, and the pattern by which it does.
    ///
    /// The widest pattern decides, so that the scope is of one kind for all the URLs of a host.
    pub(super) fn scope(&self, url: &Url) -> Option<(&Pattern, Scope)> {
        let matching = self.patterns.iter().filter(|pattern| pattern.matches(url));
        let pattern = matching.min_by_key(|pattern| pattern.narrowness())?;
        let scope = Scope {
            name: format!("{QUOTA_PREFIX}{}", self.name).into(),
            kind: if pattern.endpoint().is_some() { ScopeKind::Endpoint } else { ScopeKind::Account },
            ceilings: Ceilings { rates: rates(&self.rate), burst: self.burst, concurrency: self.concurrency },
        };
        Some((pattern, scope))
    }

    pub(super) fn breadth(&self) -> usize {
        self.patterns.len()
    }
}
