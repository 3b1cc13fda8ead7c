//! One HTML file that tells how a job stands. Its size has a bound, whatever the job's.
//!
//! The markup, style and script are fixed. All that comes from the job goes in as JSON, which the
//! script turns into text nodes.

mod html;
mod item;
mod overview;
mod sample;
mod scopes;

use std::path::Path;

use forbear_common::error::{Context, Result};
use serde::Serialize;

use self::item::Row;
use self::overview::Overview;
use self::scopes::Scope;
use super::JobView;
use super::destination::Destination;
use super::status::JobStatus;
use crate::model::text::clip;

/// In characters. Servers and inputs choose how long their text is.
const LONGEST_TEXT: usize = 400;

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    overview: Overview<'a>,
    scopes: Few<Scope<'a>>,
    items: Vec<Row>,
}

pub async fn write(view: &JobView<'_>, path: &Path) -> Result<()> {
    let mut out = Destination::open(path)?;
    let status = JobStatus::of(view).await?;
    let mut items = Vec::new();
    for item in sample::take(view, &status.unresolved).await? {
        items.push(Row::of(item, view).await?);
    }
    let report =
        Report { overview: Overview::of(&status, view), scopes: scopes::chart(&status, view).await?, items };
    html::write(&report, out.writer()).context(|| "cannot write the report")?;
    out.finish()
}

/// The start of a list.
#[derive(Serialize)]
struct Few<T> {
    shown: Vec<T>,
    left_out: usize,
}

impl<T> Few<T> {
    fn of(mut all: impl ExactSizeIterator<Item = T>, most: usize) -> Few<T> {
        Few { shown: all.by_ref().take(most).collect(), left_out: all.len() }
    }
}

fn brief(text: &str) -> String {
    clip(text, LONGEST_TEXT)
}
