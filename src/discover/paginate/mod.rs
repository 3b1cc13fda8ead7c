//! Which request follows a page of an API.

mod conventions;
mod keys;
mod link_header;
mod objects;
mod parameter;
mod shape;
#[cfg(test)]
mod tests;

use std::io;

use forbear_common::digest;
use forbear_content::{BodySource, Json, JsonPath, Node};
use url::Url;

pub use self::keys::Pagination;
use self::keys::Scheme;
pub use self::objects::objects;
use self::parameter::Parameter;
use crate::model::PageShape;
use crate::model::request::{IDEMPOTENCY_KEY, RequestSpec, parse_url};

/// Headers that describe one request, and would be wrong on another.
const NOT_CARRIED: &[&str] = &["content-length", "if-modified-since", "if-none-match"];

/// An accepted response, and the request that it answers.
#[derive(Clone, Copy)]
pub struct Page<'a, 'body> {
    pub request: &'a RequestSpec,
    pub final_url: &'a Url,
    /// All `Link` headers, joined by commas.
    pub link_header: Option<&'a str>,
    pub source: &'a BodySource<'body>,
}

/// The next request, the end of the chain, or why a page does not tell which.
type Step = Result<Option<RequestSpec>, String>;

impl Pagination {
    /// The request after `page`, and the page's shape. A page that does not tell whether another
    /// follows is an error, so that a chain cut short never looks complete.
    pub fn next(&self, page: &Page<'_, '_>) -> io::Result<(Step, PageShape)> {
        let is_json = self.needs_json() || forbear_content::is_json(page.source)?;
        let json = is_json.then(|| Json::read(page.source)).transpose()?;
        let shape = match &json {
            Some(Ok(json)) => shape::of(json, self),
            _ => shape::of_other(page.source.len),
        };
        let step = match json {
            Some(Ok(json)) => self.after_json(page, &json),
            _ if !self.needs_json() && page.linked().is_some() => page.follow(page.linked()),
            Some(Err(why)) => Err(why),
            None => page.follow(forbear_content::next_link(page.source)?.map(String::from)),
        };
        Ok((step.map(|next| next.map(with_own_headers)), shape))
    }

    fn after_json(&self, page: &Page<'_, '_>, json: &Json) -> Step {
        let count = self.count(json)?;
        let has_more = self.has_more(json)?;
        let ends = self.until.as_ref().map(|until| json.select(until)).transpose()?;
        if has_more == Some(false) || ends.iter().flatten().any(|found| !found.is_blank()) {
            return Ok(None);
        }
        // Some APIs filter after they page, so an empty page that promises more is believed.
        let is_exhausted = count == Some(0) && has_more.is_none();
        let next = if is_exhausted { None } else { self.successor(page, json, count)? };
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

    /// How many objects the page holds, if that is sure.
    fn count(&self, json: &Json) -> Result<Option<usize>, String> {
        if self.items.is_some() || matches!(self.scheme(), Scheme::Numbers(_) | Scheme::Offsets(_)) {
            return Ok(Some(objects(json, self.items.as_ref())?.len()));
        }
        Ok(objects::usual_list(json.root()).map(|list| list.len()))
    }

    fn has_more(&self, json: &Json) -> Result<Option<bool>, String> {
        let Some(path) = &self.has_more else {
            let near = self.cursor.as_ref().or(self.next.as_ref()).or(self.items.as_ref());
            return Ok(conventions::has_more(json.root(), near));
        };
        let flag = json.select(path)?.pop().and_then(conventions::truth);
        flag.map(Some).ok_or_else(|| format!("`has_more`, {path}, matches neither true nor false"))
    }

    fn successor(&self, page: &Page<'_, '_>, json: &Json, count: Option<usize>) -> Step {
        let parameter = |name| Parameter::of(page.request, name, self.place);
        let advance = |name, first, by: usize| match count {
            Some(0) => Ok(None),
            _ => parameter(name).advanced(self.start.unwrap_or(first), by as u64).map(Some),
        };
        match self.scheme() {
            Scheme::Automatic => match page.linked() {
                Some(url) => page.follow(Some(url)),
                None => page.follow(conventions::next_url(json.root())?),
            },
            Scheme::Next(path) => {
                let url =
                    |found: Node<'_>| found.scalar().ok_or_else(|| format!("`next`, {path}, is no URL"));
                page.follow(last(json, path)?.map(url).transpose()?)
            }
            Scheme::Cursor(path, _)
                if json.select(path)?.is_empty() && conventions::next_url(json.root()).is_err() =>
            {
                Err(format!(
                    "`cursor`, {path}, matches nothing, though the page has a cursor by another name"
                ))
            }
            Scheme::Cursor(path, name) => {
                last(json, path)?.map(|found| parameter(name).set(found)).transpose()
            }
            Scheme::Numbers(name) => advance(name, 1, 1),
            Scheme::Offsets(name) => advance(name, 0, count.unwrap_or(0)),
        }
    }
}

impl Page<'_, '_> {
    fn linked(&self) -> Option<String> {
        link_header::next(self.link_header?).map(str::to_owned)
    }

    fn follow(&self, target: Option<String>) -> Step {
        let Some(target) = target else { return Ok(None) };
        let url = parse_url(&target, Some(self.final_url))
            .map_err(|why| format!("the next page's URL cannot be used: {why}"))?;
        // A body is for the place that it was written for, and no redirect or link takes it elsewhere.
        let has_moved = *self.final_url != self.request.url || url.origin() != self.request.url.origin();
        let mut next = RequestSpec { url, ..self.request.clone() };
        if has_moved && next.is_write() {
            (next.method, next.body) = (None, None);
            next.headers.remove("content-type");
        }
        Ok(Some(next))
    }
}

/// The last match, unless it is blank.
fn last<'a>(json: &'a Json, path: &JsonPath) -> Result<Option<Node<'a>>, String> {
    Ok(json.select(path)?.pop().filter(|found| !found.is_blank()))
}

fn with_own_headers(mut request: RequestSpec) -> RequestSpec {
    request.headers.retain(|name, _| !NOT_CARRIED.contains(&name.as_str()));
    // Under the same key, the server would replay the page before.
    if let Some(key) = request.headers.get_mut(IDEMPOTENCY_KEY) {
        let parts = [key.as_str(), request.url.as_str(), request.body.as_deref().unwrap_or_default()];
        *key = format!("{:016x}", digest::key(parts));
    }
    request
}
