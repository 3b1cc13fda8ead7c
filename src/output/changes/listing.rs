//! The entries of `forbear diff`: each item that is new, changed or gone, as JSON and as text.

use std::fmt;
use std::time::Duration;

use forbear_common::error::Result;
use forbear_core::Time;
use serde::Serialize;
use serde_json::value::RawValue;
use similar::TextDiff;

use super::{Compared, Difference, ValueChange};
use crate::model::{GoneItem, StoredItem, Timestamp};
use crate::output::{JobView, Printable};

/// After this long, a diff is finished in a way that is right but may be longer than it need be.
const MAX_DIFF_TIME: Duration = Duration::from_secs(2);
const NOT_KEPT: &str = "the earlier version is not kept; see --keep-versions";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    New,
    Changed,
    Gone,
}

#[derive(Debug, Serialize)]
pub struct ItemChange {
    id: String,
    url: String,
    pub change: ChangeKind,
    at: Timestamp,
    /// A unified diff of the text.
    diff: Option<String>,
    values: Option<Vec<ValueChange>>,
    /// Why a change has neither.
    note: Option<String>,
}

/// How one item has changed.
#[derive(Default)]
pub struct ItemChanges {
    /// The oldest comes first.
    pub changes: Vec<ItemChange>,
    /// A sentence for each selector that did not have its effect on a version.
    pub warnings: Vec<String>,
}

impl ItemChange {
    fn plain(id: &str, url: &str, change: ChangeKind, at: Time) -> ItemChange {
        let (id, url) = (id.to_owned(), url.to_owned());
        ItemChange { id, url, change, at: Timestamp(at), diff: None, values: None, note: None }
    }

    pub fn gone(item: &GoneItem) -> ItemChange {
        ItemChange::plain(&item.id, &item.url, ChangeKind::Gone, item.at)
    }

    fn changed(item: &StoredItem, [before, at]: [Time; 2], difference: Difference) -> ItemChange {
        let mut change = ItemChange::plain(&item.id, &item.url, ChangeKind::Changed, at);
        match difference {
            Difference::Values(values) => change.values = Some(values),
            Difference::Bytes { old, new } => {
                change.note = Some(format!("it has no text; its SHA-256 was {old}, and is {new}"))
            }
            Difference::Text { old, new } => {
                let lines = TextDiff::configure().timeout(MAX_DIFF_TIME).diff_lines(&old, &new);
                let [before, after] = [before, at].map(|time| format!("{}\t{}", item.url, Timestamp(time)));
                change.diff = Some(lines.unified_diff().header(&before, &after).to_string());
            }
        }
        change
    }
}

/// When an item got its first document, unless it is no news or is gone.
fn first_at(item: &StoredItem) -> Option<Time> {
    let document = item.document.as_ref().filter(|_| !item.is_listing && item.lifetime.gone_at.is_none())?;
    Some(item.lifetime.first_at.unwrap_or(document.head.fetched_at))
}

impl JobView<'_> {
    /// The time from which changes count: this long ago, or else when the last refresh began.
    pub async fn changes_from(&self, age: Option<Duration>) -> Result<Option<Time>> {
        Ok(age.map(|age| self.now - age).or(self.store.changes().await?.since.map(|began| began.0)))
    }

    pub async fn is_new_or_changed(&self, item: &StoredItem, since: Time) -> Result<bool> {
        let Some(first_at) = first_at(item) else { return Ok(false) };
        Ok(first_at >= since || self.changed_at(item).await? >= Some(since))
    }

    /// Whether an item is new since one time, and how it has changed since another.
    pub async fn changes_of(&self, item: &StoredItem, new_since: Time, since: Time) -> Result<ItemChanges> {
        let Some(first_at) = first_at(item).filter(|_| !self.is_too_stale(item)) else {
            return Ok(ItemChanges::default());
        };
        let plain = |change, at| ItemChange::plain(&item.id, &item.url, change, at);
        let mut changes = Vec::from_iter((first_at >= new_since).then(|| plain(ChangeKind::New, first_at)));
        let changed_at = item.lifetime.changed_at.filter(|at| *at >= since);
        if changed_at.is_none() && !item.lifetime.is_uncompared {
            return Ok(ItemChanges { changes, warnings: Vec::new() });
        }
        let versions = self.store.versions(item.id.clone()).await?;
        if let Some(at) = changed_at.filter(|at| versions.iter().all(|version| version.replaced_at != *at)) {
            changes.push(ItemChange { note: Some(NOT_KEPT.to_owned()), ..plain(ChangeKind::Changed, at) });
        }
        let mut all_warnings = Vec::new();
        for (index, version) in versions.iter().enumerate().filter(|(_, it)| it.replaced_at >= since) {
            let times = [version.document.checked_at, version.replaced_at];
            let Compared { difference, warnings } = self.compare_version(item, &versions, index).await?;
            changes.extend(difference.map(|it| ItemChange::changed(item, times, it)));
            all_warnings.extend(warnings);
        }
        Ok(ItemChanges { changes, warnings: all_warnings })
    }
}

impl fmt::Display for ItemChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = match self.change {
            ChangeKind::New => "New",
            ChangeKind::Changed => "Changed",
            ChangeKind::Gone => "Gone",
        };
        writeln!(f, "{word}: {} ({})", Printable(&self.url), self.at)?;
        if let Some(diff) = &self.diff {
            // A terminal would obey the control characters of a page.
            writeln!(
                f,
                "{}",
                diff.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
            )?;
        }
        for ValueChange { path, old, new } in self.values.iter().flatten() {
            let [old, new] = [old, new].map(|value| value.as_deref().map_or("(none)", RawValue::get));
            writeln!(f, "  {}: {} -> {}", Printable(path), Printable(old), Printable(new))?;
        }
        self.note.iter().try_for_each(|note| writeln!(f, "  {note}"))
    }
}
