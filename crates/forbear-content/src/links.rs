//! Finds the pages that an HTML page links to.

use std::collections::HashSet;
use std::io;
use std::ops::ControlFlow;

use url::Url;

use crate::markup::{self, AfterTag, MarkupVisitor, Syntax, Tag};
use crate::media::BodyKind;
use crate::source::BodySource;

/// Bounds how many items one page can add to a job.
const MAX_LINKS: usize = 100_000;

/// Bounds the size of all links together. A short link can resolve to the length of a long base.
const MAX_BYTES: usize = 32 * 1024 * 1024;

/// A longer URL is skipped. Servers refuse far shorter ones.
const MAX_URL_BYTES: usize = 16 * 1024;

/// The `rel` values with which a `<link>` names another page, rather than a resource of this one.
const NAVIGATION: &str = "alternate appendix author canonical chapter contents copyright first glossary \
    help home index last license next prev previous search section start subsection top up";

/// The distinct http and https pages that an HTML body links to, in order and without fragments.
/// The list ends after 100,000 links or 32 MiB. Any other kind of body has no links.
pub fn links(source: &BodySource<'_>) -> io::Result<Vec<Url>> {
    let (mut found, mut bytes) = (UrlSet::default(), 0);
    each_link(source, |_, url| {
        let len = url.as_str().len();
        bytes += if found.insert(url) { len } else { 0 };
        let is_full = found.urls.len() == MAX_LINKS || bytes >= MAX_BYTES;
        if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(found.urls)
}

/// The first link of an HTML body that is marked `rel="next"`.
pub fn next_link(source: &BodySource<'_>) -> io::Result<Option<Url>> {
    let mut next = None;
    each_link(source, |tag, url| {
        // A last page often keeps its button, pointing to `#`.
        if !has_relation(tag, "next") || url.as_str() == source.url {
            return ControlFlow::Continue(());
        }
        next = Some(url);
        ControlFlow::Break(())
    })?;
    Ok(next)
}

/// URLs in the order in which they were first seen.
#[derive(Default)]
pub(crate) struct UrlSet {
    pub(crate) urls: Vec<Url>,
    seen: HashSet<Url>,
}

impl UrlSet {
    pub(crate) fn insert(&mut self, url: Url) -> bool {
        let is_new = self.seen.insert(url.clone());
        self.urls.extend(is_new.then_some(url));
        is_new
    }
}

/// Resolves a link and removes its fragment. Returns `None` if it is not an HTTP URL of a usable length.
pub(crate) fn resolve(text: &str, base: Option<&Url>) -> Option<Url> {
    let mut url = Url::options().base_url(base).parse(text).ok()?;
    url.set_fragment(None);
    (matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL_BYTES).then_some(url)
}

fn each_link(source: &BodySource<'_>, mut take: impl FnMut(&Tag, Url) -> ControlFlow<()>) -> io::Result<()> {
    let mut base = Url::parse(source.url).ok();
    // The first `<base>` also applies to the links before it, so it is found in a pass of its own.
    each_tag(source, |tag| match attribute(tag, "href").filter(|_| tag.name == b"base") {
        Some(href) => {
            base = resolve(href, base.as_ref()).or(base.take());
            ControlFlow::Break(())
        }
        None => ControlFlow::Continue(()),
    })?;
    each_tag(source, |tag| match target(tag).and_then(|text| resolve(text, base.as_ref())) {
        Some(url) => take(tag, url),
        None => ControlFlow::Continue(()),
    })
}

fn each_tag(source: &BodySource<'_>, take: impl FnMut(&Tag) -> ControlFlow<()>) -> io::Result<()> {
    match source.decode()? {
        (BodyKind::Markup(syntax @ (Syntax::Html | Syntax::Xhtml)), text) => {
            markup::scan(text, syntax, &mut StartTags(take))
        }
        _ => Ok(()),
    }
}

struct StartTags<F>(F);

impl<F: FnMut(&Tag) -> ControlFlow<()>> MarkupVisitor for StartTags<F> {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        if tag.is_end {
            return ControlFlow::Continue(None);
        }
        (self.0)(tag)?;
        // SVG's `<title/>` has no end tag to wait for, and `noframes` holds links for clients without frames.
        let is_markup = tag.self_closing && tag.name != b"script" || tag.name == b"noframes";
        ControlFlow::Continue(markup::content_state(&tag.name).filter(|_| !is_markup))
    }

    fn wants_attributes(&self, tag: &[u8]) -> bool {
        matches!(tag, b"a" | b"area" | b"base" | b"frame" | b"iframe" | b"link" | b"meta")
    }
}

fn target(tag: &Tag) -> Option<&str> {
    match &tag.name[..] {
        b"a" | b"area" => attribute(tag, "href"),
        b"frame" | b"iframe" => attribute(tag, "src"),
        b"link" if is_navigation(tag) => attribute(tag, "href"),
        b"meta" if attribute(tag, "http-equiv")?.trim().eq_ignore_ascii_case("refresh") => {
            refresh_target(attribute(tag, "content")?)
        }
        _ => None,
    }
}

fn is_navigation(link: &Tag) -> bool {
    NAVIGATION.split(' ').any(|relation| has_relation(link, relation))
        && !["stylesheet", "icon"].iter().any(|relation| has_relation(link, relation))
        && attribute(link, "type").is_none_or(|label| label.to_ascii_lowercase().contains("html"))
}

fn has_relation(tag: &Tag, wanted: &str) -> bool {
    let mut relations = attribute(tag, "rel").unwrap_or_default().split_ascii_whitespace();
    relations.any(|relation| relation.eq_ignore_ascii_case(wanted))
}

/// The URL in `5; url='/next'`, where the name and the quotes are optional.
fn refresh_target(content: &str) -> Option<&str> {
    let rest = content.trim().split_once([';', ',', ' '])?.1.trim_start_matches([';', ',', ' ']);
    let named = rest.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("url"));
    let url = named.map_or(rest, |(_, url)| url.trim());
    let quoted = ['"', '\''].into_iter().find_map(|quote| url.strip_prefix(quote)?.split(quote).next());
    Some(quoted.unwrap_or(url)).filter(|url| !url.is_empty())
}

fn attribute<'a>(tag: &'a Tag, name: &str) -> Option<&'a str> {
    str::from_utf8(tag.attribute(name)?).ok()
}
