//! Pages that would cost a plain parser quadratic time or memory, or overflow a test thread's 2 MiB stack.

use std::io::{self, Read};

use forbear_content::{Converted, Validation};
use serde_json::json;

use crate::{HTML, content, expect, holds, rejection, text, validate_by, with_reader};

#[track_caller]
fn assert_refused(page: &str, why: &str) {
    match content(HTML, page) {
        Converted::Refused(reason) => assert!(reason.contains(why), "{reason}"),
        _ => panic!("not refused"),
    }
}

fn numbered(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

#[test]
fn deep_nesting_is_validated_but_not_converted() {
    for tags in ["<div>", "<b>", "<ul><li>", "<table><td>", "<svg>", "<div/>", "<span><div></span>"] {
        let page = tags.repeat(100_000) + "Price";
        assert!(holds(HTML, &page, "Price"), "{tags}");
        assert_refused(&page, "nested too deeply");
    }
}

#[test]
fn nesting_within_the_limit_fits_the_stack() {
    for (tags, times) in [("<blockquote>", 500), ("<ul><li>", 250), ("<b><i>", 120), ("<dl><dt>", 250)] {
        assert!(text(HTML, tags.repeat(times) + "Price").contains("Price"), "{tags}");
    }
}

#[test]
fn the_limit_on_nesting_is_exact_wherever_the_nesting_begins() {
    for breaks in 0..20 {
        // The parser also holds the document, `html`, `head` and `body`.
        let page = |depth| "<br>".repeat(breaks) + &"<div>".repeat(depth);
        assert!(matches!(content(HTML, page(508)), Converted::Text(_)), "{breaks}");
        assert_refused(&page(509), "nested too deeply");
    }
}

#[test]
fn tags_that_close_themselves_are_not_nesting() {
    for tags in ["<p>a", "<li>a", "<br>a", "<a href=a>a"] {
        assert!(matches!(content(HTML, tags.repeat(5000)), Converted::Text(_)), "{tags}");
    }
}

#[test]
fn a_flood_of_attributes_is_ignored() {
    let page = format!("<p {}>Price", numbered(100_000, |n| format!("a{n}=1 ")));
    assert!(holds(HTML, &page, "Price"));
    assert_eq!(text(HTML, page), "Price");
    assert_eq!(text(HTML, numbered(50_000, |n| format!("<body a{n}>")) + "Price"), "Price");
}

#[test]
fn an_absurd_language_is_ignored() {
    assert_eq!(text(HTML, format!("<div data-lang={}><pre>a", "x".repeat(1000))), "```\na\n```");
}

#[test]
fn small_pages_that_would_grow_huge_are_refused() {
    let long = "x".repeat(1 << 20);
    assert_refused(&format!("<p><a href={long}>{}", "<p>a".repeat(1000)), "memory");
    assert_refused(&format!("<base href=/{long}/>{}", "<img src=a>".repeat(1000)), "memory");
    assert_refused(&format!("{}<pre>{}", "<blockquote>".repeat(100), "a\n".repeat(1 << 19)), "memory");
    assert_refused(&format!("<table><td colspan=1000>{}", "<tr><td>".repeat(5000)), "memory");
}

#[test]
fn a_page_that_would_take_too_long_is_refused() {
    assert_refused(&"<template></template>".repeat(20_000), "too long");
    assert_refused(&numbered(60_000, |n| format!("<x-number-{n}></x-number-{n}>")), "too long");
    // Only a selector's tree has these attributes.
    let page = numbered(60_000, |n| format!("<br data-number-{n}>"));
    let (_, why, _) = rejection(validate_by(HTML, &page, json!({"expect_css": ["br"]})));
    assert!(why.contains("too long"), "{why}");
}

#[test]
fn a_huge_body_is_validated_as_a_stream() {
    const LEN: u64 = 4 << 20;
    for (start, end) in [("<p>", " Price"), ("<!--", "-->Price"), ("<img src='", "'>Price"), ("<", ">Price")]
    {
        let open = || start.as_bytes().chain(io::repeat(b'a').take(LEN)).chain(end.as_bytes());
        let validation =
            with_reader(HTML, LEN as usize, open, |s| forbear_content::validate(s, &expect(&["Price"])));
        assert!(matches!(validation, Ok(Validation::Accepted { .. })), "{start}");
    }
}
