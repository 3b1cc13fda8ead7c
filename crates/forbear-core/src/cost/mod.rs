//! What a request costs in tokens or points: an estimate before it is sent, and what its response reports.

mod amount;
mod graphql;
mod size;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::amount::Amount;
pub use self::size::{Size, model_name};

/// A prompt's tokens are at least this share of its size.
pub(crate) const LEAST_INPUT: f64 = 2.0 / 3.0;

/// What is known of a request's cost before it is sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub size: Option<Size>,
    /// What the body is, if it has a size.
    pub basis: Basis,
    /// One for each of the request's quotas that has a unit, in the order of the settings.
    pub quotas: Vec<QuotaCost>,
    /// Whether no user has asked for the request, as with robots.txt. No cap counts it.
    pub is_incidental: bool,
}

/// A request's cost in a quota that the user has described.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaCost {
    pub scope: Arc<str>,
    pub unit: Arc<str>,
    pub basis: Basis,
}

/// What the estimate of a cost rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The user's word.
    Stated(Amount),
    /// The size of a prompt, and the tokens that responses report.
    Prompt,
    /// The size of a GraphQL query, and the points that responses report.
    Query,
    /// Only what a quota's `used` has found in earlier responses.
    Reported,
    /// Nothing. The request costs one, unless responses report their usage.
    #[default]
    Unknown,
}

impl Basis {
    /// Whether a size of this kind is a measure in `unit`.
    pub fn is_in(self, unit: &str) -> bool {
        match self {
            Basis::Prompt => is_same_unit(unit, "tokens"),
            Basis::Query => is_same_unit(unit, "points"),
            Basis::Stated(_) | Basis::Reported | Basis::Unknown => false,
        }
    }
}

/// Units are in lower case, and may be singular or plural.
pub fn is_same_unit(a: &str, b: &str) -> bool {
    a.trim_end_matches('s') == b.trim_end_matches('s')
}

impl Cost {
    /// The cost of a request with this body, if the body is a prompt or a GraphQL query.
    pub fn of_body(body: &[u8]) -> Option<Cost> {
        let (size, basis) = Size::of(body)?;
        Some(Cost { size: Some(size), basis, ..Cost::default() })
    }

    pub fn has_unit(&self, unit: &str) -> bool {
        self.in_unit(unit).is_some()
    }

    pub(crate) fn in_scope(&self, scope: &str) -> Demand {
        let quota = self.quotas.iter().find(|quota| *quota.scope == *scope);
        Demand { size: self.size, basis: quota.map_or(self.basis, |quota| quota.basis) }
    }

    /// The cost in the first quota that has `unit`, with that quota's scope, or else by the body's size.
    pub(crate) fn in_unit(&self, unit: &str) -> Option<(Demand, Option<Arc<str>>)> {
        match self.quotas.iter().find(|quota| is_same_unit(&quota.unit, unit)) {
            Some(quota) => Some((Demand { size: self.size, basis: quota.basis }, Some(quota.scope.clone()))),
            None => self.basis.is_in(unit).then_some((Demand { size: self.size, basis: self.basis }, None)),
        }
    }
}

/// What one scope knows of a request's cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Demand {
    pub size: Option<Size>,
    pub basis: Basis,
}

/// At most `count` units in any span of `window`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CostRate {
    pub count: NonZeroU64,
    pub unit: String,
    pub window: Duration,
}

impl CostRate {
    pub fn limit(&self) -> Amount {
        Amount::whole(self.count.get())
    }
}

/// The most that one run may spend in a unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CostCap {
    pub limit: Amount,
    pub unit: String,
}

/// The tokens or points that a response says its request has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The prompt's tokens, or the points that a query asked for.
    pub input: Option<u64>,
    /// With the output. A query that finds less than it asked for costs less than its `input`.
    pub total: Option<u64>,
    /// Whether the figures are points, and not tokens.
    pub is_points: bool,
}

/// What a response says about a quota that the user has described.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuotaUse {
    /// What this request has cost.
    Request(Amount),
    Total(TotalReading),
}

/// What all requests in the current window have cost, including those of other clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TotalReading {
    pub used: Amount,
    pub window: Duration,
    /// How long until the window ends, if the server says.
    pub reset: Option<Duration>,
}

/// A request that costs more than a budget holds when it is full.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excess {
    /// The budget's name or unit.
    pub budget: String,
    pub cost: u64,
    pub limit: u64,
}
