//! What a job tells of itself: records, exports, its status, and words for people.

pub mod advice;
pub mod content;
#[cfg(feature = "cli")]
pub mod destination;
#[cfg(feature = "cli")]
pub mod explain;
#[cfg(feature = "cli")]
pub mod export;
#[cfg(feature = "cli")]
pub mod limits;
pub mod metrics;
#[cfg(feature = "cli")]
pub mod progress;
pub mod record;
#[cfg(feature = "cli")]
pub mod report;
pub mod status;
#[cfg(feature = "cli")]
pub mod summary;

use std::fmt;
use std::str::FromStr;

use forbear_common::clock::system_time;
use forbear_core::Time;
use http::Method;

use self::advice::Advice;
use crate::model::redact::Secrets;
use crate::model::units::Span;
use crate::model::{HistoryEntry, StoredItem};
use crate::store::Store;

/// A job as it stands at one moment.
pub struct JobView<'a> {
    pub store: &'a dyn Store,
    pub advice: Advice,
    pub now: Time,
    /// A document that was last checked before this is over `--max-stale`.
    pub fresh_from: Time,
    /// What a reader who is not the user must not see, even where a page echoes it.
    pub secrets: Secrets,
}

impl JobView<'_> {
    pub fn new(store: &dyn Store, advice: Advice, max_stale: Option<Span>) -> JobView<'_> {
        let (now, max_stale) = (system_time(), max_stale.filter(|age| !age.0.is_zero()));
        JobView {
            store,
            advice,
            now,
            secrets: Secrets::default(),
            fresh_from: max_stale.map_or(Time::EPOCH, |age| now - age.0),
        }
    }

    pub fn is_too_stale(&self, item: &StoredItem) -> bool {
        item.document.as_ref().is_some_and(|document| document.checked_at < self.fresh_from)
    }

    pub fn next_action(&self, item: &StoredItem) -> Option<String> {
        // A gateway is asked with a POST, whatever the item is.
        let is_write = |sent: &HistoryEntry| {
            sent.kind == "fetch" && Method::from_str(&sent.method).is_ok_and(|method| !method.is_safe())
        };
        self.advice.next_action(item.outcome).or_else(|| {
            let proviso = match item.history.iter().any(is_write) {
                true => "if the request is safe to repeat, give its [[site]] idempotent = true and ",
                false => "",
            };
            self.is_too_stale(item).then(|| format!("{proviso}{}", self.advice.refresh()))
        })
    }
}

/// Text from a server or a file, on one line and with nothing that a terminal would obey.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = self.0.split_whitespace().collect();
        f.write_str(&words.join(" ").replace(char::is_control, "\u{fffd}"))
    }
}

/// A count and its noun, which takes an `s` unless there is one.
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
