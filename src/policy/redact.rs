//! Keeps credentials out of everything that is stored or shown.
//!
//! A secret is found by its name, in a header or a query, and by its value wherever a server
//! echoes it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use http::header::{COOKIE, HeaderMap};
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use url::Url;
use url::form_urlencoded::byte_serialize;

const REDACTED: &str = "REDACTED";
/// Replacing shorter values everywhere would shred ordinary text.
const SHORTEST_SECRET: usize = 4;
/// Cookies are mostly preferences, and only a long one can be a session.
const SHORTEST_SECRET_COOKIE: usize = 12;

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
/// A token that names a page is no secret.
const CURSOR_WORDS: &[&str] = &["continuation", "cursor", "next", "page", "pagination", "skip", "sync"];

/// Whether a header or a query parameter of this name holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    let name: String =
        name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    let is_cursor = name.ends_with("token") && CURSOR_WORDS.iter().any(|word| name.contains(word));
    !is_cursor
        && (SECRET_NAMES.contains(&&*name) || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending)))
}

/// The name and raw value of each secret in a URL's query.
fn secret_pair(pair: &str) -> Option<(&str, &str)> {
    pair.split_once('=').filter(|(name, value)| {
        !value.is_empty() && is_secret_name(&percent_decode_str(name).decode_utf8_lossy())
    })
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

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are constants, and the tests compile each")
}

/// The secret values that one request could see echoed.
#[derive(Clone, Debug, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, value: &str) {
        // `Bearer abc` comes back as `abc` too.
        for value in [Some(value), value.split_whitespace().last()].into_iter().flatten() {
            let forms =
                [value.to_owned(), byte_serialize(value.as_bytes()).collect(), value.replace('/', "\\/")];
            for form in forms.into_iter().filter(|form| form.len() >= SHORTEST_SECRET) {
                if !self.0.contains(&form) {
                    self.0.push(form);
                }
            }
        }
        self.0.sort_by_key(|secret| Reverse(secret.len()));
    }

    /// Adds the credentials that a request carries.
    pub fn add_sent(&mut self, url: &Url, headers: &HeaderMap) {
        let query = url.query().into_iter().flat_map(|query| query.split('&')).filter_map(secret_pair);
        for raw in query.map(|(_, value)| value).chain(url.password().or(Some(url.username()))) {
            self.add(raw);
            self.add(&percent_decode_str(raw).decode_utf8_lossy());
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
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
    }

    pub fn url(&self, url: &Url) -> String {
        self.mask(&url_without_secrets(url))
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
            let value = self.mask(&values.join(", "));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        for name in
            ["Authorization", "X-Api-Key", "api_key", "access_token", "Set-Cookie", "X-Amz-Signature", "key"]
        {
            assert!(is_secret_name(name), "{name}");
        }
        for name in
            ["pageToken", "next_token", "cursor", "x-ratelimit-remaining-tokens", "Idempotency-Key", "monkey"]
        {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn urls() {
        let masked = |url: &str| url_without_secrets(&url.parse().unwrap()).into_owned();
        assert_eq!(
            masked("https://ann:pw@example.com/a?q=1&api_key=abc"),
            "https://example.com/a?q=1&api_key=REDACTED"
        );
        assert_eq!(masked("https://ann@example.com/a"), "https://example.com/a");
        assert_eq!(
            masked("https://example.com/a?q=a%20b&page_token=x"),
            "https://example.com/a?q=a%20b&page_token=x"
        );
    }

    #[test]
    fn echoes() {
        let mut secrets = Secrets::default();
        let headers =
            HeaderMap::from_iter([(http::header::AUTHORIZATION, "Bearer s3/cr+et".parse().unwrap())]);
        secrets.add_sent(&"https://example.com/?key=k%2Fey1".parse().unwrap(), &headers);
        let echo = r#"{"bad": "s3\/cr+et", "q": "s3%2Fcr%2Bet k/ey1", "to": "ann@example.com", "password": "a \" b", "at": "/x?sig=1&n=2"}"#;
        assert_eq!(
            secrets.words(echo),
            r#"{"bad": "REDACTED", "q": "REDACTED REDACTED", "to": "REDACTED", "password": "REDACTED", "at": "/x?sig=REDACTED&n=2"}"#
        );
    }

    #[test]
    fn response_headers() {
        let pairs =
            [("set-cookie", "s=1"), ("location", "https://u:p@example.com/?token=abc&a=1"), ("etag", "x")];
        let headers =
            HeaderMap::from_iter(pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())));
        let masked: Vec<_> = Secrets::default().headers(&headers, |_| true).into_values().collect();
        assert_eq!(masked, ["x", "https://example.com/?token=REDACTED&a=1", "REDACTED"]);
    }
}
