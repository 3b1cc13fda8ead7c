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
