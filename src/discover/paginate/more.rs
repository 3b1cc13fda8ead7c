//! Decides whether more pages follow.

use super::conventions::{self, LINKS};
use super::lead::{Lead, Strength, Way};
use super::link_header;
use super::numbers::Numbers;
use super::page::Page;
use crate::settings::PaginationScheme;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum More {
    Yes,
    No,
    Unknown,
}

impl From<bool> for More {
    fn from(has_more: bool) -> More {
        if has_more { More::Yes } else { More::No }
    }
}

/// What a page says, in this order: by a flag, by a link or cursor, by a link left blank, or by its numbers.
pub fn of(page: &Page<'_>, numbers: &Numbers, leads: &[Lead<'_>]) -> Result<More, String> {
    if let Some(flag) = flag(page)? {
        return Ok(flag.into());
    }
    // A total can be wrong, so reaching it does not stop a chain that still gets objects and a new cursor.
    let is_moving = |lead: &Lead<'_>| lead.is_plain && !page.is_empty();
    let is_promise = |lead: &Lead<'_>| lead.strength == Strength::Promise;
    let is_offer = |lead: &Lead<'_>| lead.strength == Strength::Offer && !matches!(lead.way, Way::Count(_));
    let is_done = numbers.more == More::No;
    Ok(if leads.iter().any(|lead| is_promise(lead) && (is_moving(lead) || !is_done)) {
        More::Yes
    } else if has_blank_link(page) && !leads.iter().any(|lead| is_offer(lead) && lead.is_plain) {
        More::No
    } else if is_done && !numbers.is_sure && leads.iter().any(|lead| is_offer(lead) && is_moving(lead)) {
        More::Unknown
    } else {
        numbers.more
    })
}

pub fn flag(page: &Page<'_>) -> Result<Option<bool>, String> {
    if let Some(path) = &page.paging.has_more {
        let flag = page.json.select(path)?.pop().and_then(conventions::as_flag);
        return flag.map(Some).ok_or_else(|| format!("`has_more`, {path}, matches neither true nor false"));
    }
    if page.sent.goes_backwards() {
        return Ok(page.envelope.named("haspreviouspage").find_map(|field| field.value.as_bool()));
    }
    Ok(page.envelope.0.iter().find_map(|field| {
        // A flag far from the list may be about something else, so it cannot end the chain.
        conventions::more_by_flag(&field.name, field.value, field.is_near)
            .filter(|more| *more || field.is_near)
    }))
}

/// Whether the page has a place for the next link, and leaves it empty.
fn has_blank_link(page: &Page<'_>) -> bool {
    let is_blank_in_json = match page.paging.scheme() {
        PaginationScheme::Next(path) | PaginationScheme::Cursor(path, _) => {
            page.json.select(path).is_ok_and(|found| found.last().is_some_and(|last| last.is_blank()))
        }
        _ => page.envelope.named(LINKS).any(|field| field.is_near && field.value.is_blank()),
    };
    let has_link =
        |relation| page.api.link_header.and_then(|header| link_header::find(header, relation)).is_some();
    is_blank_in_json || has_link("prev") && !has_link("next")
}

pub fn meets_until(page: &Page<'_>) -> Result<bool, String> {
    let found = page.paging.until.as_ref().map(|until| page.json.select(until)).transpose()?;
    Ok(found.iter().flatten().any(|found| !found.is_blank()))
}
