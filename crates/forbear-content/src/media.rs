//! What a body is. Servers omit and mistake `Content-Type`, so the first bytes can overrule it.

use serde::de::IgnoredAny;

use crate::markup::Syntax;

/// How a whole HTML document starts: sure enough to overrule a label.
const DOCUMENT_STARTS: &[&str] = &["<!doctype html", "<html"];

/// How a piece of HTML may start, after the MIME Sniffing Standard: believed only without a label.
const FRAGMENT_STARTS: &[&str] = &[
    "<!--", "<a", "<b", "<body", "<br", "<div", "<font", "<h1", "<h2", "<head", "<iframe", "<meta", "<p",
    "<script", "<style", "<table", "<title", "<ul",
];

/// Readers of PDF put up with stray bytes before its header, up to here.
pub(crate) const PDF_HEADER_WITHIN: usize = 1024;

/// The type of text that was taken out of a page or a PDF. No sniffing overrules it, since such text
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

/// A page may well mention the header, so a late one counts only with the label.
pub(crate) fn starts_pdf(content_type: Option<&str>, head: &[u8]) -> bool {
    const HEADER: &[u8] = b"%PDF-";
    if content_type == Some(MARKDOWN) {
        return false;
    }
    let head = &head[..head.len().min(PDF_HEADER_WITHIN)];
    head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start().starts_with(HEADER)
        || media_type(content_type).is_some_and(|label| label == "application/pdf")
            && head.windows(HEADER.len()).any(|bytes| bytes == HEADER)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Markup(Syntax),
    Json,
    Text,
    /// Has no text form.
    Other,
}

impl Kind {
    /// `head` is the start of the body in an ASCII-compatible encoding, and all of it if `whole`.
    pub(crate) fn sniff(content_type: Option<&str>, head: &[u8], whole: bool) -> Self {
        // Never overruled: an error page where JSON was promised must be caught, not read as a page.
        if is_labelled_json(content_type) {
            return Self::Json;
        }
        if content_type == Some(MARKDOWN) {
            return Self::Text;
        }
        let label = media_type(content_type);
        let label = label.as_deref().filter(|label| !says_nothing(label));
        let start = head.trim_ascii_start();

        match label {
            _ if starts_pdf(content_type, head) || is_binary(head, label) => Self::Other,
            Some("application/xhtml+xml") => Self::Markup(Syntax::Xhtml),
            _ if starts_with_tag(start, DOCUMENT_STARTS) => Self::Markup(Syntax::Html),
            None | Some("text/html" | "text/plain" | "text/json") if is_json(start, whole) => Self::Json,
            Some("text/html") => Self::Markup(Syntax::Html),
            Some(label) if label.ends_with("/xml") || label.ends_with("+xml") => Self::Markup(Syntax::Xml),
            Some(label) if names_binary(label) => Self::Other,
            None if start.starts_with(b"<?xml") => Self::Markup(Syntax::Xml),
            None if starts_with_tag(start, FRAGMENT_STARTS) => Self::Markup(Syntax::Html),
            _ => Self::Text,
        }
    }
}

pub(crate) fn says_nothing(label: &str) -> bool {
    label == "*/*" || label.ends_with("/unknown") || label.ends_with("/octet-stream")
}

fn names_binary(label: &str) -> bool {
    ["image/", "audio/", "video/", "font/", "application/pdf", "application/zip", "application/gzip"]
        .iter()
        .any(|prefix| label.starts_with(prefix))
}

fn is_binary(head: &[u8], label: Option<&str>) -> bool {
    // Without branches and in narrow sums, so that it is vectorised.
    let is_control =
        |&b: &u8| u8::from((b < b' ') & (b != 0x1b) & (!(b'\t'..=b'\r').contains(&b) | (b == 0x0b)));
    let controls: usize =
        head.chunks(128).map(|chunk| usize::from(chunk.iter().map(is_control).sum::<u8>())).sum();
    // Real pages carry the odd stray control byte; compressed data is one tenth of them.
    let tolerated = match label {
        Some(label) if label.starts_with("text/") || label.ends_with("xml") => (head.len() / 32).max(2),
        _ => 0,
    };
    controls > tolerated
}

fn starts_with_tag(start: &[u8], tags: &[&str]) -> bool {
    tags.iter().any(|tag| {
        start.split_at_checked(tag.len()).is_some_and(|(name, rest)| {
            name.eq_ignore_ascii_case(tag.as_bytes())
                && rest.first().is_some_and(|&next| next == b'>' || next.is_ascii_whitespace())
        })
    })
}

/// An object or an array, well formed as far as it goes. A bare `42` is better taken as text.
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
