//! Turns a moment, however it is written, into the time until it.
//!
//! Absolute times are read against the response's own `Date`, so a skewed clock shortens no wait.

use std::time::Duration;

use http::HeaderMap;
use http::header::DATE;
use jiff::tz::Offset;
use jiff::{Timestamp, civil};

use super::span::{Decimal, HORIZON, MILLISECOND, SECOND, Span};
use super::{ResponseInfo, text};
use crate::Time;

/// The present, as the server sees it. `Date` is parsed only when an absolute time needs it.
#[derive(Clone, Copy)]
pub(super) struct Clock<'a> {
    headers: &'a HeaderMap,
    local: Time,
}

impl<'a> Clock<'a> {
    pub(super) fn of(response: &ResponseInfo<'a>) -> Clock<'a> {
        Clock { headers: response.headers, local: response.now }
    }

    /// The time until a delay ends or a date comes; zero once past. A bare delay counts `unit`s.
    pub(super) fn until(self, text: &str, unit: Duration) -> Option<Span> {
        let text = text.trim().trim_matches('"');
        self.unix(text).or_else(|| Span::parse(text, unit)).or_else(|| {
            let (at, error) = rfc3339(text).or_else(|| Some((http_date(text, self.local)?, SECOND)))?;
            Some(self.until_time(at, error))
        })
    }

    /// A number is a Unix time, not a delay, if in some unit it falls near the present.
    fn unix(self, text: &str) -> Option<Span> {
        // Unix time has had ten digits since 2001.
        let number = Decimal::parse(text).filter(|number| number.floor() >= 1_000_000_000)?;
        let (now, _) = self.present();
        [SECOND, MILLISECOND, Duration::from_micros(1), Duration::from_nanos(1)].into_iter().find_map(
            |unit| {
                let since_epoch = number.times(unit);
                let at = Time::EPOCH + since_epoch.length;
                (at.since(now).max(now.since(at)) <= HORIZON).then(|| self.until_time(at, since_epoch.error))
            },
        )
    }

    fn until_time(self, at: Time, error: Duration) -> Span {
        let (now, lag) = self.present();
        Span { length: at.since(now), error: error + lag }
    }

    /// The present, and how far behind it may be: `Date` drops the fraction of its second.
    fn present(self) -> (Time, Duration) {
        let date = self.headers.get(DATE).and_then(|date| http_date(date.to_str().ok()?, self.local));
        date.map_or((self.local, Duration::ZERO), |date| (date, SECOND))
    }
}

/// An ISO 8601 time, taken as UTC if it has no offset, and what its last digit is worth.
fn rfc3339(text: &str) -> Option<(Time, Duration)> {
    let at = text.parse().ok().or_else(|| Offset::UTC.to_timestamp(text.parse().ok()?).ok())?;
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    Some((time(at), fraction.bytes().take_while(u8::is_ascii_digit).fold(SECOND, |step, _| step / 10)))
}

/// Any of the three HTTP date forms. In each, the day comes before the year and the other parts
/// are told by their look. The weekday is ignored, since servers get it wrong.
fn http_date(text: &str, now: Time) -> Option<Time> {
    let (mut day, mut month, mut year, mut time_of_day, mut offset) = (None, None, None, None, Offset::UTC);
    for word in text.split([' ', ',']).filter(|word| !word.is_empty() && !text::is_weekday(word)) {
        if word.starts_with(['+', '-']) {
            let hhmm = i32::from(word.parse::<i16>().ok()?);
            offset = Offset::from_seconds(hhmm / 100 * 3600 + hhmm % 100 * 60).ok()?;
        } else if word.contains(':') {
            time_of_day = Some(word.parse::<civil::Time>().ok()?);
        } else if !["GMT", "UTC"].iter().any(|zone| word.eq_ignore_ascii_case(zone)) {
            for part in word.split('-') {
                match part.parse::<i16>() {
                    Ok(number) if day.is_none() => day = Some(number.try_into().ok()?),
                    Ok(number) if year.is_none() => year = Some(full_year(number, now)?),
                    _ => month = Some(month_number(part)?),
                }
            }
        }
    }
    let date = civil::Date::new(year?, month?, day?).ok()?;
    offset.to_timestamp(date.to_datetime(time_of_day?)).ok().map(time)
}

fn month_number(name: &str) -> Option<i8> {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    MONTHS.iter().zip(1..).find_map(|(month, number)| name.eq_ignore_ascii_case(month).then_some(number))
}

/// RFC 9110 takes a two-digit year as the latest one that is at most 50 years ahead.
fn full_year(year: i16, now: Time) -> Option<i16> {
    if year >= 100 {
        return Some(year);
    }
    let latest = Offset::UTC.to_datetime(Timestamp::from_microsecond(now.micros()).ok()?).year() + 50;
    Some(latest - (latest - year).rem_euclid(100))
}

fn time(at: Timestamp) -> Time {
    let part_of_a_micro = at.subsec_nanosecond() % 1000 > 0;
    Time::from_micros(at.as_microsecond() + i64::from(part_of_a_micro))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Monday 5 October 2026, 10:00:00 UTC.
    const NOW: Time = Time::from_micros(1_791_194_400_000_000);

    fn until(text: &str, date: Option<&'static str>) -> Option<(u128, u128)> {
        let headers = date.into_iter().map(|date| (DATE, date.parse().unwrap())).collect();
        let span = Clock { headers: &headers, local: NOW }.until(text, SECOND)?;
        Some((span.length.as_millis(), span.error.as_millis()))
    }

    #[test]
    fn every_form_of_a_moment_reads_alike() {
        for text in [
            "30",
            "1791194430",
            "Mon, 05 Oct 2026 10:00:30 GMT",
            "Fri, 05 Oct 2026 10:00:30 GMT",
            "Monday, 05-Oct-26 10:00:30 GMT",
            "Mon Oct  5 10:00:30 2026",
            "Mon, 05 Oct 2026 04:30:30 -0530",
            "2026-10-05T10:00:30Z",
            "2026-10-05T12:00:30+02:00",
            "2026-10-05 10:00:30",
        ] {
            assert_eq!(until(text, None), Some((30_000, 1000)), "{text}");
        }
        for text in ["1791194430250", "1791194430.250", "2026-10-05T10:00:30.250Z"] {
            assert_eq!(until(text, None), Some((30_250, 1)), "{text}");
        }
    }

    #[test]
    fn the_servers_date_outranks_the_local_clock() {
        let date = Some("Mon, 05 Oct 2026 09:00:00 GMT");
        assert_eq!(until("Mon, 05 Oct 2026 09:00:30 GMT", date), Some((30_000, 2000)));
        assert_eq!(until("1791190830", date), Some((30_000, 2000)));
        assert_eq!(until("1791194430", Some("yesterday")), Some((30_000, 1000)));
    }

    #[test]
    fn the_past_is_no_time_and_the_impossible_is_none() {
        assert_eq!(until("Sunday, 06-Nov-94 08:49:37 GMT", None), Some((0, 1000)));
        assert_eq!(until("Mon, 31 Feb 2027 10:00:30 GMT", None), None);
    }
}
