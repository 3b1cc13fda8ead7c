//! A scope's traffic over time, in a bounded number of points.

use std::time::Duration;

use forbear_core::Time;

/// The time between reviews. They fall on whole seconds, so that the points of several workers line up.
pub(super) const TICK: Duration = Duration::from_secs(1);
const TICK_MICROS: i64 = TICK.as_micros() as i64;

pub(super) fn floor_to_tick(time: Time) -> Time {
    Time::from_micros(time.micros() / TICK_MICROS * TICK_MICROS)
}

/// What happened in a scope during the `span` that starts at `at`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub at: Time,
    pub span: Duration,
    pub accepted: u64,
    pub throttled: u64,
    /// Requests that failed in any other way.
    pub failed: u64,
    /// Requests a second.
    pub pace: Option<f64>,
    pub is_held: bool,
}

/// Merges sorted points into the narrowest time buckets that leave at most `max_points`.
///
/// The time between two runs takes no points, and workers' points of the same second become one.
pub fn merge_down(points: &[Point], max_points: usize) -> Vec<Point> {
    let buckets = |width: i64| points.chunk_by(move |a, b| a.at.micros() / width == b.at.micros() / width);
    let mut widths = std::iter::successors(Some(TICK_MICROS), |width| width.checked_mul(2));
    let width = widths.find(|width| buckets(*width).count() <= max_points).unwrap_or(i64::MAX);
    buckets(width).map(merge).collect()
}

fn merge(points: &[Point]) -> Point {
    let at = points[0].at;
    let sum = |count: fn(&Point) -> u64| points.iter().map(count).sum();
    let time = |is_held| {
        points.iter().filter(|point| point.is_held == is_held).map(|point| point.span).sum::<Duration>()
    };
    Point {
        at,
        span: points.iter().map(|point| (point.at + point.span).since(at)).max().unwrap_or_default(),
        accepted: sum(|point| point.accepted),
        throttled: sum(|point| point.throttled),
        failed: sum(|point| point.failed),
        pace: points.iter().rev().find_map(|point| point.pace),
        is_held: time(true) > time(false),
    }
}
