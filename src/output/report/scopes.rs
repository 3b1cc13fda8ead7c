//! The scopes that a report charts, each with its traffic over time.

use std::cmp::Reverse;

use forbear_common::error::Result;
use serde::Serialize;

use super::ShortList;
use crate::observe::{Point, ScopeFigures};
use crate::output::JobView;
use crate::output::status::JobStatus;

/// Each scope gets a chart, so this bounds the length of the page.
const MAX_SCOPES: usize = 8;
/// With this many points in a chart, each is still a pixel or two wide on a phone.
const MAX_POINTS: usize = 160;

#[derive(Serialize)]
pub struct ReportScope<'a> {
    #[serde(flatten)]
    figures: &'a ScopeFigures,
    points: Vec<ChartPoint>,
}

#[derive(Serialize)]
struct ChartPoint {
    at_ms: i64,
    span_ms: u64,
    accepted: u64,
    throttled: u64,
    failed: u64,
    pace: Option<f64>,
    is_held: bool,
}

pub(super) async fn chart<'a>(
    status: &'a JobStatus,
    view: &JobView<'_>,
) -> Result<ShortList<ReportScope<'a>>> {
    // A scope that had failures is more useful to see than a busier one that had none.
    let mut scopes: Vec<_> = status.scopes.iter().collect();
    scopes.sort_by_key(|ScopeFigures { health, figures, .. }| {
        Reverse((*health, figures.counts.throttled + figures.counts.failed))
    });
    let ShortList { shown: chosen, left_out } = ShortList::of(scopes.into_iter(), MAX_SCOPES);
    let mut shown = Vec::new();
    for figures in chosen {
        let points = view.store.timeline(&figures.scope, MAX_POINTS).await?;
        shown.push(ReportScope { figures, points: points.into_iter().map(ChartPoint::of).collect() });
    }
    Ok(ShortList { shown, left_out })
}

impl ChartPoint {
    fn of(Point { at, span, accepted, throttled, failed, pace, is_held }: Point) -> ChartPoint {
        // The page divides by the span, so it must not be 0.
        let span_ms = u64::try_from(span.as_millis()).unwrap_or(u64::MAX).max(1);
        ChartPoint { at_ms: at.micros() / 1000, span_ms, accepted, throttled, failed, pace, is_held }
    }
}
