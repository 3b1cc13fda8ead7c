//! Finds where a page sends its reader with `<meta http-equiv=refresh>` or a `Refresh` header.

use std::io;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use regex::bytes::Regex;
use url::Url;

use crate::markup::{self, AfterTag, MarkupVisitor, Tag};
use crate::media::BodyKind;
use crate::source::BodySource;
use crate::visible::OpenElements;
use crate::{address, charset};

/// A page's instruction to go to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refresh {
    /// The whole seconds to wait first.
    pub delay: u64,
    /// It may have any scheme.
    pub target: Url,
}

/// The refresh of the page at `url`, unless it only scrolls that page or loads it again later. `start` is as
/// much of the body as should be searched, and `header` is the `Refresh` header.
/// Most pages are not even tokenized.
pub fn refresh(start: &[u8], content_type: Option<&str>, url: &Url, header: Option<&str>) -> Option<Refresh> {
    if header.is_none() && !may_have_meta(&charset::preview(start, charset::stated(start, content_type))) {
        return None;
    }
    let (text, len) = (url.as_str(), start.len() as u64);
    let source = BodySource { content_type, url: text, requested_url: text, len, open: &|| Box::new(start) };
    let found = find(&source, url, header).ok()??;
    let leads_away = found.target[..url::Position::AfterQuery] != url[..url::Position::AfterQuery];
    (leads_away || found.delay == 0 && found.target.fragment().is_none()).then_some(found)
}

/// Every page is searched, so this looks for the rarest letter of `http-equiv` first.
fn may_have_meta(page: &[u8]) -> bool {
    static META: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^(?i-u)quiv\s*=\s*["']?\s*refresh"#).expect("this regex is valid"));
    let follows_start =
        |at: usize| page[..at].last_chunk::<6>().is_some_and(|it| it.eq_ignore_ascii_case(b"http-e"));
    memchr::memchr2_iter(b'q', b'Q', page).any(|at| follows_start(at) && META.is_match(&page[at..]))
}

fn find(source: &BodySource<'_>, url: &Url, header: Option<&str>) -> io::Result<Option<Refresh>> {
    let encoding = source.encoding()?;
    let resolve = |content: &str, base: Option<&Url>| {
        let (delay, target) = parse(content)?;
        let target =
            target.map_or(Some(url.clone()), |text| address::parse(text, base.or(Some(url)), encoding));
        Some(Refresh { delay, target: target? })
    };
    let in_header = header.and_then(|content| resolve(content, None));
    match source.decode()? {
        (BodyKind::Markup(syntax), text) if in_header.is_none() && syntax != markup::Syntax::Xml => {
            let elements = OpenElements::default();
            let mut finder =
                MetaFinder { resolve, url, elements, in_noscript: false, base: None, found: None };
            markup::scan(text, syntax, &mut finder)?;
            Ok(finder.found)
        }
        // Data and downloads are what was asked for, whatever their headers say.
        (BodyKind::Json | BodyKind::Binary, _) if source.len > 0 => Ok(None),
        _ => Ok(in_header),
    }
}

/// Stops at the first valid refresh, since browsers obey only that one.
struct MetaFinder<'a, F> {
    resolve: F,
    url: &'a Url,
    elements: OpenElements,
    /// A refresh in there leads from the real page to a notice that it needs JavaScript.
    in_noscript: bool,
    base: Option<Url>,
    found: Option<Refresh>,
}

impl<F: Fn(&str, Option<&Url>) -> Option<Refresh>> MarkupVisitor for MetaFinder<'_, F> {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        let state = self.elements.advance(tag);
        match &*tag.name {
            b"noscript" => self.in_noscript = !tag.is_end,
            _ if tag.is_end || self.in_noscript || self.elements.is_hidden() => {}
            b"base" if self.base.is_none() => {
                self.base = tag.text("href").and_then(|href| self.url.join(href).ok());
            }
            _ => self.found = content(tag).and_then(|content| (self.resolve)(content, self.base.as_ref())),
        }
        if self.found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(state) }
    }

    fn wants_attributes(&self, tag: &[u8]) -> bool {
        matches!(tag, b"base" | b"meta")
    }
}

/// The `content` of a `<meta>` that is a refresh.
pub(crate) fn content(tag: &Tag) -> Option<&str> {
    let is_refresh = tag.name == b"meta" && tag.text("http-equiv")?.trim().eq_ignore_ascii_case("refresh");
    tag.text("content").filter(|_| is_refresh)
}

/// Reads the delay and the address of `5; url='/next'`, as the HTML standard does. The address, its name and
/// its quotes are optional.
pub(crate) fn parse(content: &str) -> Option<(u64, Option<&str>)> {
    let content = content.trim_ascii();
    let (time, rest) =
        content.split_at(content.find(|c| !matches!(c, '0'..='9' | '.')).unwrap_or(content.len()));
    if time.is_empty() || rest.starts_with(|c: char| !matches!(c, ';' | ',') && !c.is_ascii_whitespace()) {
        return None;
    }
    let delay = match time.split('.').next().unwrap_or_default() {
        "" => 0,
        seconds => seconds.parse().unwrap_or(u64::MAX),
    };
    let rest = rest.trim_ascii_start();
    let rest = rest.strip_prefix([';', ',']).unwrap_or(rest).trim_ascii_start();
    let named = rest.split_once('=').filter(|(name, _)| name.trim_ascii_end().eq_ignore_ascii_case("url"));
    let target = named.map_or(rest, |(_, target)| target.trim_ascii_start());
    let quoted = ['"', '\''].into_iter().find_map(|quote| target.strip_prefix(quote)?.split(quote).next());
    Some((delay, Some(quoted.unwrap_or(target)).filter(|target| !target.is_empty())))
}
