//! Converting a page to plain text.

use forbear_content::Converted;

use crate::forms::{article, markdown, text};
use crate::{JSON, convert, with_body};

#[track_caller]
fn check(html: &str, expected: &str) {
    assert_eq!(convert(text, html), expected);
}

#[test]
fn blocks_are_set_apart_and_inline_markup_is_not() {
    check("<h1>Lamp</h1>\n<p>A <em>go</em>od\n lamp_&amp;&nbsp;*<p>Next", "Lamp\n\nA good lamp_& *\n\nNext");
    check("<ul><li>a<li><a href=/b>b</a></ul><div>c<br>d<br><br>e</div>", "a\nb\nc\nd\n\ne");
}

#[test]
fn what_no_reader_sees_is_left_out() {
    check(
        "<title>T</title><style>p{}</style>a<script>'<p>'</script><!--c--><template><p>t</template>b",
        "ab",
    );
}

#[test]
fn code_keeps_its_white_space() {
    check("<p>a<pre>\nif x:\n    <b>y</b>\n\nz\n</pre>b  c", "a\n\nif x:\n    y\n\nz\n\nb c");
}

#[test]
fn a_row_is_a_line_with_each_value_in_its_column() {
    check("<table><tr><th>A <th>B<th>C<tr><td><td><p>2</p><td><p>3</p></table>d", "A\tB\tC\n\t2\t3\n\nd");
    check("<table><tr><td>1<td><td>3<tr><td>4</table>", "1\t\t3\n4");
}

#[test]
fn xml_comes_as_its_text() {
    let feed =
        "<?xml version='1.0'?><item>\n<title>A &amp; B</title>\n<p>x <b>y</b> <![CDATA[<z>]]></p></item>";
    let found = with_body(Some("application/xml"), feed.as_bytes(), text);
    assert!(matches!(&found, Converted::Text(text) if text == "A & B\nx y <z>"), "{found:?}");
}

#[test]
fn json_and_plain_text_are_the_same_in_every_form() {
    for form in [markdown, article, text] {
        let json = with_body(JSON, br#"{ "a": 1.0 }"#, form);
        assert!(matches!(&json, Converted::Json(json) if json.get() == r#"{"a":1.0}"#), "{json:?}");
        let plain = with_body(Some("text/plain"), b"a_b  *\r\n", form);
        assert!(matches!(&plain, Converted::Text(text) if text == "a_b  *\r\n"), "{plain:?}");
    }
}

#[test]
fn no_page_is_too_deep_or_too_broken() {
    for tags in ["<div>", "<b>", "<ul><li>", "<table><td>", "<pre>", "</pre>"] {
        check(&(tags.repeat(100_000) + "Price<a href='"), "Price");
    }
}
