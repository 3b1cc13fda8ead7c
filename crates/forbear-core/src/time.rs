//! A point in time that the caller passes in, so that tests can simulate hours of traffic at once.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

/// Microseconds since the Unix epoch, on the clock of whoever passes it in.
///
/// Arithmetic saturates, because a server can state a wait of any length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Time(i64);

impl Time {
    pub const EPOCH: Time = Time(0);
    /// The last second that every date library can print, late in the year 9999.
    pub const NEVER: Time = Time(253_402_207_199_000_000);

    pub const fn from_micros(micros: i64) -> Time {
        Time(if micros > Time::NEVER.0 {
            Time::NEVER.0
        } else if micros < 0 {
            0
        } else {
            micros
        })
    }

    pub const fn micros(self) -> i64 {
        self.0
    }

    /// How long after `earlier` this is, or zero if it is not.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

/// Clamps a stored time to the valid range.
impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(stored: D) -> Result<Time, D::Error> {
        i64::deserialize(stored).map(Time::from_micros)
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, span: Duration) -> Time {
        Time::from_micros(self.0.saturating_add(micros_rounded_up(span)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, span: Duration) -> Time {
        Time::from_micros(self.0.saturating_sub(micros_rounded_up(span)))
    }
}

fn micros_rounded_up(span: Duration) -> i64 {
    span.as_nanos().div_ceil(1000).try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_saturates() {
        assert_eq!(Time::from_micros(5) + Duration::MAX, Time::NEVER);
        assert_eq!(Time::from_micros(5) - Duration::MAX, Time::EPOCH);
        assert_eq!(Time::EPOCH.since(Time::NEVER), Duration::ZERO);
    }

    #[test]
    fn a_wait_is_never_rounded_down() {
        assert_eq!(Time::EPOCH + Duration::from_nanos(1001), Time::from_micros(2));
    }
}
