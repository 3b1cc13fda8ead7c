//! Turns a delay, a date or a Unix time into the time that is left until it.
//!
//! Absolute times are compared with the response's own `Date`, so a wrong local clock cannot shorten a wait.

use std::time::Duration;

use http::HeaderMap;
use http::header::DATE;
use jiff::tz::Offset;
use jiff::{Timestamp, civil};

use super::duration::{Decimal, MAX_WINDOW, MILLISECOND, SECOND, StatedDuration};
use super::{ResponseInfo, text};
use crate::Time;

/// Unix time has had ten digits since 2001, so a smaller number is a delay.
const MIN_UNIX_TIME: u64 = 1_000_000_000;

/// The units in which servers write Unix time.
const UNIX_TIME_UNITS: [Duration; 4] =
    [SECOND, MILLISECOND, Duration::from_micros(1), Duration::from_nanos(1)];

/// RFC 9110 reads a two-digit year as the latest one that is at most this far ahead.
const MAX_YEARS_AHEAD: i16 = 50;

/// The present, as the server sees it. `Date` is parsed only when an absolute time needs it.
#[derive(Clone, Copy)]
pub(super) struct ServerClock<'a> {
    headers: &'a HeaderMap,
    local: Time,
}

impl<'a> ServerClock<'a> {
    pub(super) fn new(response: &ResponseInfo<'a>) -> ServerClock<'a> {
        ServerClock { headers: response.headers, local: response.now }
    }

    /// The time until a delay ends or a date comes, or zero if it is past. A bare number is in `unit`s.
    pub(super) fn until(self, text: &str, unit: Duration) -> Option<StatedDuration> {
        let text = text.trim().trim_matches('"');
        self.until_unix_time(text).or_else(|| StatedDuration::parse(text, unit)).or_else(|| {
            let (at, rounding) = rfc3339(text).or_else(|| Some((http_date(text, self.local)?, SECOND)))?;
            Some(self.until_time(at, rounding))
        })
    }

    /// A number is a Unix time, not a delay, if in some unit it falls near the present.
    fn until_unix_time(self, text: &str) -> Option<StatedDuration> {
        let number = Decimal::parse(text).filter(|number| number.floor() >= MIN_UNIX_TIME)?;
        let (now, _) = self.present();
        UNIX_TIME_UNITS.into_iter().find_map(|unit| {
            let since_epoch = number.times(unit);
            let at = Time::EPOCH + since_epoch.length;
            (at.since(now).max(now.since(at)) <= MAX_WINDOW)
                .then(|| self.until_time(at, since_epoch.rounding))
        })
    }

    fn until_time(self, at: Time, rounding: Duration) -> StatedDuration {
        let (now, lag) = self.present();
        StatedDuration { length: at.since(now), rounding: rounding + lag, is_date: true }
    }

    /// The present, and how far it may lag behind the real time, because `Date` has only whole seconds.
    fn present(self) -> (Time, Duration) {
        let date = self.headers.get(DATE).and_then(|date| http_date(date.to_str().ok()?, self.local));
        date.map_or((self.local, Duration::ZERO), |date| (date, SECOND))
    }
}

/// Parses an ISO 8601 time, as UTC if it has no offset. Returns it with the value of its last digit.
fn rfc3339(text: &str) -> Option<(Time, Duration)> {
    let at = text.parse().ok().or_else(|| Offset::UTC.to_timestamp(text.parse().ok()?).ok())?;
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    Some((rounded_up(at), fraction.bytes().take_while(u8::is_ascii_digit).fold(SECOND, |step, _| step / 10)))
}

/// Parses any of the three HTTP date forms. In each, the day comes before the year, and the other parts are
/// recognised by their shape. The weekday is ignored, because servers get it wrong.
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
    offset.to_timestamp(date.to_datetime(time_of_day?)).ok().map(rounded_up)
}

fn month_number(name: &str) -> Option<i8> {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    MONTHS.iter().zip(1..).find_map(|(month, number)| name.eq_ignore_ascii_case(month).then_some(number))
}

fn full_year(year: i16, now: Time) -> Option<i16> {
    if year >= 100 {
        return Some(year);
    }
    let latest =
        Offset::UTC.to_datetime(Timestamp::from_microsecond(now.micros()).ok()?).year() + MAX_YEARS_AHEAD;
    Some(latest - (latest - year).rem_euclid(100))
}

fn rounded_up(at: Timestamp) -> Time {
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
        let stated = ServerClock { headers: &headers, local: NOW }.until(text, SECOND)?;
        Some((stated.length.as_millis(), stated.rounding.as_millis()))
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
    fn the_servers_date_is_preferred_to_the_local_clock() {
        let date = Some("Mon, 05 Oct 2026 09:00:00 GMT");
        assert_eq!(until("Mon, 05 Oct 2026 09:00:30 GMT", date), Some((30_000, 2000)));
        assert_eq!(until("1791190830", date), Some((30_000, 2000)));
        assert_eq!(until("1791194430", Some("yesterday")), Some((30_000, 1000)));
    }

    #[test]
    fn a_past_date_is_zero_and_an_impossible_one_is_none() {
        assert_eq!(until("Sunday, 06-Nov-94 08:49:37 GMT", None), Some((0, 1000)));
        assert_eq!(until("Mon, 31 Feb 2027 10:00:30 GMT", None), None);
    }
}
