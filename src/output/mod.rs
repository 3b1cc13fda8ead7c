//! Everything that is read out of a job, for programs and for people.
//!
//! - [`record`] is one item and [`status`] is the whole job. Everything else is built on these two.
//! - [`changes`] compares the versions of a document.
//! - `export` writes records in a file format. A new format goes there.
//! - [`advice`], `summary`, `caveat`, `explain`, `progress`, `limits` and `budget` hold the text for people.
//! - `report` is the HTML report, and [`metrics`] is the text for Prometheus.

pub mod advice;
#[cfg(feature = "cli")]
mod budget;
#[cfg(feature = "cli")]
pub mod caveat;
pub mod changes;
mod claims;
pub mod content;
#[cfg(feature = "cli")]
pub mod explain;
#[cfg(feature = "cli")]
pub mod export;
#[cfg(feature = "cli")]
pub mod file;
#[cfg(feature = "cli")]
pub mod limits;
pub mod metrics;
#[cfg(feature = "cli")]
pub mod progress;
pub mod record;
#[cfg(feature = "cli")]
pub mod report;
pub mod sent;
pub mod status;
#[cfg(feature = "cli")]
pub mod summary;

use std::fmt;
use std::sync::Arc;

use forbear_common::clock::system_time;
use forbear_core::{State, Time};
use http::Method;

use self::advice::{Advice, repeat_hint};
use crate::model::redact::Secrets;
use crate::model::{HistoryEntry, StoredItem};
use crate::observe::Bounds;
use crate::settings::{Reading, ViewSettings};
use crate::store::Store;

/// A job, with the time and the settings under which it is read.
pub struct JobView<'a> {
    pub store: &'a Arc<dyn Store>,
    pub advice: Advice,
    pub now: Time,
    /// A document that was last checked before this is over `--max-stale`.
    pub fresh_from: Time,
    pub settings: Arc<ViewSettings>,
    /// Values to mask before content goes to anyone but the user, since a page may echo them.
    pub secrets: Secrets,
    /// The limits that made the last run defer work, once [`JobView::with_bounds`] has read them.
    bounds: Bounds,
}

impl JobView<'_> {
    pub fn new(store: &Arc<dyn Store>, advice: Advice, settings: Arc<ViewSettings>) -> JobView<'_> {
        let now = system_time();
        let fresh_from = settings.fresh_from(now);
        JobView {
            store,
            advice,
            now,
            fresh_from,
            settings,
            secrets: Secrets::default(),
            bounds: Bounds::new(),
        }
    }

    /// The part of an item's page that its text is made from.
    pub fn reading(&self, item: &StoredItem) -> Reading {
        let url =
            item.document.as_ref().filter(|_| !item.url.contains("://")).map_or(&item.url, |it| &it.head.url);
        if item.is_listing { Reading::default() } else { self.settings.readings.at(url) }
    }

    /// Lets the advice for each deferred item name the limit that deferred it.
    #[cfg(feature = "cli")]
    pub async fn with_bounds(self) -> forbear_common::error::Result<Self> {
        Ok(JobView { bounds: crate::observe::bounds(&self.store.observed().await?), ..self })
    }

    pub fn is_too_stale(&self, item: &StoredItem) -> bool {
        item.document.as_ref().is_some_and(|document| document.checked_at < self.fresh_from)
    }

    /// An item's fields as a JSON object. Like its content, they are withheld with a document that is too stale.
    pub fn fields_of<'i>(&self, item: &'i StoredItem) -> &'i str {
        item.findings.fields.as_deref().filter(|_| item.is_usable && !self.is_too_stale(item)).unwrap_or("{}")
    }

    fn is_resolved(&self, item: &StoredItem) -> bool {
        item.is_unlisted() || item.outcome.state == State::Success && !self.is_too_stale(item)
    }

    pub fn next_action(&self, item: &StoredItem) -> Option<String> {
        // Only a `fetch` shows the item's own method. A request to a gateway is a POST for any item.
        let is_write = |sent: &HistoryEntry| {
            sent.kind == "fetch" && sent.method.parse::<Method>().is_ok_and(|method| !method.is_safe())
        };
        match self.advice.next_action(item.outcome, &self.bounds) {
            None if !self.is_too_stale(item) => None,
            None if item.history.iter().any(is_write) => Some(self.advice.refresh_write()),
            None => Some(self.advice.refresh()),
            Some(action) => Some(action + repeat_hint([item])),
        }
    }
}

/// Prints text from a server or a file on one line, without control characters that a terminal would obey.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = self.0.split_whitespace().collect();
        f.write_str(&words.join(" ").replace(char::is_control, "\u{fffd}"))
    }
}

/// Prints a count and its noun: `1 item`, `2 items`.
pub struct Count(pub u64, pub &'static str);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_cannot_send_the_terminal_commands() {
        assert_eq!(Printable("a\x1b[2J\r\n b\u{9b}").to_string(), "a\u{fffd}[2J b\u{fffd}");
    }
}
