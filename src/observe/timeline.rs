//! A scope's traffic over time, in a bounded number of points.

use std::time::Duration;

use forbear_core::Time;

/// What happened in a scope from `at`, for `span`.
#[derive(Clone, Copy, Debug, PartialEq)]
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

/// Joins points, which are in order, over the narrowest stretches of time that leave at most `most`.
///
/// The time between two runs takes no points, and workers' points of the same second become one.
pub fn merge_down(points: &[Point], most: usize) -> Vec<Point> {
    let stretches = |width: i64| points.chunk_by(move |a, b| a.at.micros() / width == b.at.micros() / width);
    let mut widths = std::iter::successors(Some(1_000_000_i64), |width| width.checked_mul(2));
    let width = widths.find(|width| stretches(*width).count() <= most).unwrap_or(i64::MAX);
    stretches(width).map(join).collect()
}

fn join(points: &[Point]) -> Point {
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
