//! `forbear report`: one HTML file that shows the state of a job. Its size is bounded for a job of any size.
//!
//! The markup, style and script in `page/` are fixed. Everything from the job goes in as JSON, which the
//! script turns into text nodes, so nothing from a server can become markup.

mod html;
mod item;
mod overview;
mod sample;
mod scopes;

use std::path::Path;

use forbear_common::error::{Context, Result};
use serde::Serialize;

use self::item::ReportItem;
use self::overview::Overview;
use self::scopes::ReportScope;
use super::JobView;
use super::file::OutputFile;
use super::status::JobStatus;
use crate::model::text::clip;

/// Text from a server or an input can have any length, so it is cut to bound the size of the file.
const MAX_TEXT_CHARS: usize = 400;

/// The JSON that the page's script reads.
#[derive(Serialize)]
struct ReportData<'a> {
    #[serde(flatten)]
    overview: Overview<'a>,
    scopes: ShortList<ReportScope<'a>>,
    items: Vec<ReportItem>,
}

pub async fn write(view: &JobView<'_>, path: &Path) -> Result<()> {
    let mut out = OutputFile::open(path)?;
    let status = JobStatus::of(view).await?;
    let mut items = Vec::new();
    for item in sample::take(view, &status.unresolved).await? {
        items.push(ReportItem::of(item, view).await?);
    }
    let scopes = scopes::chart(&status, view).await?;
    let report = ReportData { overview: Overview::of(&status, view), scopes, items };
    html::write(&report, out.writer()).context(|| "cannot write the report")?;
    out.finish()
}

/// The start of a list, and how many more entries it has.
#[derive(Serialize)]
struct ShortList<T> {
    shown: Vec<T>,
    left_out: usize,
}

impl<T> ShortList<T> {
    fn of(mut all: impl ExactSizeIterator<Item = T>, max: usize) -> ShortList<T> {
        ShortList { shown: all.by_ref().take(max).collect(), left_out: all.len() }
    }
}

fn brief(text: &str) -> String {
    clip(text, MAX_TEXT_CHARS)
}
