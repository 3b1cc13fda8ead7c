//! Which items a report holds. It reads a bounded number, however many the job has.

use std::collections::HashSet;

use forbear_common::error::Result;
use forbear_core::State;

use super::item::is_retried;
use crate::model::{ItemQuery, Position, StoredItem};
use crate::output::JobView;
use crate::output::status::Cause;

const MAX_ITEMS: usize = 1000;
/// The places that the causes share. The rest are for whatever is found by looking.
const MAX_EXAMPLES: u64 = 800;
/// No index finds retried items, so they are looked for among the first so many.
pub const LOOKED_THROUGH: u32 = 10_000;
const PAGE: u32 = 1000;

/// Unresolved items, then retried ones, then others, each in the order of the inputs.
pub async fn take(view: &JobView<'_>, causes: &[Cause]) -> Result<Vec<StoredItem>> {
    let rank = |item: &StoredItem| {
        let is_resolved = item.outcome.state == State::Success && !view.is_too_stale(item);
        let Position { input, pass, line } = item.position;
        (is_resolved, is_resolved && !is_retried(item), input, pass, line)
    };
    let mut items = examples(view, causes).await?;
    let mut ids = HashSet::new();
    items.retain(|item| ids.insert(item.id.clone()));
    let assured = items.len();

    let mut after = Position::default();
    for _ in 0..LOOKED_THROUGH / PAGE {
        let page = view.store.items(ItemQuery::Page { after, states: Vec::new(), limit: PAGE }).await?;
        let Some(last) = page.last() else { break };
        after = last.position;
        items.extend(page.into_iter().filter(|item| !ids.contains(&item.id)));
        items[assured..].sort_by_key(rank);
        items.truncate(MAX_ITEMS);
    }
    items.sort_by_key(rank);
    Ok(items)
}

/// An even share for each cause. The small ones go first, and leave what they do not need.
async fn examples(view: &JobView<'_>, causes: &[Cause]) -> Result<Vec<StoredItem>> {
    let mut waiting: Vec<_> = causes.iter().collect();
    waiting.sort_by_key(|cause| std::cmp::Reverse(cause.items));
    let (mut items, mut room) = (Vec::new(), MAX_EXAMPLES);
    while let Some(cause) = waiting.pop() {
        let share = cause.items.min(room / (waiting.len() as u64 + 1));
        room -= share;
        let limit = share as u32;
        let begun = view.store.items(ItemQuery::Examples { outcome: cause.outcome(), limit }).await?;
        let limit = limit.saturating_sub(begun.len() as u32);
        items.extend(begun);
        // Items that no run began have their lane's outcome, and are found only by state.
        if limit > 0 && cause.state.resumes() {
            let query = ItemQuery::Page { after: Position::default(), states: vec![cause.state], limit };
            items.extend(view.store.items(query).await?);
        }
    }
    Ok(items)
}
