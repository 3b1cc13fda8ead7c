//! An item as the report's table shows it. The content of its document is left out.

use forbear_common::error::Result;
use forbear_core::{Reason, State};
use serde::Serialize;

use super::brief;
use crate::model::units::Size;
use crate::model::{HistoryEntry, StoredDocument, StoredItem, Timestamp};
use crate::output::JobView;
use crate::output::advice::reason_meaning;
use crate::output::content::{ContentForm, LoadedDocument};

/// These two bound the size of an item. A longer history loses its earliest entries.
const MAX_HISTORY: usize = 12;
const MAX_CLAIMS: usize = 10;

#[derive(Serialize)]
pub struct ReportItem {
    id: String,
    url: String,
    source: Option<String>,
    required: bool,
    claims: Vec<String>,
    state: State,
    reason: Option<Reason>,
    detail: Option<String>,
    next_action: Option<String>,
    is_too_stale: bool,
    is_retried: bool,
    document: Option<ReportDocument>,
    requests: usize,
    history: Vec<ReportAttempt>,
}

#[derive(Serialize)]
struct ReportDocument {
    title: Option<String>,
    size: String,
    checked_at: Timestamp,
}

#[derive(Serialize)]
struct ReportAttempt {
    run: i64,
    attempt: u32,
    kind: String,
    observed_at: Timestamp,
    duration_ms: u64,
    /// `None` if it is the item's own URL.
    url: Option<String>,
    http_status: Option<u16>,
    target_status: Option<u16>,
    #[serde(flatten)]
    failure: Option<ReportFailure>,
}

#[derive(Serialize)]
struct ReportFailure {
    reason: Reason,
    meaning: &'static str,
    excerpt: Option<String>,
    request_id: Option<String>,
    retry_after_ms: Option<u64>,
    delay_ms: Option<u64>,
}

/// Whether any attempt before the last one failed.
pub fn is_retried(item: &StoredItem) -> bool {
    item.history.iter().rev().skip(1).any(|attempt| attempt.reason.is_some())
}

impl ReportItem {
    pub async fn of(mut item: StoredItem, view: &JobView<'_>) -> Result<ReportItem> {
        let (is_too_stale, next_action) = (view.is_too_stale(&item), view.next_action(&item));
        let document = match item.document.take() {
            Some(document) => Some(ReportDocument::of(document, view).await?),
            None => None,
        };
        let latest = &item.history[item.history.len().saturating_sub(MAX_HISTORY)..];
        Ok(ReportItem {
            id: brief(&item.id),
            url: brief(&item.url),
            source: item.file.as_ref().map(|file| format!("{}, line {}", brief(file), item.position.line)),
            required: item.required,
            claims: item.claims.iter().take(MAX_CLAIMS).map(|name| brief(name)).collect(),
            state: item.outcome.state,
            reason: item.outcome.reason,
            detail: item.detail.as_deref().map(brief),
            next_action,
            is_too_stale,
            is_retried: is_retried(&item),
            document,
            requests: item.history.len(),
            history: latest.iter().map(|attempt| ReportAttempt::of(attempt, &item)).collect(),
        })
    }
}

impl ReportDocument {
    async fn of(document: StoredDocument, view: &JobView<'_>) -> Result<ReportDocument> {
        let (size, checked_at) = (Size(document.bytes).to_string(), Timestamp(document.checked_at));
        let title = match &document.head.title {
            Some(title) => Some(title.clone()),
            None => LoadedDocument::of(document, ContentForm::None, view.store).await?.title().ok().flatten(),
        };
        Ok(ReportDocument { title: title.as_deref().map(brief), size, checked_at })
    }
}

impl ReportAttempt {
    fn of(attempt: &HistoryEntry, item: &StoredItem) -> ReportAttempt {
        let failure = attempt.reason.map(|reason| ReportFailure {
            reason,
            meaning: reason_meaning(reason),
            excerpt: attempt.excerpt.as_deref().map(brief),
            request_id: attempt.request_id.as_deref().map(brief),
            retry_after_ms: attempt.retry_after_ms,
            delay_ms: attempt.delay_ms,
        });
        ReportAttempt {
            run: attempt.run,
            attempt: attempt.attempt,
            kind: attempt.kind.clone(),
            observed_at: attempt.observed_at,
            duration_ms: attempt.duration_ms,
            url: (attempt.url != item.url).then(|| brief(&attempt.url)),
            http_status: attempt.http_status,
            target_status: attempt.target_status,
            failure,
        }
    }
}
