//! Works out where a page stands in its collection, from page numbers, offsets and stated totals.

use super::conventions::{
    BESIDE_A_SUM, DOUBTFUL_OFFSET, KNOWN_OFFSETS, OFFSET, PAGE, SIZE, TOTAL, TOTAL_PAGES, is_among, plain,
};
use super::envelope::Field;
use super::more::More;
use super::page::Page;
use crate::settings::PaginationScheme;

/// A parameter that counts pages or objects, and its value for this page.
#[derive(Clone)]
pub struct Counter {
    pub parameter: String,
    pub is_offset: bool,
    pub at: u64,
}

pub struct Numbers {
    pub counter: Option<Counter>,
    /// The page number or offset that the page itself states.
    pub stated_position: Option<u64>,
    /// How many objects the collection has up to the end of this page.
    pub seen: Option<u64>,
    pub total: Option<u64>,
    pub more: More,
    /// Whether `more` comes from a number of pages, which needs no count of objects.
    pub is_by_pages: bool,
    /// False if the total may be only the number of objects in this page.
    pub is_sure: bool,
    /// Whether the request asks for a page after the collection's first.
    pub is_midway: bool,
}

impl Numbers {
    pub fn of(page: &Page<'_>) -> Numbers {
        let total = total(page);
        let (counter, stated_position) = counter(page, total).unzip();
        let skipped = skipped(page, counter.as_ref());
        // A path that filters or multiplies the objects does not count what the server counts.
        let items = page.paging.items.as_ref().map_or("", |path| path.as_str());
        let count = page.count().filter(|_| !items.contains('?') && items.matches('*').count() < 2);
        let seen = skipped.zip(count).map(|(skipped, count)| skipped.saturating_add(count));

        let by_pages = more_by_pages(page, counter.as_ref(), skipped);
        // Where the chain has a way of its own that has ended, a greater total is a shortfall, and not a next page.
        let can_go_on = page.is_first() && page.is_automatic() || counter.is_some() && counts(page);
        // A list of plain values may be one object's tags, unless the page has a position too.
        let may_have_list = counter.is_some() || page.envelope.longest_list().is_some();
        let likeliest = || {
            let (_, count) =
                (page.objects.is_none() && may_have_list).then(|| page.envelope.likeliest_items())??;
            Some(skipped?.saturating_add(count))
        };
        let by_total = match (seen.or_else(likeliest), total) {
            (Some(seen), Some(total)) if seen < total && can_go_on && !page.is_empty() => More::Yes,
            (Some(_), Some(_)) if seen == total => More::No,
            _ => More::Unknown,
        };
        Numbers {
            counter,
            stated_position: stated_position.flatten(),
            seen,
            total,
            more: by_pages.unwrap_or(by_total),
            is_by_pages: by_pages.is_some(),
            is_sure: by_pages.is_some() || total > count,
            is_midway: skipped != Some(0),
        }
    }
}

/// Whether the chain may go on by counting. One that has come by links or cursors does not change its way.
pub fn counts(page: &Page<'_>) -> bool {
    match page.paging.scheme() {
        PaginationScheme::Automatic => page.api.before.is_none_or(|before| before.sign.is_none()),
        PaginationScheme::Numbers(_) | PaginationScheme::Offsets(_) => true,
        PaginationScheme::Next(_) | PaginationScheme::Cursor(..) => false,
    }
}

/// The page size that the response states, or else the one that the request asks for.
pub fn size(page: &Page<'_>) -> Option<u64> {
    let stated = page.envelope.named(SIZE).filter(|field| field.is_near).find_map(Field::number);
    stated.or_else(|| page.sent.named(SIZE).find_map(|(_, value)| value.parse().ok()))
}

fn total(page: &Page<'_>) -> Option<u64> {
    let read = |field: &Field<'_>| {
        // Elasticsearch stops counting at some point, and then states a lower bound.
        let is_bound = field.value.get("relation").is_some_and(|relation| relation.text() == r#""gte""#);
        let number: u64 = field.value.get("value").unwrap_or(field.value).scalar()?.parse().ok()?;
        let is_other = match field.name.as_str() {
            // It is as often the size of the page.
            "count" if Some(number) <= page.count() || page.sent.named("count").next().is_some() => true,
            // The total of one thing, such as an order, is a sum. Such a thing has no position.
            "count" | "total" => {
                let has = |names| page.envelope.has_beside(field, names);
                has(BESIDE_A_SUM) && !has(PAGE) && !has(OFFSET)
            }
            _ => false,
        };
        (!is_other).then_some(number.saturating_add(is_bound.into()))
    };
    // Such as `total_users` beside `users`.
    let of_list =
        page.list.as_ref().and_then(|list| list.path.last()).map(|name| format!("total{}", plain(name)));
    let names = TOTAL.split(' ').chain(of_list.as_deref()).filter(|_| !page.paging.ignore_total);
    names.flat_map(|name| page.envelope.named(name)).filter(|field| field.is_near).find_map(read)
}

/// The counter, and the position that the page states in the same unit.
fn counter(page: &Page<'_>, total: Option<u64>) -> Option<(Counter, Option<u64>)> {
    let Page { envelope, sent, .. } = page;
    let seen_before = page.api.before.map_or(Some(0), |before| before.seen);
    let is_plausible = |name: &str, at: u64| {
        !is_among(name, DOUBTFUL_OFFSET) || Some(at) == seen_before || Some(at) <= total
    };
    let names = |is_offset| if is_offset { format!("{OFFSET} {DOUBTFUL_OFFSET}") } else { PAGE.to_owned() };
    let stated = |is_offset: bool| {
        let names = names(is_offset);
        // Spring calls the page number `number`.
        let is_springs =
            |field: &Field<'_>| field.name == "number" && envelope.has_beside(field, "totalpages");
        let fields = envelope.0.iter().filter(|field| field.is(&names) || !is_offset && is_springs(field));
        let mut numbers =
            fields.filter(|field| field.is_near).filter_map(|field| Some((field, field.number()?)));
        numbers.find(|(field, at)| is_plausible(&field.name, *at))
    };
    let with = |parameter: &str, is_offset: bool, value: Option<u64>| {
        let stated = stated(is_offset).map(|(_, at)| at);
        let at = value.or(page.paging.start).or(stated).unwrap_or(u64::from(!is_offset));
        (Counter { parameter: parameter.to_owned(), is_offset, at }, stated)
    };
    let value_of = |name: &str| sent.named(&plain(name)).find_map(|(_, value)| value.parse().ok());
    let carried = |is_offset: bool| {
        sent.named(&names(is_offset)).find_map(|(name, value)| {
            let at = if value.is_empty() { None } else { Some(value.parse().ok()?) };
            is_plausible(name, at.unwrap_or(0)).then(|| with(name, is_offset, at))
        })
    };
    let echoed = |is_offset: bool| {
        let (field, _) = stated(is_offset)?;
        let is_page =
            ["number", "currentpage"].contains(&field.name.as_str()) || field.above(1) == "pageable";
        Some(with(if is_page && !is_offset { "page" } else { field.written_name() }, is_offset, None))
    };
    let known = || {
        let offset = envelope.0.iter().find_map(|field| envelope.known(field, KNOWN_OFFSETS));
        let wordpress = || envelope.named("wordpress").next().map(|_| with("page", false, None));
        offset.map(|name| with(&name, true, value_of(&name))).or_else(wordpress)
    };
    match page.paging.scheme() {
        PaginationScheme::Numbers(name) => Some(with(name, false, value_of(name))),
        PaginationScheme::Offsets(name) => Some(with(name, true, value_of(name))),
        _ if sent.has_cursor() => None,
        _ => [false, true]
            .into_iter()
            .find_map(carried)
            .or_else(|| [false, true].into_iter().find_map(echoed))
            .or_else(known),
    }
}

/// How many objects of the collection come before this page.
fn skipped(page: &Page<'_>, counter: Option<&Counter>) -> Option<u64> {
    match counter {
        _ if !page.is_first() => page.api.before?.seen,
        Some(Counter { is_offset: true, at, parameter }) => {
            // SCIM and OpenSearch count objects from one.
            let first = page
                .paging
                .start
                .filter(|start| *start == 1)
                .unwrap_or(is_among(parameter, "startindex").into());
            Some(at.saturating_sub(first))
        }
        Some(Counter { at: at @ 2.., .. }) => (at - 1).checked_mul(size(page).or(page.count())?),
        _ => (!page.sent.has_cursor()).then_some(0),
    }
}

fn more_by_pages(page: &Page<'_>, counter: Option<&Counter>, skipped: Option<u64>) -> Option<More> {
    let mut stated = page.envelope.named(TOTAL_PAGES).filter(|_| !page.paging.ignore_total);
    let (field, pages) = stated.find_map(|field| Some((field, field.number()?)))?;
    let number = match counter {
        // A last page's number is counted as the others are. A count of pages is one more if they begin at 0.
        Some(Counter { is_offset: false, at, .. }) => {
            let is_from_zero = *at == u64::from(page.api.pages_before) || page.paging.start == Some(0);
            at.saturating_add((is_from_zero && field.name != "lastpage").into())
        }
        // Without a page number, the pages may be those of a book.
        None if skipped == Some(0)
            && field.name == "totalpages"
            && !page.envelope.has_beside(field, "id") =>
        {
            1
        }
        _ => return None,
    };
    Some(More::from(number < pages))
}
