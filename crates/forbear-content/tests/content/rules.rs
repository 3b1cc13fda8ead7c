//! The rules other than `expect`, and their limits.

use forbear_content::{Validation, ValidationFault, is_pdf};
use serde_json::json;

use crate::{HTML, JSON, rejection, rules, validate_by, with_body};

const PAGE: &str =
    "<h1>Lamp</h1><p class=price>Price：<b>40</b>&nbsp;€<img src=a><script>sold = 'Sold out'</script>";

#[test]
fn every_kind_of_rule_gives_evidence() {
    let all = json!({
        "expect_regex": [r"Price：\d+ €$"],
        "expect_css": ["h1 + .price", "img[src]"],
        "reject": ["Sold out"],
        "min_chars": 15,
    });
    let Validation::Accepted { evidence, .. } = validate_by(HTML, PAGE, all) else { panic!("rejected") };
    let found: Vec<_> = evidence.iter().map(|found| (&*found.rule, &*found.excerpt)).collect();
    assert_eq!(
        found,
        [
            (r"expect_regex: Price：\d+ €$", "Lamp Price:40 €"),
            ("min_chars: 15", "at least 15 characters"),
            ("expect_css: h1 + .price", "Price:40 €"),
            ("expect_css: img[src]", "<img>"),
        ]
    );
}

#[test]
fn every_kind_of_rule_can_fail() {
    for (rules, expected, words) in [
        (
            json!({"expect_regex": ["Sold"]}),
            ValidationFault::ExpectedContentMissing,
            "`Sold` matches nothing",
        ),
        (
            json!({"expect_css": ["table"]}),
            ValidationFault::ExpectedContentMissing,
            "`table` matches no element",
        ),
        (json!({"min_chars": 16}), ValidationFault::ExpectedContentMissing, "there are 15 in"),
        (
            json!({"expect": ["Desk"], "reject": ["40 €"]}),
            ValidationFault::RejectedContent,
            "rejected text \"40 €\"",
        ),
        (json!({"expect_json": ["$.a"]}), ValidationFault::InvalidShape, "not JSON"),
    ] {
        let (fault, detail, _) = rejection(validate_by(HTML, PAGE, rules));
        assert_eq!(fault, expected, "{detail}");
        assert!(detail.contains(words), "{detail}");
    }
}

#[test]
fn rules_see_past_an_early_match() {
    let page = format!("<p>Price {} Sold out", "word ".repeat(20_000));
    assert_eq!(
        rejection(validate_by(HTML, &page, json!({"expect": ["Price"], "reject": ["Sold out"]}))).0,
        ValidationFault::RejectedContent
    );
    for rules in
        [json!({"expect": ["Price"], "min_chars": 100_014}), json!({"expect_regex": ["^Price.*out$"]})]
    {
        let Validation::Accepted { evidence, .. } = validate_by(HTML, &page, rules) else {
            panic!("rejected")
        };
        assert!(evidence[0].excerpt.len() < 200);
    }
}

#[test]
fn a_json_path_needs_a_value_other_than_null() {
    let body = r#"{"items": [{"id": null}, {"id": 0}], "next": null, "more": false, "tags": []}"#;
    for (path, excerpt) in [("$.items[*].id", "0"), ("$.more", "false"), ("$.tags", "[]")] {
        for label in [JSON, HTML, None] {
            let validation = validate_by(label, body, json!({"expect_json": [path]}));
            assert!(
                matches!(validation, Validation::Accepted { evidence, .. } if evidence[0].excerpt == excerpt),
                "{path}"
            );
        }
    }
    for (path, words) in [("$.next", "only null"), ("$.tags[0]", "matches nothing in {\"items\"")] {
        let (fault, detail, _) = rejection(validate_by(JSON, body, json!({"expect_json": [path]})));
        assert!(fault == ValidationFault::InvalidShape && detail.contains(words), "{detail}");
    }
}

#[test]
fn a_bad_pattern_is_named() {
    let deep = format!("{}a{}", ":is(".repeat(100), ")".repeat(100));
    for (key, pattern, why) in [
        ("expect_regex", "(a", "unclosed group"),
        ("expect_regex", r"(\w{100}){100}", "size limit"),
        ("expect_css", "p >", "dangling combinator"),
        ("expect_css", &deep, "nested"),
        ("expect_json", "items", "start with $"),
        ("expect_json", "$.items[", "position"),
    ] {
        let error = rules(json!({key: [pattern]})).check().unwrap_err();
        assert!(error.contains(pattern) && error.contains(why), "{error}");
        assert!(rejection(validate_by(HTML, PAGE, json!({key: [pattern]}))).1.contains(why));
    }
}

#[test]
fn rules_add_up() {
    let sum = rules(json!({"reject": ["a"], "min_chars": 9}))
        .and(&rules(json!({"reject": ["a", "b"], "min_chars": 5})));
    assert_eq!(sum, rules(json!({"reject": ["a", "b"], "min_chars": 9})));
}

#[test]
fn what_is_too_deep_or_too_large_is_refused() {
    for (label, body, rules) in [
        (HTML, "<div>".repeat(100_000), json!({"expect_css": ["div"]})),
        (JSON, "[".repeat(100_000) + &"]".repeat(100_000), json!({"expect_json": ["$[0]"]})),
        (JSON, format!("[{}0]", "[],".repeat(600_000)), json!({"expect_json": ["$[0]"]})),
    ] {
        let (fault, detail, _) = rejection(validate_by(label, body, rules));
        assert_eq!(fault, ValidationFault::TooLarge, "{detail}");
    }
}

#[test]
fn a_page_of_50_megabytes_is_validated() {
    let page = format!("<script>{}</script><p>Price: 40", "x".repeat(50_000_000));
    let (_, detail, _) =
        rejection(validate_by(HTML, page, json!({"expect": ["Total"], "expect_regex": [r"Price: \d+"]})));
    assert_eq!(detail, "the expected text \"Total\" is not in the page's visible text");
}

#[test]
fn a_pdf_is_known_by_its_bytes() {
    assert!(with_body(HTML, b"%PDF-1.7\n", is_pdf));
    assert!(with_body(Some("application/pdf"), b"notice\n%PDF-1.7\n", is_pdf));
    assert!(!with_body(HTML, b"<p>It starts with %PDF-1.7", is_pdf));
    assert!(!with_body(Some("application/pdf"), b"<html>Gone", is_pdf));
}
