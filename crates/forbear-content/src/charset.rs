//! Finds a body's encoding as a browser does. It tries the byte-order mark, the `Content-Type` header and the
//! document's own declaration, and only then guesses from the bytes.

use std::borrow::Cow;
use std::ops::ControlFlow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252, X_USER_DEFINED};
use url::Url;

use crate::markup::{self, AfterTag, MarkupVisitor, Syntax, Tag};
use crate::media::BodyKind;

/// The encoding named by a byte-order mark or by the header.
pub(crate) fn stated(head: &[u8], content_type: Option<&str>) -> Option<&'static Encoding> {
    let marked = Encoding::for_bom(head).map(|(encoding, _)| encoding);
    marked.or_else(|| named_after("charset", content_type?))
}

/// Returns `head` without its byte-order mark and in an ASCII-compatible encoding, so that it can be sniffed.
pub(crate) fn preview<'a>(head: &'a [u8], stated: Option<&'static Encoding>) -> Cow<'a, [u8]> {
    match stated {
        Some(encoding) if !encoding.is_ascii_compatible() => {
            encoding.decode(head).0.into_owned().into_bytes().into()
        }
        _ => head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).into(),
    }
}

/// The encoding named by a `<meta>` element or an XML declaration in `head`.
pub(crate) fn declared(head: &[u8], kind: BodyKind) -> Option<&'static Encoding> {
    let encoding = match kind {
        BodyKind::Markup(Syntax::Html) => in_meta(head).or_else(|| in_xml_declaration(head)),
        BodyKind::Markup(Syntax::Xhtml) => in_xml_declaration(head).or_else(|| in_meta(head)),
        BodyKind::Markup(Syntax::Xml) => in_xml_declaration(head),
        BodyKind::Json | BodyKind::Text | BodyKind::Binary => None,
    }?;
    // The declaration was readable as ASCII, so a claim of UTF-16 is wrong. `output_encoding` makes it UTF-8.
    Some(if encoding == X_USER_DEFINED { WINDOWS_1252 } else { encoding.output_encoding() })
}

/// Guesses the encoding from `sample`. `is_last` says that the sample reaches the end of the body.
pub(crate) fn detect(sample: &[u8], is_last: bool, url: &str) -> &'static Encoding {
    // UTF-8 is usual, and far cheaper to check than to detect. A sample may end inside a character.
    if !str::from_utf8(sample).is_err_and(|error| is_last || error.error_len().is_some()) {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, is_last);
    detector.guess(top_level_domain(url).as_deref().map(str::as_bytes), Utf8Detection::Deny)
}

fn top_level_domain(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let label = url.domain()?.trim_end_matches('.').rsplit('.').next()?;
    // The detector panics on anything but lower-case ASCII.
    label.is_ascii().then(|| label.to_ascii_lowercase())
}

/// Reads `key=label` out of `text`, with or without quotes and spaces.
fn named_after(key: &str, text: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let value = text.split(key).skip(1).find_map(|rest| rest.trim_start().strip_prefix('='))?;
    let label = value.split(['"', '\'', ';', ',', ' ']).find(|part| !part.is_empty())?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

fn in_xml_declaration(head: &[u8]) -> Option<&'static Encoding> {
    let declaration = head.trim_ascii_start().strip_prefix(b"<?xml")?.split(|&b| b == b'>').next()?;
    named_after("encoding", str::from_utf8(declaration).ok()?)
}

fn in_meta(head: &[u8]) -> Option<&'static Encoding> {
    // A search for `<meta` costs far less than tokenizing, so it comes first.
    let is_meta =
        |at: &usize| head.get(at + 1..at + 5).is_some_and(|name| name.eq_ignore_ascii_case(b"meta"));
    memchr::memchr_iter(b'<', head).find(is_meta)?;
    let mut meta = MetaCharsetFinder(None);
    markup::scan(head, Syntax::Html, &mut meta).ok()?;
    meta.0
}

/// Stops at the first `<meta>` that names an encoding.
struct MetaCharsetFinder(Option<&'static Encoding>);

impl MarkupVisitor for MetaCharsetFinder {
    fn wants_attributes(&self, tag: &[u8]) -> bool {
        tag == b"meta"
    }

    fn tag(&mut self, tag: &Tag) -> AfterTag {
        match &*tag.name {
            _ if tag.is_end => ControlFlow::Continue(None),
            b"meta" => {
                self.0 = named_by_meta(tag);
                if self.0.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(None) }
            }
            name => ControlFlow::Continue(markup::content_state(name)),
        }
    }
}

fn named_by_meta(meta: &Tag) -> Option<&'static Encoding> {
    if let Some(label) = meta.attribute("charset") {
        return Encoding::for_label_no_replacement(label);
    }
    meta.attribute("http-equiv").filter(|header| header.eq_ignore_ascii_case(b"content-type"))?;
    named_after("charset", &String::from_utf8_lossy(meta.attribute("content")?))
}
