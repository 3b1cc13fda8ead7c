//! Keeps credentials out of everything that is stored or shown.
//!
//! A secret is found by its name, in a header or a query, and by its value wherever a server
//! echoes it.

mod names;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use http::header::{COOKIE, HeaderMap};
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use url::Url;
use url::form_urlencoded::byte_serialize;

pub use self::names::{add_secret_names, is_credential, is_secret_name};

const REDACTED: &str = "REDACTED";
/// Replacing shorter values everywhere would shred ordinary text.
const SHORTEST_SECRET: usize = 4;
/// Cookies are mostly preferences, and only a long one can be a session.
const SHORTEST_SECRET_COOKIE: usize = 12;
/// A word or a number shorter than this is likely to occur in a path by chance.
const SHORTEST_DISTINCTIVE: usize = 12;

/// Query names that hold data as often as they hold a credential.
const AMBIGUOUS_NAMES: &[&str] = &["key", "session", "sid"];

/// The name and raw value of each secret in a URL's query.
fn secret_pair(pair: &str) -> Option<(&str, &str)> {
    pair.split_once('=').filter(|(name, value)| {
        !value.is_empty() && is_secret_name(&percent_decode_str(name).decode_utf8_lossy())
    })
}

/// Whether a URL has lost a value to masking, and so leads nowhere.
pub fn is_masked(url: &Url) -> bool {
    url.query_pairs().any(|(_, value)| value == REDACTED)
}

/// A URL with no user info, and with its secret query values masked.
pub fn url_without_secrets(url: &Url) -> Cow<'_, str> {
    let pairs = || url.query().into_iter().flat_map(|query| query.split('&'));
    if url.username().is_empty()
        && url.password().is_none()
        && !pairs().any(|pair| secret_pair(pair).is_some())
    {
        return Cow::Borrowed(url.as_str());
    }
    let masked: Vec<_> = pairs()
        .map(|pair| {
            secret_pair(pair).map_or(pair.into(), |(name, _)| Cow::from(format!("{name}={REDACTED}")))
        })
        .collect();
    let question = if url.query().is_some() { "?" } else { "" };
    format!("{}{}{question}{}", url.origin().ascii_serialization(), url.path(), masked.join("&")).into()
}

/// Masks what looks like a credential in free text: user info, `Bearer …`, and `name=value` or
/// `"name": "value"` with a secret's name.
pub fn mask_by_name(text: &str) -> String {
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
        let lead = whole.strip_suffix(value).unwrap_or_default();
        // A value can be a URL with a query of its own.
        let value = if is_secret_name(name) {
            REDACTED.to_owned()
        } else if lead.ends_with('"') {
            mask_by_name(value)
        } else {
            value.to_owned()
        };
        format!("{lead}{value}")
    });
    masked.into_owned()
}

/// Masks text that should have been a URL. With no telling where its password ends, all up to the
/// last `@` goes.
pub fn mask_malformed(text: &str) -> String {
    let text = mask_by_name(text);
    let Some((before, after)) = text.rsplit_once('@') else { return text };
    let scheme = before.find("://").map(|end| &before[..end + "://".len()]);
    format!("{}{REDACTED}@{after}", scheme.filter(|scheme| !scheme.contains('@')).unwrap_or_default())
}

/// Whether a value is a short word or number.
fn is_ordinary(value: &str) -> bool {
    value.chars().count() < SHORTEST_DISTINCTIVE
        && (value.chars().all(|c| c.is_alphabetic() || "-_ +".contains(c))
            || value.chars().all(|c| c.is_ascii_digit()))
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are constants, and the tests compile each")
}

/// The secret values that one request could see echoed.
#[derive(Clone, Debug, Default)]
pub struct Secrets(Vec<Secret>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Secret {
    text: String,
    /// Whether it is surely an echo wherever it occurs, even in a host name or a path.
    is_distinctive: bool,
}

impl Secrets {
    pub fn add(&mut self, value: &str) {
        self.add_forms(value, true);
    }

    fn add_forms(&mut self, value: &str, is_surely_secret: bool) {
        // `Bearer abc` comes back as `abc` too.
        for value in [Some(value), value.split_whitespace().last()].into_iter().flatten() {
            let is_ordinary = is_ordinary(value);
            if is_ordinary && !is_surely_secret {
                continue;
            }
            let forms =
                [value.to_owned(), byte_serialize(value.as_bytes()).collect(), value.replace('/', "\\/")];
            for text in forms.into_iter().filter(|form| form.len() >= SHORTEST_SECRET) {
                let secret = Secret { text, is_distinctive: is_surely_secret && !is_ordinary };
                if !self.0.contains(&secret) {
                    self.0.push(secret);
                }
            }
        }
        self.0.sort_by_key(|secret| Reverse(secret.text.len()));
    }

    /// Adds the credentials that a request carries.
    pub fn add_sent(&mut self, url: &Url, headers: &HeaderMap) {
        let query = url.query().into_iter().flat_map(|query| query.split('&')).filter_map(secret_pair);
        for (name, raw) in query.chain([("", url.password().unwrap_or(url.username()))]) {
            let is_surely_secret =
                !AMBIGUOUS_NAMES.iter().any(|ambiguous| ambiguous.eq_ignore_ascii_case(name));
            self.add_forms(raw, is_surely_secret);
            self.add_forms(&percent_decode_str(raw).decode_utf8_lossy(), is_surely_secret);
        }
        for (name, value) in headers.iter().filter(|(name, _)| is_secret_name(name.as_str())) {
            let value = String::from_utf8_lossy(value.as_bytes());
            if name == COOKIE {
                let values = value.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1));
                values
                    .filter(|value| value.len() >= SHORTEST_SECRET_COOKIE)
                    .for_each(|value| self.add(value));
            } else {
                self.add(&value);
            }
        }
    }

    /// Masks the known values.
    pub fn mask(&self, text: &str) -> String {
        mask_each(self.0.iter(), text)
    }

    /// Masks text that must go on working, such as a path, sparing what may be there by chance.
    pub fn mask_sparingly(&self, text: &str) -> String {
        mask_each(self.0.iter().filter(|secret| secret.is_distinctive), text)
    }

    pub fn url(&self, url: &Url) -> String {
        self.mask_link(&url_without_secrets(url))
    }

    fn mask_link(&self, link: &str) -> String {
        let (path, query) = link.split_at(link.find('?').unwrap_or(link.len()));
        self.mask_sparingly(path) + &self.mask(query)
    }

    /// Masks all that could be private in a server's own words, email addresses included.
    pub fn words(&self, text: &str) -> String {
        static EMAIL: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}"));
        EMAIL.replace_all(&mask_by_name(&self.mask(text)), REDACTED).into_owned()
    }

    pub fn headers(&self, headers: &HeaderMap, keep: impl Fn(&str) -> bool) -> BTreeMap<String, String> {
        let masked = headers.keys().map(|name| name.as_str()).filter(|name| keep(name)).map(|name| {
            let values: Vec<_> =
                headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
            let value = match name {
                "location" | "content-location" | "link" => self.mask_link(&values.join(", ")),
                _ => self.mask(&values.join(", ")),
            };
            let value = match () {
                () if is_secret_name(name) => REDACTED.to_owned(),
                () if value.contains(['?', '@']) => mask_by_name(&value),
                () => value,
            };
            (name.to_owned(), value)
        });
        masked.collect()
    }
}

fn mask_each<'a>(secrets: impl Iterator<Item = &'a Secret>, text: &str) -> String {
    secrets.fold(text.to_owned(), |text, secret| text.replace(&secret.text, REDACTED))
}
