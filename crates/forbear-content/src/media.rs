//! Tells a body's kind. `Content-Type` is often missing or wrong, so the first bytes can override it.

use serde::de::IgnoredAny;

use crate::markup::Syntax;

/// How a whole HTML document starts. This is certain enough to override `Content-Type`.
const DOCUMENT_STARTS: &[&str] = &["<!doctype html", "<html"];

/// How a piece of HTML may start, by the MIME Sniffing Standard. These count only without a `Content-Type`.
const FRAGMENT_STARTS: &[&str] = &[
    "<!--", "<a", "<b", "<body", "<br", "<div", "<font", "<h1", "<h2", "<head", "<iframe", "<meta", "<p",
    "<script", "<style", "<table", "<title", "<ul",
];

/// PDF readers accept stray bytes before the header, as long as it lies within this many bytes.
pub(crate) const MAX_PDF_HEADER_END: usize = 1024;

/// Text has the odd stray control byte, while about one byte in ten of compressed data is one. A body that
/// is labelled as text may have one in this many bytes, and always [`MIN_TOLERATED_CONTROLS`].
const BYTES_PER_TOLERATED_CONTROL: usize = 32;
const MIN_TOLERATED_CONTROLS: usize = 2;

/// The type of text that was extracted from a page or a PDF. Sniffing never overrides it, because such text
/// may well begin by quoting HTML.
pub const MARKDOWN: &str = "text/markdown; charset=utf-8";

/// The media type of a `Content-Type` header, in lower case and without parameters.
///
/// ```
/// let media_type = forbear_content::media_type(Some("Text/HTML; charset=utf-8"));
/// assert_eq!(media_type.as_deref(), Some("text/html"));
/// ```
pub fn media_type(content_type: Option<&str>) -> Option<String> {
    let essence = content_type?.split([';', ',']).next()?.trim();
    let (top, sub) = essence.split_once('/')?;
    (is_token(top) && is_token(sub)).then(|| essence.to_ascii_lowercase())
}

fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&b))
}

/// Whether the server promised one JSON value. JSON Lines and its relatives promise several.
pub(crate) fn is_labelled_json(content_type: Option<&str>) -> bool {
    media_type(content_type).is_some_and(|label| label == "application/json" || label.ends_with("+json"))
}

/// Whether the server promised JSON Lines under one of that format's own names.
pub fn is_labelled_json_lines(content_type: Option<&str>) -> bool {
    media_type(content_type)
        .is_some_and(|label| ["ndjson", "jsonl", "jsonlines"].iter().any(|name| label.ends_with(name)))
}

/// Whether `head` starts a PDF. A page may quote `%PDF-`, so a late header counts only with the PDF label.
pub(crate) fn starts_pdf(content_type: Option<&str>, head: &[u8]) -> bool {
    const HEADER: &[u8] = b"%PDF-";
    if content_type == Some(MARKDOWN) {
        return false;
    }
    let head = &head[..head.len().min(MAX_PDF_HEADER_END)];
    head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start().starts_with(HEADER)
        || media_type(content_type).is_some_and(|label| label == "application/pdf")
            && head.windows(HEADER.len()).any(|bytes| bytes == HEADER)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BodyKind {
    Markup(Syntax),
    Json,
    Text,
    /// The body has no text form.
    Binary,
}

impl BodyKind {
    /// `head` is the start of the body in an ASCII-compatible encoding, and all of it if `whole`.
    pub(crate) fn sniff(content_type: Option<&str>, head: &[u8], whole: bool) -> Self {
        // This label is never overridden, so that an HTML error page in place of JSON fails validation.
        if is_labelled_json(content_type) {
            return Self::Json;
        }
        if content_type == Some(MARKDOWN) {
            return Self::Text;
        }
        let label = media_type(content_type);
        let label = label.as_deref().filter(|label| !is_generic_type(label));
        let start = head.trim_ascii_start();

        match label {
            _ if starts_pdf(content_type, head) || is_binary(head, label) => Self::Binary,
            Some("application/xhtml+xml") => Self::Markup(Syntax::Xhtml),
            _ if starts_with_tag(start, DOCUMENT_STARTS) => Self::Markup(Syntax::Html),
            None | Some("text/html" | "text/plain" | "text/json") if is_json(start, whole) => Self::Json,
            Some("text/html") => Self::Markup(Syntax::Html),
            Some(label) if label.ends_with("/xml") || label.ends_with("+xml") => Self::Markup(Syntax::Xml),
            Some(label) if names_binary(label) => Self::Binary,
            None if start.starts_with(b"<?xml") => Self::Markup(Syntax::Xml),
            None if starts_with_tag(start, FRAGMENT_STARTS) => Self::Markup(Syntax::Html),
            _ => Self::Text,
        }
    }
}

pub(crate) fn is_generic_type(label: &str) -> bool {
    label == "*/*" || label.ends_with("/unknown") || label.ends_with("/octet-stream")
}

fn names_binary(label: &str) -> bool {
    ["image/", "audio/", "video/", "font/", "application/pdf", "application/zip", "application/gzip"]
        .iter()
        .any(|prefix| label.starts_with(prefix))
}

fn is_binary(head: &[u8], label: Option<&str>) -> bool {
    // The count uses no branches and sums in `u8`, so that the compiler vectorises it.
    const ESCAPE: u8 = 0x1b;
    const VERTICAL_TAB: u8 = 0x0b;
    const CHUNK: usize = 128;
    let is_control =
        |&b: &u8| (b < b' ') & (b != ESCAPE) & (!(b'\t'..=b'\r').contains(&b) | (b == VERTICAL_TAB));
    let count = |chunk: &[u8]| chunk.iter().map(|b| u8::from(is_control(b))).sum::<u8>();
    let controls: usize = head.chunks(CHUNK).map(count).map(usize::from).sum();
    let is_text = label.is_some_and(|label| label.starts_with("text/") || label.ends_with("xml"));
    let tolerated = (head.len() / BYTES_PER_TOLERATED_CONTROL).max(MIN_TOLERATED_CONTROLS);
    controls > if is_text { tolerated } else { 0 }
}

fn starts_with_tag(start: &[u8], tags: &[&str]) -> bool {
    tags.iter().any(|tag| {
        start.split_at_checked(tag.len()).is_some_and(|(name, rest)| {
            name.eq_ignore_ascii_case(tag.as_bytes())
                && rest.first().is_some_and(|&next| next == b'>' || next.is_ascii_whitespace())
        })
    })
}

/// Whether `start` is an object or an array that is well formed so far. A bare `42` is taken as text.
fn is_json(start: &[u8], whole: bool) -> bool {
    matches!(start.first(), Some(b'{' | b'['))
        && match serde_json::from_slice::<IgnoredAny>(start) {
            Ok(_) => true,
            // A number that is cut short is reported as a syntax error, so cut before it.
            Err(_) if !whole => {
                let end = start.iter().rposition(|b| !b"0123456789+-.eE".contains(b)).unwrap_or(0);
                serde_json::from_slice::<IgnoredAny>(&start[..=end]).is_err_and(|error| error.is_eof())
            }
            Err(_) => false,
        }
}
