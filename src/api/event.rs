//! What a caller can watch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::Attempt;
use crate::engine::RunEvent;

/// Something that happened during a run. See [`Job::on_event`](crate::Job::on_event).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A request has ended. Retries, redirect hops and robots.txt each have one.
    Attempt(Attempt<'a>),
    /// A server has asked for a wait, and nothing is sent to its scope until that ends.
    #[non_exhaustive]
    Held {
        /// The host or quota that is held.
        scope: &'a str,
        /// For how long.
        wait: Duration,
    },
    /// Trouble that a person should hear of has begun or ended, such as a host that has stalled.
    #[non_exhaustive]
    Alert {
        /// One sentence.
        text: &'a str,
    },
    /// The run goes on, but not quite as asked: its limits may not be shared, for instance.
    #[non_exhaustive]
    Warning {
        /// One sentence.
        text: &'a str,
    },
}

type Callback = dyn Fn(Event<'_>) + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Watcher(pub Option<Arc<Callback>>);

impl Watcher {
    pub fn notice(&self, notice: RunEvent<'_>) {
        match notice {
            RunEvent::Attempt(attempt) => self.tell(Event::Attempt(Attempt(attempt))),
            RunEvent::Held { scope, wait } => self.tell(Event::Held { scope, wait }),
            RunEvent::Alert(alert) => self.tell(Event::Alert { text: &alert.text }),
            _ => {}
        }
    }

    pub fn warn(&self, text: &str) {
        self.tell(Event::Warning { text });
    }

    fn tell(&self, event: Event<'_>) {
        if let Some(callback) = &self.0 {
            // A panic costs only the event.
            let _ = catch_unwind(AssertUnwindSafe(|| callback(event)));
        }
    }
}
