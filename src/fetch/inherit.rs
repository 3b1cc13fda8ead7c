//! Which credentials a request that forbear has found takes from the one that led to it.

use http::HeaderName;

use crate::model::request::{CROSS_ORIGIN_HEADERS, RequestSpec};
use crate::settings::Settings;

/// A shorter value may equal a secret by chance.
const SHORTEST_TOKEN: usize = 8;

/// Makes `found` carry `parent`'s credentials if it is for the same origin, and none otherwise.
pub fn credentials(found: &mut RequestSpec, parent: &RequestSpec, settings: &Settings) {
    if found.url.origin() != parent.url.origin() {
        found.headers.retain(|name, _| {
            CROSS_ORIGIN_HEADERS.iter().map(HeaderName::as_str).any(|harmless| harmless == name)
        });
    } else if found.url.username().is_empty() {
        // Neither can fail on a URL that has a host.
        let _ = found.url.set_username(parent.url.username());
        let _ = found.url.set_password(parent.url.password());
    }
    // A server may echo what settings add when sending. It is added again, and must not be stored.
    let added = settings.additions(&parent.url, &parent.url).query;
    let is_secret =
        |value: &str| settings.secrets().any(|secret| secret.split_whitespace().last() == Some(value));
    let is_echo = |pair: &&str| {
        url::form_urlencoded::parse(pair.as_bytes()).any(|(name, value)| {
            (value.len() >= SHORTEST_TOKEN && is_secret(&value))
                || added.iter().any(|added| added.0 == name && added.1 == value)
        })
    };
    if let Some(query) = found.url.query().filter(|query| query.split('&').any(|pair| is_echo(&pair))) {
        let kept = query.split('&').filter(|pair| !is_echo(pair)).collect::<Vec<_>>().join("&");
        found.url.set_query(Some(&*kept).filter(|kept| !kept.is_empty()));
    }
}
