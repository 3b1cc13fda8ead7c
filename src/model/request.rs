//! A request as its input row describes it.

use std::collections::BTreeMap;

use forbear_common::digest;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use serde::{Deserialize, Serialize};
use url::Url;

use super::redact::{is_secret_name, url_without_secrets};

/// The header that makes a write safe to repeat.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// Headers that go on to another origin. Any other might be a credential.
pub const CROSS_ORIGIN_HEADERS: [HeaderName; 4] =
    [header::ACCEPT, header::ACCEPT_LANGUAGE, header::CONTENT_TYPE, header::USER_AGENT];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestSpec {
    /// Normalised, with no fragment, and with whatever credentials the row had in it.
    pub url: Url,
    /// `None` for GET.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// By lower-case name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// `None` leaves it to the settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<FetchMode>,
}

/// How a page is obtained.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[cfg_attr(any(test, feature = "cli"), derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(any(test, feature = "cli"), schemars(rename = "Mode"))]
pub enum FetchMode {
    /// As the server sends it
    #[default]
    Fetch,
    /// After its scripts have run in a browser
    Render,
    /// Fetch, and render only if the page seems to need JavaScript
    Auto,
    /// Render, and keep a picture too
    Screenshot,
}

impl RequestSpec {
    pub fn get(url: Url) -> RequestSpec {
        RequestSpec { url, method: None, headers: BTreeMap::new(), body: None, mode: None }
    }

    pub fn method(&self) -> Method {
        self.method.as_ref().and_then(|method| method.parse().ok()).unwrap_or(Method::GET)
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.method(), Method::GET | Method::HEAD | Method::OPTIONS)
    }

    pub fn header_map(&self) -> HeaderMap {
        let parse =
            |(name, value)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?));
        self.headers.iter().filter_map(parse).collect()
    }

    /// What an item's id derives from. A rotated token leaves it as it is.
    pub fn identity(&self) -> i64 {
        digest::key([
            self.method().as_str(),
            &url_without_secrets(&self.url),
            self.body.as_deref().unwrap_or_default(),
        ])
    }

    /// The value by which the server knows the sender, if the row has one.
    pub fn credential(&self) -> Option<&str> {
        let header =
            self.headers.iter().find(|(name, _)| is_secret_name(name)).map(|(_, value)| value.as_str());
        header.or(self.url.password()).or_else(|| self.url.query()?.split('&').find_map(key_in))
    }

    /// Whether `other` is this request with a rotated credential.
    pub fn differs_only_in_credentials(&self, other: &RequestSpec) -> bool {
        let anonymous = |spec: &RequestSpec| {
            let mut spec = spec.clone();
            let query = spec.url.query().unwrap_or_default().split('&').filter(|pair| key_in(pair).is_none());
            spec.url.set_query(Some(&query.collect::<Vec<_>>().join("&")));
            let _ = spec.url.set_password(None);
            spec.headers.retain(|name, _| !is_secret_name(name));
            spec
        };
        anonymous(self) == anonymous(other)
    }
}

/// The value of a query pair that surely names an account. A `key` or a `token` may well be data.
fn key_in(pair: &str) -> Option<&str> {
    let (name, value) = pair.split_once('=')?;
    ["api_key", "apikey", "access_token"].iter().any(|key| key.eq_ignore_ascii_case(name)).then_some(value)
}

/// Parses a URL that forbear can fetch, relative to `base` if there is one.
pub fn parse_url(text: &str, base: Option<&Url>) -> Result<Url, String> {
    let mut url = Url::options().base_url(base).parse(text).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => "it does not begin with http:// or https://".to_owned(),
        error => error.to_string(),
    })?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("only http and https can be fetched".to_owned());
    }
    url.set_fragment(None);
    // The HTTP library is stricter than browsers, about length above all.
    http::Uri::try_from(url.as_str()).map_err(|error| error.to_string())?;
    Ok(url)
}
