//! Reads the URLs of a sitemap, a sitemap index or a feed. It returns all of them or an error, never a part.

mod xml;

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use url::Url;

use crate::links::{self, UrlSet};
use crate::source::BodySource;

/// The protocol allows 50 MiB and 50,000 URLs, and real sitemaps exceed both.
const MAX_BYTES: u64 = 100 * 1024 * 1024;
const MAX_URLS: usize = 500_000;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// Distinct http and https URLs, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sitemap {
    pub pages: Vec<Url>,
    /// The entries of an index.
    pub sitemaps: Vec<Url>,
}

/// Reads a sitemap in XML or text, an index, or an RSS or Atom feed, gzipped or not and whatever
/// its label. The inner error says why the body is none of them, or not a whole one.
pub fn sitemap(source: &BodySource<'_>) -> io::Result<Result<Sitemap, String>> {
    let found = sitemap_with_routes(source)?;
    Ok(found.map(|found| Sitemap { pages: links::without_routes(found.pages), ..found }))
}

/// The same as [`sitemap`], but a page keeps its fragment if that is a [route](crate::is_route).
pub fn sitemap_with_routes(source: &BodySource<'_>) -> io::Result<Result<Sitemap, String>> {
    let mut bytes = Vec::new();
    (source.open)().take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    let bytes = match decompress(bytes) {
        Ok(bytes) => bytes,
        Err(why) => return Ok(Err(why)),
    };
    let open = || -> Box<dyn Read + '_> { Box::new(&bytes[..]) };
    // The response's `Content-Type` may describe the gzip file, so the text must give its own encoding.
    let len = bytes.len() as u64;
    let plain = BodySource { content_type: Some("application/xml"), len, open: &open, ..*source };
    let text = plain.decode()?.1.into_string()?;
    if text.trim_start().starts_with('<') {
        xml::parse(&text, Url::parse(source.url).ok())
    } else {
        Ok(from_lines(&text))
    }
}

fn decompress(mut bytes: Vec<u8>) -> Result<Vec<u8>, String> {
    if bytes.starts_with(GZIP_MAGIC) && bytes.len() as u64 <= MAX_BYTES {
        let packed = std::mem::take(&mut bytes);
        let read = MultiGzDecoder::new(&packed[..]).take(MAX_BYTES + 1).read_to_end(&mut bytes);
        read.map_err(|error| format!("the sitemap's gzip is damaged or cut short: {error}"))?;
    }
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("the sitemap is over {} MiB", MAX_BYTES >> 20));
    }
    Ok(bytes)
}

fn from_lines(text: &str) -> Result<Sitemap, String> {
    let mut found = SitemapUrls::default();
    let lines =
        (1u64..).zip(text.lines()).flat_map(|(at, line)| line.split('\r').map(move |l| (at, l.trim())));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let url = links::resolve(line, None);
        found.add(url.ok_or_else(|| format!("the body is not a sitemap: line {number} is not a URL"))?)?;
    }
    if found.distinct.urls.is_empty() {
        return Err("the body is empty, so it is not a sitemap".to_owned());
    }
    Ok(Sitemap { pages: found.distinct.urls, sitemaps: Vec::new() })
}

/// The URLs read so far, within the limits.
#[derive(Default)]
struct SitemapUrls {
    distinct: UrlSet,
    /// Their total length. It can exceed the body's, because relative URLs grow when they are resolved.
    bytes: u64,
}

impl SitemapUrls {
    fn add(&mut self, url: Url) -> Result<(), String> {
        self.bytes += url.as_str().len() as u64;
        self.distinct.insert(url);
        if self.distinct.urls.len() > MAX_URLS || self.bytes > MAX_BYTES {
            return Err(format!(
                "the sitemap has over {MAX_URLS} URLs or over {} MiB of URLs",
                MAX_BYTES >> 20
            ));
        }
        Ok(())
    }
}
