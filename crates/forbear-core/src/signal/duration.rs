//! Parses lengths of time as servers write them. The arithmetic is in integers, so no wait is rounded down.

use std::time::Duration;

pub(super) const MILLISECOND: Duration = Duration::from_millis(1);
pub(super) const SECOND: Duration = Duration::from_secs(1);
pub(super) const MINUTE: Duration = Duration::from_secs(60);
pub(super) const HOUR: Duration = Duration::from_secs(60 * 60);
pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The longest window or reset that is believed: a year, with some slack.
pub(super) const MAX_WINDOW: Duration = DAY.saturating_mul(400);

/// Longer lengths count as this one, which outlasts any job and can be added to without overflow.
const MAX_DURATION: Duration = Duration::from_secs(u32::MAX as u64);

/// A length of time, and how finely it was stated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct StatedDuration {
    pub(super) length: Duration,
    /// How much rounding may have added to `length`.
    pub(super) rounding: Duration,
    /// Whether the server stated a point in time, and `length` is what was left until it as the response came.
    pub(super) is_date: bool,
}

impl StatedDuration {
    /// Parses `2`, `0.503`, `1m0s`, `3 seconds`, `PT30S` or `00:01:30`. A bare number is in `unit`s.
    pub(super) fn parse(text: &str, unit: Duration) -> Option<StatedDuration> {
        if let Some(number) = Decimal::parse(text) {
            return Some(number.times(unit));
        }
        StatedDuration::with_units(text.strip_prefix("PT").unwrap_or(text))
            .or_else(|| StatedDuration::hours_minutes_seconds(text))
    }

    /// Parses text that is nothing but numbers with units.
    fn with_units(text: &str) -> Option<StatedDuration> {
        StatedDuration::leading(text).and_then(|(total, rest)| rest.is_empty().then_some(total))
    }

    /// Reads the numbers with units that `text` starts with, and returns what follows them.
    pub(super) fn leading(text: &str) -> Option<(StatedDuration, &str)> {
        let (mut total, mut rest) = StatedDuration::term(text)?;
        while let Some((term, after)) =
            StatedDuration::term(rest.trim_start_matches([' ', ',']).trim_start_matches("and "))
        {
            total = total.plus(term);
            rest = after;
        }
        Some((total, rest))
    }

    fn term(text: &str) -> Option<(StatedDuration, &str)> {
        let (number, rest) = split_while(text, |c| c.is_ascii_digit() || c == '.');
        let (word, rest) = split_while(rest.trim_start(), char::is_alphabetic);
        Some((Decimal::parse(number)?.times(unit(word)?), rest))
    }

    fn hours_minutes_seconds(text: &str) -> Option<StatedDuration> {
        let (hours, rest) = text.split_once(':')?;
        let (minutes, seconds) = rest.split_once(':')?;
        let part = |text, unit| Decimal::parse(text).map(|number| number.times(unit));
        Some(part(hours, HOUR)?.plus(part(minutes, MINUTE)?).plus(part(seconds, SECOND)?))
    }

    /// Adds a term in a finer unit, which sets the precision of the sum.
    fn plus(self, finer: StatedDuration) -> StatedDuration {
        StatedDuration { length: (self.length + finer.length).min(MAX_DURATION), ..finer }
    }
}

/// The unit that a word or its abbreviation names.
pub(super) fn unit(word: &str) -> Option<Duration> {
    Some(match word.to_ascii_lowercase().as_str() {
        "ns" => Duration::from_nanos(1),
        "us" | "µs" | "μs" => Duration::from_micros(1),
        "ms" | "msec" | "millis" | "millisecond" | "milliseconds" => MILLISECOND,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
        "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
        "d" | "day" | "days" => DAY,
        _ => return None,
    })
}

/// The window that a word names: `minute`, `daily`, `10s`.
pub(super) fn period(word: &str) -> Option<Duration> {
    match word {
        "second" | "secondly" | "sec" => Some(SECOND),
        "minute" | "minutely" | "min" => Some(MINUTE),
        "hour" | "hourly" => Some(HOUR),
        "day" | "daily" => Some(DAY),
        "week" | "weekly" => Some(7 * DAY),
        "month" | "monthly" => Some(31 * DAY),
        "year" | "yearly" => Some(366 * DAY),
        _ => StatedDuration::with_units(word).map(|stated| stated.length),
    }
}

/// A window's length, from `60`, `2s` or `minute`.
pub(super) fn window(value: &str, unit: Duration) -> Option<Duration> {
    let length = StatedDuration::parse(value, unit).map(|stated| stated.length).or_else(|| period(value))?;
    (!length.is_zero() && length <= MAX_WINDOW).then_some(length)
}

/// A number with no sign or exponent. Its arithmetic saturates.
#[derive(Clone, Copy, Debug)]
pub(super) struct Decimal {
    billionths: u128,
    /// The value of the last digit, in billionths.
    step: u128,
}

impl Decimal {
    const ONE: u128 = 1_000_000_000;
    /// The digits after the point that billionths can hold. Any further ones round the number up.
    const MAX_PLACES: usize = 9;

    pub(super) fn parse(text: &str) -> Option<Decimal> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let (kept, beyond) = fraction.split_at(fraction.len().min(Decimal::MAX_PLACES));
        let step = kept.bytes().fold(Decimal::ONE, |step, _| step / 10);
        let steps = whole
            .bytes()
            .chain(kept.bytes())
            .fold(0_u128, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
        let round_up = beyond.bytes().any(|digit| digit != b'0');
        Some(Decimal { billionths: steps.saturating_mul(step).saturating_add(round_up.into()), step })
    }

    /// The whole part.
    pub(super) fn floor(self) -> u64 {
        (self.billionths / Decimal::ONE).try_into().unwrap_or(u64::MAX)
    }

    /// The number of whole millionths.
    pub(super) fn millionths(self) -> u64 {
        (self.billionths / (Decimal::ONE / 1_000_000)).try_into().unwrap_or(u64::MAX)
    }

    /// This number of `unit`s, rounded up.
    pub(super) fn times(self, unit: Duration) -> StatedDuration {
        let scale = |billionths: u128| {
            let nanos = billionths.saturating_mul(unit.as_nanos()).div_ceil(Decimal::ONE);
            Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX)).min(MAX_DURATION)
        };
        StatedDuration { length: scale(self.billionths), rounding: scale(self.step), is_date: false }
    }
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_its_length_and_precision() {
        for (text, length, rounding) in [
            ("2", 2000, 1000),
            ("0.503", 503, 1),
            ("1m0s", 60_000, 1000),
            ("2m59.56s", 179_560, 10),
            ("120ms", 120, 1),
            ("1 minute and 30 seconds", 90_000, 1000),
            ("PT1M5S", 65_000, 1000),
            ("00:01:30", 90_000, 1000),
        ] {
            let (length, rounding) = (length * MILLISECOND, rounding * MILLISECOND);
            let expected = StatedDuration { length, rounding, is_date: false };
            assert_eq!(StatedDuration::parse(text, SECOND), Some(expected), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_length_is_none() {
        for text in ["", ".", "-1", "inf", "NaN", "soon", "1e3", "1.2.3", "5 apples", "3s or so"] {
            assert_eq!(StatedDuration::parse(text, SECOND), None, "{text}");
        }
    }

    #[test]
    fn extremes_round_up_and_saturate() {
        let length = |text: &str| StatedDuration::parse(text, SECOND).unwrap().length;
        assert_eq!(length("0.0000000001"), Duration::from_nanos(1));
        assert_eq!(length(&"9".repeat(60)), MAX_DURATION);
        assert_eq!(length(&"99999999999h".repeat(9)), MAX_DURATION);
    }
}
