//! Which scopes a request spends from.

mod credential;
mod endpoints;

pub use self::credential::Credential;
pub use self::endpoints::Endpoints;
