//! Compares the documents that a run replaces with their successors.

use std::time::Duration;

use forbear_common::clock::Clock;
use forbear_common::cores;
use forbear_common::error::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::Notify;

use crate::model::Versions;
use crate::output::JobView;

/// How many items are compared between two commits.
const BATCH_ITEMS: u32 = 256;
/// How often a run looks for documents to compare. It has as long for the last ones once it must stop.
pub const COMPARE_INTERVAL: Duration = Duration::from_secs(1);

/// What is cut off is left for the next run.
pub async fn compare_versions(view: &JobView<'_>, keep: u32) -> Result<()> {
    loop {
        let batch = view.store.uncompared(BATCH_ITEMS).await?;
        if batch.is_empty() {
            return Ok(());
        }
        let compare = |Versions { id, item, versions }| async move {
            view.comparisons(item.as_ref(), &versions).await.map(|comparisons| (id, comparisons))
        };
        let compared: Vec<_> =
            stream::iter(batch).map(compare).buffer_unordered(cores() + 1).try_collect().await?;
        view.store.settle_versions(compared, keep).await?;
    }
}

/// Compares versions as commits bring them, and never returns.
pub async fn keep_comparing<T>(view: &JobView<'_>, keep: u32, clock: Clock, commits: &Notify) -> T {
    loop {
        clock.sleep_until(clock.now() + COMPARE_INTERVAL).await;
        // A fault that lasts is reported by the comparison that ends the run.
        let _ = compare_versions(view, keep).await;
        commits.notified().await;
    }
}
