//! Finding a page's refresh.

use crate::{HTML, JSON, URL};

/// The delay and the target, without the page's origin.
fn refresh(label: Option<&str>, page: impl AsRef<[u8]>, header: Option<&str>) -> Option<String> {
    let found = forbear_content::refresh(page.as_ref(), label, &URL.parse().expect("a URL"), header)?;
    Some(format!("{} {}", found.delay, found.target.as_str().trim_start_matches("https://shop.example")))
}

#[test]
fn content_is_read_as_the_standard_says() {
    for (content, expected) in [
        ("0; url=/new", Some("0 /new")),
        (" 0 ,URL = 'new' x", Some("0 /lamps/new")),
        ("0.9;/a;b=c#/d", Some("0 /a;b=c#/d")),
        (".5 url='/new", Some("0 /new")),
        ("5;urls", Some("5 /lamps/urls")),
        ("0;url=app://open", Some("0 app://open")),
        ("0", Some("0 /lamps/desk?page=2")),
        ("0; url=", Some("0 /lamps/desk?page=2")),
        ("30", None),
        ("0; url=?page=2#top", None),
        ("url=/new", None),
        ("-1; url=/new", None),
        ("0s; url=/new", None),
    ] {
        let page = format!("<META content=\"{content}\" HTTP-EQUIV = 'Refresh'>");
        assert_eq!(refresh(HTML, page, None).as_deref(), expected, "{content}");
        assert_eq!(refresh(HTML, "", Some(content)).as_deref(), expected, "{content}");
    }
}

#[test]
fn only_the_first_refresh_that_a_browser_would_obey_counts() {
    for (page, expected) in [
        ("<base href=/docs/><base href=/no/>@", Some("0 /docs/new")),
        ("@<base href=/docs/>", Some("0 /lamps/new")),
        ("<meta http-equiv=refresh content=soon><noscript></noscript>@", Some("0 /lamps/new")),
        ("<meta http-equiv=refresh content=300>@", None),
        ("<noscript>@</noscript><!--@--><script>'@'</script><template>@</template><textarea>@", None),
    ] {
        let page = page.replace('@', "<meta http-equiv=refresh content=0;url=new>");
        assert_eq!(refresh(HTML, &page, None).as_deref(), expected, "{page}");
    }
    let stub = "<meta http-equiv=refresh content=0;url=/meta>";
    assert_eq!(refresh(HTML, stub, Some("3;/header")).unwrap(), "3 /header");
    assert_eq!(refresh(Some("text/plain"), stub, None), None);
    assert_eq!(refresh(JSON, "{}", Some("0;/header")), None);
}

#[test]
fn the_page_is_decoded_first() {
    let stub = "<meta http-equiv=refresh content='0;/?q=&eacute;&amp;a'>";
    assert_eq!(refresh(Some("text/html;charset=latin1"), stub, None).unwrap(), "0 /?q=%E9&a");
    let utf16: Vec<u8> = format!("\u{feff}{stub}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(refresh(HTML, utf16, None).unwrap(), "0 /?q=%C3%A9&a");
}
