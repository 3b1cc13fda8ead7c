//! Checking, compacting and querying JSON.

use std::io::Read;

use forbear_content::{Converted, JsonDocument, Rules, Validation, ValidationFault, replace_lone_surrogates};
use serde_json::json;

use crate::{Broken, JSON, content, holds, rejection, text, validate, validate_by, with_reader};

fn fault(content_type: Option<&str>, body: &str) -> Option<String> {
    match validate(content_type, body, &[]) {
        Validation::Rejected { fault: ValidationFault::InvalidJson, detail, .. } => Some(detail),
        _ => None,
    }
}

#[test]
fn a_body_labelled_json_must_parse() {
    assert_eq!(
        fault(JSON, "{\n \"a\": }").unwrap(),
        "the body is labelled JSON but does not parse: expected value at line 2 column 7"
    );
    for body in ["", " ", "[1,]", "{\"a\": 1", "1 2", "NaN", "<!doctype html><p>Error"] {
        assert!(fault(Some("application/problem+json; charset=utf-8"), body).is_some(), "{body}");
    }
    assert!(matches!(
        validate(JSON, "[\"a\"", &["a"]),
        Validation::Rejected { fault: ValidationFault::InvalidJson, .. }
    ));
}

#[test]
fn there_are_no_false_alarms() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for body in ["\u{feff}{}", "null", "1e999", r#""\ud800""#, &deep] {
        assert_eq!(fault(JSON, body), None);
        assert!(matches!(content(JSON, body), Converted::Json(_)));
    }
    assert_eq!(fault(None, ""), None);
    assert_eq!(fault(None, "{"), None);
    for label in ["application/x-ndjson", "application/jsonl", "application/json-seq"] {
        assert_eq!(fault(Some(label), "{}\n{}\n"), None);
    }
}

#[test]
fn a_failing_reader_is_not_invalid_json() {
    let start = "[1,".repeat(10_000);
    let open = || start.as_bytes().chain(Broken);
    assert!(with_reader(JSON, 1 << 20, open, |s| forbear_content::validate(s, &Rules::default())).is_err());
}

#[test]
fn rules_match_the_source_and_the_decoded_strings() {
    let body = r#"{"name": "caf\u00e9 \ud83d\udca1 \"a\/b\"\nc\\n"}"#;
    for text in [r#""name": "caf\u00e9"#, r#"café 💡 "a/b" c\n"#, r#""name": "café"#] {
        assert!(holds(JSON, body, text), "{text}");
    }
    assert!(!holds(JSON, body, "}{"));
}

#[test]
fn json_is_compacted_and_otherwise_untouched() {
    let body =
        "{\n \"z\": [1.10, 1E400, 123456789012345678901234567890],\r\n\t\"a b\": \"\\\" \\\\\", \"z\": 0 }\n";
    let Converted::Json(json) = content(JSON, body) else { panic!("not JSON") };
    assert_eq!(json.get(), r#"{"z":[1.10,1E400,123456789012345678901234567890],"a b":"\" \\","z":0}"#);
    assert_eq!(text(JSON, "[1 2]"), "[1 2]");
}

#[test]
fn only_a_lone_surrogate_is_replaced() {
    for (json, fixed) in [
        (r"\ud83d\udca1 \\ud83d \u00e9 \é \ud8 \", None),
        (r"\ud83d \uDCA1\ud83d\ud83d\udca1\\\ud83d", Some(r"\ufffd \ufffd\ufffd\ud83d\udca1\\\ufffd")),
    ] {
        assert_eq!(replace_lone_surrogates(json), fixed.unwrap_or(json));
    }
}

#[test]
fn a_lone_surrogate_hides_nothing_from_a_path_and_stays_as_it_was_written() {
    let json = JsonDocument::parse(r#"{"\ud83d": 1, "text": "cut \ud83d"}"#).unwrap();
    let found = json.select(&"$.text".parse().unwrap()).unwrap();
    assert_eq!(found[0].text(), r#""cut \ud83d""#);
}

#[test]
fn a_path_that_could_take_too_long_is_refused_and_an_ordinary_one_is_not() {
    let items = r#"{"id": "a", "tags": [1]},"#.repeat(10_000);
    let body = format!(r#"{{"id": "a", "items": [{items}{}1{}]}}"#, "[".repeat(60), "]".repeat(60));
    let json = JsonDocument::parse(&body).unwrap();
    for path in [
        "$..*..*..*..*..*..*",
        &format!("$.items[-1]{}", "[0, 0]".repeat(60)),
        "$.items[?count($..*) > 0]",
        "$.items[?@.id == 'a' && $.items == $.items]",
        "$.items[?match('a', @.id)]",
        "$.items[?count($.items.*) > 0]",
        "$[?$..*[?$..*]]",
    ] {
        assert!(json.select(&path.parse().unwrap()).is_err_and(|why| why.contains("too long")), "{path}");
        assert_eq!(
            rejection(validate_by(JSON, &body, json!({"expect_json": [path]}))).0,
            ValidationFault::TooLarge
        );
    }
    for path in [
        "$..items..id",
        "$[?$.id == 'a']",
        "$[?$.id == $.id]",
        "$[?count($.items[*]) > 0]",
        "$.items[0][?match('a', @)]",
        "$.items[?length(@.tags) < length($.items) && $.id]",
        "$.items[0, 1, 2]['id', 'tags']",
        "$.items[?@.id == $.id && $['id'] == @['id']]",
        "$.items[?@.id != '$..$..[,]']",
        "$[?match(@, 'a') || search(@, \"b\")]",
    ] {
        assert!(json.select(&path.parse().unwrap()).is_ok_and(|found| !found.is_empty()), "{path}");
    }
}

#[test]
fn json_lines_may_be_labelled_json_unless_a_line_is_cut() {
    for body in ["{}\n{}", "{\"a\":1}\r\n\r\n[2]\r\n", "1\n2\n"] {
        assert_eq!(fault(JSON, body), None, "{body}");
        assert_eq!(text(JSON, body), body);
    }
    assert!(
        fault(JSON, "{}\n\n{}\n{\"a\":").unwrap().ends_with("EOF while parsing a value at line 4 column 5")
    );
    for body in ["{}{}", "{}\n<b>Warning</b>", "{}\n{} {}"] {
        assert!(fault(JSON, body).is_some(), "{body}");
    }
}

#[test]
fn under_its_own_label_json_lines_fails_only_if_a_line_is_cut() {
    for label in ["application/x-ndjson", "application/jsonl; charset=utf-8", "application/x-jsonlines"] {
        assert!(fault(Some(label), "{}\n{\"a\":").unwrap().contains("cut off"), "{label}");
        for body in ["", "{}", "{\"a\":NaN}\n", "{\n  \"a\": 1\n}\n"] {
            assert_eq!(fault(Some(label), body), None, "{body}");
        }
    }
}

#[test]
fn a_path_sees_json_lines_as_an_array_and_a_name_applies_to_each_line() {
    let body = "{\"id\": 1.0}\n{\"id\": 2}\n";
    let json = crate::with_body(JSON, body.as_bytes(), JsonDocument::read).unwrap();
    assert_eq!(json.root().text(), r#"[{"id":1.0},{"id":2}]"#);
    for (path, expected) in [("$.id", "1.0 2"), ("$['id']", "1.0 2"), ("$..id", "1.0 2"), ("$[1].id", "2")] {
        let found: Vec<_> = json.select(&path.parse().unwrap()).unwrap().iter().map(|it| it.text()).collect();
        assert_eq!(found.join(" "), expected);
        assert!(matches!(
            validate_by(JSON, body, json!({"expect_json": [path]})),
            Validation::Accepted { .. }
        ));
    }
    rejection(validate_by(JSON, body, json!({"expect_json": ["$.name"]})));
    rejection(validate_by(JSON, r#"[{"id": 1}]"#, json!({"expect_json": ["$.id"]})));
}
