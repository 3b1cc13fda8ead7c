//! Recognises a sitemap that was given as an ordinary input, so that the pages which it lists are not fetched.

use std::io::Read;
use std::sync::LazyLock;

use flate2::read::GzDecoder;
use forbear_content::BodySource;
use regex::bytes::Regex;

/// Room for a declaration, a style sheet and a generator's comments before the root element.
const MAX_PROLOGUE_BYTES: u64 = 4096;

/// Whether a body with this label is worth looking at.
pub fn may_be_sitemap(content_type: Option<&str>) -> bool {
    forbear_content::media_type(content_type)
        .is_none_or(|label| ["/xml", "gzip", "/octet-stream"].iter().any(|end| label.ends_with(end)))
}

pub fn is_sitemap(source: &BodySource<'_>) -> bool {
    static ROOT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)^\x{feff}?(?:\s|<\?[^>]*>|<!--.*?-->)*<(?:\w+:)?(?:urlset|sitemapindex)[\s>]")
            .expect("a constant pattern")
    });
    let begins_as_one = |body: &mut dyn Read| {
        let mut start = Vec::new();
        body.take(MAX_PROLOGUE_BYTES).read_to_end(&mut start).is_ok() && ROOT.is_match(&start)
    };
    may_be_sitemap(source.content_type)
        && (begins_as_one(&mut (source.open)()) || begins_as_one(&mut GzDecoder::new((source.open)())))
}
