//! Tests of the crate's public API, in one binary, and the helpers that they share.

mod article;
mod decoding;
mod diagnosis;
mod evidence;
mod fields;
mod forms;
mod json;
mod limits;
mod links;
mod manual;
mod markdown;
mod meaning;
mod properties;
mod refresh;
mod rules;
mod selection;
mod sitemap;
mod text;
mod title;

use std::io::{self, Read};

use forbear_content::{BodySource, Converted, Rules, Validation, ValidationFault};
use proptest::test_runner::{Config, RngSeed};

const URL: &str = "https://shop.example/lamps/desk?page=2";
const HTML: Option<&str> = Some("text/html");
const JSON: Option<&str> = Some("application/json");

/// Runs `f` on a body that `open` reads.
fn with_reader<'a, R: Read + 'a, T>(
    content_type: Option<&str>,
    len: usize,
    open: impl Fn() -> R,
    f: impl FnOnce(&BodySource<'_>) -> io::Result<T>,
) -> io::Result<T> {
    f(&BodySource { content_type, url: URL, requested_url: URL, len: len as u64, open: &|| Box::new(open()) })
}

fn with_body<T>(
    content_type: Option<&str>,
    body: &[u8],
    f: impl FnOnce(&BodySource<'_>) -> io::Result<T>,
) -> T {
    with_reader(content_type, body.len(), || body, f).expect("a slice cannot fail")
}

fn expect(texts: &[&str]) -> Rules {
    Rules { expect: texts.iter().map(|&text| text.to_owned()).collect(), ..Rules::default() }
}

fn validate(content_type: Option<&str>, body: impl AsRef<[u8]>, texts: &[&str]) -> Validation {
    with_body(content_type, body.as_ref(), |source| forbear_content::validate(source, &expect(texts)))
}

fn rules(keys: serde_json::Value) -> Rules {
    serde_json::from_value(keys).expect("the keys name rules")
}

fn validate_by(content_type: Option<&str>, body: impl AsRef<[u8]>, keys: serde_json::Value) -> Validation {
    with_body(content_type, body.as_ref(), |source| forbear_content::validate(source, &rules(keys)))
}

/// The fault, the detail and whether JavaScript might help.
#[track_caller]
fn rejection(validation: Validation) -> (ValidationFault, String, bool) {
    match validation {
        Validation::Rejected { fault, detail, needs_javascript } => (fault, detail, needs_javascript),
        accepted => panic!("{accepted:?}"),
    }
}

fn holds(content_type: Option<&str>, body: impl AsRef<[u8]>, text: &str) -> bool {
    matches!(validate(content_type, body, &[text]), Validation::Accepted { .. })
}

fn content(content_type: Option<&str>, body: impl AsRef<[u8]>) -> Converted {
    with_body(content_type, body.as_ref(), forms::markdown)
}

#[track_caller]
fn text(content_type: Option<&str>, body: impl AsRef<[u8]>) -> String {
    into_text(content(content_type, body))
}

#[track_caller]
fn into_text(converted: Converted) -> String {
    match converted {
        Converted::Text(text) => text,
        other => panic!("not text: {other:?}"),
    }
}

/// Converts an HTML page with `form`, which is `markdown`, `article` or `text`.
#[track_caller]
fn convert(form: fn(&BodySource<'_>) -> io::Result<Converted>, page: &str) -> String {
    into_text(with_body(HTML, page.as_bytes(), form))
}

/// Makes a property test try the same cases in each run.
fn seeded(seed: u64) -> Config {
    Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

/// A reader that fails. Chained after a body, it shows whether reading stopped early.
struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("broken reader"))
    }
}
