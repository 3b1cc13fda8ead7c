//! Decides which credentials a discovered request inherits from the request that led to it.

use url::Url;

use crate::model::request::{CROSS_ORIGIN_HEADERS, RequestSpec};
use crate::settings::Settings;

/// A shorter value may equal a secret by chance.
const MIN_SECRET_BYTES: usize = 8;

/// Makes `found` carry `parent`'s credentials if it is for the same origin, and none otherwise.
pub fn credentials(found: &mut RequestSpec, parent: &RequestSpec, settings: &Settings) {
    if found.url.origin() != parent.url.origin() {
        found.headers.retain(|name, _| CROSS_ORIGIN_HEADERS.iter().any(|harmless| harmless.as_str() == name));
    } else {
        user_info(&mut found.url, &parent.url);
    }
    // A link may echo the query parameters that the settings add to each request. They are removed, because
    // they must not be stored, and are added again when the request is sent.
    let added = settings.additions(&parent.url, &parent.url).query;
    let is_secret =
        |value: &str| settings.secrets().any(|secret| secret.split_whitespace().last() == Some(value));
    let is_echo = |pair: &&str| {
        url::form_urlencoded::parse(pair.as_bytes()).any(|(name, value)| {
            (value.len() >= MIN_SECRET_BYTES && is_secret(&value))
                || added.iter().any(|added| added.0 == name && added.1 == value)
        })
    };
    if let Some(query) = found.url.query().filter(|query| query.split('&').any(|pair| is_echo(&pair))) {
        let kept = query.split('&').filter(|pair| !is_echo(pair)).collect::<Vec<_>>().join("&");
        found.url.set_query(Some(&*kept).filter(|kept| !kept.is_empty()));
    }
}

/// Gives `url` the user name and password of `parent`, unless it has its own.
pub(super) fn user_info(url: &mut Url, parent: &Url) {
    if url.username().is_empty() {
        // Neither call can fail on a URL that has a host.
        let _ = url.set_username(parent.username());
        let _ = url.set_password(parent.password());
    }
}
