//! Tests of robots.txt parsing and matching.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

fn parse(text: &str) -> Robots {
    Robots::parse(text.as_bytes(), "forbear/1.0 (+https://example.com/other)")
}

#[test]
fn groups_that_name_us_merge_and_replace_those_for_anyone() {
    let robots = parse(
        "Disallow: /early\nUser-agent: *\nDisallow: /\nCrawl-delay: 9\n\
         User-agent: FORBEAR/2\n\nSitemap: /s.xml\nUser-agent: other\nDisallow: /a\n\
         User-agent: forbear-news\nUser-agent: for\nDisallow: /b\nuser-agent : forbear # us\ndisallow:/c",
    );
    assert_eq!(["/early", "/a", "/b", "/c"].map(|path| robots.allows(path)), [true, false, true, false]);
    assert_eq!(robots.crawl_delay(), None);
    assert!(parse("User-agent: *\nDisallow: /\nUser-agent: forbear").allows("/a"));
    assert!(parse("User-agent: forbear\nDisallow:\nUser-agent: *\nDisallow: /").allows("/a"));
}

#[test]
fn the_name_is_found_in_a_header_that_begins_like_a_browsers() {
    let webkit = "AppleWebKit/537.36 (KHTML, like Gecko)";
    let phone =
        format!("(Linux; Android 6.0.1; Nexus 5X Build/MMB29P) {webkit} Chrome/99.0 Mobile Safari/537.36");
    for (rest, name) in [
        ("(compatible; ExampleBot/0.1)", "ExampleBot"),
        ("(compatible;Reader; +https://example.com/bot)", "Reader"),
        (&format!("{phone} (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"), "Googlebot"),
        (
            "AppleWebKit/537.36 (KHTML, like Gecko; compatible; bingbot/2.0) Chrome/116.0 Safari/537.36",
            "bingbot",
        ),
        (&format!("{webkit}; compatible; GPTBot/1.1; +https://example.com/gptbot"), "GPTBot"),
        (&format!("{phone} (Applebot/0.1; +http://example.com/go)"), "Applebot"),
        (&format!("{phone} Reader/2 (ann@example.com) forbear/0.1"), "Reader"),
        ("(X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0 Reader", "Reader"),
        ("(compatible; MSIE 9.0; Windows NT 6.1; Trident/5.0; ExampleBot)", "ExampleBot"),
        ("(compatible; +https://example.com/about) ann@example.com", "Mozilla"),
        (&phone, "Mozilla"),
    ] {
        let header = format!("Mozilla/5.0 {rest}");
        assert_eq!(name::of_header(&header), name.as_bytes(), "{header}");
        let file = format!("User-agent: *\nDisallow: /a\nUser-agent: {name}\nDisallow: /b");
        let robots = Robots::parse(file.as_bytes(), &header);
        assert_eq!(["/a", "/b"].map(|path| robots.allows(path)), [true, false], "{header}");
    }
    assert_eq!(name::of_header("Reader/1 (compatible; Googlebot/2.1)"), b"Reader");
}

#[test]
fn any_line_ending_will_do_and_the_file_itself_is_allowed() {
    for end in ["\n", "\r", "\r\n"] {
        let robots = parse(&format!("\u{feff}User-agent: *{end}Disallow: /{end}"));
        assert_eq!(["", "/a", "/robots.txt"].map(|path| robots.allows(path)), [false, false, true]);
    }
}

#[test]
fn the_longest_rule_wins_and_allow_wins_a_tie() {
    let robots = parse("User-agent: *\nDisallow: /a\nAllow: /a/b\nDisallow: /a/b/c\nDisallow: /t\nAllow: /t");
    assert_eq!(["/a", "/a/b", "/a/b/c", "/t"].map(|path| robots.allows(path)), [false, true, false, true]);
}

#[test]
fn wildcards_anchors_and_escapes() {
    for (rule, path, matches) in [
        ("/*.pdf$", "/a.pdf.pdf", true),
        ("/*.pdf$", "/a.pdf?x", false),
        ("/$", "/", true),
        ("/$", "/a", false),
        ("/ab*b$", "/ab", false),
        ("*a*b", "/xaxbx", true),
        ("/A", "/a", false),
        ("/ツ", "/%e3%83%84", true),
        ("/%62%7e", "/b~", true),
        ("/a%2Fb", "/a/b", false),
        ("/a%2A", "/a*", true),
        ("/a%2A", "/ab", false),
        ("/a$b", "/a%24b", true),
        ("/go?to=https://a", "/go?to=https%3A%2F%2Fa", true),
    ] {
        assert_eq!(
            !parse(&format!("User-agent: *\nDisallow: {rule}")).allows(path),
            matches,
            "{rule} {path}"
        );
    }
    assert!(parse(&format!("User-agent: *\nDisallow: /{}b", "*a".repeat(5000))).allows(&"a".repeat(50_000)));
}

#[test]
fn a_delay_is_a_positive_number_of_seconds() {
    let delay = |value| parse(&format!("User-agent: *\nCrawl-delay: {value}")).crawl_delay();
    assert_eq!(delay("0.5"), Some(Duration::from_millis(500)));
    assert_eq!(delay("2\nCrawl-delay: 1"), Some(Duration::from_secs(2)));
    assert_eq!(delay("1e300"), Some(MAX_DELAY));
    assert_eq!(["0", "-1", "NaN", "soon"].map(delay), [None; 4]);
}

#[test]
fn a_line_cut_by_the_limit_is_dropped() {
    let (start, end) = ("User-agent: *\nDisallow: /\n", "\nAllow: /p");
    let padding = "#".repeat(MAX_BYTES - start.len() - end.len());
    assert!(!parse(&format!("{start}{padding}{end}ublic\n")).allows("/private"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9309), ..ProptestConfig::default() })]

    #[test]
    fn no_bytes_cause_a_panic(
        pieces in prop::collection::vec(prop_oneof![
            select(&["\nUser-agent:*", "\nAllow:", "\nDisallow:/", "\nCrawl-delay:"][..]).prop_map(Vec::from),
            select(&["*", "$", "%", "%2", "9"][..]).prop_map(Vec::from),
            prop::collection::vec(any::<u8>(), 0..6),
        ], 0..60),
        agent: String,
        path: String,
    ) {
        let robots = Robots::parse(&pieces.concat(), &agent);
        robots.allows(&path);
        prop_assert!(robots.allows("/robots.txt"));
    }
}
