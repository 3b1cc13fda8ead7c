//! Character encodings, and sniffing a body's kind.

use encoding_rs::{Encoding, GBK, KOI8_R, SHIFT_JIS, WINDOWS_1252};
use forbear_content::{Converted, MARKDOWN, is_pdf, media_type};

use crate::{HTML, content, holds, text, with_body};

fn encode(encoding: &'static Encoding, text: &str) -> Vec<u8> {
    encoding.encode(text).0.into_owned()
}

#[test]
fn meta_declares_the_encoding() {
    for head in [
        "<meta charset=gbk>",
        "<META HTTP-EQUIV='Content-Type' CONTENT='text/html; charset=GB2312'>",
        "<!-- <meta charset=koi8-r> --><script>'<meta charset=koi8-r>'</script><meta charset='gbk'>",
        "<?xml version='1.0' encoding='GBK'?>",
    ] {
        assert!(holds(HTML, encode(GBK, &format!("{head}<p>价")), "价"), "{head}");
    }
    assert!(holds(HTML, "<meta charset=utf-16><p>é", "é"));
}

#[test]
fn the_mark_beats_the_header_which_beats_meta() {
    assert!(holds(Some("text/html; charset=koi8-r"), "\u{feff}<p>Цена", "Цена"));
    let page = encode(KOI8_R, "<meta charset=utf-8><p>Цена");
    assert!(holds(Some("text/html; Charset=\"KOI8-R\""), page, "Цена"));
    assert!(holds(Some("text/html; charset=nonsense"), "<p>Цена", "Цена"));
}

#[test]
fn utf_16_with_a_mark_is_sniffed_and_decoded() {
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let page: Vec<_> = "\u{feff}<html><h1>Größe</h1>".encode_utf16().flat_map(bytes).collect();
        assert_eq!(text(None, page), "# Größe");
    }
}

#[test]
fn undeclared_encodings_are_detected_however_late_they_show() {
    for (encoding, words) in [
        (SHIFT_JIS, "この商品の価格は四千円です。送料は無料です。"),
        (WINDOWS_1252, "Le café coûte 4 € à côté de l’hôtel"),
        (encoding_rs::UTF_8, "Größe"),
    ] {
        for padding in [0, 8188, 200_000] {
            let page = encode(encoding, &format!("<p>{}{words}", " ".repeat(padding)));
            assert!(holds(HTML, page, words), "{} after {padding}", encoding.name());
        }
    }
}

#[test]
fn a_missing_or_wrong_type_is_sniffed() {
    for label in [None, Some("text/plain"), Some("application/octet-stream"), Some("image/png"), Some("html")]
    {
        assert_eq!(text(label, "\n<!DOCTYPE html><h1>Lamp</h1>"), "# Lamp", "{label:?}");
    }
    assert_eq!(text(None, "<h1>Lamp</h1>"), "# Lamp");
    assert_eq!(text(Some("text/plain"), "<h1>Lamp</h1>"), "<h1>Lamp</h1>");
    assert_eq!(text(None, "[warn] lamp"), "[warn] lamp");
    for label in [None, HTML, Some("text/plain")] {
        assert!(matches!(content(label, r#"{"a": 1}"#), Converted::Json(_)));
        assert!(matches!(content(label, "%PDF-1.7\n"), Converted::Binary));
        assert!(matches!(content(label, b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"), Converted::Binary));
    }
    assert_eq!(text(HTML, "<p>stray\0 byte"), "stray byte");
}

#[test]
fn markdown_is_never_taken_for_what_it_quotes() {
    for body in ["<html> opens a page, and <script> a script", "%PDF-1.7 opens a file", "[1, 2]"] {
        assert_eq!(text(Some(MARKDOWN), body), body);
        assert!(!with_body(Some(MARKDOWN), body.as_bytes(), is_pdf));
    }
}

#[test]
fn long_json_is_sniffed_wherever_its_start_is_cut() {
    for padding in 0..16 {
        let body = format!("[{}{}0]", " ".repeat(padding), "-1.5e-3,\"é\",true,".repeat(1000));
        assert!(matches!(content(None, body), Converted::Json(_)), "{padding}");
    }
}

#[test]
fn media_types() {
    assert_eq!(media_type(Some(" Text/HTML ; charset=x")).as_deref(), Some("text/html"));
    assert_eq!(media_type(Some("text/html, text/html")).as_deref(), Some("text/html"));
    for header in [None, Some(""), Some("html"), Some("text/"), Some("a b/c")] {
        assert_eq!(media_type(header), None);
    }
}
