//! Finds a crawler's name in a User-Agent header, and in a line of robots.txt.

/// What a header that begins like a browser's says about the browser.
const BROWSER_WORDS: [&str; 20] = [
    "applewebkit",
    "build",
    "chrome",
    "chromium",
    "compatible",
    "crios",
    "edg",
    "edge",
    "firefox",
    "gecko",
    "headlesschrome",
    "like",
    "mobile",
    "mozilla",
    "msie",
    "opr",
    "safari",
    "trident",
    "ubuntu",
    "version",
];

/// The header's first word. If that is `Mozilla`, it is the word after `compatible`, or else the first product
/// that is no part of a browser.
pub(super) fn of_header(header: &str) -> &[u8] {
    let first = product_token(header.trim().as_bytes());
    if !first.eq_ignore_ascii_case(b"mozilla") {
        return first;
    }
    let (mut product, mut previous, mut is_comment) = (None, "", false);
    for part in header.split_inclusive(['(', ')']) {
        for word in part.split([' ', '\t', ';', ',', '(', ')']).filter(|word| !word.is_empty()) {
            let name = product_token(word.as_bytes());
            let is_of_browser = BROWSER_WORDS.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
            let is_address = word.contains("://") || word.contains('@');
            if name.first().is_some_and(u8::is_ascii_alphabetic) && !is_of_browser && !is_address {
                if previous.eq_ignore_ascii_case("compatible") {
                    return name;
                }
                // Most words in a comment describe the platform.
                let has_version = word.as_bytes().get(name.len()) == Some(&b'/');
                if !is_comment || has_version || name.to_ascii_lowercase().ends_with(b"bot") {
                    product = product.or(Some(name));
                }
            }
            previous = word;
        }
        is_comment = part.ends_with('(');
    }
    product.unwrap_or(first)
}

/// A name without any version or comment. The RFC allows no digits, but real names have them.
pub(super) fn product_token(agent: &[u8]) -> &[u8] {
    agent.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte)).next().unwrap_or_default()
}
