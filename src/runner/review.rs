//! Ends a run by finding the settings that had no effect on the job, and stores what it finds.

use forbear_common::error::Result;
use forbear_core::{Outcome, Reason, State};

use crate::model::ItemQuery;
use crate::settings::{Settings, Usage};
use crate::store::Store;

/// How many items are in memory at a time.
const BATCH_ITEMS: u32 = 4096;
/// How many failures of each kind are searched for a rule that the job remembers.
const MAX_READ_FAILURES: u32 = 20;

pub async fn review(store: &dyn Store, settings: &Settings, mut usage: Usage) -> Result<()> {
    use Reason::*;

    let totals = store.totals().await?;
    let outcomes = || totals.item_counts.iter().map(|count| count.outcome);
    let is_hurried = |outcome: Outcome| outcome.state == State::Cancelled || outcome.reason == Some(Deadline);
    let is_finished = totals.unread_inputs.is_empty() && !outcomes().any(|outcome| outcome.state.resumes());
    // After a signal or the deadline, there is no time to read a large job.
    let max_batches = if outcomes().any(is_hurried) { 1 } else { usize::MAX };
    let has_seen_enough = see_items(store, &mut usage, max_batches).await?;
    let mut notices = if has_seen_enough { usage.notices(is_finished) } else { Vec::new() };

    let mut details = Vec::new();
    for outcome in [ExpectedContentMissing, RejectedContent, InvalidShape].map(Reason::final_outcome) {
        if outcomes().any(|other| other.reason == outcome.reason) {
            let failed = store.items(ItemQuery::Examples { outcome, limit: MAX_READ_FAILURES }).await?;
            details.extend(failed.into_iter().filter_map(|item| item.detail));
        }
    }
    notices.extend(settings.remembered_rules_among(&details));

    let matched_in_browser = usage.matched_in_browser();
    if notices.is_empty() && matched_in_browser.is_empty() {
        return Ok(());
    }
    store.note_settings(notices, matched_in_browser).await
}

/// Shows `usage` the job's items until the rest could change nothing. Returns whether it got that far.
pub async fn see_items(store: &dyn Store, usage: &mut Usage, max_batches: usize) -> Result<bool> {
    let mut after = 0;
    for _ in 0..max_batches {
        let items = store.item_uses(after, BATCH_ITEMS).await?;
        items.iter().for_each(|item| usage.see_item(item));
        match items.last() {
            Some(last) if items.len() == BATCH_ITEMS as usize && !usage.is_settled() => after = last.seq,
            _ => return Ok(true),
        }
    }
    Ok(false)
}
