//! Finding a page's title.

use std::io::Read;

use crate::{Broken, HTML, JSON, with_body, with_reader};

fn title(page: &str) -> Option<String> {
    with_body(HTML, page.as_bytes(), forbear_content::title)
}

#[test]
fn the_first_title_of_the_page_itself() {
    assert_eq!(title("<title>\n Desk &amp;\n <lamp> </title><title>2</title>").unwrap(), "Desk & <lamp>");
    let decoys =
        "<script>'<title>a</title>'</script><template><title>b</title></template><svg><title>c</title></svg>";
    assert_eq!(title(decoys), None);
    assert_eq!(title(&format!("{decoys}<svg/><title>d</title>")).unwrap(), "d");
    assert_eq!(title("<title> </title>"), None);
    assert_eq!(with_body(JSON, b"\"<title>a</title>\"", forbear_content::title), None);
}

#[test]
fn an_unclosed_title_is_cut_short() {
    assert_eq!(title(&format!("<title>{}", "é".repeat(100_000))).unwrap(), "é".repeat(512));
}

#[test]
fn reading_stops_at_the_title() {
    let page = format!("<title>Lamp</title>{}", " ".repeat(9000));
    let found = with_reader(HTML, 1 << 20, || page.as_bytes().chain(Broken), forbear_content::title);
    assert_eq!(found.unwrap().unwrap(), "Lamp");
}
