//! The forms in which a body is handed over, beside the whole page's Markdown.

mod article;
mod manual;
mod text;

use std::io;

use forbear_content::{BodySource, Converted};

type Form = fn(&BodySource<'_>) -> io::Result<Converted>;

fn content(form: Form, content_type: &str, body: &str) -> Converted {
    let url = "https://news.example/2024/lamps";
    let open = &|| Box::new(body.as_bytes()) as _;
    let source = BodySource {
        content_type: Some(content_type),
        requested_url: url,
        url,
        len: body.len() as u64,
        open,
    };
    form(&source).expect("a slice cannot fail")
}

#[track_caller]
fn convert(form: Form, page: &str) -> String {
    match content(form, "text/html", page) {
        Converted::Text(text) => text,
        other => panic!("not text: {other:?}"),
    }
}

#[test]
fn json_and_plain_text_are_the_same_in_every_form() {
    for form in [forbear_content::markdown, forbear_content::article, forbear_content::text] {
        let json = content(form, "application/json", r#"{ "a": 1.0 }"#);
        assert!(matches!(&json, Converted::Json(json) if json.get() == r#"{"a":1.0}"#), "{json:?}");
        let plain = content(form, "text/plain", "a_b  *\r\n");
        assert!(matches!(&plain, Converted::Text(text) if text == "a_b  *\r\n"), "{plain:?}");
    }
}
