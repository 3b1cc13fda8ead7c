//! How real services signal limits, and what must be read from each.
//!
//! Each case in `dialects.json` is one response and its reading. The names of headers and fields are
//! the providers', the bodies are minimal examples in their shape, and the readings are
//! model-labelled. `first_hand` is true where the shape comes from the provider's own documentation.
//! `{epoch+N}` and the like stand for N seconds from now.

use std::time::Duration;

use forbear_core::signal::{self, Allowance, BODY_START_BYTES, ResponseClass, ResponseInfo, Signal};
use forbear_core::{Reason, Time};
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

/// Monday 5 October 2026, 10:00:00 UTC.
const NOW: i64 = 1_791_194_400;

fn cases() -> Vec<Value> {
    let mut text = include_str!("dialects.json").to_owned();
    for form in ["epoch", "epoch_ms", "httpdate", "rfc3339"] {
        while let Some((before, rest)) = text.split_once(&format!("{{{form}+")) {
            let (seconds, after) = rest.split_once('}').expect("a closed placeholder");
            let at = Timestamp::from_second(NOW + seconds.parse::<i64>().expect("seconds")).expect("a time");
            let moment = match form {
                "epoch" => at.as_second().to_string(),
                "epoch_ms" => at.as_millisecond().to_string(),
                "httpdate" => at.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string(),
                _ => at.to_string(),
            };
            text = format!("{before}{moment}{after}");
        }
    }
    serde_json::from_str(&text).expect("valid JSON")
}

fn headers_of(case: &Value) -> Vec<(&str, &str)> {
    let headers = case["headers"].as_object().into_iter().flatten();
    headers.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?))).collect()
}

/// Reads a response as the transport hands it over. Headers that HTTP cannot carry are left out.
fn read(status: u16, headers: &[(impl AsRef<str>, impl AsRef<str>)], body: impl AsRef<[u8]>) -> Signal {
    let headers: HeaderMap = headers
        .iter()
        .filter_map(|(name, value)| {
            Some((name.as_ref().parse::<HeaderName>().ok()?, value.as_ref().parse::<HeaderValue>().ok()?))
        })
        .collect();
    let (body, tail) = match body.as_ref() {
        long if long.len() > BODY_START_BYTES => (&long[..BODY_START_BYTES], &long[long.len() - 1024..]),
        short => (short, &[][..]),
    };
    signal::read(&ResponseInfo {
        status,
        headers: &headers,
        body_start: body,
        body_end: tail,
        now: Time::from_micros(NOW * 1_000_000),
    })
}

const NO_HEADERS: &[(&str, &str)] = &[];

/// An allowance as the fixture writes it.
fn describe(allowance: &Allowance) -> String {
    let count = |count: Option<u64>| count.map_or("?".to_owned(), |count| count.to_string());
    let parts = [
        (!allowance.name.is_empty()).then(|| format!("[{}]", allowance.name)),
        Some(format!("{}/{}", count(allowance.remaining), count(allowance.limit))),
        (!allowance.counts_requests).then(|| "cost".to_owned()),
        allowance.window.map(|window| format!("per={window:?}")),
        allowance.reset.map(|reset| format!("reset={reset:?} error={:?}", allowance.reset_error)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// A signal in the fixture's terms. A case checks only the keys that it has.
fn reading(signal: &Signal) -> Value {
    let (kind, reason) = match signal.class {
        ResponseClass::Accept => ("ok", None),
        ResponseClass::Redirect => ("redirect", None),
        ResponseClass::Throttled => ("throttle", None),
        ResponseClass::TooConcurrent => ("concurrency", None),
        ResponseClass::Transient(reason) => ("transient", Some(reason)),
        ResponseClass::Permanent(Reason::AccessPolicy) => ("access_policy", None),
        ResponseClass::Permanent(reason) => ("permanent", Some(reason)),
    };
    json!({
        "kind": kind,
        "reason": reason,
        "min_wait_s": signal.wait.map(|wait| wait.as_secs_f64()),
        "allowances": signal.allowances.iter().map(describe).collect::<Vec<_>>(),
        "counted": signal.counted.map(|counted| format!("{counted:?}")),
        "max_in_flight": signal.max_in_flight,
        "error_code": signal.error_code,
        "message": signal.message,
        "request_id": signal.request_id,
    })
}

#[test]
fn every_dialect_is_read_correctly() {
    let mut wrong = Vec::new();
    for case in cases() {
        let status = serde_json::from_value(case["status"].clone()).unwrap();
        let reading = reading(&read(status, &headers_of(&case), case["body"].as_str().unwrap()));
        for (key, expected) in case["expect"].as_object().unwrap() {
            let right = match (expected.as_f64(), reading[key].as_f64()) {
                // A response may state a second, slightly longer wait beside its floor.
                (Some(floor), Some(wait)) if key == "min_wait_s" => (floor..=floor + 1.0).contains(&wait),
                _ => *expected == reading[key],
            };
            if !right {
                wrong.push(format!("{}: {key} is {}, not {expected}", case["name"], reading[key]));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_bare_status_has_its_usual_meaning() {
    let classes: [(&[u16], ResponseClass); 10] = [
        (&[200, 201, 204], ResponseClass::Accept),
        (&[206], ResponseClass::Transient(Reason::Truncated)),
        (&[429], ResponseClass::Throttled),
        (&[408], ResponseClass::Transient(Reason::Timeout)),
        (&[425, 500, 502, 503, 504, 520, 524, 529], ResponseClass::Transient(Reason::ServerError)),
        (&[401, 407], ResponseClass::Permanent(Reason::Unauthorized)),
        (&[402], ResponseClass::Permanent(Reason::CreditExhausted)),
        (&[404, 410], ResponseClass::Permanent(Reason::NotFound)),
        (&[451], ResponseClass::Permanent(Reason::AccessPolicy)),
        (&[101, 301, 304, 400, 409, 418, 501, 525, 999], ResponseClass::Permanent(Reason::NotRetryable)),
    ];
    for (statuses, class) in classes {
        for &status in statuses {
            let bare = Signal { is_turned_away: matches!(status, 429 | 529), ..Signal::bare(class) };
            assert_eq!(read(status, NO_HEADERS, ""), bare, "{status}");
        }
    }
}

#[test]
fn a_range_is_accepted_only_if_it_is_everything() {
    let class = |range| read(206, &[("content-range", range)], "").class;
    assert_eq!(class("bytes 0-99/100"), ResponseClass::Accept);
    for range in ["bytes 0-98/100", "bytes 1-99/100", "bytes 0-99/*"] {
        assert_eq!(class(range), ResponseClass::Transient(Reason::Truncated), "{range}");
    }
}

#[test]
fn a_redirect_keeps_its_wait() {
    let signal = read(307, &[("location", "/next"), ("retry-after", "5")], "");
    assert_eq!((signal.class, signal.wait), (ResponseClass::Redirect, Some(Duration::from_secs(5))));
}

#[test]
fn retry_after_is_the_longest_wait_that_makes_sense() {
    let wait = |lines: &[&str]| {
        let headers: Vec<_> = lines.iter().map(|line| ("retry-after", line)).collect();
        read(429, &headers, "").wait.map(|wait| wait.as_millis())
    };
    assert_eq!(wait(&["0.503"]), Some(503));
    assert_eq!(wait(&["1m0s"]), Some(60_000));
    assert_eq!(wait(&["2", "soon", "5, 3"]), Some(5000));
    assert_eq!(wait(&["2, Monday, 05-Oct-26 10:00:30 GMT"]), Some(30_000));
    assert_eq!(wait(&["0", "-1", "inf", "soon", "", "Sun, 06 Nov 1994 08:49:37 GMT"]), None);
    assert!(wait(&[&"9".repeat(30)]) > Some(100 * 365 * 86_400_000));
}

#[test]
fn a_reset_is_known_to_be_a_date_or_a_delay() {
    let is_date = |reset| {
        let headers = [("x-ratelimit-remaining", "5"), ("x-ratelimit-reset", reset)];
        read(200, &headers, "").allowances[0].is_reset_a_date
    };
    assert_eq!(["2026-10-05T10:00:30Z", "1791194430", "30", "1m0s"].map(is_date), [true, true, false, false]);
}

#[test]
fn backoff_is_seen_at_the_end_of_a_long_body() {
    let body = json!({"items": vec!["é"; BODY_START_BYTES], "backoff": 10, "quota_remaining": 9});
    let signal = read(200, NO_HEADERS, body.to_string());
    assert_eq!((signal.class, signal.wait), (ResponseClass::Accept, Some(Duration::from_secs(10))));
}

#[test]
fn history_keeps_limits_waits_and_ids_but_no_credentials() {
    for name in
        ["Retry-After", "RateLimit", "x-ratelimit-reset-tokens", "x-request-id", "cf-mitigated", "date"]
    {
        assert!(signal::is_diagnostic_header(name), "{name}");
    }
    for name in ["set-cookie", "authorization", "x-api-key", "content-length", "location"] {
        assert!(!signal::is_diagnostic_header(name), "{name}");
    }
}

/// Text that gets deep into the parsers: their own tokens, extreme numbers and noise, in any order.
fn garbled_text() -> impl Strategy<Value = String> {
    let tokens = "0|1|-1|.|,|;|:|/|=|\"| |<|>|{|]|h|ms|µs|PT|;w=|;r=|;t=|;a=|;q=|1e308|1791194430|minute|\
                  Oct |Mon, |+9999|31 Dec 9999 23:59:59|9999-12-31T23:59:59.999999999Z|<title>|<script>|\
                  try again in |rate limit exceeded";
    let token = select(tokens.split('|').map(str::to_owned).collect::<Vec<_>>());
    let piece = prop_oneof![8 => token, 2 => "[0-9]{1,45}", 1 => "\\PC{0,4}"];
    prop::collection::vec(piece, 0..7).prop_map(|pieces| pieces.concat())
}

fn any_headers() -> impl Strategy<Value = Vec<(String, String)>> {
    let cases = cases();
    let known: Vec<_> =
        cases.iter().flat_map(headers_of).map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let garbled = (select(known.clone()), garbled_text()).prop_map(|((name, _), value)| (name, value));
    let invented = ("x-ratelimit-(remaining|limit|reset)-[a-z0-9]{0,120}", garbled_text());
    prop::collection::vec(prop_oneof![select(known), garbled, invented], 0..24)
}

fn any_body() -> impl Strategy<Value = Vec<u8>> {
    let keys = "error errors code message retry_after retry_after_ms reset limit window max_in_flight \
                request_id requestedQueryCost currentlyAvailable restoreRate backoff quota_remaining ok data";
    let key = select(keys.split(' ').map(str::to_owned).collect::<Vec<_>>());
    let leaf = prop_oneof![
        garbled_text().prop_map(|text| json!(text.repeat(20))),
        garbled_text().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
    ];
    let document = leaf.prop_recursive(3, 24, 6, move |value| {
        prop::collection::vec((key.clone(), value), 0..6).prop_map(Value::from_iter)
    });
    prop_oneof![
        document.prop_map(|document| document.to_string().into_bytes()),
        (garbled_text(), 1..400_usize).prop_map(|(text, times)| text.repeat(times).into_bytes()),
        any::<Vec<u8>>(),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(429),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_response_gives_a_bounded_and_coherent_signal(
        status in prop_oneof![select(vec![200, 206, 302, 403, 429, 503]), any::<u16>()],
        headers in any_headers(),
        body in any_body(),
    ) {
        let signal = read(status, &headers, body);
        prop_assert_ne!(signal.wait, Some(Duration::ZERO));
        prop_assert_ne!(signal.max_in_flight, Some(0));
        prop_assert!(signal.allowances.len() <= 8);
        for allowance in &signal.allowances {
            prop_assert!(allowance.limit.is_none_or(|limit| limit > 0 && allowance.remaining <= Some(limit)));
            prop_assert_ne!(allowance.window, Some(Duration::ZERO));
        }
        let names = signal.allowances.iter().map(|allowance| &allowance.name);
        for text in names.chain(&signal.error_code).chain(&signal.message).chain(&signal.request_id) {
            prop_assert!(text.chars().count() <= 240 && !text.contains(char::is_control));
        }
    }

    #[test]
    fn nothing_shortens_the_wait_of_a_retried_response(
        seconds in 1..1_000_000_u64,
        mut headers in any_headers(),
        body in any_body(),
    ) {
        headers.push(("retry-after".to_owned(), seconds.to_string()));
        let signal = read(429, &headers, body);
        let floor = Some(Duration::from_secs(seconds));
        prop_assert!(matches!(signal.class, ResponseClass::Permanent(_)) || signal.wait >= floor);
    }
}
