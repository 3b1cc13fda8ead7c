//! A site's `since`: how a list is asked for only what has changed.

use std::cmp::Ordering;

use forbear_content::JsonPath;
use jiff::civil::{Date, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

use crate::model::template::percent_encoded;
use crate::model::units::Span;

/// As seconds this would be after the year 5000, so a larger count of time is in milliseconds.
const MIN_MILLISECONDS: i128 = 100_000_000_000;

/// Makes a refresh ask only for the objects from the highest value seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Since {
    /// The query parameter that takes the value.
    pub param: String,
    /// The JSONPath of the value, with each object as `$`.
    #[cfg_attr(test, schemars(with = "String"))]
    pub field: JsonPath,
    /// The value for the first request.
    #[serde(default, deserialize_with = "scalar")]
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub start: Option<String>,
    /// How far before the highest value a refresh asks from.
    pub overlap: Option<Span>,
}

/// Reads a string, a number, or a date that TOML has without quotes.
fn scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<toml::Value>::deserialize(deserializer)?.map(|value| match value {
        toml::Value::String(text) => text,
        toml::Value::Datetime(time) => time.to_string(),
        other => serde_json::json!(other).to_string(),
    }))
}

impl Since {
    /// Gives a list's first request the `start`, unless its URL has a value of its own.
    pub fn add_start(&self, url: &mut Url) {
        if let Some(start) =
            self.start.as_ref().filter(|_| url.query_pairs().all(|(name, _)| name != *self.param))
        {
            self.set(url, start);
        }
    }

    /// Makes `url` ask from `mark`, less the overlap.
    pub fn ask_from(&self, url: &mut Url, mark: &str) {
        self.set(url, &self.with_overlap(mark).unwrap_or_else(|| mark.to_owned()));
    }

    /// `None` if there is an overlap, and the value is no time that it can be taken from.
    pub fn with_overlap(&self, mark: &str) -> Option<String> {
        let Some(Span(overlap)) = self.overlap else { return Some(mark.to_owned()) };
        if let Ok(count) = mark.parse::<i128>() {
            let step = if count >= MIN_MILLISECONDS {
                overlap.as_millis()
            } else {
                overlap.as_millis().div_ceil(1000)
            };
            return Some(count.saturating_sub(step.try_into().ok()?).max(0).to_string());
        }
        if let Ok(seconds) = mark.parse::<f64>() {
            return Some((seconds - overlap.as_secs_f64()).max(0.0).to_string());
        }
        // The result has the mark's own form, which is the one that the API is known to write.
        let earlier = mark.parse::<DateTime>().or_else(|_| mark.trim_end_matches(['Z', 'z']).parse()).ok()?;
        let earlier = earlier.checked_sub(SignedDuration::try_from(overlap).ok()?).ok()?;
        let has_colon = |at: usize| mark.as_bytes().get(at) == Some(&b':');
        // Some writers leave out the seconds when they are zero.
        let (clock, end) = if has_colon(16) { ("%H:%M:%S", 19) } else { ("%H:%M", 16) };
        Some(match (mark.get(10..11), mark.get(end..)) {
            (None, _) => earlier.date().to_string(),
            (Some(separator @ ("T" | " ")), Some(rest)) if has_colon(13) => {
                format!("{}{separator}{}{rest}", earlier.date(), earlier.strftime(clock))
            }
            _ => return None,
        })
    }

    fn set(&self, url: &mut Url, value: &str) {
        let is_other =
            |pair: &&str| url::form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name != *self.param);
        let own = format!("{}={}", percent_encoded(&self.param), percent_encoded(value));
        let pairs: Vec<_> =
            url.query().unwrap_or_default().split('&').filter(is_other).chain([&*own]).collect();
        let query = pairs.join("&");
        url.set_query(Some(&query));
    }
}

/// Orders two numbers or two times. Other values have no order that a server is sure to share.
pub fn compare_marks(one: &str, other: &str) -> Option<Ordering> {
    if let (Ok(one), Ok(other)) = (one.parse::<i128>(), other.parse::<i128>()) {
        return Some(one.cmp(&other));
    }
    if let (Ok(one), Ok(other)) = (one.parse::<f64>(), other.parse::<f64>()) {
        return one.partial_cmp(&other);
    }
    Some(instant(one)?.cmp(&instant(other)?))
}

/// A time without an offset is read as UTC.
fn instant(text: &str) -> Option<Timestamp> {
    let pieces = Pieces::parse(text).ok()?;
    let time = Date::to_datetime(pieces.date(), pieces.time().unwrap_or_default());
    pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(time).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn since(keys: &str) -> Since {
        toml::from_str(&format!("param = 'since'\nfield = '$.at'\n{keys}")).unwrap()
    }

    #[test]
    fn marks_are_ordered_by_value() {
        for (lower, higher) in [
            ("9", "10"),
            ("9007199254740992", "9007199254740993"),
            ("9.5", "10"),
            ("2026-01-01T10:00:00Z", "2026-01-01T10:00:00.5Z"),
            ("2026-01-01T12:00:00+03:00", "2026-01-01T10:00:00Z"),
            ("2026-01-01", "2026-01-01 00:00:01"),
        ] {
            assert_eq!(compare_marks(lower, higher), Some(Ordering::Less), "{lower}");
        }
        assert_eq!(compare_marks("12/31/2025", "01/01/2026"), None);
    }

    #[test]
    fn an_overlap_keeps_the_form_of_the_mark() {
        for (mark, expected) in [
            ("2026-01-01T00:02:00.250Z", "2025-12-31T23:57:00.250Z"),
            ("2026-01-01 10:00:00+02:00", "2026-01-01 09:55:00+02:00"),
            ("2026-01-01T10:00+02:00", "2026-01-01T09:55+02:00"),
            ("2026-01-01T10:00Z", "2026-01-01T09:55Z"),
            ("2026-01-01", "2025-12-31"),
            ("1767225600", "1767225300"),
            ("1767225600000", "1767225300000"),
        ] {
            assert_eq!(since("overlap = '5m'").with_overlap(mark).unwrap(), expected);
        }
    }

    #[test]
    fn a_mark_replaces_the_start_and_no_other_parameter() {
        let (since, mut url) = (since("start = 2026-01-01"), "https://a.test/?q=a+b".parse().unwrap());
        since.add_start(&mut url);
        assert_eq!(url.query(), Some("q=a+b&since=2026-01-01"));
        since.ask_from(&mut url, "2026-02-01T00:00:00+01:00");
        assert_eq!(url.query(), Some("q=a+b&since=2026-02-01T00%3A00%3A00%2B01%3A00"));
    }
}
