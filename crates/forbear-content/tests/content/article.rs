//! Extracting the main content of a page.

use forbear_content::{Converted, article, markdown};

use crate::{HTML, convert, with_body};

const PROSE: &str = "A lamp on the desk should light the page, not the reader, and most lamps that we tried, \
    cheap or dear, did the opposite. We measured each of them for a week, at night, in a room with no \
    other light, and then asked ten people to read under them until they had had enough.";

/// A news page with `middle` between two paragraphs of its story.
fn page(middle: &str) -> String {
    format!(
        "<title>Lamps, tested | The Daily</title><nav><a href=/>Home</a> <a href=/sport>Sport</a></nav>\
         <article><h1>Lamps, tested</h1><p>{PROSE}</p>{middle}<p>{PROSE}</p><h2>More stories</h2></article>\
         <div class=sidebar><p>Our sister paper, founded last year, has offers on holidays.</div>\
         <footer>All rights reserved</footer>"
    )
}

#[test]
fn only_the_story_is_left() {
    assert_eq!(convert(article, &page("")), format!("{PROSE}\n\n{PROSE}"));
}

#[test]
fn structure_is_written_as_in_the_whole_page() {
    for middle in [
        "<h2>Results</h2><ol><li>Bright<ul><li>and cheap</ul><li>Dim</ol>",
        "<h2 class=section-header>Results</h2>",
        "<section id=menus><h2>Menus</h2><p>Each lamp has one.</section>",
        "<div class=highlight-rust><pre>on(); <span class=comment>// at last</span></pre></div>",
        "<table><tr><th>Lamp<th>Tested<tr><td><a href=a>A</a><td class=date>May<tr><td><td>June</table>",
        "<p>As <a class=author href=../ada>Ada</a> wrote on <span class=date>Monday</span>.",
        "<p><a href=/data.csv>Download the measurements</a><p><img src=a.png alt=Lamp>",
        "<div class=social-embed><blockquote>Best lamp ever</blockquote></div>",
    ] {
        let expected = format!("{PROSE}\n\n{}\n\n{PROSE}", convert(markdown, middle));
        assert_eq!(convert(article, &page(middle)), expected);
    }
}

#[test]
fn clutter_inside_the_story_is_dropped() {
    for middle in [
        "<p class=newsletterSignup>Get our best stories, every morning.",
        "<p><b>Read:</b> <a href=/chairs>The ten best chairs of the year so far</a>",
        "<ul><li><h3><a href=/chairs>The ten best chairs</a></h3></ul>",
        "<p hidden>Thank you for subscribing.",
    ] {
        assert_eq!(convert(article, &page(middle)), format!("{PROSE}\n\n{PROSE}"), "{middle}");
    }
}

#[test]
fn a_page_with_no_main_content_is_converted_whole() {
    let links = "<li><a href=/a>Another page of this site</a>".repeat(30);
    for page in
        ["", "<nav>Home</nav><h1>Lamp</h1><p>Price: 40", "<frameset>", "<p><b>a</div><a href='", &links]
    {
        assert_eq!(convert(article, page), convert(markdown, page));
    }
}

#[test]
fn a_page_too_costly_to_search_is_converted_whole() {
    let page = page(&("<div>".repeat(400) + &"<p>a".repeat(1000)));
    assert_eq!(convert(article, &page), convert(markdown, &page));
}

/// Test threads have 2 MiB stacks.
#[test]
fn deep_nesting_fits_the_stack_or_is_refused() {
    for (tags, times) in [("<div>", 500), ("<blockquote>", 500), ("<ul><li>", 250), ("<span>", 500)] {
        assert!(convert(article, &(tags.repeat(times) + PROSE)).contains(PROSE), "{tags}");
        let converted = with_body(HTML, tags.repeat(100_000).as_bytes(), article);
        assert!(matches!(converted, Converted::Refused(_)), "{tags}");
    }
}
