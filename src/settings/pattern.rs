//! Which URLs a `[[site]]` or a `[[quota]]` speaks of.

use forbear_common::error::Error;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::variables::{Environment, expand, has_reference};

const EXPECTED: &str =
    r#"expected an origin and a path prefix, such as "https://example.com/api/" or "*.example.com""#;

/// An origin and a path prefix. The scheme may be left out, and the host may begin with `*.`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    scheme: Option<String>,
    /// With a leading dot for subdomains.
    host: String,
    port: Option<u16>,
    prefix: String,
    /// The prefix as scopes are named, with references in place of their values.
    shown_prefix: String,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Pattern, String> {
        if has_reference(&text) {
            // It matches nothing until it is expanded.
            return Ok(Pattern { text, ..Pattern::default() });
        }
        let (scheme, rest) =
            text.split_once("://").map_or((None, &*text), |(scheme, rest)| (Some(scheme), rest));
        let (dot, rest) = rest.strip_prefix("*.").map_or(("", rest), |rest| (".", rest));
        let rest = rest.strip_suffix('*').filter(|rest| rest.contains('/')).unwrap_or(rest);
        let parse = |scheme| Url::parse(&format!("{scheme}://{rest}")).ok();
        let url = parse(scheme.unwrap_or("https"))
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .filter(|url| !rest.contains('*') && url.username().is_empty())
            .ok_or(EXPECTED)?;
        let prefix = url[Position::BeforePath..Position::AfterQuery].to_owned();
        Ok(Pattern {
            scheme: scheme.map(|_| url.scheme().to_owned()),
            host: format!("{dot}{}", url.host_str().unwrap_or_default()),
            // A URL drops its own scheme's default port, so a typed 443 shows only under the other.
            port: if scheme.is_some() {
                url.port_or_known_default()
            } else {
                url.port().or_else(|| parse("http")?.port())
            },
            shown_prefix: prefix.clone(),
            prefix,
            text,
        })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.text
    }
}

impl Pattern {
    /// Fills in `${VARIABLE}` for matching. The pattern is still stored and shown as it was written.
    pub(super) fn expand(&mut self, environment: Environment<'_>) -> Result<(), Error> {
        let expanded = expand("match", &self.text, environment)?;
        let mut pattern = Pattern::try_from(expanded.text).map_err(Error::new)?;
        for (name, value) in expanded.variables {
            pattern.shown_prefix = pattern.shown_prefix.replace(&value, &format!("${{{name}}}"));
        }
        *self = Pattern { text: std::mem::take(&mut self.text), ..pattern };
        Ok(())
    }

    pub fn matches(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        self.scheme.as_ref().is_none_or(|scheme| scheme == url.scheme())
            && if self.is_wildcard() { host.ends_with(&self.host) } else { host == self.host }
            && self.port.is_none_or(|port| Some(port) == url.port_or_known_default())
            && url[Position::BeforePath..].starts_with(&self.prefix)
            && (self.prefix == "/" || !climbs(url.path()))
    }

    fn is_wildcard(&self) -> bool {
        self.host.starts_with('.')
    }

    /// The path prefix, unless the pattern takes in whole hosts.
    pub fn endpoint(&self) -> Option<&str> {
        Some(&*self.shown_prefix).filter(|prefix| *prefix != "/")
    }

    /// Greater for a pattern that takes in less.
    pub fn narrowness(&self) -> (usize, bool, usize) {
        (self.prefix.len(), !self.is_wildcard(), self.host.len())
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// Whether a server that decodes a path before it resolves it would leave the path's folder.
fn climbs(path: &str) -> bool {
    percent_encoding::percent_decode_str(path)
        .decode_utf8_lossy()
        .split(['/', '\\', ';'])
        .any(|part| part == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matching() {
        for (pattern, url, expected) in [
            ("https://api.example.com/", "https://API.example.com:443/v1", true),
            ("https://api.example.com", "https://api.example.com.evil.test/", false),
            ("https://api.example.com/", "http://api.example.com/", false),
            ("https://api.example.com/", "https://api.example.com:8443/", false),
            ("https://example.com/v1/", "https://example.com/v1/items?page=2", true),
            ("https://example.com/v1/*", "https://example.com/v1/items", true),
            ("https://example.com/v1/", "https://example.com/v2/", false),
            ("https://example.com/v1/", "https://example.com/v1/..%2fadmin", false),
            ("*.example.com", "http://a.b.example.com:81/", true),
            ("*.example.com", "https://example.com/", false),
            ("*.example.com", "https://notexample.com/", false),
            ("example.com:443", "https://example.com:444/", false),
        ] {
            let parsed = Pattern::try_from(pattern.to_owned()).unwrap();
            assert_eq!(parsed.matches(&url.parse().unwrap()), expected, "{pattern} on {url}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for pattern in ["", "*", "ftp://example.com", "https://a*.example.com/", "example.com/*/items"] {
            assert!(Pattern::try_from(pattern.to_owned()).is_err(), "{pattern}");
        }
    }
}
