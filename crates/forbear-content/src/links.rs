//! Finds the pages that an HTML page links to.

use std::collections::HashSet;
use std::io;
use std::ops::ControlFlow;

use encoding_rs::{Encoding, UTF_8};
use url::Url;

use crate::markup::{self, AfterTag, MarkupVisitor, Syntax, Tag};
use crate::media::BodyKind;
use crate::source::BodySource;
use crate::{address, refresh};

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
    links_with_routes(source).map(without_routes)
}

/// The same as [`links`], but each [route](crate::is_route) of a page is a link of its own.
pub fn links_with_routes(source: &BodySource<'_>) -> io::Result<Vec<Url>> {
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
    let (mut next, page) = (None, source.url.split('#').next());
    each_link(source, |tag, url| {
        // A last page often keeps its button, pointing to `#`.
        if !has_relation(tag, "next") || Some(url.as_str()) == page {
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

pub(crate) fn without_routes(urls: Vec<Url>) -> Vec<Url> {
    if urls.iter().all(|url| url.fragment().is_none()) {
        return urls;
    }
    let mut pages = UrlSet::default();
    for mut url in urls {
        url.set_fragment(None);
        pages.insert(url);
    }
    pages.urls
}

/// Resolves an address outside HTML. Returns `None` if it is not an HTTP URL of a usable length.
pub(crate) fn resolve(text: &str, base: Option<&Url>) -> Option<Url> {
    resolve_in(UTF_8, text, base)
}

/// Removes a fragment unless it is a route.
fn resolve_in(encoding: &'static Encoding, text: &str, base: Option<&Url>) -> Option<Url> {
    let mut url = address::parse(text, base, encoding)?;
    if !url.fragment().is_some_and(address::is_route) {
        url.set_fragment(None);
    }
    (matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL_BYTES).then_some(url)
}

fn each_link(source: &BodySource<'_>, mut take: impl FnMut(&Tag, Url) -> ControlFlow<()>) -> io::Result<()> {
    let (mut base, encoding) = (Url::parse(source.url).ok(), source.encoding()?);
    // The first `<base>` also applies to the links before it, so it is found in a pass of its own.
    each_tag(source, |tag| match tag.text("href").filter(|_| tag.name == b"base") {
        Some(href) => {
            base = resolve_in(encoding, href, base.as_ref()).or(base.take());
            ControlFlow::Break(())
        }
        None => ControlFlow::Continue(()),
    })?;
    each_tag(source, |tag| match target(tag).and_then(|text| resolve_in(encoding, text, base.as_ref())) {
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
        b"a" | b"area" => tag.text("href"),
        b"frame" | b"iframe" => tag.text("src"),
        b"link" if is_navigation(tag) => tag.text("href"),
        b"meta" => refresh::parse(refresh::content(tag)?)?.1,
        _ => None,
    }
}

fn is_navigation(link: &Tag) -> bool {
    NAVIGATION.split(' ').any(|relation| has_relation(link, relation))
        && !["stylesheet", "icon"].iter().any(|relation| has_relation(link, relation))
        && link.text("type").is_none_or(|label| label.to_ascii_lowercase().contains("html"))
}

fn has_relation(tag: &Tag, wanted: &str) -> bool {
    let mut relations = tag.text("rel").unwrap_or_default().split_ascii_whitespace();
    relations.any(|relation| relation.eq_ignore_ascii_case(wanted))
}
