//! Keeps credentials out of everything that is stored or shown.
//!
//! A secret is recognised in two ways: by its name in a header or a query, and by its value ([`Secrets`])
//! wherever a server echoes it.

mod names;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use http::header::{COOKIE, HeaderMap, HeaderName};
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use url::Url;
use url::form_urlencoded::byte_serialize;

pub use self::names::SecretNames;
use super::header;

const REDACTED: &str = "REDACTED";
/// Shorter values are not masked by value, since they occur all over ordinary text.
const MIN_SECRET_BYTES: usize = 4;
/// A shorter cookie is taken to be a preference, and not a session.
const MIN_SECRET_COOKIE_BYTES: usize = 12;
/// A word or a number shorter than this is likely to occur in a path by chance.
const MIN_DISTINCTIVE_CHARS: usize = 12;

/// Query names that hold data as often as they hold a credential.
const AMBIGUOUS_NAMES: &[&str] = &["key", "session", "sid"];

/// The `name=value` pairs of a query, still percent-encoded.
fn query_pairs(url: &Url) -> impl Iterator<Item = &str> {
    url.query().into_iter().flat_map(|query| query.split('&'))
}

/// Whether a value in the URL has been masked, so that it can no longer be fetched.
pub fn is_masked(url: &Url) -> bool {
    url.query_pairs().any(|(_, value)| value == REDACTED)
}

impl SecretNames {
    /// The name and raw value of a query pair, if it holds a secret.
    fn secret_pair<'a>(&self, pair: &'a str) -> Option<(&'a str, &'a str)> {
        pair.split_once('=').filter(|(name, value)| {
            !value.is_empty() && self.contains(&percent_decode_str(name).decode_utf8_lossy())
        })
    }

    /// A URL with no user info, and with the secret values in its query and its fragment masked.
    pub fn url_without_secrets<'a>(&self, url: &'a Url) -> Cow<'a, str> {
        let has_user_info = !url.username().is_empty() || url.password().is_some();
        let fragment = url.fragment().map(|fragment| self.mask_by_name(fragment));
        let is_plain = !has_user_info && fragment.as_deref() == url.fragment();
        if is_plain && !query_pairs(url).any(|pair| self.secret_pair(pair).is_some()) {
            return Cow::Borrowed(url.as_str());
        }
        let mask = |pair| {
            self.secret_pair(pair).map_or(Cow::from(pair), |(name, _)| format!("{name}={REDACTED}").into())
        };
        let masked: Vec<_> = query_pairs(url).map(mask).collect();
        let question = if url.query().is_some() { "?" } else { "" };
        let fragment = fragment.map(|fragment| format!("#{fragment}")).unwrap_or_default();
        format!(
            "{}{}{question}{}{fragment}",
            url.origin().ascii_serialization(),
            url.path(),
            masked.join("&")
        )
        .into()
    }

    /// Masks what looks like a credential in free text: user info, `Bearer …`, and `name=value` or
    /// `"name": "value"` with a secret's name.
    pub fn mask_by_name(&self, text: &str) -> String {
        static USER_INFO: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(://)[^/\s@]+@|((?i:bearer|basic) )[A-Za-z0-9._~+/=-]{12,}"));
        static PAIR: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"([A-Za-z0-9_-]+)(?:=([^&\s"'<>;?]+)|"\s*:\s*"((?:[^"\\]|\\.)+))"#));

        let text = USER_INFO.replace_all(text, |found: &Captures<'_>| match found.get(2) {
            Some(scheme) => format!("{}{REDACTED}", scheme.as_str()),
            None => "://".to_owned(),
        });
        let masked = PAIR.replace_all(&text, |found: &Captures<'_>| {
            let (whole, [name, value]) = found.extract();
            let prefix = whole.strip_suffix(value).unwrap_or_default();
            // A value can be a URL with a query of its own.
            let value = if self.contains(name) {
                REDACTED.to_owned()
            } else if prefix.ends_with('"') {
                self.mask_by_name(value)
            } else {
                value.to_owned()
            };
            format!("{prefix}{value}")
        });
        masked.into_owned()
    }

    /// Masks text that failed to parse as a URL. Its password could end anywhere, so everything up to the
    /// last `@` is masked.
    pub fn mask_malformed(&self, text: &str) -> String {
        let text = self.mask_by_name(text);
        let Some((before, after)) = text.rsplit_once('@') else { return text };
        let scheme = before.find("://").map(|end| &before[..end + "://".len()]);
        format!("{}{REDACTED}@{after}", scheme.filter(|scheme| !scheme.contains('@')).unwrap_or_default())
    }
}

/// [`SecretNames::mask_by_name`], for text that belongs to no job.
pub fn mask_by_name(text: &str) -> String {
    SecretNames::default().mask_by_name(text)
}

/// [`SecretNames::mask_malformed`], for text that belongs to no job.
pub fn mask_malformed(text: &str) -> String {
    SecretNames::default().mask_malformed(text)
}

/// Whether a value is a short word or number.
fn is_ordinary(value: &str) -> bool {
    value.chars().count() < MIN_DISTINCTIVE_CHARS
        && (value.chars().all(|c| c.is_alphabetic() || "-_ +".contains(c))
            || value.chars().all(|c| c.is_ascii_digit()))
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are constants, and the tests compile each")
}

/// The secrets that a server could echo.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    names: SecretNames,
    /// The longest come first, so that none is masked only in part.
    values: Vec<Secret>,
}

/// One spelling of a secret value: plain, percent-encoded or escaped for JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Secret {
    text: String,
    /// Whether it is too unusual to occur by chance, even in a host name or a path.
    is_distinctive: bool,
}

impl Secrets {
    pub fn new<'a>(names: &SecretNames, values: impl Iterator<Item = &'a str>) -> Secrets {
        let mut secrets = Secrets { names: names.clone(), values: Vec::new() };
        values.for_each(|value| secrets.add(value));
        secrets
    }

    pub fn add(&mut self, value: &str) {
        self.add_forms(value, true);
    }

    fn add_forms(&mut self, value: &str, is_surely_secret: bool) {
        // A server may echo `Bearer abc` as just `abc`.
        for value in [Some(value), value.split_whitespace().last()].into_iter().flatten() {
            let is_ordinary = is_ordinary(value);
            if is_ordinary && !is_surely_secret {
                continue;
            }
            let forms =
                [value.to_owned(), byte_serialize(value.as_bytes()).collect(), value.replace('/', "\\/")];
            for text in forms.into_iter().filter(|form| form.len() >= MIN_SECRET_BYTES) {
                let secret = Secret { text, is_distinctive: is_surely_secret && !is_ordinary };
                if !self.values.contains(&secret) {
                    self.values.push(secret);
                }
            }
        }
        self.values.sort_by_key(|secret| Reverse(secret.text.len()));
    }

    /// Adds the credentials that a request carries.
    pub fn add_sent(&mut self, url: &Url, headers: &HeaderMap) {
        let names = self.names.clone();
        let query = query_pairs(url).filter_map(|pair| names.secret_pair(pair));
        for (name, raw) in query.chain([("", url.password().unwrap_or(url.username()))]) {
            let is_surely_secret =
                !AMBIGUOUS_NAMES.iter().any(|ambiguous| ambiguous.eq_ignore_ascii_case(name));
            self.add_forms(raw, is_surely_secret);
            self.add_forms(&percent_decode_str(raw).decode_utf8_lossy(), is_surely_secret);
        }
        for (name, value) in headers.iter().filter(|(name, _)| names.contains(name.as_str())) {
            let value = header::text(value.as_bytes());
            if name == COOKIE {
                let values = value.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1));
                for value in values.filter(|value| value.len() >= MIN_SECRET_COOKIE_BYTES) {
                    self.add(value);
                }
            } else {
                self.add(&value);
            }
        }
    }

    /// Masks the known values.
    pub fn mask(&self, text: &str) -> String {
        mask_each(self.values.iter(), text)
    }

    /// Masks only distinctive values, for text such as a path that a chance match would break.
    pub fn mask_sparingly(&self, text: &str) -> String {
        mask_each(self.values.iter().filter(|secret| secret.is_distinctive), text)
    }

    /// The URL as it may be stored or shown.
    pub fn mask_url(&self, url: &Url) -> String {
        self.mask_link(&self.names.url_without_secrets(url))
    }

    fn mask_link(&self, link: &str) -> String {
        let (path, query) = link.split_at(link.find('?').unwrap_or(link.len()));
        self.mask_sparingly(path) + &self.mask(query)
    }

    /// Masks everything that could be private in a server's message, including email addresses.
    pub fn mask_message(&self, text: &str) -> String {
        static EMAIL: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}"));
        EMAIL.replace_all(&self.names.mask_by_name(&self.mask(text)), REDACTED).into_owned()
    }

    /// The headers that `keep` selects, masked, with the values of a repeated header joined.
    pub fn mask_headers(&self, headers: &HeaderMap, keep: impl Fn(&str) -> bool) -> BTreeMap<String, String> {
        let names = headers.keys().filter(|name| keep(name.as_str()));
        names
            .map(|name| (name.as_str().to_owned(), self.mask_header(name.as_str(), &joined(headers, name))))
            .collect()
    }

    /// All the headers, masked, as a document keeps them. [`header::unescape`] gives a value's bytes.
    pub fn stored_headers(&self, headers: &HeaderMap) -> BTreeMap<String, String> {
        let stored = headers.keys().map(|name| {
            let (bytes, name) = (joined(headers, name), name.as_str());
            (name.to_owned(), header::stored(&self.mask_header(name, &bytes), &bytes))
        });
        stored.collect()
    }

    fn mask_header(&self, name: &str, value: &[u8]) -> String {
        let value = &header::text(value);
        let value = match name {
            _ if self.names.contains(name) => return REDACTED.to_owned(),
            "location" | "content-location" | "link" => self.mask_link(value),
            _ => self.mask(value),
        };
        if value.contains(['?', '@']) { self.names.mask_by_name(&value) } else { value }
    }
}

fn joined<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Cow<'a, [u8]> {
    let values = headers.get_all(name).iter().map(|value| Cow::from(value.as_bytes()));
    values.reduce(|all, value| [&all, &b", "[..], &value].concat().into()).unwrap_or_default()
}

fn mask_each<'a>(secrets: impl Iterator<Item = &'a Secret>, text: &str) -> String {
    secrets.fold(text.to_owned(), |text, secret| text.replace(&secret.text, REDACTED))
}
