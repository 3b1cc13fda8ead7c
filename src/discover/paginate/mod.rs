//! Derives the request for an API's next page, from a page and its site's [`Pagination`].

mod conventions;
mod link_header;
mod objects;
mod parameter;
#[cfg(test)]
mod tests;

use std::io;

use forbear_common::digest;
use forbear_content::{BodySource, JsonDocument, JsonNode, JsonPath};
use url::Url;

pub use self::objects::objects;
use self::parameter::PageParameter;
use crate::model::PageShape;
use crate::model::request::{IDEMPOTENCY_KEY, RequestSpec, parse_url};
use crate::settings::{Pagination, PaginationScheme};

/// Headers that describe one request, and would be wrong on another.
const SINGLE_USE_HEADERS: &[&str] = &["content-length", "if-modified-since", "if-none-match"];

/// An accepted response, and the request that it answers.
pub struct ApiPage<'a, 'body> {
    pub request: &'a RequestSpec,
    pub final_url: &'a Url,
    /// All `Link` headers, joined by commas.
    pub link_header: Option<&'a str>,
    pub source: &'a BodySource<'body>,
}

/// The next request, or `None` at the end of the chain. A page that does not show whether another
/// follows is an error, so that a chain that was cut short never looks complete.
pub type NextRequest = Result<Option<RequestSpec>, String>;

impl ApiPage<'_, '_> {
    /// The request that follows this page, and this page's shape.
    pub fn next(&self, paging: &Pagination) -> io::Result<(NextRequest, PageShape)> {
        let is_json = paging.needs_json() || forbear_content::is_json(self.source)?;
        let json = is_json.then(|| JsonDocument::read(self.source)).transpose()?;
        let shape = match &json {
            Some(Ok(json)) => shape_of(json, paging),
            _ => PageShape { keys: if self.source.len == 0 { u64::MAX } else { 0 }, objects: None },
        };
        let next = match json {
            Some(Ok(json)) => self.next_from_json(&json, paging),
            _ if !paging.needs_json() && self.header_link().is_some() => self.follow(self.header_link()),
            Some(Err(why)) => Err(why),
            None => self.follow(forbear_content::next_link(self.source)?.map(String::from)),
        };
        Ok((next.map(|next| next.map(with_own_headers)), shape))
    }

    fn next_from_json(&self, json: &JsonDocument, paging: &Pagination) -> NextRequest {
        let count = count_objects(json, paging)?;
        let has_more = has_more(json, paging)?;
        let until_matches = paging.until.as_ref().map(|until| json.select(until)).transpose()?;
        if has_more == Some(false) || until_matches.iter().flatten().any(|found| !found.is_blank()) {
            return Ok(None);
        }
        // Some APIs filter after they page, so an empty page ends the chain only if it promises no more.
        let is_exhausted = count == Some(0) && has_more.is_none();
        let next = if is_exhausted { None } else { self.next_by_scheme(json, paging, count)? };
        if next.is_some() {
            Ok(next)
        } else if has_more == Some(true) {
            Err("the page says that there is more, but not how to ask for it; see `paginate`".to_owned())
        } else if conventions::reports_error(json.root()) {
            Err("the page reports an error, and names no next page".to_owned())
        } else {
            Ok(None)
        }
    }

    fn next_by_scheme(&self, json: &JsonDocument, paging: &Pagination, count: Option<usize>) -> NextRequest {
        let parameter = |name| PageParameter::of(self.request, name, paging.place);
        let advance = |name, first, by: usize| match count {
            Some(0) => Ok(None),
            _ => parameter(name).advanced(paging.start.unwrap_or(first), by as u64).map(Some),
        };
        match paging.scheme() {
            PaginationScheme::Automatic => match self.header_link() {
                Some(url) => self.follow(Some(url)),
                None => self.follow(conventions::next_url(json.root())?),
            },
            PaginationScheme::Next(path) => {
                let url =
                    |found: JsonNode<'_>| found.scalar().ok_or_else(|| format!("`next`, {path}, is no URL"));
                self.follow(last_match(json, path)?.map(url).transpose()?)
            }
            PaginationScheme::Cursor(path, name) => {
                if json.select(path)?.is_empty() && conventions::next_url(json.root()).is_err() {
                    return Err(format!(
                        "`cursor`, {path}, matches nothing, though the page has a cursor by another name"
                    ));
                }
                last_match(json, path)?.map(|cursor| parameter(name).set(cursor)).transpose()
            }
            PaginationScheme::Numbers(name) => advance(name, 1, 1),
            PaginationScheme::Offsets(name) => advance(name, 0, count.unwrap_or(0)),
        }
    }

    fn header_link(&self) -> Option<String> {
        link_header::next(self.link_header?).map(str::to_owned)
    }

    fn follow(&self, target: Option<String>) -> NextRequest {
        let Some(target) = target else { return Ok(None) };
        let url = parse_url(&target, Some(self.final_url))
            .map_err(|why| format!("the next page's URL cannot be used: {why}"))?;
        // After a redirect, or to another origin, a write becomes a GET: its body was meant for one place
        // only.
        let has_moved = *self.final_url != self.request.url || url.origin() != self.request.url.origin();
        let mut next = RequestSpec { url, ..self.request.clone() };
        if has_moved && next.is_write() {
            (next.method, next.body) = (None, None);
            next.headers.remove("content-type");
        }
        Ok(Some(next))
    }
}

/// How many objects the page holds, or `None` if it is unclear which list holds them.
fn count_objects(json: &JsonDocument, paging: &Pagination) -> Result<Option<usize>, String> {
    let is_counted = matches!(paging.scheme(), PaginationScheme::Numbers(_) | PaginationScheme::Offsets(_));
    if is_counted || paging.items.is_some() {
        return Ok(Some(objects(json, paging.items.as_ref())?.len()));
    }
    Ok(objects::usual_list(json.root()).map(|list| list.len()))
}

/// Whether the page says that more follow, if it says either way.
fn has_more(json: &JsonDocument, paging: &Pagination) -> Result<Option<bool>, String> {
    let Some(path) = &paging.has_more else {
        let near = paging.cursor.as_ref().or(paging.next.as_ref()).or(paging.items.as_ref());
        return Ok(conventions::has_more(json.root(), near));
    };
    let flag = json.select(path)?.pop().and_then(conventions::as_flag);
    flag.map(Some).ok_or_else(|| format!("`has_more`, {path}, matches neither true nor false"))
}

/// Sums up a page, so that the next one can be compared with it. Jobs store the result.
fn shape_of(json: &JsonDocument, paging: &Pagination) -> PageShape {
    let bit_of = |key: &str| 1 << (digest::key([key]) as u64 % u64::from(u64::BITS));
    let members = json.root().members().filter(|members| !members.is_empty());
    let keys =
        members.map_or(u64::MAX, |members| members.iter().fold(0, |bits, (key, _)| bits | bit_of(key)));
    let objects = objects(json, paging.items.as_ref()).ok().filter(|list| !list.is_empty());
    PageShape { keys, objects: objects.map(|list| digest::key(list.iter().map(|object| object.text()))) }
}

/// The last match, unless it is blank.
fn last_match<'a>(json: &'a JsonDocument, path: &JsonPath) -> Result<Option<JsonNode<'a>>, String> {
    Ok(json.select(path)?.pop().filter(|found| !found.is_blank()))
}

/// Drops or renews the headers that were only right for the page before.
fn with_own_headers(mut request: RequestSpec) -> RequestSpec {
    request.headers.retain(|name, _| !SINGLE_USE_HEADERS.contains(&name.as_str()));
    // Under the same key, the server would replay the page before.
    if let Some(key) = request.headers.get_mut(IDEMPOTENCY_KEY) {
        let parts = [key.as_str(), request.url.as_str(), request.body.as_deref().unwrap_or_default()];
        *key = format!("{:016x}", digest::key(parts));
    }
    request
}
