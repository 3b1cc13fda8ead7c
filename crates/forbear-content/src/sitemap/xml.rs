//! Reads sitemaps and feeds in XML. Each is a root that holds entries, and each entry has a URL field.

use std::io;
use std::ops::ControlFlow;

use url::Url;

use super::{Sitemap, SitemapUrls};
use crate::links;
use crate::markup::{self, AfterTag, MarkupVisitor, Syntax, Tag};

/// Bounds the list of open elements, which is searched for each end tag.
const MAX_DEPTH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum SitemapFormat {
    Urls,
    Index,
    Rss,
    Atom,
}

impl SitemapFormat {
    fn of(root: &str) -> Result<SitemapFormat, String> {
        Ok(match split(root).1 {
            "urlset" => SitemapFormat::Urls,
            "sitemapindex" => SitemapFormat::Index,
            "rss" | "rdf" => SitemapFormat::Rss,
            "feed" => SitemapFormat::Atom,
            "html" | "head" | "body" => return Err("the body is an HTML page, not a sitemap".to_owned()),
            _ => return Err(format!("the body is not a sitemap or a feed: it starts with <{root}>")),
        })
    }

    fn entry(self) -> &'static str {
        match self {
            SitemapFormat::Urls => "url",
            SitemapFormat::Index => "sitemap",
            SitemapFormat::Rss => "item",
            SitemapFormat::Atom => "entry",
        }
    }
}

pub(super) fn parse(text: &str, url: Option<Url>) -> io::Result<Result<Sitemap, String>> {
    let mut parser = SitemapParser { url, ..SitemapParser::default() };
    markup::scan(escape_bare_ampersands(text).as_bytes(), Syntax::Xml, &mut parser)?;
    let urls = parser.found.distinct.urls;
    Ok(match (parser.error, parser.format) {
        (Some(why), _) => Err(why),
        (None, None) => Err("the body is not a sitemap: it has no elements".to_owned()),
        _ if !parser.open.is_empty() => Err("the sitemap is cut short".to_owned()),
        (None, Some(SitemapFormat::Index)) => Ok(Sitemap { pages: Vec::new(), sitemaps: urls }),
        (None, Some(_)) => Ok(Sitemap { pages: urls, sitemaps: Vec::new() }),
    })
}

/// Many sitemaps leave `&` unescaped, and the tokenizer would read `&region=` as HTML's `®ion=`.
fn escape_bare_ampersands(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut in_cdata = false;
    for piece in text.split_inclusive('&') {
        let name = piece.trim_start_matches(|c: char| c == '#' || c.is_ascii_alphanumeric());
        let is_reference = name.len() < piece.len() && name.starts_with(';');
        if !escaped.is_empty() && !in_cdata && !is_reference {
            escaped.push_str("amp;");
        }
        escaped.push_str(piece);
        let (opened, closed) = (piece.rfind("<![CDATA["), piece.rfind("]]>"));
        in_cdata = opened > closed || (in_cdata && closed.is_none());
    }
    escaped
}

struct OpenElement {
    name: String,
    /// Its `xml:base`, resolved.
    base: Option<Url>,
}

#[derive(Default)]
struct SitemapEntry {
    /// How many elements are open around it.
    depth: usize,
    link: Option<Url>,
    /// An RSS `guid`, which is used if the link is missing.
    permalink: Option<Url>,
}

#[derive(Default)]
struct SitemapParser {
    url: Option<Url>,
    format: Option<SitemapFormat>,
    open: Vec<OpenElement>,
    entry: Option<SitemapEntry>,
    /// The text so far of a field that holds a URL.
    field: Option<String>,
    found: SitemapUrls,
    error: Option<String>,
}

impl SitemapParser {
    fn start(&mut self, name: &str, tag: &Tag) -> Result<(), String> {
        let format = match self.format {
            Some(format) => format,
            None => *self.format.insert(SitemapFormat::of(name)?),
        };
        let depth = self.open.len();
        if depth == MAX_DEPTH {
            return Err(format!("the sitemap's elements are nested more than {MAX_DEPTH} deep"));
        }
        let attribute = |name| tag.attribute(name).map(String::from_utf8_lossy);
        let (prefix, local) = split(name);
        // An extension's `image:loc` or `atom:link` is not a field: it lies deeper, or has another prefix.
        let is_field = self.entry.as_ref().is_some_and(|entry| entry.depth + 1 == depth)
            && self.open.last().is_some_and(|entry| split(&entry.name).0 == prefix);
        let base = attribute("xml:base").and_then(|base| self.resolve(&base));
        self.open.push(OpenElement { name: name.to_owned(), base });

        match (format, local) {
            _ if self.entry.is_none() && local == format.entry() && depth <= 2 => {
                self.entry = Some(SitemapEntry { depth, ..SitemapEntry::default() });
            }
            _ if !is_field => {}
            (SitemapFormat::Urls | SitemapFormat::Index, "loc") | (SitemapFormat::Rss, "link") => {
                self.field = Some(String::new())
            }
            (SitemapFormat::Rss, "guid") if attribute("ispermalink").is_none_or(|is| is != "false") => {
                self.field = Some(String::new());
            }
            (SitemapFormat::Atom, "link") if attribute("rel").is_none_or(|rel| rel == "alternate") => {
                self.link(&attribute("href").unwrap_or_default());
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, name: &str) -> Result<(), String> {
        // Feeds carry stray HTML, so an end tag closes all that was left open inside its element.
        let Some(depth) = self.open.iter().rposition(|element| element.name == name) else { return Ok(()) };
        match (self.field.take(), &mut self.entry) {
            (Some(text), Some(entry)) if split(name).1 == "guid" => {
                entry.permalink = links::resolve(text.trim(), None);
            }
            (Some(text), _) => self.link(&text),
            (None, _) => {}
        }
        let is_feed = matches!(self.format, Some(SitemapFormat::Rss | SitemapFormat::Atom));
        if let Some(unclosed) = self.open.get(depth + 1).filter(|_| !is_feed) {
            return Err(format!("the sitemap is malformed: <{}> is never closed", unclosed.name));
        }
        self.open.truncate(depth);
        let entry = self.entry.take_if(|entry| entry.depth >= depth);
        entry.and_then(|entry| entry.link.or(entry.permalink)).map_or(Ok(()), |url| self.found.add(url))
    }

    fn link(&mut self, text: &str) {
        let url = self.resolve(text);
        if let Some(entry) = &mut self.entry {
            entry.link = entry.link.take().or(url);
        }
    }

    fn resolve(&self, text: &str) -> Option<Url> {
        let base = self.open.iter().rev().find_map(|element| element.base.as_ref()).or(self.url.as_ref());
        links::resolve(Some(text.trim()).filter(|text| !text.is_empty())?, base)
    }
}

impl MarkupVisitor for SitemapParser {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        let name = String::from_utf8_lossy(&tag.name);
        self.error = if tag.is_end { self.end(&name) } else { self.start(&name, tag) }.err();
        // Whatever follows the root, such as a script that the host injected, is not part of the sitemap.
        let is_over = self.error.is_some() || self.open.is_empty();
        if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(None) }
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        if let Some(field) = &mut self.field {
            field.push_str(text);
        }
        ControlFlow::Continue(())
    }

    fn wants_attributes(&self, _: &[u8]) -> bool {
        true
    }
}

/// A name's prefix and local part.
fn split(name: &str) -> (&str, &str) {
    name.split_once(':').unwrap_or(("", name))
}
