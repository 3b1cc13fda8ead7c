//! Decides which scopes a request spends from.
//!
//! A [`Router`] holds the limits that the user has set, and turns a URL and a credential into a
//! route. `Endpoints` adds the scopes that servers reveal in their rejections, and `Budgets` those
//! that they reveal in the budgets that they declare. A prompt spends from the scope of its model instead.

mod budgets;
mod credential;
mod endpoints;
mod models;
mod pattern;
mod quota;
mod router;

pub(crate) use self::budgets::Budgets;
pub use self::budgets::SORTED_LANE;
pub use self::credential::Credential;
pub(crate) use self::endpoints::Endpoints;
pub(crate) use self::models::{Models, model_of};
pub use self::models::{named_model, with_model};
pub use self::pattern::UrlPattern;
pub use self::quota::{QUOTA_PREFIX, QuotaLimits, QuotaPart};
pub use self::router::{DEFAULT_CONCURRENCY, Router, SiteLimits};

/// Whether a model's name or a quota's value may stand in a scope's name as it is. Any other is hashed.
fn is_plain_word(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || "-._:/@".contains(c))
}
