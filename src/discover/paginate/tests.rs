//! Checks which request follows a page.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const CURSOR: &str = "{ cursor = '$.next', param = 'c', items = '$.items' }";

#[derive(Debug, serde::Deserialize)]
struct PaginateKey {
    paginate: Pagination,
}

pub fn pagination(table: &str) -> Result<Pagination, toml::de::Error> {
    toml::from_str(&format!("\npaginate = {table}")).map(|site: PaginateKey| site.paginate)
}

pub fn get(query: &str) -> RequestSpec {
    RequestSpec::get(format!("https://api.example/v1/list{query}").parse().expect("a URL"))
}

fn post(body: &str) -> RequestSpec {
    RequestSpec { method: Some("POST".into()), body: Some(body.into()), ..get("") }
}

/// A request, its response and its place in a chain.
pub struct Exchange {
    pub request: RequestSpec,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pages_before: u32,
    before: Option<PageShape>,
}

impl Exchange {
    pub fn of(request: RequestSpec, body: impl AsRef<[u8]>) -> Exchange {
        Exchange {
            request,
            headers: BTreeMap::new(),
            body: body.as_ref().into(),
            pages_before: 0,
            before: None,
        }
    }

    pub fn then(&self, next: &RequestSpec, shape: PageShape) -> Exchange {
        Exchange {
            pages_before: self.pages_before + 1,
            before: Some(shape),
            ..Exchange::of(next.clone(), "")
        }
    }

    pub fn turn(&self, paging: &Pagination) -> Result<(Sequel, PageShape), Rejection> {
        self.read(|page, source| page.next(source, paging))
    }

    pub fn read<T>(&self, read: impl FnOnce(&ApiPage<'_>, &BodySource<'_>) -> io::Result<T>) -> T {
        let Exchange { request, headers, body, pages_before, before } = self;
        let (url, header) = (request.url.as_str(), |name: &str| headers.get(name).map(String::as_str));
        let source = BodySource {
            content_type: header("content-type"),
            url,
            requested_url: url,
            len: body.len() as u64,
            open: &|| Box::new(&body[..]),
        };
        let page = ApiPage {
            request,
            final_url: &request.url,
            headers,
            link_header: header("link"),
            pages_before: *pages_before,
            before: *before,
            inherit: &|_| {},
        };
        read(&page, &source).expect("a slice cannot fail")
    }
}

/// The next request, `None` at the end of the chain, or why the chain is incomplete.
type NextRequest = Result<Option<RequestSpec>, String>;

fn next_request(
    table: &str,
    request: &RequestSpec,
    link_header: Option<&str>,
    body: impl AsRef<[u8]>,
) -> NextRequest {
    let mut page = Exchange::of(request.clone(), body);
    page.headers.extend(link_header.map(|header| ("link".into(), header.into())));
    match page.turn(&pagination(table).expect("valid keys")) {
        Ok((Sequel::Next(next), _)) => Ok(Some(next)),
        Ok((Sequel::End { .. }, _)) => Ok(None),
        Ok((Sequel::Missing { why, .. }, _)) | Err((_, why)) => Err(why),
    }
}

fn after(table: &str, body: &str) -> NextRequest {
    next_request(table, &get(""), None, body)
}

#[test]
fn the_link_header_comes_first() {
    let header = r#"</a,b>; title="x, <y>; rel=next"; rel=prev, <?p=2>; REL="last next""#;
    assert_eq!(next_request("true", &get(""), Some(header), r#"{"next":"/other"}"#), Ok(Some(get("?p=2"))));
    assert_eq!(next_request("true", &get(""), Some(header), "a,b\n1,2"), Ok(Some(get("?p=2"))));
    assert_eq!(next_request("true", &get(""), Some(header), "[]"), Ok(Some(get("?p=2"))));
}

#[test]
fn the_usual_fields_are_followed_where_they_hold_a_url() {
    for body in [
        r#"{"next":"https://api.example/v1/list?p=2"}"#,
        r#"{"nextUrl":"?p=2","next_cursor":"abc"}"#,
        r#"{"_links":{"next":{"href":"/v1/list?p=2"}}}"#,
        r#"{"meta":{"pagination":{"next":"list?p=2"}}}"#,
        r#"{"links":[{"rel":"self","href":"/"},{"rel":"next","href":"?p=2"}]}"#,
        r#"{"value":[],"@odata.nextLink":"?p=2"}"#,
        r#"{"users":[{}],"facet":{"values":[]},"next":"?p=2"}"#,
        "<html><a rel=next href=#>x</a><a rel='nofollow next' href=?p=2>",
    ] {
        assert_eq!(after("true", body), Ok(Some(get("?p=2"))), "{body}");
    }
    for body in [r#"{"next":false}"#, r#"{"next":null}"#, r#"{"items":[{"next":"/a"}]}"#, "words"] {
        assert_eq!(after("true", body), Ok(None), "{body}");
    }
    assert_eq!(after("{ next = '$.more' }", r#"{"more":"list?p=2"}"#), Ok(Some(get("?p=2"))));
}

#[test]
fn a_cursor_keeps_its_digits_and_the_rest_of_the_query() {
    let next = next_request(
        CURSOR,
        &get("?c=1&q=a%20b,c"),
        None,
        r#"{"items":[1],"next":123456789012345678901234}"#,
    );
    assert_eq!(next, Ok(Some(get("?c=123456789012345678901234&q=a%20b,c"))));
    assert_eq!(after(CURSOR, r#"{"items":[1],"next":"a+b="}"#), Ok(Some(get("?c=a%2Bb%3D"))));
    let last_id = "{ cursor = '$.data[-1].id', param = 'after' }";
    assert_eq!(after(last_id, r#"{"data":[{"id":1},{"id":2,"has_more":false}]}"#), Ok(Some(get("?after=2"))));
}

#[test]
fn a_cursor_goes_into_a_body() {
    let page = r#"{"items":[1],"next":"x"}"#;
    for (table, sent, next) in [
        (CURSOR, r#"{"query":"{a}"}"#, r#"{"query":"{a}","variables":{"c":"x"}}"#),
        (CURSOR, r#"{"query":"lamp","c":null,"n":1.50}"#, r#"{"query":"lamp","c":"x","n":1.50}"#),
        ("{ cursor = '$.next', param = 'a.b' }", r#"{"a":{"z":1}}"#, r#"{"a":{"z":1,"b":"x"}}"#),
        ("{ cursor = '$.next', param = 'c', in = 'body' }", "q=1", "q=1&c=x"),
    ] {
        assert_eq!(next_request(table, &post(sent), None, page), Ok(Some(post(next))));
    }
    let in_query = next_request("{ cursor = '$.next', param = 'c', in = 'query' }", &post("{}"), None, page);
    assert_eq!(in_query, Ok(Some(RequestSpec { url: get("?c=x").url, ..post("{}") })));
}

#[test]
fn each_page_has_an_idempotency_key_of_its_own() {
    let mut request = post("{}");
    request.headers = [(IDEMPOTENCY_KEY, "k"), ("accept", "a")].map(|(n, v)| (n.into(), v.into())).into();
    let next =
        next_request(CURSOR, &request, None, r#"{"items":[1],"next":2}"#).expect("no error").expect("a page");
    assert_ne!(next.headers[IDEMPOTENCY_KEY], "k");
    assert_eq!(next.headers["accept"], "a");
}

#[test]
fn numbers_and_offsets_count_on() {
    assert_eq!(after("{ page = 'p' }", "[1]"), Ok(Some(get("?p=2"))));
    assert_eq!(after("{ page = 'p', start = 0 }", "[1]"), Ok(Some(get("?p=1"))));
    assert_eq!(next_request("{ offset = 'o' }", &get("?o=10"), None, "[1,2,3]"), Ok(Some(get("?o=13"))));
    assert_eq!(
        next_request("{ page = 'p' }", &post(r#"{"p":7}"#), None, "[1]"),
        Ok(Some(post(r#"{"p":8}"#)))
    );
    assert!(next_request("{ page = 'p' }", &get("?p=last"), None, "[1]").is_err());
}

#[test]
fn a_chain_ends() {
    let graphql = "{ cursor = '$.data.a.pageInfo.endCursor', param = 'c' }";
    for (table, body) in [
        (CURSOR, r#"{"items":[1],"next":"x","has_more":false}"#),
        (CURSOR, r#"{"items":[1],"next":null}"#),
        (CURSOR, r#"{"items":[1],"next":""}"#),
        (CURSOR, r#"{"items":[1],"errors":[]}"#),
        (
            graphql,
            r#"{"data":{"b":{"hasMore":true},"a":{"pageInfo":{"endCursor":"x","hasNextPage":false}}}}"#,
        ),
        ("{ page = 'p', items = '$.edges[*].node' }", r#"{"edges":[]}"#),
        ("{ page = 'p', has_more = '$.go' }", r#"{"items":[1],"go":0}"#),
        ("{ page = 'p', until = '$[?@.year < 2020]' }", r#"[{"year":2021},{"year":2019}]"#),
    ] {
        assert_eq!(after(table, body), Ok(None), "{body}");
    }
    assert_eq!(after(CURSOR, r#"{"items":[],"next":"x","has_more":true}"#), Ok(Some(get("?c=x"))));
}

#[test]
fn an_unclear_page_is_an_error_and_not_the_end() {
    for (table, body) in [
        (CURSOR, "<html>Down for maintenance"),
        (CURSOR, r#"{"items":[1],"has_more":true}"#),
        (CURSOR, r#"{"things":[1]}"#),
        (CURSOR, r#"{"items":null,"errors":[{"message":"timeout"}]}"#),
        (CURSOR, r#"{"items":[1],"next":{"a":1}}"#),
        ("true", r#"{"items":[1],"next_cursor":"abc"}"#),
        ("{ page = 'p' }", r#"{"cats":[{}],"dogs":[{}]}"#),
        ("{ page = 'p', has_more = '$.go' }", "[1]"),
        ("{ next = '$.n' }", r#"{"n":"mailto:a@example.com"}"#),
    ] {
        assert!(after(table, body).is_err(), "{body}");
    }
}

#[test]
fn bad_keys_are_refused_at_their_line_and_good_ones_are_remembered() {
    for table in [
        "false",
        "{ curser = '$.a' }",
        "{ cursor = 'a', param = 'c' }",
        "{ cursor = '$.a' }",
        "{ param = 'c' }",
        "{ page = 'p', offset = 'o' }",
        "{ start = 1 }",
        "{ in = 'body' }",
    ] {
        assert!(pagination(table).expect_err(table).span().is_some_and(|span| span.start > 0), "{table}");
    }
    let kept = pagination(CURSOR).expect("valid keys");
    assert_eq!(serde_json::from_value(serde_json::json!(kept)).ok(), Some(kept));
}

fn json() -> impl Strategy<Value = String> {
    let names = &[
        "next",
        "items",
        "links",
        "has_more",
        "meta",
        "c",
        "query",
        "variables",
        "é",
        "total",
        "page",
        "pages",
        "offset",
        "continue",
        "next_cursor",
        "id",
    ][..];
    let leaves = &["null", "true", "-1", "18446744073709551615", "1e999", r#""/é""#, r#""\ud800""#][..];
    select(leaves).prop_map(String::from).prop_recursive(4, 24, 4, move |value| {
        let member = (select(names), value.clone()).prop_map(|(name, value)| format!("\"{name}\":{value}"));
        prop_oneof![
            1 => prop::collection::vec(value, 0..3).prop_map(|all| format!("[{}]", all.join(","))),
            3 => prop::collection::vec(member, 0..4).prop_map(|all| format!("{{{}}}", all.join(","))),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(8288),
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_page_causes_a_panic(
        table in select(&["true", CURSOR, "{ offset = 'c' }", "{ next = '$..next' }"][..]),
        sent in json(),
        header in prop::option::of("(<|>|;|,|\"|\\\\|rel=|next|\\PC){0,12}"),
        body in prop_oneof![json().prop_map(String::into_bytes), any::<Vec<u8>>()],
    ) {
        if let Ok(Some(next)) = next_request(table, &post(&sent), header.as_deref(), body) {
            prop_assert_eq!(next.method.as_deref(), Some("POST"));
        }
    }
}
