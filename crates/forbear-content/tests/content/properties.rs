//! Properties that hold for any body.

use std::io::{self, Read};

use forbear_content::{BodySource, Converted};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::{HTML, JSON, URL, content, expect, holds, rules, with_body, with_reader};

const LABELS: &[Option<&str>] = &[
    None,
    HTML,
    HTML,
    HTML,
    JSON,
    Some("text/plain"),
    Some("text/xml"),
    Some("application/xhtml+xml"),
    Some("text/html; charset=utf-16"),
    Some("text/html; charset=iso-2022-jp"),
];

const TAGS: &str = "a b base blockquote body br caption code col dd desc dl dt em foreignObject form \
    frameset h1 head html img li math mi nobr noscript ol option p plaintext pre script select style svg \
    table tbody td template textarea th thead title tr ul del div mfrac msup q rp rt ruby sub sup";

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "Price", "é", "e", "\u{301}", "价", "a_b", " ", "\r\n", "\0", "\u{feff}", "&amp;", "&#", "&not", "<", "</", ">",
    "<!--", "-->", "<![CDATA[", "]]>", "<?xml ", "<meta charset=gbk>", "{", "[", "\"", "\\u", "d83d", "`", "|",
];

fn piece() -> impl Strategy<Value = Vec<u8>> {
    let name = select(TAGS.split(' ').collect::<Vec<_>>());
    let rest = select(&["", "", "/", " href=a src=b", " colspan=3 rowspan=0", " reversed"][..]);
    let tag = (select(&["", "", "/"][..]), name, rest);
    prop_oneof![
        20 => tag.prop_map(|(a, b, c)| format!("<{a}{b}{c}>").into_bytes()),
        15 => select(FRAGMENTS).prop_map(|fragment| fragment.into()),
        2 => prop::collection::vec(any::<u8>(), 0..8),
        1 => (0..5000usize).prop_map(|len| "a ".repeat(len).into_bytes()),
    ]
}

/// Random bytes seldom form markup, so most bodies are made of random tags.
fn body() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        1 => prop::collection::vec(any::<u8>(), 0..300),
        4 => prop::collection::vec(piece(), 0..60).prop_map(|pieces| pieces.concat()),
    ]
}

fn all_results(source: &BodySource<'_>) -> io::Result<String> {
    let validation = forbear_content::validate(source, &expect(&["Price", "é"]))?;
    let patterns = rules(json!({"expect_regex": ["é.a"], "expect_css": ["p b"], "expect_json": ["$..a"]}));
    let others =
        [forbear_content::validate(source, &patterns)?, forbear_content::validate(source, &expect(&[]))?];
    Ok(format!(
        "{validation:?} {others:?} {:?} {:?} {:?}",
        forbear_content::title(source)?,
        crate::forms::markdown(source)?,
        crate::forms::text(source)?
    ))
}

/// Gives out as many bytes as `sizes` says, and is interrupted where it says none.
struct SplitReader<'a, I> {
    bytes: &'a [u8],
    sizes: I,
}

impl<I: Iterator<Item = usize>> Read for SplitReader<'_, I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.sizes.next() {
            Some(0) | None => Err(io::ErrorKind::Interrupted.into()),
            Some(size) => self.bytes.by_ref().take(size as u64).read(buffer),
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(1))]

    #[test]
    fn no_body_panics_or_fails(label in select(LABELS), body in body()) {
        with_body(label, &body, all_results);
    }

    #[test]
    fn no_header_or_url_panics(header in "(text/html;)?( ?charset ?=)?.{0,9}", url in "(http://)?.{0,20}") {
        let body = b"<a href=a>caf\xe9</a>";
        let open = || -> Box<dyn Read> { Box::new(&body[..]) };
        let (content_type, len) = (Some(&*header), body.len() as u64);
        all_results(&BodySource { content_type, url: &url, requested_url: URL, len, open: &open })?;
    }

    #[test]
    fn results_do_not_depend_on_how_the_bytes_are_split(
        label in select(LABELS),
        body in body(),
        sizes in prop::collection::vec(0..40usize, 0..6),
    ) {
        let open = || SplitReader { bytes: &body, sizes: sizes.iter().copied().chain([1]).cycle() };
        let split = with_reader(label, body.len(), open, all_results)?;
        prop_assert_eq!(split, with_body(label, &body, all_results));
    }

    #[test]
    fn any_text_is_found_in_itself(text in "\\PC{0,60}", padding in 0..9000usize) {
        let body = format!("{} {text} {0}", "-".repeat(padding));
        prop_assert!(holds(Some("text/csv"), body, &text));
    }

    #[test]
    fn compact_json_is_the_same_json(strings in prop::collection::vec("[ a\"\\\\\né]{0,6}", 0..6)) {
        let Converted::Json(json) = content(JSON, serde_json::to_string_pretty(&strings)?) else {
            return Err(TestCaseError::fail("not JSON"));
        };
        prop_assert_eq!(json.get(), serde_json::to_string(&strings)?);
    }
}
