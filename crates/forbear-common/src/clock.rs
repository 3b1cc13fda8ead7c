//! A clock that never jumps, but whose times are dates that can be stored.

use std::time::{Duration, SystemTime};

use forbear_core::Time;
use tokio::time::Instant;

/// A sleep this long outlasts any run, and overflows no timer.
pub const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// Reads the date once, and from then on follows tokio's monotonic clock, which tests can pause.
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

    /// Sleeps until `time`, but for no longer than [`FOREVER`] from now.
    pub async fn sleep_until(&self, time: Time) {
        let since_start = time.since(self.date).min(self.began.elapsed() + FOREVER);
        tokio::time::sleep_until(self.began + since_start).await;
    }
}

/// The date by the system's clock, which all processes on a machine share and which can jump.
pub fn system_time() -> Time {
    Time::EPOCH + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Adds `span` to `start`. A very long span is cut to [`FOREVER`], so the sum cannot overflow.
pub fn after(start: Instant, span: Duration) -> Instant {
    start + span.min(FOREVER)
}

/// A duration rounded for a person to read, such as `1.5 s` or `10 min`.
pub fn in_words(span: Duration) -> String {
    let seconds = span.as_secs_f64();
    // A unit is used up to twice the next one, but milliseconds only until they would round to 1,000.
    let (value, unit) = match seconds {
        ..0.9995 => (seconds * 1e3, "ms"),
        ..120.0 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        ..172_800.0 => (seconds / 3600.0, "h"),
        _ => (seconds / 86_400.0, "days"),
    };
    // A value under ten keeps one decimal.
    let scale = if value < 10.0 && unit != "ms" { 10.0 } else { 1.0 };
    format!("{} {unit}", (value * scale).round() / scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_clock_still_sleeps_after_a_year() {
        let clock = Clock::start();
        tokio::time::sleep(Duration::from_secs(400 * 24 * 3600)).await;
        let time = clock.now() + Duration::from_secs(3600);

        clock.sleep_until(time).await;

        assert_eq!(clock.now(), time);
    }
}
