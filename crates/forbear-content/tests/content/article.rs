//! Extracting the main content of a page.

use forbear_content::Converted;

use crate::forms::{article, markdown};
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
fn a_story_that_readability_finds_only_under_looser_rules_is_kept() {
    let page = format!(
        r#"<script type="application/ld+json">{{"@type":"NewsArticle"}}</script>
        <div class=extra><p>{PROSE}<p class=caption>A lamp at night<p>{PROSE}<p>{PROSE}</div>"#
    );
    assert_eq!(convert(article, &page), [PROSE; 3].join("\n\n"));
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

fn has_all(markdown: &str, kept: &[&str], dropped: &[&str]) {
    assert!(kept.iter().all(|text| markdown.contains(text)), "{markdown}");
    assert!(!dropped.iter().any(|text| markdown.contains(text)), "{markdown}");
}

#[test]
fn main_is_respected_however_much_prose_lies_outside_it() {
    for (open, close) in [("<main>", "</main>"), ("<div role=main>", "</div>")] {
        let page = format!(
            "<div><p>{PROSE}<p>{PROSE}</div>{open}<h2>Lamp</h2><p>Price: 40. It is the one that we would buy again.{close}"
        );
        has_all(&convert(article, &page), &["## Lamp", "Price: 40"], &["desk"]);
    }
}

#[test]
fn an_id_or_a_class_that_names_the_subject_drops_nothing() {
    for middle in [
        "<div id=http-header-fields><p>Each field has a name and a value.</div>",
        "<div id=comments><h2>Comments</h2><p>A hash begins one.</div>",
        "<dl><dt id=email.header.decode_header>decode_header(text)<dd>Decodes it.</dl>",
    ] {
        let expected = format!("{PROSE}\n\n{}\n\n{PROSE}", convert(markdown, middle));
        assert_eq!(convert(article, &page(middle)), expected);
    }
    let dishes =
        "<main><p>Open daily.<ul class=menu><li>Soup, 6<li>Stew, 12</ul><p class=share-price>4.20</main>";
    has_all(&convert(article, dishes), &["Soup, 6", "4.20"], &[]);
}

#[test]
fn forums_products_and_listings_keep_all_of_their_parts() {
    let framed = |content: String| {
        let frame = "<header><a href=/>Home</a></header><div class=sidebar><a href=/new>Newest</a></div>";
        convert(article, &format!("{frame}<div>{content}</div><footer>All rights reserved</footer>"))
    };
    let frame = ["Home", "Newest", "reserved"];
    let posts = ["Ada", "Bo"]
        .map(|name| format!("<div class=comment id=comment-{name}><b>{name}</b><p>{PROSE}</div>"));
    has_all(
        &framed(posts.concat() + "<div class=comment><b>Cy</b><p>Thanks!</div>"),
        &["Ada", "Bo", "Thanks!"],
        &frame,
    );
    let product = format!(
        "<h1>Lamp</h1><form class=add-to-cart><b>$40</b></form><p>{PROSE}<table><tr><td>Watts<td>9</table>"
    );
    has_all(&framed(product), &["$40", "Watts", "desk"], &frame);
    let cards = (1..20).map(|n| format!("<li><a href=/p/{n}>Desk lamp {n}</a> ${n}0, in stock"));
    has_all(&framed(format!("<ul>{}</ul>", cards.collect::<String>())), &["Desk lamp 1]", "$190"], &frame);
}

#[test]
fn a_hidden_element_is_left_out_whatever_its_name() {
    for name in ["span", "path"] {
        has_all(
            &convert(article, &format!("<{name} hidden>gamma</{name}><p>{PROSE}")),
            &["desk"],
            &["gamma"],
        );
    }
}
