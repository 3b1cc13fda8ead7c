//! The scopes that quotas add to a route, and what requests cost in them.

use forbear_core::ScopeKind;
use forbear_core::cost::{Amount, Basis, QuotaUse};

use super::*;

fn quota(keys: &str) -> String {
    format!("[[quota]]\nname = 'q'\nmatch = 'a.test'\n{keys}")
}

#[test]
fn quotas_stack_on_the_host_with_the_narrowest_first_and_are_remembered() {
    let file = "
        [[quota]]\nname = 'account'\nmatch = ['*.example.com', 'api.example.com/v1/search']
        [[quota]]\nname = 'v1'\nmatch = 'api.example.com/v1/'\nrate = ['5/s', '100/h']\nburst = 3
        [[quota]]\nname = 'token'\nmatch = 'https://api.example.com/'\nconcurrency = 2
        [[site]]\nmatch = 'api.example.com/v1/search'\nrate = '1/s'";
    let first = of_file(file).unwrap();
    let settings = resumed(&first).unwrap();

    let route = settings.route(&url("https://api.example.com/v1/search?q=1"), None);

    let name = "https://api.example.com https://api.example.com/v1/search quota:v1 quota:token quota:account";
    assert_eq!(&*route.name, name);
    let kinds: Vec<_> = route.scopes.iter().map(|scope| scope.kind).collect();
    assert_eq!(
        kinds,
        [ScopeKind::Host, ScopeKind::Endpoint, ScopeKind::Endpoint, ScopeKind::Account, ScopeKind::Account]
    );
    let v1 = &route.scopes[2].ceilings;
    assert_eq!((v1.rates.len(), v1.burst.map(u32::from), v1.concurrency), (2, Some(3), None));
    assert_eq!(&*settings.route(&url("https://example.org/"), None).name, "https://example.org");
}

#[test]
fn a_senseless_quota_is_refused() {
    for quota in [
        "name = 'two words'\nmatch = 'a.test'",
        "name = ''\nmatch = 'a.test'",
        "name = 'q'\nmatch = []",
        "name = 'q'\nmatch = 'a.test'\nburst = 5",
        "name = 'q'\nmatch = 'a.test'\n[[quota]]\nname = 'q'\nmatch = 'b.test'",
    ] {
        assert!(of_file(&format!("[[quota]]\n{quota}")).is_err(), "{quota}");
    }
}

#[test]
fn a_quota_whose_costs_could_not_work_is_refused_with_its_line() {
    let points = |keys: &str| quota(&format!("rate = '9 points/min'\n{keys}"));
    for (file, line, words) in [
        (quota("rate = '9/min'\ncost = 5"), 5, "`cost` needs a rate with a unit"),
        (quota("rate = '9 requests/min'\nused = 'x-cost'"), 5, "`used` needs a rate with a unit"),
        (quota("rate = ['9 points/min', '9 tokens/h']"), 4, "one unit"),
        (quota("rate = '2.5 usd/h'"), 4, "whole number"),
        (points("burst = 2"), 5, "a rate of requests"),
        (points("cost = -1"), 5, "a number from 0"),
        (points("cost = 'weight'"), 5, "JSONPath"),
        (points("cost = '$['"), 5, "JSONPath"),
        (points("cost = {}"), 5, "entries"),
        (points("cost = { 'https://a.test/x' = 1 }"), 5, "the start of a path"),
        (points("cost = { 'v1/x' = 1 }"), 5, "the start of a path"),
        (points("cost = { '/x/*/y' = 1 }"), 5, "the start of a path"),
        (points("used = 'usage.cost'"), 5, "begins with $"),
        (points("used = 'x-ratelimit-remaining'"), 5, "what is left"),
        (points("used = 'x-mbx-used-weight-1h'"), 5, "that window"),
        (points("per = 'shop'"), 5, "JSONPath"),
        ("rate = '9 tokens/min'".to_owned(), 1, "[[quota]]"),
        ("[[site]]\nmatch = 'a.test'\nrate = '9 tokens/min'".to_owned(), 3, "[[quota]]"),
        ("max_cost = '5000'".to_owned(), 1, "a unit"),
    ] {
        let checked = Layer::parse(file.as_bytes(), "f").and_then(|layer| layer.check(&|_| None));
        let error = format!("{:#}", checked.expect_err(&file));
        assert!(error.contains(&format!("line {line}")) && error.contains(words), "{file}: {error}");
    }
}

#[test]
fn a_cost_comes_from_the_table_the_body_or_the_row_and_the_job_remembers_how() {
    let costs =
        "{ '/a' = 1, 'post /a' = 5, '/a/b*' = 0.5, '/é' = '7', '/w' = '$.w', '/sum' = '$.parts[*].w' }";
    let first = of_file(&format!(
        "max_cost = '5 points'\n{}",
        quota(&format!("rate = '9 points/s'\ncost = {costs}"))
    ));
    let settings = resumed(&first.unwrap()).unwrap();
    for (method, path, body, row, expected) in [
        ("GET", "/a", "", None, Some(1.0)),
        ("POST", "/a?x", "", None, Some(5.0)),
        ("POST", "/a/b/c", "", None, Some(0.5)),
        ("GET", "/é", "", None, Some(7.0)),
        ("GET", "/other", "", None, None),
        ("POST", "/w", r#"{"w": 2}"#, Some(r#"{"w": 3}"#), Some(2.0)),
        ("POST", "/w", r#"{"w": null}"#, Some(r#"{"w": " 3 "}"#), Some(3.0)),
        ("POST", "/w", r#"{"w": [2]}"#, Some(r#"{"w": 3}"#), None),
        ("POST", "/w", "w=2", Some(r#"{"w": ""}"#), None),
        ("GET", "/w", "", Some(r#"{"w": "NaN"}"#), None),
        ("POST", "/sum", r#"{"parts": [{"w": 2}, {"w": 0.25}]}"#, None, Some(2.25)),
    ] {
        let url = url(&format!("https://a.test{path}"));
        let price = settings.price(&method.parse().unwrap(), &url, body.as_bytes(), row);
        let basis = price.cost.unwrap().quotas[0].basis;
        let stated = if let Basis::Stated(amount) = basis { Some(amount.units()) } else { None };
        assert_eq!((stated, price.fault.is_none()), (expected, expected.is_some()), "{method} {path} {body}");
    }
    assert_eq!(settings.cost_caps().count(), 0);
}

#[test]
fn a_part_of_a_quota_is_named_without_spaces_or_secrets() {
    let site = "[[site]]\nmatch = 'a.test'\nheaders = { Authorization = 'Bearer ${TOKEN}' }";
    let long = "x".repeat(31);
    for (key, value, shown) in [
        ("shop", "north.example", true),
        ("shop", "north side", false),
        ("shop", "a{b}*", false),
        ("shop", &long, false),
        ("shop", "hunter2-secret", false),
        ("api_key", "abc123", false),
        ("token", "abc123", false),
    ] {
        let settings = of_file(&format!("{site}\n{}", quota(&format!("per = '$.{key}'")))).unwrap();
        let (url, row) = (url("https://a.test/"), serde_json::json!({key: value}).to_string());

        let route =
            settings.price(&http::Method::GET, &url, b"", Some(&row)).route(settings.route(&url, None));

        let name = route.scopes[1].name.strip_prefix("quota:q/").unwrap();
        assert!(if shown { name == value } else { name.starts_with('#') && name.len() == 9 }, "{name}");
        assert_eq!(*route.name, format!("https://a.test quota:q/{name}"));
    }
}

#[test]
fn used_is_found_in_a_body_or_at_the_end_of_a_stream() {
    let settings = of_file(&quota("rate = '9 tokens/s'\nused = \"$.usage['in', 'out']\"")).unwrap();
    let price = settings.price(&http::Method::GET, &url("https://a.test/"), b"", None);
    for (body, expected) in [
        (r#"{"usage": {"in": 3, "out": "4"}}"#, Some(7)),
        (
            "data: {\"usage\": {\"in\": 1}}\r\n\r\ndata: {\"usage\": {\"in\": 9}}\r\n\r\ndata: [DONE]\r\n",
            Some(9),
        ),
        (r#"{"usage": {"in": -3}}"#, None),
        ("<p>", None),
    ] {
        let found = price.quota_uses(&http::HeaderMap::new(), body.as_bytes()).pop().map(|(_, found)| found);
        assert_eq!(found, expected.map(|used| QuotaUse::Request(Amount::whole(used))), "{body}");
    }
}
