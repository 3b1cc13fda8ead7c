//! Converting the chosen parts of a page, and the warnings that come with that.

use forbear_content::{Conversion, ConversionWarning, Evidence, LinkStyle, Selection, TextForm};

use crate::{HTML, into_text, with_body};

const PAGE: &str = "<nav><a href=/>Home</a> Sale ends soon</nav><main><h1>Lamp</h1>\
    <p>Was <span class=price>50</span><span class=price>40</span><sup class=note>[1]</sup>.<div class=ad>Buy</div>\
    <table><tr><th>Part<th>Watts<tr><td>Bulb<td>9</table><p><a href=more><img src=a.png alt=A>More</a></main>";

fn convert(form: TextForm, select: &[&str], drop: &[&str], rule: &str) -> (String, Vec<String>) {
    let owned = |texts: &[&str]| texts.iter().map(|text| text.to_string()).collect();
    let selection = &Selection { select: owned(select), drop: owned(drop) };
    let evidence = &[Evidence { rule: rule.to_owned(), excerpt: String::new() }];
    let conversion = Conversion { selection, links: LinkStyle::None, evidence };
    let (converted, warnings) = with_body(HTML, PAGE.as_bytes(), |source| conversion.convert(source, form));
    (into_text(converted), warnings.iter().map(ToString::to_string).collect())
}

#[test]
fn every_form_is_made_from_what_is_chosen_and_not_dropped() {
    for form in [TextForm::Text, TextForm::Markdown, TextForm::Article] {
        let (text, warnings) = convert(form, &["main", "h1"], &[".ad", ".note"], "");
        assert!(
            text.contains("Bulb") && text.ends_with("More") && text.matches("Lamp").count() == 1,
            "{text}"
        );
        assert!(!["Home", "Buy", "[1", "a.png"].iter().any(|gone| text.contains(gone)), "{text}");
        assert_eq!(warnings, [""; 0]);
    }
}

#[test]
fn chosen_elements_stay_apart_and_rows_stay_rows() {
    assert_eq!(convert(TextForm::Text, &[".price"], &[], "").0, "50\n40");
    assert_eq!(convert(TextForm::Text, &["tr"], &[], "").0, "Part\tWatts\nBulb\t9");
}

#[test]
fn a_selector_that_matches_nothing_is_named_and_loses_no_text() {
    let (text, warnings) = convert(TextForm::Text, &["#story"], &[".banner"], "");
    assert_eq!(text, convert(TextForm::Text, &[], &[], "").0);
    assert!(warnings[0].contains("#story") && warnings[1].contains(".banner"), "{warnings:?}");
}

#[test]
fn an_article_that_lacks_the_evidence_is_the_whole_page_with_a_warning() {
    let (article, warnings) = convert(TextForm::Article, &[], &[], "expect: Bulb");
    assert_eq!((article.contains("Sale"), warnings.len()), (false, 0));
    for rule in ["expect: Sale ends", "expect_regex: ends \\w+", "expect_css: nav a"] {
        let (article, warnings) = convert(TextForm::Article, &[], &[], rule);
        assert_eq!((article, warnings.len()), (convert(TextForm::Markdown, &[], &[], "").0, 1), "{rule}");
    }
}

#[test]
fn a_selector_that_was_evidence_sees_every_attribute_of_the_article() {
    let page = b"<nav>Menu</nav><main><p data-sku=12>The lamp is in stock, and leaves us today.</main>";
    let evidence = &[Evidence { rule: "expect_css: [data-sku]".to_owned(), excerpt: String::new() }];
    let conversion = Conversion { selection: &Selection::default(), links: LinkStyle::None, evidence };
    let (article, warnings) = with_body(HTML, page, |source| conversion.convert(source, TextForm::Article));
    assert_eq!((&*into_text(article), warnings.len()), ("The lamp is in stock, and leaves us today.", 0));
}

#[test]
fn dropping_all_that_is_chosen_is_a_warning() {
    for dropped in ["html", "main"] {
        let (text, warnings) = convert(TextForm::Text, &["h1"], &[dropped], "");
        assert_eq!((&*text, &*warnings[0]), ("", "--drop takes away all that --select matches"));
    }
}

#[test]
fn a_warning_tells_whether_it_is_about_a_selector() {
    let selection = &Selection { select: Vec::new(), drop: vec![".banner".to_owned()] };
    let conversion = Conversion { selection, links: LinkStyle::None, evidence: &[] };
    let (_, warnings) = with_body(HTML, b"<p>Lamp", |source| conversion.convert(source, TextForm::Article));
    let expected = [
        ConversionWarning::Selector("--drop `.banner` matches nothing".to_owned()),
        ConversionWarning::WholePage("no main content stands out in it"),
    ];
    assert_eq!(warnings, expected);
}

fn read(form: TextForm, page: &str) -> String {
    let conversion = Conversion { selection: &Selection::default(), links: LinkStyle::None, evidence: &[] };
    into_text(with_body(HTML, page.as_bytes(), |source| conversion.convert(source, form)).0)
}

#[test]
fn plain_text_has_tasks_and_tabs_and_no_line_numbers() {
    let page = "<label>Linux</label><label>Mac</label><ul><li><label><input type=checkbox disabled checked></label> Ship</ul>\
        <table><tr><td class=linenos><pre><span>1</span>\n<span>2</span></pre><td><pre>if a:\n  7</pre></table>\
        <pre><span class=linenos>9</span>10</pre><table><tr><td class=ln>42</table>";
    assert_eq!(read(TextForm::Text, page), "Linux Mac\n[x] Ship\n\nif a:\n  7\n\n10\n\n42");
}

#[test]
fn content_is_kept_whatever_its_elements_are_named() {
    let page = "<nav>Menu</nav><div role=main><header><h1>Jobs</h1><p>One is filled.</header><aside class='notice'>Two close soon.</aside>\
        <ul><li class='social-media'><article><h2><a href=/3>Three, the editor</a></h2><footer>Four an hour</footer></article></ul>\
        <table><tr><td class=gutter><td><pre>Five</pre><pre>Six</pre></table><p>We are a small firm, and we make lamps for halls.</div>";
    let article = read(TextForm::Article, page);
    assert!(
        ["One", "Two", "Three", "Four", "Five", "Six"].iter().all(|it| article.contains(it)),
        "{article}"
    );
    assert!(!article.contains("Menu"), "{article}");
}
