//! Reads the signs of paging that lie outside JSON: in headers, in an XML listing and in a feed.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use forbear_content::JsonDocument;
use regex::Regex;

/// A page's headers, and the paging elements of an XML listing, as one JSON object.
pub fn as_json(headers: &BTreeMap<String, String>, xml: &str) -> Result<JsonDocument, String> {
    static ELEMENT: LazyLock<Regex> = LazyLock::new(|| {
        let names =
            "IsTruncated|KeyCount|NextContinuationToken|NextMarker|NextToken|nextToken|resumptionToken";
        Regex::new(&format!("<({names})(?: [^<>]*)?>([^<&]*)</")).expect("a constant pattern")
    });
    let mut fields = BTreeMap::new();
    for (name, value) in headers {
        if name == "content-range" && !value.starts_with("bytes") {
            fields.extend(value.rsplit_once('/').map(|(_, total)| ("total", total)));
        } else if name == "x-wp-totalpages" {
            fields.extend([("totalpages", value.as_str()), ("wordpress", "")]);
        } else {
            let prefixes = ["x-", "wp-", "ms-", "pagination-"];
            let name = prefixes.iter().fold(name.as_str(), |name, prefix| name.trim_start_matches(prefix));
            fields.insert(name, value.as_str());
        }
    }
    fields.extend(
        ELEMENT.captures_iter(xml).map(|found| found.extract()).map(|(_, [name, text])| (name, text)),
    );
    JsonDocument::parse(&serde_json::json!(fields).to_string())
}

/// The target of a feed's `<link rel="next">`.
pub fn next_in_feed(xml: &str) -> Option<String> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r#"<(?:[[:word:]]+:)?link [^<>]*rel=["']next["'][^<>]*>"#, r#"href=(?:"([^"]+)"|'([^']+)')"#]
            .map(|pattern| Regex::new(&pattern.replace(' ', "[[:space:]]")).expect("a constant pattern"))
    });
    let [link, href] = &*PATTERNS;
    let (_, [target]) = href.captures(link.find(xml)?.as_str())?.extract();
    Some(target.replace("&amp;", "&").replace("&#038;", "&").replace("&#38;", "&"))
}
