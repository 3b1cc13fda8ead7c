//! The names that APIs commonly use for paging. Names are compared without case or punctuation, so that
//! `next_url` and `nextUrl` are one.

use forbear_content::{JsonNode, JsonPath};

use crate::input::starts_with_any;

/// Objects that describe a page, beside its data.
const ENVELOPES: &str =
    "links paging pagination meta metadata page pageinfo info cursor cursors responsemetadata";
/// Envelopes may lie this deep, as in `meta.pagination`.
const MAX_ENVELOPE_DEPTH: usize = 2;
const NEXT: &str = "next nexturl nexturi nextlink nexthref nextpage nextpageurl nextpageuri nextpagelink \
    odatanextlink nextrecordsurl";
const CURSORS: &str = "next nextcursor nexttoken nextpagetoken continuationtoken nextpage nextoffset";
const MORE: &str = "hasmore hasnext hasnextpage hasmorepages hasmoreresults moreresults";
const LAST: &str = "islast islastpage";

/// Whether `name` is among the space-separated `names`.
pub fn is_among(name: &str, names: &str) -> bool {
    let plain = name.replace(|c: char| !c.is_alphanumeric(), "");
    names.split(' ').any(|usual| usual.eq_ignore_ascii_case(&plain))
}

/// The members of an object, then those of its envelopes, then those of theirs.
fn fields(object: JsonNode<'_>) -> Vec<(String, JsonNode<'_>)> {
    let mut fields = object.members().unwrap_or_default();
    let mut searched = 0;
    for _ in 0..MAX_ENVELOPE_DEPTH {
        let envelopes = fields[searched..].iter().filter(|(name, _)| is_among(name, ENVELOPES));
        let inner: Vec<_> = envelopes.filter_map(|(_, envelope)| envelope.members()).flatten().collect();
        searched = fields.len();
        fields.extend(inner);
    }
    fields
}

/// The next page's URL or path. A page with only a cursor is an error: the chain goes on, but we
/// cannot know how to send the cursor back.
pub fn next_url(root: JsonNode<'_>) -> Result<Option<String>, String> {
    let fields = fields(root);
    let named = |names| fields.iter().filter(move |(name, _)| is_among(name, names));
    let listed = named("links link").filter_map(|(_, links)| links.elements()).flatten().filter(|link| {
        ["rel", "relation"].iter().any(|name| link.get(name).is_some_and(|rel| rel.text() == r#""next""#))
    });
    let url = named(NEXT).map(|(_, link)| *link).chain(listed).find_map(target);
    let is_cursor =
        |value: JsonNode<'_>| value.scalar().is_some_and(|text| !["", "0", "-1", "false"].contains(&&*text));
    match named(CURSORS).find(|(_, value)| is_cursor(*value)) {
        Some((name, _)) if url.is_none() => Err(format!(
            "the page's `{name:.40}` is no URL; give its [[site]] a `paginate` that sends it back"
        )),
        _ => Ok(url),
    }
}

/// The URL or path in a link, which is a string or an object such as `{"href": …}`.
fn target(link: JsonNode<'_>) -> Option<String> {
    let inner = ["href", "url", "uri", "link"].iter().find_map(|name| link.get(name));
    inner.unwrap_or(link).scalar().filter(|text| {
        let has_query = text.contains('?') && text.contains('=') && !text.contains(' ');
        has_query || starts_with_any(text, &["http://", "https://", "/", "./", "../"])
    })
}

/// Whether a flag says that more pages follow. Of several flags, the one nearest to `near` counts.
pub fn has_more(root: JsonNode<'_>, near: Option<&JsonPath>) -> Option<bool> {
    let path = near.map_or("", JsonPath::as_str).replace("['", ".").replace("']", "");
    // The path is followed only as far as a list, because a flag inside an element is about that element.
    let names = path.split('[').next()?.split('.').filter(|name| *name != "$");
    let mut objects = vec![root];
    objects.extend(names.scan(root, |object, name| {
        *object = object.get(name)?;
        Some(*object)
    }));
    objects.into_iter().rev().flat_map(fields).find_map(|(name, value)| match name {
        _ if is_among(&name, MORE) => as_flag(value),
        _ if is_among(&name, LAST) => as_flag(value).map(|is_last| !is_last),
        // OData's link is a promise of more, even on an empty page.
        _ => (name == "@odata.nextLink" && !value.is_blank()).then_some(true),
    })
}

/// Reads true or false, also when it is written as a string or as 1 or 0.
pub fn as_flag(value: JsonNode<'_>) -> Option<bool> {
    value.as_bool().or_else(|| match value.scalar()?.as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    })
}

/// Whether the body reports a failure despite a status of success, as GraphQL and many others do.
pub fn reports_error(root: JsonNode<'_>) -> bool {
    root.members().into_iter().flatten().any(|(name, value)| match name.as_str() {
        "error" | "errors" => !value.is_blank() && as_flag(value) != Some(false),
        "ok" | "success" => value.as_bool() == Some(false),
        _ => false,
    })
}
