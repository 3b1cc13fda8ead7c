use super::*;
use crate::model::request::RequestSpec;
use crate::model::search::SearchRequest;
use crate::settings::{GivenSettings, SavedSettings};

fn resolve(file: Option<&str>, earlier: SavedSettings) -> Arc<Settings> {
    let given = GivenSettings { file: file.map(|file| toml::from_str(file).unwrap()), ..Default::default() };
    Settings::resolve(given, earlier, &|_| Some("value".to_owned())).unwrap().into()
}

fn item(role: Role, url: &str, content_type: &str) -> ItemUse {
    let document = Some((FetchMode::Fetch, Some(content_type.to_owned())));
    ItemUse { document, ..ItemUse::of_row(RequestSpec::get(url.parse().unwrap()), role) }
}

fn page() -> ItemUse {
    item(Role::Input, "https://www.a.test/shop/1", "text/html")
}

fn notices(file: &str, items: &[ItemUse], is_finished: bool) -> Vec<String> {
    let mut usage = Usage::new(resolve(Some(file), SavedSettings::default()));
    items.iter().for_each(|item| usage.see_item(item));
    let notices = usage.notices(is_finished).into_iter();
    notices.map(|notice| format!("{} {}", notice.text, notice.next_action)).collect()
}

#[test]
fn each_unused_setting_is_named_with_its_mend() {
    for (file, setting, mend) in [
        ("[[site]]\nmatch = 'a.test'", "[[site]] \"a.test\"", "https://www.a.test"),
        ("[[site]]\nmatch = 'http://www.a.test'", "[[site]]", "scheme"),
        ("[[site]]\nmatch = 'www.a.test/blog/'", "[[site]]", "path"),
        ("[[quota]]\nname = 'q'\nmatch = ['b.test', 'c.test']", "[[quota]] \"q\"", "`match`"),
        ("include = 'shop'", "--include", "--follow"),
        ("exclude = 'shop'", "--exclude", "--sitemap"),
        ("follow = 2\ninclude = 'shop'", "--include 'shop' found nothing", "regular expression"),
        ("follow = 2", "--follow", "--mode render"),
        ("paginate = true", "--paginate", "--follow"),
        ("max_pages = 5", "--max-pages", "--max-requests"),
        ("render_budget = '5s'", "--render-budget", "--mode render"),
        ("browser = 'chrome'", "--browser", "--mode render"),
        ("mode = 'render'", "--mode", "--mode fetch"),
        ("via_url = 'https://b.test'", "--via-url", "--via"),
        ("max_credits = 5", "--max-credits", "--via"),
        ("max_cost = '5 tokens'", "--max-cost", "[[quota]]"),
        ("request = 'PUT'", "--request", "`method`"),
        ("data = 'a=1'", "--data", "`body`"),
        ("share = '50%'\npace = 'fixed'", "--share", "--pace adaptive"),
        ("share = '50%'\n[[site]]\nmatch = 'www.a.test'\npace = 'fixed'", "--share", "--share 100%"),
        ("[[site]]\nmatch = 'www.a.test'\nshare = '50%'\npace = 'fixed'", "`share`", "`rate`"),
        ("concurrency = 300", "--concurrency", "--max-in-flight"),
        ("timeout = '3h'", "--timeout", "--budget"),
        ("backoff = '1m'", "--backoff", "--max-backoff"),
        ("[[site]]\nmatch = 'www.a.test/shop/'\nconcurrency = 64", "concurrency = 64", "limit of 8"),
        ("rate = '1/s'\n[[site]]\nmatch = 'www.a.test/shop/'\nrate = '9/s'", "rate = \"9/s\"", "--rate"),
    ] {
        let found = notices(file, &[page()], true);
        assert!(
            matches!(&found[..], [one] if one.starts_with(setting) && one.contains(mend)),
            "{file}: {found:?}"
        );
    }
}

#[test]
fn a_setting_that_any_item_uses_is_not_named() {
    let link = item(Role::Link, "https://www.a.test/blog/2", "text/html");
    let redirected = ItemUse { redirects: vec!["https://b.test/1".to_owned()], ..page() };
    let mut rendered = ItemUse { document: Some((FetchMode::Render, None)), ..page() };
    rendered.spec.mode = Some(FetchMode::Render);
    for (file, other) in [
        ("", page()),
        (
            "include = ''\nfollow = 0\nmax_pages = 0\npaginate = false\nvia_url = ''\nrequest = ''\ndata = ''",
            page(),
        ),
        ("request = 'get'", page()),
        (
            "max_cost = ['5 requests', '9 point']\n[[quota]]\nname = 'q'\nmatch = '*.a.test'\nrate = '9 points/s'",
            page(),
        ),
        ("share = '100%'\npace = 'fixed'", page()),
        (
            "share = '50%'\n[[site]]\nmatch = 'www.a.test'\npace = 'fixed'",
            item(Role::Input, "https://b.test/", "text/html"),
        ),
        ("[[quota]]\nname = 'q'\nmatch = ['b.test', '*.a.test']\nconcurrency = 99", page()),
        ("concurrency = 64\n[[site]]\nmatch = 'www.a.test/shop/'\nconcurrency = 64", page()),
        ("rate = ['9/s', '99/h']\n[[site]]\nmatch = 'www.a.test/shop/'\nrate = '1/s'", page()),
        ("via = 'firecrawl'\nmax_credits = 5\n[[site]]\nmatch = 'api.firecrawl.dev'\nrate = '1/s'", page()),
        ("[[site]]\nmatch = 'b.test'", redirected),
        (
            "follow = 1\ninclude = 'blog'\nexclude = 'x'\nmax_pages = 9\n[[site]]\nmatch = 'www.a.test/blog/'",
            link,
        ),
        ("exclude = 'x'\nmax_pages = 9", item(Role::Sitemap, "https://a.test/map", "text/xml")),
        ("paginate = true\nmax_pages = 9", item(Role::Input, "https://a.test/api", "application/json")),
        ("paginate = true", item(Role::Page, "https://a.test/2", "text/html")),
        ("render_budget = '5s'\nbrowser = 'chrome'\nmode = 'render'", rendered),
    ] {
        assert_eq!(notices(file, &[page(), other], true), [""; 0], "{file}");
    }
}

#[test]
fn a_number_of_results_that_no_search_asks_for_is_named() {
    let named = |numbers: &[u32]| {
        let search = |&results: &u32| SearchRequest { results, ..SearchRequest::default() }.into_spec();
        let items: Vec<_> = numbers.iter().map(search).map(|it| ItemUse::of_row(it, Role::Input)).collect();
        notices("search_via = 'brave'\nresults = 8", &items, true)
    };

    let found = named(&[3, 5]);

    assert!(
        matches!(&found[..], [one] if one.starts_with("--results") && one.contains("--search")),
        "{found:?}"
    );
    assert_eq!([named(&[8, 3]).len(), named(&[20]).len()], [0, 0]);
}

#[test]
fn an_unfinished_job_may_yet_find_what_its_settings_are_for() {
    let file =
        |site: &str| format!("follow = 1\ninclude = 'blog'\npaginate = true\n[[site]]\nmatch = '{site}'");
    assert_eq!(notices(&file("www.a.test/blog/"), &[page()], false).len(), 0);
    assert_eq!(notices(&file("b.test"), &[page()], false).len(), 1);
}

#[test]
fn a_site_that_only_the_browser_reached_is_remembered_as_matched() {
    let first = resolve(Some("mode = 'auto'\n[[site]]\nmatch = 'cdn.test'"), SavedSettings::default());
    let mut usage = Usage::new(first.clone());
    usage.see_request("https://cdn.test/app.js");
    usage.see_item(&page());
    let saved = SavedSettings { matched_in_browser: usage.matched_in_browser(), ..first.to_saved() };

    let mut resumed = Usage::new(resolve(None, saved));
    resumed.see_item(&page());

    assert_eq!((usage.notices(true), resumed.notices(true)), (vec![], vec![]));
}

#[test]
fn only_a_rule_that_fails_and_was_not_given_is_called_remembered() {
    let first = resolve(
        Some(
            "expect = 'Price'\nreject = 'Oops'\nmin_chars = 50\n[[site]]\nmatch = 'a.test'\nexpect_css = 'h1'",
        ),
        SavedSettings::default(),
    );
    let details =
        ["the expected text \"Price\" is not in it; the selector `h1` matches no element".to_owned()];

    let told = resolve(None, first.to_saved()).remembered_rules_among(&details);

    assert_eq!(first.remembered_rules_among(&details), []);
    assert_eq!(told.len(), 2);
    assert!(told[0].next_action.contains("--expect ''") && told[1].text.contains("[[site]]"), "{told:?}");
}
