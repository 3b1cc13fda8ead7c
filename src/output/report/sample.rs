//! Chooses the items that a report shows. It reads a bounded number, however many the job has.

use std::collections::HashSet;

use forbear_common::error::Result;

use super::item::is_retried;
use crate::model::{ItemQuery, Position, StoredItem};
use crate::output::JobView;
use crate::output::status::Cause;

/// Bounds the size of the file.
const MAX_ITEMS: usize = 1000;
/// This many of the items are examples of causes. The rest come from a scan of the job.
const MAX_EXAMPLES: u64 = 800;
/// No index finds retried items, so the start of the job is scanned for them, a page at a time.
pub const MAX_SCANNED: u32 = 10_000;
const PAGE_ITEMS: u32 = 1000;

/// Gives unresolved items, then retried ones, then others, each in the order of the inputs.
pub async fn take(view: &JobView<'_>, causes: &[Cause]) -> Result<Vec<StoredItem>> {
    let rank = |item: &StoredItem| {
        let is_resolved = view.is_resolved(item);
        (is_resolved, is_resolved && !is_retried(item), item.position)
    };
    let mut items = examples(view, causes).await?;
    let mut ids = HashSet::new();
    items.retain(|item| ids.insert(item.id.clone()));
    let example_count = items.len();

    let mut after = Position::default();
    for _ in 0..MAX_SCANNED / PAGE_ITEMS {
        let page = view.store.items(ItemQuery::Page { after, states: Vec::new(), limit: PAGE_ITEMS }).await?;
        let Some(last) = page.last() else { break };
        after = last.position;
        items.extend(page.into_iter().filter(|item| !ids.contains(&item.id) && !item.is_unlisted()));
        items[example_count..].sort_by_key(rank);
        items.truncate(MAX_ITEMS);
    }
    items.sort_by_key(rank);
    Ok(items)
}

/// Gives each cause an equal share. Small causes go first, so that larger ones get what they leave.
async fn examples(view: &JobView<'_>, causes: &[Cause]) -> Result<Vec<StoredItem>> {
    let mut remaining: Vec<_> = causes.iter().collect();
    remaining.sort_by_key(|cause| std::cmp::Reverse(cause.items));
    let (mut items, mut room) = (Vec::new(), MAX_EXAMPLES);
    while let Some(cause) = remaining.pop() {
        let share = cause.items.min(room / (remaining.len() as u64 + 1));
        room -= share;
        let limit = share as u32;
        let attempted = view.store.items(ItemQuery::Examples { outcome: cause.outcome(), limit }).await?;
        let limit = limit.saturating_sub(attempted.len() as u32);
        items.extend(attempted);
        // An item that was never attempted takes its lane's outcome, so only a query by state finds it.
        if limit > 0 && cause.state.resumes() {
            let query = ItemQuery::Page { after: Position::default(), states: vec![cause.state], limit };
            items.extend(view.store.items(query).await?);
        }
    }
    Ok(items)
}
