//! Derives what follows a page of an API, from the page, its request, the chain so far and the site's
//! [`Pagination`].
//!
//! There are two questions. `more` answers whether more follows: yes, no or unknown. `search` finds the leads,
//! which are the ways to ask for it. Both read a `page`, and `sequel` puts their answers together.

mod conventions;
#[cfg(test)]
mod dialects;
mod envelope;
mod lead;
mod link_header;
mod more;
mod numbers;
mod objects;
mod outside;
mod page;
mod parameter;
mod search;
mod sent;
mod sequel;
mod single;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::LazyLock;

use forbear_common::digest;
use forbear_content::{BodySource, JsonDocument};
use forbear_core::Reason;
use regex::bytes::Regex;
use url::Url;

pub use self::objects::objects;
use self::page::Page;
pub use self::single::{Expected, objects_or_itself};
use crate::model::PageShape;
use crate::model::request::{IDEMPOTENCY_KEY, RequestSpec};
use crate::settings::Pagination;

/// Headers that describe one request, and would be wrong on another.
const SINGLE_USE_HEADERS: &[&str] = &["content-length", "if-modified-since", "if-none-match"];

/// The most of a body that is read to look for signs in XML, or in JSON that is not being paginated.
const MAX_SCANNED_BYTES: u64 = 4 * 1024 * 1024;
/// Signs stand before or after the list, so a glance at this much of each end rules out most JSON.
const GLANCE_BYTES: usize = 2048;

/// An accepted response, the request that it answers, and its place in its chain.
pub struct ApiPage<'a> {
    pub request: &'a RequestSpec,
    pub final_url: &'a Url,
    pub headers: &'a BTreeMap<String, String>,
    /// All `Link` headers, joined by commas, and not masked as those in `headers` are.
    pub link_header: Option<&'a str>,
    pub pages_before: u32,
    pub before: Option<PageShape>,
    /// Gives a next request the credentials that it inherits, and no others.
    pub inherit: &'a dyn Fn(&mut RequestSpec),
}

/// What comes after a page that is kept.
#[derive(Debug, PartialEq)]
pub enum Sequel {
    Next(RequestSpec),
    End {
        warning: Option<String>,
    },
    /// More exists, and the chain stops. `request` is what a retry would send.
    Missing {
        reason: Reason,
        why: String,
        request: RequestSpec,
    },
}

/// Why a response is no page of its chain.
pub type Rejection = (Reason, String);

impl ApiPage<'_> {
    /// What follows this page, and this page's shape.
    pub fn next(
        &self,
        source: &BodySource<'_>,
        paging: &Pagination,
    ) -> io::Result<Result<(Sequel, PageShape), Rejection>> {
        let is_json = paging.needs_json() || forbear_content::is_json(source)?;
        let json = match is_json.then(|| JsonDocument::read(source)).transpose()? {
            Some(Err(_)) if !paging.needs_json() && self.has_next_in_header() => None,
            json => json,
        };
        let html_link = if is_json { None } else { forbear_content::next_link(source)?.map(String::from) };
        let is_xml = !is_json
            && source.content_type.is_some_and(|label| label.contains("xml") && !label.contains("html"));
        let xml = if is_xml { start_of(source)? } else { Vec::new() };
        let xml = String::from_utf8_lossy(&xml);
        let html_link = html_link.or_else(|| outside::next_in_feed(&xml));
        let decide = || {
            let no_json = if source.len == 0 { "{}" } else { "null" };
            let json = json.unwrap_or_else(|| JsonDocument::parse(no_json)).map_err(invalid_shape)?;
            let outside = outside::as_json(self.headers, &xml).map_err(invalid_shape)?;
            let page = Page::of(self, paging, &json, &outside).map_err(invalid_shape)?;
            let (mut sequel, shape) = sequel::of(&Page { html_link, ..page })?;
            if let Sequel::Next(request) | Sequel::Missing { request, .. } = &mut sequel {
                renew_headers(request);
            }
            Ok((sequel, shape))
        };
        Ok(decide())
    }

    /// Whether a JSON response that is not being paginated plainly says that more follows.
    pub fn says_more(&self, source: &BodySource<'_>) -> io::Result<bool> {
        static SIGN: LazyLock<Regex> = LazyLock::new(|| {
            let names = "next[a-z_-]*|more|pages|last_?page|cursor|after|continue|offset|start_?at|truncated|TransferLimit";
            Regex::new(&format!(r#"(?i-u)(?:{names})"\s*:\s*[^nf\s]"#)).expect("a constant pattern")
        });
        let is_labelled = source.content_type.is_some_and(|label| label.contains("json"));
        if !is_labelled || source.len > MAX_SCANNED_BYTES {
            return Ok(false);
        }
        if !self.has_next_in_header() {
            let body = start_of(source)?;
            let glance = body.len().min(GLANCE_BYTES);
            if !SIGN.is_match(&body[..glance])
                && !SIGN.is_match(&body[(body.len() - glance).max(glance / 2)..])
            {
                return Ok(false);
            }
        }
        let (Ok(json), Ok(outside)) = (JsonDocument::read(source)?, outside::as_json(self.headers, ""))
        else {
            return Ok(false);
        };
        let paging = Pagination::default();
        Ok(Page::of(self, &paging, &json, &outside).is_ok_and(|page| sequel::says_more(&page)))
    }

    fn has_next_in_header(&self) -> bool {
        self.link_header.and_then(|header| link_header::find(header, "next")).is_some()
    }
}

fn start_of(source: &BodySource<'_>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(source.len.min(MAX_SCANNED_BYTES) as usize);
    (source.open)().take(MAX_SCANNED_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn invalid_shape(why: impl Into<String>) -> Rejection {
    (Reason::InvalidShape, why.into())
}

/// Drops or renews the headers that were only right for the page before.
fn renew_headers(request: &mut RequestSpec) {
    request.headers.retain(|name, _| !SINGLE_USE_HEADERS.contains(&name.as_str()));
    // Under the same key, the server would replay the page before.
    if let Some(key) = request.headers.get_mut(IDEMPOTENCY_KEY) {
        let parts = [key.as_str(), request.url.as_str(), request.body.as_deref().unwrap_or_default()];
        *key = format!("{:016x}", digest::key(parts));
    }
}
