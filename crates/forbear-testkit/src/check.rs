//! Assertions and waits that let a test state only what it cares about.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

/// Far beyond anything a passing test needs, so that only a hang reaches it.
pub(crate) const TIME_LIMIT: Duration = secs(90);

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Asserts that `actual` has everything in `expected`.
///
/// Objects may have more keys, at any depth. Arrays must be equally long, and an expected `null`
/// must be present.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    if let Some(difference) = difference("$", Some(actual), &expected) {
        panic!("{difference}\nin {:.6000}", format!("{actual:#}"));
    }
}

/// Asserts that there are `count` values, and that each has everything in `expected`.
#[track_caller]
pub fn assert_all_have(actual: &[Value], count: usize, expected: Value) {
    assert_eq!(actual.len(), count, "the number of values that should have {expected}");
    for value in actual {
        assert_has(value, expected.clone());
    }
}

fn difference(at: &str, actual: Option<&Value>, expected: &Value) -> Option<String> {
    match (actual, expected) {
        (None, _) => Some(format!("{at} is absent, expected {expected}")),
        (Some(Value::Object(actual)), Value::Object(expected)) => expected
            .iter()
            .find_map(|(key, value)| difference(&format!("{at}.{key}"), actual.get(key), value)),
        (Some(Value::Array(actual)), Value::Array(expected)) if actual.len() != expected.len() => {
            Some(format!("{at} has {} elements, expected {}", actual.len(), expected.len()))
        }
        (Some(Value::Array(actual)), Value::Array(expected)) => {
            (0..expected.len()).find_map(|i| difference(&format!("{at}[{i}]"), actual.get(i), &expected[i]))
        }
        (Some(actual), _) => (actual != expected).then(|| format!("{at} is {actual}, expected {expected}")),
    }
}

/// Polls until `done`, and fails the test if that takes too long.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < TIME_LIMIT, "gave up waiting until {what}");
        thread::sleep(millis(5));
    }
}

/// Runs `test` on all `cases` at once, since they mostly wait. Each thread is named after its case.
pub fn in_parallel<T: Debug + Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    thread::scope(|scope| {
        for case in cases {
            let name = format!("{:.100}", format!("{case:?}"));
            thread::Builder::new().name(name).spawn_scoped(scope, || test(case)).unwrap();
        }
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_extra_keys_are_overlooked() {
        let actual = json!({"a": [{"b": 1, "c": null}], "d": 2});
        let differs = |expected| difference("$", Some(&actual), &expected);

        assert_eq!(differs(json!({"a": [{"c": null}]})), None);
        assert_eq!(differs(json!({"a": [{"b": 2}]})).unwrap(), "$.a[0].b is 1, expected 2");
        assert_eq!(differs(json!({"a": []})).unwrap(), "$.a has 1 elements, expected 0");
        assert_eq!(differs(json!({"e": null})).unwrap(), "$.e is absent, expected null");
    }
}
