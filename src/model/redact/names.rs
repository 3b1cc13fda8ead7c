//! Recognises the names of headers and query parameters that hold credentials.

use std::collections::BTreeSet;
use std::sync::Arc;

/// These must match a whole name, since they are also the endings of harmless ones, such as `monkey`.
const SECRET_NAMES: &[&str] = &["auth", "jwt", "key", "pass", "pwd", "session", "sid", "sig"];
const SECRET_ENDINGS: &[&str] = &[
    "accesskey",
    "accesskeyid",
    "apikey",
    "appkey",
    "authkey",
    "authorization",
    "cookie",
    "credential",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "sessionid",
    "signature",
    "subscriptionkey",
    "token",
    "xauth",
];
/// A `…token` with one of these words in its name is a cursor for pagination, and is not secret.
const CURSOR_WORDS: &[&str] = &["continuation", "cursor", "next", "page", "pagination", "skip", "sync"];

/// The names that hold credentials in one job: the usual ones, and those in its `secrets`.
#[derive(Clone, Debug, Default)]
pub struct SecretNames(Arc<BTreeSet<String>>);

impl SecretNames {
    pub fn with(added: &[String]) -> SecretNames {
        let names = added.iter().map(|name| normalise(name)).filter(|name| !name.is_empty());
        SecretNames(Arc::new(names.collect()))
    }

    /// Whether a header or a query parameter of this name holds a credential.
    pub fn contains(&self, name: &str) -> bool {
        let name = normalise(name);
        let is_known =
            SECRET_NAMES.contains(&&*name) || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending));
        (is_known && !SecretNames::is_cursor(&name)) || self.0.contains(&name)
    }

    pub fn is_cursor(name: &str) -> bool {
        let name = normalise(name);
        name.ends_with("token") && CURSOR_WORDS.iter().any(|word| name.contains(word))
    }

    /// Whether a setting is a credential, by its name or by the scheme before its value.
    pub fn is_credential(&self, name: &str, value: &str) -> bool {
        let has_scheme =
            value.split_once(' ').is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        has_scheme || (self.contains(name) && !value.is_empty())
    }
}

/// Makes `X-Api-Key` and `x_api_key` the same name.
fn normalise(name: &str) -> String {
    let mut name = name.to_ascii_lowercase();
    name.retain(|c| c.is_ascii_alphanumeric());
    name
}
