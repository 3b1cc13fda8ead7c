//! Which encoding a body is in, asked in a browser's order: the byte-order mark, the header, the
//! document's own declaration, and only then a guess from its bytes.

use std::borrow::Cow;
use std::ops::ControlFlow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252, X_USER_DEFINED};
use html5gum::State;
use url::Url;

use crate::markup::{self, Syntax, Tag, Visitor};
use crate::media::Kind;

/// The encoding named by a byte-order mark or by the header.
pub(crate) fn stated(head: &[u8], content_type: Option<&str>) -> Option<&'static Encoding> {
    let marked = Encoding::for_bom(head).map(|(encoding, _)| encoding);
    marked.or_else(|| named_after("charset", content_type?))
}

/// `head` without its byte-order mark, in a form where ASCII reads as ASCII.
pub(crate) fn preview<'a>(head: &'a [u8], stated: Option<&'static Encoding>) -> Cow<'a, [u8]> {
    match stated {
        Some(encoding) if !encoding.is_ascii_compatible() => {
            encoding.decode(head).0.into_owned().into_bytes().into()
        }
        _ => head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).into(),
    }
}

/// The encoding named by a `<meta>` element or an XML declaration in `head`.
pub(crate) fn declared(head: &[u8], kind: Kind) -> Option<&'static Encoding> {
    let encoding = match kind {
        Kind::Markup(Syntax::Html) => in_meta(head).or_else(|| in_xml_declaration(head)),
        Kind::Markup(Syntax::Xhtml) => in_xml_declaration(head).or_else(|| in_meta(head)),
        Kind::Markup(Syntax::Xml) => in_xml_declaration(head),
        Kind::Json | Kind::Text | Kind::Other => None,
    }?;
    // A declaration that could be read as ASCII is wrong to claim UTF-16, which this maps to UTF-8.
    Some(if encoding == X_USER_DEFINED { WINDOWS_1252 } else { encoding.output_encoding() })
}

/// Guesses from `sample`, which reaches the end of the body if `last`.
pub(crate) fn detect(sample: &[u8], last: bool, url: &str) -> &'static Encoding {
    // The usual answer, and far cheaper than the detector. A sample may end inside a character.
    if !str::from_utf8(sample).is_err_and(|error| last || error.error_len().is_some()) {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, last);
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
    // Looking for the name costs far less than tokenizing.
    let is_meta =
        |at: &usize| head.get(at + 1..at + 5).is_some_and(|name| name.eq_ignore_ascii_case(b"meta"));
    memchr::memchr_iter(b'<', head).find(is_meta)?;
    let mut meta = Meta(None);
    markup::scan(head, Syntax::Html, &mut meta).ok()?;
    meta.0
}

struct Meta(Option<&'static Encoding>);

impl Visitor for Meta {
    fn wants_attributes(&self, tag: &[u8]) -> bool {
        tag == b"meta"
    }

    fn tag(&mut self, tag: &Tag) -> ControlFlow<(), Option<State>> {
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
