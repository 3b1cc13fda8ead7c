//! Reading sitemaps and feeds.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use forbear_content::Sitemap;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{HTML, with_body};

const URLSET: &str = r#"<?xml version="1.0"?><!-- <url> --><urlset xmlns:image="i">
    <url><image:image><image:loc>https://a.example/i.png</image:loc></image:image><video:loc>/v</video:loc>
    <loc> https://a.example/1?a=1&amp;b=&#50;&region=x </loc></url>
    <url><loc><![CDATA[https://a.example/2?a&b]]></loc></url></urlset>"#;

fn read(body: impl AsRef<[u8]>) -> Result<Sitemap, String> {
    with_body(HTML, body.as_ref(), forbear_content::sitemap)
}

#[track_caller]
fn pages(body: impl AsRef<[u8]>) -> Vec<String> {
    read(body).expect("a sitemap").pages.into_iter().map(String::from).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("a vector cannot fail")
}

#[test]
fn a_urlset_in_any_wrapping() {
    let utf16 = format!("\u{feff}{URLSET}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for body in [URLSET.into(), gzip(URLSET.as_bytes()), utf16] {
        assert_eq!(pages(body), ["https://a.example/1?a=1&b=2&region=x", "https://a.example/2?a&b"]);
    }
    assert_eq!(read("<urlset/>"), Ok(Sitemap::default()));
}

#[test]
fn an_index_names_sitemaps() {
    let index = read("<s:sitemapindex><s:sitemap><s:loc>/a.gz</s:loc></s:sitemap></s:sitemapindex>");
    let sitemaps = vec!["https://shop.example/a.gz".parse().expect("a URL")];
    assert_eq!(index, Ok(Sitemap { pages: Vec::new(), sitemaps }));
}

#[test]
fn text_and_feeds() {
    for body in [
        "\u{feff}https://a.example/1\r\n\r\nhttps://a.example/2#x\rhttps://a.example/1",
        "<rss><channel><link>/</link><item><guid>https://a.example/?p=1</guid><atom:link href='/no'/>\
         <link>https://a.example/1</link><description>a<br>b</description></item>\
         <item><guid>https://a.example/2</guid></item></channel></rss>",
        "<rdf:RDF><channel><link>/</link></channel><item><link>https://a.example/1</link></item>\
         <item><link>https://a.example/2</link></item></rdf:RDF>",
        "<feed xml:base='https://a.example/'><link href='/'/>\
         <entry><link rel='edit' href='no'/><link href='1'/></entry>\
         <entry><source><link href='no'/></source><link rel='alternate' href='2'/></entry></feed>",
    ] {
        assert_eq!(pages(body), ["https://a.example/1", "https://a.example/2"], "{body}");
    }
}

#[test]
fn no_part_of_a_sitemap_passes_for_the_whole() {
    for whole in [URLSET.into(), gzip(URLSET.as_bytes())] {
        assert!((0..whole.len()).all(|len| read(&whole[..len]).is_err()));
    }
}

#[test]
fn a_refusal_names_its_cause() {
    for (body, cause) in [
        (b"<!doctype html><html><a href=a></html>".to_vec(), "HTML"),
        (b"https://a.example/\nNot found".to_vec(), "line 2"),
        (b"<urlset><url><loc>/a</loc><url><loc>/b</loc></url></urlset>".to_vec(), "never closed"),
        (gzip(&[b' '; 1 << 20]).repeat(101), "100 MiB"),
    ] {
        assert!(read(body).expect_err(cause).contains(cause), "{cause}");
    }
}

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "<urlset>", "</urlset>", "<url>", "</url>", "<loc>", "</loc>", "<feed xml:base=//é>", "<entry>", "</entry>",
    "<link href=a/>", "<a rel=next href=", "<base href=", "<meta http-equiv=refresh content='0;url=", "'", ">",
    "http://a/", "<![CDATA[", "]]>", "&", "&#", ";", "\n",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..crate::seeded(9) })]

    #[test]
    fn no_bytes_make_sitemaps_or_links_panic(
        start in select(vec![&b""[..], b"<urlset>", b"<feed>", b"<rss><item>", b"\x1f\x8b\x08"]),
        pieces in prop::collection::vec(prop_oneof![
            5 => select(FRAGMENTS).prop_map(Vec::from),
            1 => prop::collection::vec(any::<u8>(), 0..8),
        ], 0..40),
    ) {
        let body = [start, &pieces.concat()].concat();
        let links = with_body(HTML, &body, forbear_content::links);
        for url in read(&body).unwrap_or_default().pages.into_iter().chain(links) {
            prop_assert!(url.scheme().starts_with("http") && url.fragment().is_none());
        }
    }
}
