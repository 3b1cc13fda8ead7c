//! Decides what comes after a page, so that a chain neither ends early in silence nor runs for ever.

use forbear_core::Reason;

use super::conventions::reports_error;
use super::lead::{Difference, Lead, Strength, Way, difference};
use super::more::{self, More};
use super::numbers::{self, Numbers};
use super::page::Page;
use super::{Rejection, Sequel, invalid_shape, search};
use crate::model::PageShape;

/// APIs that filter after they page can give many empty pages in a row, but not without end.
const MAX_EMPTY_PAGES: u32 = 100;
/// Some servers link to the next page number even after the last. So many empty pages show that.
const MAX_EMPTY_NUMBERED_PAGES: u32 = 3;
/// A total may count a few objects that are hidden or just deleted. A shortfall within this share is a warning.
const TOLERATED_SHORTFALL_PERCENT: u64 = 5;

struct Decision<'p, 'a> {
    page: &'p Page<'a>,
    numbers: Numbers,
    leads: Vec<Lead<'a>>,
    more: More,
    shape: PageShape,
}

/// What follows a page, and the shape against which the next page is checked.
pub fn of(page: &Page<'_>) -> Result<(Sequel, PageShape), Rejection> {
    if more::meets_until(page).map_err(invalid_shape)? {
        return Ok((Sequel::End { warning: None }, page.shape()));
    }
    let mut decision = Decision::of(page).map_err(invalid_shape)?;
    decision.check_progress()?;
    let is_usable = |lead: &&Lead<'_>| {
        lead.is_plain && (decision.more == More::Yes || lead.strength != Strength::Fallback)
    };
    let lead = decision.leads.iter().find(is_usable).filter(|_| decision.more != More::No);
    let sequel = match lead {
        Some(lead) => decision.go_on(lead)?,
        None if decision.more == More::Yes => decision.cannot_follow()?,
        None => decision.end()?,
    };
    decision.shape.sign =
        lead.filter(|lead| !matches!(lead.way, Way::Count(_))).map(|lead| PageShape::sign(&lead.sign));
    match &sequel {
        Sequel::Next(next) => {
            let is_same = difference(page.api.request, next) == Difference::None;
            decision.shape.is_scroll = is_same && decision.shape.objects.is_some();
        }
        // A retry then has a whole allowance of empty pages.
        _ => decision.shape.empty_pages = 0,
    }
    Ok((sequel, decision.shape))
}

/// Whether a first page of a list plainly says that more follows.
pub fn says_more(page: &Page<'_>) -> bool {
    let Ok(Decision { numbers, leads, more, .. }) = Decision::of(page) else { return false };
    let has_lead =
        leads.iter().any(|lead| lead.is_plain && (more == More::Yes || matches!(lead.way, Way::Link(_))));
    let is_promised =
        leads.iter().any(|lead| lead.strength == Strength::Promise) || more::flag(page) == Ok(Some(true));
    let has_list = page.count().is_some_and(|count| count > 0) || page.envelope.longest_list().is_some();
    more != More::No && has_list && !numbers.is_midway && (has_lead || is_promised)
}

impl<'p, 'a> Decision<'p, 'a> {
    fn of(page: &'p Page<'a>) -> Result<Decision<'p, 'a>, String> {
        let numbers = Numbers::of(page);
        let leads = search::leads(page, &numbers)?;
        let more = more::of(page, &numbers, &leads)?;
        // A live collection's total moves, and the chain can be held only to the least that it was.
        let total = match page.api.before {
            Some(before) => before.total.map(|least| least.min(numbers.total.unwrap_or(least))),
            None => numbers.total.filter(|_| !numbers.is_midway),
        };
        let shape =
            PageShape { seen: numbers.seen, total, position: numbers.stated_position, ..page.shape() };
        Ok(Decision { page, numbers, leads, more, shape })
    }

    /// Rejects a page that has come before, which is what a server sends when it ignores a parameter.
    fn check_progress(&self) -> Result<(), Rejection> {
        let Some(before) = self.page.api.before else { return Ok(()) };
        let (asked, stated) = (self.numbers.counter.as_ref().map(|counter| counter.at), self.shape.position);
        let stands_still =
            before.sign.is_none() && stated.is_some() && stated == before.position && stated != asked;
        // A server that first promised more and now denies it has moved on.
        if !(self.shape.repeats(before) || stands_still) || more::flag(self.page) == Ok(Some(false)) {
            return Ok(());
        }
        Err((
            Reason::PaginationStalled,
            format!("the page has the same objects as one before it{}", self.doubt()),
        ))
    }

    /// Names the parameter that the server may be ignoring.
    fn doubt(&self) -> String {
        let lead = self.leads.iter().find(|lead| lead.is_plain);
        match lead.map(|lead| (&lead.way, self.line(lead))) {
            Some((
                Way::Cursor(name, _) | Way::Count(numbers::Counter { parameter: name, .. }),
                Some(line),
            )) => {
                format!(". If the API does not call its parameter `{name}`, put the right name in: {line}")
            }
            _ => String::new(),
        }
    }

    fn go_on(&self, lead: &Lead<'_>) -> Result<Sequel, Rejection> {
        let page = self.page;
        let next = lead.request(page).map_err(invalid_shape)?;
        let stalled = |why, request| Ok(Sequel::Missing { reason: Reason::PaginationStalled, why, request });
        let is_counted = matches!(lead.way, Way::Count(_));
        let is_list_sure =
            page.paging.items.is_some() || page.list.as_ref().is_some_and(|list| list.is_usual);
        // Until a guessed parameter has brought an object, the same empty page may mean that it is ignored.
        let is_unproven =
            page.is_automatic() && !matches!(lead.way, Way::Link(_)) && self.shape.seen == Some(0);
        let (is_promised, empty_pages) = (self.more == More::Yes, self.shape.empty_pages);
        match difference(page.api.request, &next) {
            _ if !page.is_empty() => Ok(Sequel::Next(next)),
            _ if is_counted && !is_promised => self.end(),
            Difference::None if is_promised || is_unproven && !page.is_first() => {
                stalled(format!("an empty page leads only to itself{}", self.doubt()), next)
            }
            Difference::None => self.end(),
            Difference::Number if !is_promised && is_list_sure && empty_pages >= MAX_EMPTY_NUMBERED_PAGES => {
                self.end()
            }
            _ if empty_pages >= MAX_EMPTY_PAGES => {
                stalled(format!("{MAX_EMPTY_PAGES} pages in a row were empty, and each named another"), next)
            }
            _ => Ok(Sequel::Next(next)),
        }
    }

    fn cannot_follow(&self) -> Result<Sequel, Rejection> {
        let page = self.page;
        self.check_last()?;
        let best = self.leads.iter().find(|lead| lead.strength == Strength::Promise).or(self.leads.first());
        if let Some(Lead { way: Way::Cursor(..), sign, .. }) = best
            && page.is_automatic()
            && page.api.before.is_some_and(|before| before.sign == Some(PageShape::sign(sign)))
        {
            return Err(invalid_shape(format!(
                "the page's `{sign}` is no URL, as it was in the page before"
            )));
        }
        let mend = match best.and_then(|lead| Some((&lead.way, self.line(lead)?))) {
            Some((Way::Cursor(name, _), line)) if page.sent.graphql.is_some() => {
                format!(
                    "Declare `${name}: String` in the query and pass it as `after: ${name}`. Then this does it: {line}"
                )
            }
            Some((_, line)) => format!("Check the parameter's name in the API's docs, and try: {line}"),
            None => "No `paginate` can read the cursor from where it is".to_owned(),
        };
        Ok(self.missing(format!("the page says that more follows, but not how to ask for it. {mend}")))
    }

    fn end(&self) -> Result<Sequel, Rejection> {
        let page = self.page;
        self.check_last()?;
        let warning = match (self.shape.seen, self.shape.total.filter(|_| !page.paging.ignore_total)) {
            (Some(seen), Some(total)) if seen < total => {
                let why = format!("the pages ended after {seen} of the {total} objects that the API states");
                if (total - seen).saturating_mul(100) / total >= TOLERATED_SHORTFALL_PERCENT {
                    let line = page.paging.line(vec![("ignore_total", true.into())]);
                    let mend =
                        "If the API caps its results, split the query. If the total is an estimate, set";
                    return Ok(self.missing(format!("{why}. {mend}: {line}")));
                }
                Some(why)
            }
            _ if self.more == More::Unknown && page.is_first() && page.is_automatic() && !page.is_empty() => {
                let may_be_full = page.count().is_some_and(|count| match numbers::size(page) {
                    Some(size) => count == size,
                    None => self.numbers.counter.is_some(),
                });
                let line = self.leads.first().and_then(|lead| self.line(lead)).filter(|_| may_be_full);
                line.map(|line| {
                    format!("the page may be full, and does not say whether more follows. To ask for more, try: {line}")
                })
            }
            _ => None,
        };
        Ok(Sequel::End { warning })
    }

    /// Rejects a page with which the chain would stop, if it is an error or no page of the chain.
    fn check_last(&self) -> Result<(), Rejection> {
        // The errors of one thing, such as a build, are its data.
        let has_error = reports_error(self.page.json.root()) && !self.page.may_be_one_object();
        if has_error && more::flag(self.page) != Ok(Some(false)) {
            Err(invalid_shape("the page reports an error, and names no next page"))
        } else if self.page.api.before.is_some_and(|before| self.shape.is_unrelated_to(before)) {
            Err(invalid_shape(
                "the page is nothing like the one before it, so it is no sign that the chain has ended",
            ))
        } else {
            Ok(())
        }
    }

    fn missing(&self, why: String) -> Sequel {
        Sequel::Missing { reason: Reason::PaginationIncomplete, why, request: self.page.api.request.clone() }
    }

    /// The line of `forbear.toml` that takes a lead.
    fn line(&self, lead: &Lead<'_>) -> Option<String> {
        let mut keys = lead.keys()?;
        let items = self.page.envelope.likeliest_items().filter(|_| self.page.objects.is_none());
        keys.extend(items.map(|(path, _)| ("items", path.into())));
        Some(self.page.paging.line(keys))
    }
}
