use super::*;

fn is_secret_name(name: &str) -> bool {
    SecretNames::default().contains(name)
}

fn url_without_secrets(url: &Url) -> Cow<'_, str> {
    SecretNames::default().url_without_secrets(url)
}

#[test]
fn secret_names_are_told_from_cursors_and_other_names() {
    for name in
        ["Authorization", "X-Api-Key", "api_key", "access_token", "Set-Cookie", "X-Amz-Signature", "key"]
    {
        assert!(is_secret_name(name), "{name}");
    }
    for name in
        ["pageToken", "next_token", "cursor", "x-ratelimit-remaining-tokens", "Idempotency-Key", "monkey"]
    {
        assert!(!is_secret_name(name), "{name}");
    }
}

#[test]
fn a_url_loses_its_user_info_and_secret_query_values() {
    let masked = |url: &str| url_without_secrets(&url.parse().unwrap()).into_owned();
    assert_eq!(
        masked("https://ann:pw@example.com/a?q=1&api_key=abc"),
        "https://example.com/a?q=1&api_key=REDACTED"
    );
    assert_eq!(masked("https://ann@example.com/a"), "https://example.com/a");
    assert_eq!(
        masked("https://example.com/a?q=a%20b&page_token=x"),
        "https://example.com/a?q=a%20b&page_token=x"
    );
}

#[test]
fn an_echoed_secret_is_masked_in_every_spelling() {
    let mut secrets = Secrets::default();
    let headers = HeaderMap::from_iter([(http::header::AUTHORIZATION, "Bearer s3/cr+et".parse().unwrap())]);
    secrets.add_sent(&"https://example.com/?key=k%2Fey1".parse().unwrap(), &headers);
    let echo = r#"{"bad": "s3\/cr+et", "q": "s3%2Fcr%2Bet k/ey1", "to": "ann@example.com", "password": "a \" b", "at": "/x?sig=1&n=2"}"#;
    assert_eq!(
        secrets.mask_message(echo),
        r#"{"bad": "REDACTED", "q": "REDACTED REDACTED", "to": "REDACTED", "password": "REDACTED", "at": "/x?sig=REDACTED&n=2"}"#
    );
}

#[test]
fn a_path_loses_only_what_is_surely_a_secret() {
    for (query, path, shown) in [
        ("key=shoes", "/shoes/next", "/shoes/next"),
        ("key=running-shoes-2026", "/running-shoes-2026/", "/running-shoes-2026/"),
        ("token=shop", "/shop/next", "/shop/next"),
        ("token=2026", "/2026/10", "/2026/10"),
        ("token=4f9a1c77", "/t/4f9a1c77/next", "/t/REDACTED/next"),
        ("token=shop", "/next?t=shop", "/next?t=REDACTED"),
        ("key=4f9a1c77", "/next?k=4f9a1c77", "/next?k=REDACTED"),
    ] {
        let url = |rest: &str| format!("https://shop.example{rest}");
        let mut secrets = Secrets::default();
        secrets.add_sent(&url(&format!("/?{query}")).parse().unwrap(), &HeaderMap::new());
        assert_eq!(secrets.mask_url(&url(path).parse().unwrap()), url(shown));
        let headers = HeaderMap::from_iter([(http::header::LOCATION, path.parse().unwrap())]);
        assert_eq!(secrets.mask_headers(&headers, |_| true)["location"], shown);
    }
}

#[test]
fn a_malformed_url_is_masked_up_to_its_last_at_sign() {
    for (text, shown) in [
        ("ann:pw@host/x", "REDACTED@host/x"),
        ("http://ann:hun/ter@host", "http://REDACTED@host"),
        ("http://ann:h@n t#r@host/?token=a@b", "http://REDACTED@host/?token=REDACTED"),
        ("ann:pw@host/?to=http://a/@b", "REDACTED@b"),
        ("not a URL", "not a URL"),
    ] {
        assert_eq!(mask_malformed(text), shown);
    }
}

#[test]
fn response_headers_are_masked_by_name_and_inside_urls() {
    let pairs =
        [("set-cookie", "s=1"), ("location", "https://u:p@example.com/?token=abc&a=1"), ("etag", "x")];
    let headers =
        HeaderMap::from_iter(pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())));
    let masked: Vec<_> = Secrets::default().mask_headers(&headers, |_| true).into_values().collect();
    assert_eq!(masked, ["x", "https://example.com/?token=REDACTED&a=1", "REDACTED"]);
}
