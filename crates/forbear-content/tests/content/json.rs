use std::io::Read;

use forbear_content::{Content, Fault, Judgement, Rules};

use crate::{Broken, JSON, content, holds, judge, text, with_reader};

fn fault(content_type: Option<&str>, body: &str) -> Option<String> {
    match judge(content_type, body, &[]) {
        Judgement::Rejected { fault: Fault::InvalidJson, detail, .. } => Some(detail),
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
    assert!(matches!(judge(JSON, "[\"a\"", &["a"]), Judgement::Rejected { fault: Fault::InvalidJson, .. }));
}

#[test]
fn there_are_no_false_alarms() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for body in ["\u{feff}{}", "null", "1e999", r#""\ud800""#, &deep] {
        assert_eq!(fault(JSON, body), None);
        assert!(matches!(content(JSON, body), Content::Json(_)));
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
    assert!(with_reader(JSON, 1 << 20, open, |s| forbear_content::judge(s, &Rules::default())).is_err());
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
    let Content::Json(json) = content(JSON, body) else { panic!("not JSON") };
    assert_eq!(json.get(), r#"{"z":[1.10,1E400,123456789012345678901234567890],"a b":"\" \\","z":0}"#);
    assert_eq!(text(JSON, "[1 2]"), "[1 2]");
}
