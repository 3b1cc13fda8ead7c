//! Finding a page's links.

use crate::{HTML, JSON, with_body};

fn links(content_type: Option<&str>, body: &str) -> Vec<String> {
    with_body(content_type, body.as_bytes(), forbear_content::links).into_iter().map(String::from).collect()
}

#[test]
fn pages_are_found_in_order_and_their_parts_are_not() {
    let page = r#"<a href="a#top">a</a><base href="/docs/"><base href="/no/"><A HREF=" a ">again</A>
        <link rel=stylesheet href=s.css><link rel="alternate stylesheet" href=t.css><link rel=Next href=b>
        <link rel=search type=application/opensearchdescription+xml href=o.xml><img src=i.png>
        <script src=j.js>"<a href=no>"</script><!-- <a href=no> --><svg><title/></svg>
        <area href="c?x=1&amp;y=2">
        <iframe src=d></iframe><frame src=e><meta http-equiv=Refresh content="0; URL='f'">
        <meta http-equiv=refresh content=5><a href="mailto:a@b.example"><a href="javascript:go()">"#;
    let expected =
        ["a", "b", "c?x=1&y=2", "d", "e", "f"].map(|end| format!("https://shop.example/docs/{end}"));
    assert_eq!(links(HTML, page), expected);
}

#[test]
fn other_bodies_have_none() {
    for label in [JSON, Some("text/plain"), Some("text/xml")] {
        assert!(links(label, "<a href=a>").is_empty());
    }
}

#[test]
fn their_number_is_bounded() {
    let page: String = (0..100_010).map(|number| format!("<a href={number}>")).collect();
    assert_eq!(links(HTML, &page).len(), 100_000);
}

#[test]
fn a_route_is_kept_and_an_anchor_is_not() {
    let page = "<a href='/#/case/7'><a href='/#!inbox'><a href='/#top'><a href='/#!'><a href='/#/'>";
    let found = with_body(HTML, page.as_bytes(), forbear_content::links_with_routes);
    assert_eq!(
        found.iter().map(|url| url.fragment()).collect::<Vec<_>>(),
        [Some("/case/7"), Some("!inbox"), None]
    );
    assert_eq!(links(HTML, page), ["https://shop.example/"]);
}

#[test]
fn a_query_is_sent_in_the_encoding_of_its_page() {
    let utf16: Vec<u8> = "\u{feff}<a href='/é?q=é'>x</a>".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (label, page, expected) in [
        ("text/html; charset=windows-1252", &b"<a href='/\xe9?q=\xe9'>x</a>"[..], "%C3%A9?q=%E9"),
        (
            "text/html",
            b"<meta charset=latin1><a href='/?q=&eacute;&#x4fa1;&a'>x</a>",
            "?q=%E9%26%2320385%3B&a",
        ),
        ("text/html", b"<p>Un caf\xe9 tr\xe8s serr\xe9 <a href='/?q=\xe9'>x</a>", "?q=%E9"),
        ("text/html; charset=shift_jis", b"<a href='/?q=\x93\xfa'>x</a>", "?q=%93%FA"),
        ("text/html", &utf16[..], "%C3%A9?q=%C3%A9"),
        ("text/html", "<a href='/?q=é'>x</a>".as_bytes(), "?q=%C3%A9"),
    ] {
        let expected = format!("https://shop.example/{expected}");
        assert_eq!(with_body(Some(label), page, forbear_content::links)[0].as_str(), expected);
        let markdown = crate::text(Some(label), page);
        assert!(markdown.ends_with(&format!("[x]({expected})")), "{markdown}");
    }
}
