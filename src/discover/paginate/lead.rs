//! A way to ask for the next page, and the request that it gives.

use std::collections::BTreeSet;

use forbear_content::JsonNode;

use super::conventions::{DOUBTFUL_OFFSET, OFFSET, PAGE, is_among};
use super::numbers::Counter;
use super::page::Page;
use super::parameter::{self, PageParameter};
use crate::model::request::{RequestSpec, parse_url};

pub enum Way<'a> {
    Link(String),
    /// The parameter, and the value to send in it.
    Cursor(String, JsonNode<'a>),
    /// Several parameters that are all to be sent back, as MediaWiki's `continue` has them.
    Parameters(JsonNode<'a>),
    Count(Counter),
}

/// How much it says that a page has this lead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    /// A last page would lack it.
    Promise,
    /// A last page may have it too. It is tried unless something says that the chain has ended.
    Offer,
    /// It is tried only if something else says that more follows.
    Fallback,
}

pub struct Lead<'a> {
    pub way: Way<'a>,
    pub strength: Strength,
    /// Whether the way is sure enough to take without being told to.
    pub is_plain: bool,
    /// The plain name of the field that it comes from.
    pub sign: String,
    /// The JSONPath of that field, if it has one.
    pub path: Option<String>,
}

/// How a request differs from the one before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Difference {
    None,
    /// Only in a page number or an offset, which a server can count up without having more.
    Number,
    Other,
}

impl<'a> Lead<'a> {
    pub fn plain(way: Way<'a>, strength: Strength, sign: &str) -> Lead<'a> {
        Lead { way, strength, is_plain: true, sign: sign.to_owned(), path: None }
    }

    pub fn request(&self, page: &Page<'_>) -> Result<RequestSpec, String> {
        let (request, place) = (page.api.request, page.paging.place);
        let mut next = match &self.way {
            Way::Link(target) => follow(page, target)?,
            Way::Cursor(name, value) => PageParameter::of(request, name, place).set(*value)?,
            Way::Parameters(all) => {
                // A part of the query that has ended drops out of `continue`, and must not be sent again.
                let fresh = parameter::without(request, |name| name.ends_with("continue"));
                let mut members = all.members().into_iter().flatten();
                members.try_fold(fresh, |next, (name, value)| {
                    PageParameter::of(&next, &name, place).set(value)
                })?
            }
            Way::Count(Counter { parameter, is_offset, at }) => {
                let step = if *is_offset { page.count().unwrap_or(0) } else { 1 };
                PageParameter::of(request, parameter, place).advanced(*at, step)?
            }
        };
        (page.api.inherit)(&mut next);
        Ok(next)
    }

    /// The keys of `paginate` that take this way.
    pub fn keys(&self) -> Option<Vec<(&'static str, serde_json::Value)>> {
        Some(match &self.way {
            Way::Link(_) => vec![("next", self.path.clone()?.into())],
            Way::Cursor(name, _) => {
                vec![("cursor", self.path.clone()?.into()), ("param", name.as_str().into())]
            }
            Way::Parameters(_) => Vec::new(),
            Way::Count(Counter { parameter, is_offset, .. }) => {
                vec![(if *is_offset { "offset" } else { "page" }, parameter.as_str().into())]
            }
        })
    }
}

pub fn difference(this: &RequestSpec, next: &RequestSpec) -> Difference {
    let pairs = |request: &RequestSpec| request.url.query_pairs().into_owned().collect::<BTreeSet<_>>();
    let (old, new) = (pairs(this), pairs(next));
    let is_number = |(name, value): &(String, String)| {
        value.parse::<u64>().is_ok()
            && [PAGE, OFFSET, DOUBTFUL_OFFSET].iter().any(|names| is_among(name, names))
    };
    let is_same_place = this.url.origin() == next.url.origin() && this.url.path() == next.url.path();
    match is_same_place && this.body == next.body {
        true if old == new => Difference::None,
        true if old.symmetric_difference(&new).all(is_number) => Difference::Number,
        _ => Difference::Other,
    }
}

fn follow(page: &Page<'_>, target: &str) -> Result<RequestSpec, String> {
    let (request, final_url) = (page.api.request, page.api.final_url);
    let url = parse_url(target, Some(final_url))
        .map_err(|why| format!("the next page's URL cannot be used: {why}"))?;
    // After a redirect, or to another origin, a write becomes a GET: its body was meant for one place only.
    let has_moved = *final_url != request.url || url.origin() != request.url.origin();
    let mut next = RequestSpec { url, ..request.clone() };
    if has_moved && next.is_write() {
        (next.method, next.body) = (None, None);
        next.headers.remove("content-type");
    }
    Ok(next)
}
