//! The engine's time: monotonic, but labelled with the date so that it can be stored.

use std::fmt;
use std::time::{Duration, SystemTime};

use forbear_core::Time;
use serde::{Serialize, Serializer};
use tokio::time::Instant;

/// A sleep this long outlasts any run, and overflows no timer.
pub const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    began: Instant,
    date: Time,
}

impl Clock {
    pub fn start() -> Clock {
        Clock::start_at(system_time())
    }

    pub fn start_at(date: Time) -> Clock {
        Clock { date, began: Instant::now() }
    }

    pub fn now(&self) -> Time {
        self.date + self.began.elapsed()
    }

    pub async fn sleep_until(&self, time: Time) {
        tokio::time::sleep_until(after(self.began, time.since(self.date))).await;
    }
}

pub fn system_time() -> Time {
    Time::EPOCH + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// `start + span`, for a span of any length.
pub fn after(start: Instant, span: Duration) -> Instant {
    start + span.min(FOREVER)
}

/// A time as records print it: RFC 3339 in UTC, to the millisecond, never early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(pub Time);

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.micros().saturating_add(999) / 1000;
        write!(f, "{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX))
    }
}

impl Serialize for Stamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
