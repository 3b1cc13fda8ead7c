//! Finds the ways that a page gives to ask for the next one.

use forbear_content::JsonPath;

use super::conventions::{self, CURSOR_PARAMETERS, KNOWN_CURSORS, LASTING_CURSORS, LINKS, plain, target};
use super::envelope::{Field, json_path};
use super::lead::{Difference, Lead, Strength, Way, difference};
use super::link_header;
use super::more;
use super::numbers::{self, Counter, Numbers};
use super::page::Page;
use crate::model::PageShape;
use crate::settings::PaginationScheme;

/// These bound the work for one page. Real pages have one or two of each.
const MAX_CURSORS: usize = 8;
const MAX_CONTINUE_PARAMETERS: usize = 32;

/// The leads, the best first. The settings give the way if they can, and what the page shows is then only advice.
pub fn leads<'a>(page: &Page<'a>, numbers: &Numbers) -> Result<Vec<Lead<'a>>, String> {
    let mut leads = match page.paging.scheme() {
        PaginationScheme::Automatic => shown(page, numbers),
        PaginationScheme::Next(path) | PaginationScheme::Cursor(path, _) => at_path(page, numbers, path)?,
        PaginationScheme::Numbers(_) | PaginationScheme::Offsets(_) => {
            let count = |counter| Lead::plain(Way::Count(counter), Strength::Offer, "");
            Vec::from_iter(numbers.counter.clone().map(count))
        }
    };
    // OData promises that its link leads to more, whatever the link looks like.
    for lead in
        leads.iter_mut().filter(|lead| lead.strength == Strength::Promise && lead.sign != "odatanextlink")
    {
        let differs =
            lead.request(page).map_or(Difference::Other, |next| difference(page.api.request, &next));
        if differs == Difference::None || differs == Difference::Number && matches!(lead.way, Way::Link(_)) {
            lead.strength = Strength::Offer;
        }
    }
    Ok(leads)
}

fn at_path<'a>(page: &Page<'a>, numbers: &Numbers, path: &JsonPath) -> Result<Vec<Lead<'a>>, String> {
    let found = page.json.select(path)?.pop();
    // A value from one of the objects, such as the last id, is there on every page.
    let is_in_list = path.as_str().replace("['", "").contains('[');
    let value =
        found.filter(|value| !if is_in_list { value.is_blank() } else { conventions::is_no_cursor(*value) });
    let way = match (value, page.paging.scheme()) {
        (Some(value), PaginationScheme::Cursor(_, name)) => Way::Cursor(name.to_owned(), value),
        (Some(value), _) => Way::Link(value.scalar().ok_or_else(|| format!("`next`, {path}, is no URL"))?),
        (None, _) => {
            let advice = |lead: Lead<'a>| {
                // A path that matches nothing is mistaken, if the page has a cursor by another name.
                let counts = found.is_none() && (page.is_first() || matches!(lead.way, Way::Cursor(..)));
                Lead {
                    is_plain: false,
                    strength: if counts { lead.strength } else { Strength::Fallback },
                    ..lead
                }
            };
            return Ok(shown(page, numbers).into_iter().map(advice).collect());
        }
    };
    let strength = if is_in_list { Strength::Offer } else { Strength::Promise };
    Ok(vec![Lead { path: Some(path.to_string()), ..Lead::plain(way, strength, path.as_str()) }])
}

fn shown<'a>(page: &Page<'a>, numbers: &Numbers) -> Vec<Lead<'a>> {
    let continues = page.envelope.named("continue").filter(|field| {
        field.path.len() == 1
            && field.value.members().is_some_and(|all| (1..=MAX_CONTINUE_PARAMETERS).contains(&all.len()))
    });
    let mut leads = Vec::from_iter(link(page));
    leads.extend(
        continues.map(|field| Lead::plain(Way::Parameters(field.value), Strength::Promise, "continue")),
    );
    let mut cursors: Vec<_> =
        page.envelope.0.iter().filter_map(|field| cursor(page, field)).take(MAX_CURSORS).collect();
    // Beside a `next_cursor`, a `cursor` is the one that was sent.
    cursors.sort_by_key(|lead| (!lead.sign.starts_with("next"), lead.strength != Strength::Promise));
    leads.extend(cursors);
    leads.extend(last_edge(page));
    leads.extend(count(page, numbers));
    // An API that states a total or a page size is more likely to count than to take an id.
    let names = "perpage pagesize totalpages";
    let has_pages = page.sent.named(names).next().is_some() || page.envelope.named(names).next().is_some();
    leads.extend(last_id(page).filter(|lead| lead.is_plain || !has_pages && numbers.total.is_none()));
    leads.push(guessed_count(has_pages));
    leads
}

fn link<'a>(page: &Page<'a>) -> Option<Lead<'a>> {
    let lead = |target, sign: &str| Lead::plain(Way::Link(target), Strength::Promise, sign);
    let in_header = page.api.link_header.and_then(|header| link_header::find(header, "next"));
    if let Some(target) = in_header.map(str::to_owned).or_else(|| page.html_link.clone()) {
        return Some(lead(target, "link"));
    }
    let mut named = page.envelope.named(LINKS).filter_map(|field| Some((field, target(field.value)?)));
    if let Some((field, url)) = named.next() {
        // One chain cannot follow the links of two lists.
        let is_alone = page.objects.is_some() || named.all(|(other, _)| other.name != field.name);
        let path = field.value.scalar().and(field.json_path());
        return Some(Lead { is_plain: is_alone, path, ..lead(url, &field.name) });
    }
    let mut listed = page.envelope.named("links link").filter_map(|field| field.value.elements()).flatten();
    let next = listed.find(|link| {
        ["rel", "relation"].iter().any(|name| link.get(name).is_some_and(|rel| rel.text() == r#""next""#))
    });
    Some(lead(target(next?)?, "link"))
}

fn cursor<'a>(page: &Page<'a>, field: &Field<'a>) -> Option<Lead<'a>> {
    let Page { envelope, sent, .. } = page;
    let is_own = page
        .api
        .before
        .and_then(|before| before.sign)
        .is_none_or(|sign| sign == PageShape::sign(&field.name));
    let known = envelope.known(field, KNOWN_CURSORS);
    let is_promise = known.is_some() || conventions::is_cursor(&field.name, field.is_near);
    let is_lasting = field.is(if sent.goes_backwards() { "startcursor" } else { LASTING_CURSORS });
    let is_value = field.value.scalar().is_some() && !(field.is(LINKS) && target(field.value).is_some());
    // A chain keeps to the field that it has come by. Another is likely to be an echo of its request.
    if !(is_promise || is_lasting)
        || !(is_own || field.name.starts_with("next"))
        || !(is_value || field.name == "lastevaluatedkey")
        || conventions::is_no_cursor(field.value)
        || field.name == "offset" && field.number().is_some()
    {
        return None;
    }
    let has = |name| envelope.has_beside(field, name);
    let (likely, is_known) = match (known, field.name.as_str()) {
        (Some(name), _) => (name, true),
        (_, "lastid") => ((if has("object") { "after" } else { "after_id" }).to_owned(), has("firstid")),
        (_, "endcursor") => ("after".to_owned(), false),
        (_, name) => {
            // No `paginate` can name a header, so a guess is all that there is for one.
            let is_in_header = field.json_path().is_none() && name.starts_with("next");
            (conventions::parameter_for(field.written_name()), name == "nexttoken" || is_in_header)
        }
    };
    let variable = [2, 1].into_iter().find_map(|levels| sent.variable_for(field.above(levels)));
    let names = [plain(&likely), field.name.clone()];
    // A page number or a bare `next` need not belong in whatever takes a cursor.
    let any = (field.number().is_none() && field.name != "next").then_some(CURSOR_PARAMETERS);
    let carried = variable.or_else(|| {
        names
            .iter()
            .map(String::as_str)
            .chain(any)
            .find_map(|names| sent.named(names).next().map(|(name, _)| name))
    });
    // Facebook's `cursors` come with every page, and only its link shows that more follows.
    let strength = match carried {
        _ if is_promise => Strength::Promise,
        Some(_) if field.above(1) != "cursors" => Strength::Offer,
        _ => Strength::Fallback,
    };
    Some(Lead {
        is_plain: carried.is_some() || is_known && sent.graphql.is_none(),
        path: field.json_path(),
        ..Lead::plain(Way::Cursor(carried.map_or(likely, str::to_owned), field.value), strength, &field.name)
    })
}

fn count<'a>(page: &Page<'a>, numbers: &Numbers) -> Option<Lead<'a>> {
    let counter = numbers.counter.clone()?;
    // Objects that cannot be counted give no offset, and never show that a total has been reached.
    let tells_its_end = numbers.is_by_pages || matches!(more::flag(page), Ok(Some(_)));
    let is_plain = numbers::counts(page) && (page.objects.is_some() || !counter.is_offset && tells_its_end);
    // Without knowing how many objects came before, only an empty page shows that the total is reached.
    let is_open = numbers.seen.is_none()
        && page.count().is_some_and(|count| numbers.total > Some(count))
        && page.api.before.is_none_or(|before| before.total.is_some());
    let strength = if is_open { Strength::Offer } else { Strength::Fallback };
    Some(Lead { is_plain, ..Lead::plain(Way::Count(counter), strength, "") })
}

/// The cursor of the last edge, for a GraphQL query that does not ask for `endCursor`.
fn last_edge<'a>(page: &Page<'a>) -> Option<Lead<'a>> {
    let path = &page.list.as_ref().filter(|_| page.sent.graphql.is_some())?.path;
    let (edges, is_backwards) = (page.objects.as_ref()?, page.sent.goes_backwards());
    let (edge, index) = if is_backwards { (edges.first()?, 0) } else { (edges.last()?, -1) };
    let cursor = edge.get("cursor").filter(|cursor| !cursor.is_blank())?;
    let variable = page.sent.variable_for(path.iter().rev().nth(1)?);
    Some(Lead {
        is_plain: variable.is_some(),
        path: Some(format!("{}[{index}].cursor", json_path(path))),
        ..Lead::plain(
            Way::Cursor(variable.unwrap_or("after").to_owned(), cursor),
            Strength::Offer,
            "edgecursor",
        )
    })
}

/// The last object's id as a cursor, as at Stripe.
fn last_id<'a>(page: &Page<'a>) -> Option<Lead<'a>> {
    let id = page.objects.as_ref()?.last()?.get("id")?;
    let carried = page.sent.named("startingafter after afterid sinceid").next().map(|(name, _)| name);
    let name = carried.unwrap_or(if is_stripes(page) { "starting_after" } else { "after" });
    Some(Lead {
        // A chain that has come by a cursor must not send an id in its place.
        is_plain: (carried.is_some() || is_stripes(page))
            && page
                .api
                .before
                .and_then(|before| before.sign)
                .is_none_or(|sign| sign == PageShape::sign("id")),
        path: page.list.as_ref().map(|list| format!("{}[-1].id", json_path(&list.path))),
        ..Lead::plain(Way::Cursor(name.to_owned(), id), Strength::Fallback, "id")
    })
}

fn is_stripes(page: &Page<'_>) -> bool {
    let is_list = |field: &&Field<'_>| field.value.text() == r#""list""# && field.path.len() == 1;
    page.envelope.named("object").find(is_list).is_some_and(|field| page.envelope.has_beside(field, "url"))
}

/// The commonest names, for a page that shows no way at all.
fn guessed_count<'a>(has_pages: bool) -> Lead<'a> {
    let parameter = if has_pages { "page" } else { "offset" }.to_owned();
    let counter = Counter { parameter, is_offset: !has_pages, at: has_pages.into() };
    Lead { is_plain: false, ..Lead::plain(Way::Count(counter), Strength::Fallback, "") }
}
