//! A server that the proxy forwards to, and how a path at the proxy becomes a URL there.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use forbear_common::error::{Result, bail};
use http::Uri;
use percent_encoding::percent_decode;
use url::{Position, Url};

use super::body::PartlyRead;
use super::metrics::UpstreamFigures;
use crate::fetch::http::relay::Relay;
use crate::model::request::parse_url;
use crate::settings::Settings;

const MAX_NAME_CHARS: usize = 64;
/// Each server in a chain may decode a path again. No honest path is encoded more often than this.
const MAX_DECODINGS: usize = 8;

type PoolKey = [Option<Arc<str>>; 3];

pub struct Upstream {
    name: String,
    /// Its path ends with a slash.
    base: Url,
    /// The path at the proxy that stands for the base, with no slash at its end.
    prefix: String,
    /// One for each combination of a proxy and certificates that the settings give any of its paths.
    relays: Mutex<Vec<(PoolKey, Arc<Relay<PartlyRead>>)>>,
    pub(super) figures: UpstreamFigures,
}

impl Upstream {
    /// An upstream that has the path `/NAME` at the proxy.
    pub fn under_name(name: &str, address: &str) -> Result<Upstream> {
        Ok(Upstream { prefix: format!("/{name}"), ..Upstream::at_own_path(name, address)? })
    }

    /// An upstream whose paths are the same at the proxy, so that it needs a port to itself.
    pub fn at_own_path(name: &str, address: &str) -> Result<Upstream> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if !is_plain || !(1..=MAX_NAME_CHARS).contains(&name.len()) {
            bail!(
                "write an upstream as NAME=URL, with up to {MAX_NAME_CHARS} letters, digits, - or _ in the name"
            );
        }
        let mut base = match parse_url(address, None) {
            Err(why) => bail!("the address of {name} is not a URL: {why}"),
            Ok(url) if url.query().is_some() || !url.username().is_empty() || url.password().is_some() => {
                bail!(
                    "the address of {name} may have no user and no query; give those with -H, or in a [[site]]"
                )
            }
            Ok(url) => url,
        };
        let prefix = base.path().trim_end_matches('/').to_owned();
        base.set_path(&format!("{prefix}/"));
        Ok(Upstream {
            name: name.to_owned(),
            base,
            prefix,
            relays: Mutex::default(),
            figures: UpstreamFigures::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn base(&self) -> &Url {
        &self.base
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub(super) fn origin(&self) -> &str {
        &self.base[..Position::BeforePath]
    }

    fn base_path(&self) -> &str {
        self.base.path().trim_end_matches('/')
    }

    /// The URL that a path and query at the proxy stand for, if they are this upstream's.
    pub(super) fn remote(&self, target: &str) -> Option<String> {
        Some([self.origin(), self.base_path(), under(&self.prefix, target)?].concat())
    }

    /// The path and query at the proxy for those at the upstream, if they are under its base.
    pub(super) fn local(&self, target: &str) -> Option<String> {
        Some([&self.prefix, under(self.base_path(), target)?].concat())
    }

    pub(super) fn relay(&self, url: &Url, settings: &Settings) -> Result<Arc<Relay<PartlyRead>>> {
        let connection = settings.connection(url);
        let mut relays = self.relays.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, relay)) = relays.iter().find(|(key, _)| *key == connection.pool_key) {
            return Ok(relay.clone());
        }
        let relay = Arc::new(Relay::new(url, &connection)?);
        relays.push((connection.pool_key, relay.clone()));
        Ok(relay)
    }
}

/// What follows `path` in a target. It begins with a delimiter, so appending it changes no host or segment.
fn under<'a>(path: &str, target: &'a str) -> Option<&'a str> {
    target.strip_prefix(path).filter(|rest| rest.is_empty() || rest.starts_with(['/', '?', '#']))
}

/// Whether any server could read a segment of the path as `..`, and so leave the base.
pub fn has_parent_segment(uri: &Uri) -> bool {
    let mut path = Cow::from(uri.path().as_bytes());
    for _ in 0..MAX_DECODINGS {
        match percent_decode(&path).into() {
            Cow::Owned(decoded) => path = Cow::Owned(decoded),
            Cow::Borrowed(path) => {
                return path
                    .split(|byte| b"/\\;?#\0".contains(byte))
                    .any(|segment| segment.trim_ascii() == b"..");
            }
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_segments_select_an_upstream_and_none_changes_its_origin() {
        let upstream = Upstream::under_name("api", "https://a.test/").unwrap();
        for (target, url) in [
            ("/api", Some("https://a.test")),
            ("/api?page=2", Some("https://a.test?page=2")),
            ("/api//b.test/x", Some("https://a.test//b.test/x")),
            ("/api/@b.test", Some("https://a.test/@b.test")),
            ("/api@b.test/", None),
            ("/api.b.test/", None),
            ("/api:81/", None),
            ("/api\\@b.test/", None),
            ("//api/", None),
            ("*", None),
        ] {
            assert_eq!(upstream.remote(target).as_deref(), url, "{target}");
        }
    }

    #[test]
    fn a_parent_segment_is_found_in_any_spelling() {
        let found = |path: &str| has_parent_segment(&path.parse().unwrap());
        for path in [
            "/a/..",
            "/a/../b",
            "/%2e%2E/b",
            "/.%2e",
            "/a%2f..%2fb",
            "/a\\..\\b",
            "/..;x/b",
            "/%252e%252e/",
            "/..%20/",
            "/..%00",
            "/..%3f",
        ] {
            assert!(found(path), "{path}");
        }
        for path in ["/a%2Fb", "/main...topic", "/a..b/.c/./", "/100%", "/a?file=../b"] {
            assert!(!found(path), "{path}");
        }
    }
}
