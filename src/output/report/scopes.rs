//! The scopes that matter most, each with its traffic over time.

use std::cmp::Reverse;

use forbear_common::error::Result;
use serde::Serialize;

use super::Few;
use crate::observe::{Point, ScopeFigures};
use crate::output::JobView;
use crate::output::status::JobStatus;

const MAX_SCOPES: usize = 8;
/// Each is still a pixel or two wide on a phone.
const MAX_POINTS: usize = 160;

#[derive(Serialize)]
pub struct Scope<'a> {
    #[serde(flatten)]
    figures: &'a ScopeFigures,
    points: Vec<Interval>,
}

#[derive(Serialize)]
struct Interval {
    at_ms: i64,
    span_ms: u64,
    accepted: u64,
    throttled: u64,
    failed: u64,
    pace: Option<f64>,
    is_held: bool,
}

pub(super) async fn chart<'a>(status: &'a JobStatus, view: &JobView<'_>) -> Result<Few<Scope<'a>>> {
    // Looking back, a scope that had trouble tells more than a busier one that had none.
    let mut scopes: Vec<_> = status.scopes.iter().collect();
    scopes.sort_by_key(|ScopeFigures { health, figures, .. }| {
        Reverse((*health, figures.counts.throttled + figures.counts.failed))
    });
    let Few { shown: chosen, left_out } = Few::of(scopes.into_iter(), MAX_SCOPES);
    let mut shown = Vec::new();
    for figures in chosen {
        let points = view.store.timeline(&figures.scope, MAX_POINTS).await?;
        shown.push(Scope { figures, points: points.into_iter().map(Interval::of).collect() });
    }
    Ok(Few { shown, left_out })
}

impl Interval {
    fn of(Point { at, span, accepted, throttled, failed, pace, is_held }: Point) -> Interval {
        // The page divides by it.
        let span_ms = u64::try_from(span.as_millis()).unwrap_or(u64::MAX).max(1);
        Interval { at_ms: at.micros() / 1000, span_ms, accepted, throttled, failed, pace, is_held }
    }
}
