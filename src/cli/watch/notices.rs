//! The engine's notices, as lines of the log.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use forbear_core::health::Turn;
use serde_json::json;

use crate::cli::console::{self, Level, note};
use crate::engine::RunEvent;
use crate::model::HistoryEntry;
use crate::model::units::Span;
use crate::output::Printable;
use crate::settings::{Settings, Siblings};

/// A wait shorter than this is over before anyone wonders about it.
const NOTABLE_WAIT: Duration = Duration::from_secs(2);

pub struct Narrator {
    siblings: Mutex<Siblings>,
    quiet_until: Mutex<Instant>,
}

impl Narrator {
    pub fn new(settings: &Settings) -> Narrator {
        Narrator { siblings: Mutex::new(Siblings::new(settings)), quiet_until: Mutex::new(Instant::now()) }
    }

    pub fn tell(&self, notice: RunEvent<'_>) {
        match notice {
            RunEvent::Held { scope, wait } => {
                // Requests that were in flight together each bring back the same wait.
                let mut quiet_until = self.quiet_until.lock().unwrap_or_else(PoisonError::into_inner);
                if wait >= NOTABLE_WAIT && Instant::now() >= *quiet_until && !console::is_drawing() {
                    *quiet_until = Instant::now() + NOTABLE_WAIT;
                    let text = format!("{scope} asks for a wait of {}", Span(wait));
                    console::log(
                        Level::Info,
                        "hold",
                        &text,
                        || json!({"scope": scope, "wait_ms": wait.as_secs_f64() * 1e3}),
                    );
                }
            }
            RunEvent::CrawlDelay { scope, delay } if delay >= NOTABLE_WAIT => {
                note!("{scope}/robots.txt asks for {} between requests", Span(delay))
            }
            RunEvent::NewLane { route } => {
                if let Some(unjoined) =
                    self.siblings.lock().unwrap_or_else(PoisonError::into_inner).meet(route)
                {
                    note!("warning: {unjoined}");
                }
            }
            RunEvent::Attempt(attempt) if console::shows(Level::Debug) => {
                console::log(Level::Debug, "request", &describe(attempt), || json!(attempt))
            }
            RunEvent::Alert(alert) => {
                let (level, word) = match alert.status {
                    Turn::Firing => (Level::Warning, "alert"),
                    Turn::Resolved => (Level::Info, "recovered"),
                };
                console::log(level, "alert", &format!("{word}: {}", alert.text), || json!(alert));
            }
            RunEvent::CrawlDelay { .. }
            | RunEvent::Attempt(_)
            | RunEvent::Committed(_)
            | RunEvent::FiguresUpdated => {}
        }
    }
}

fn describe(attempt: &HistoryEntry) -> String {
    let HistoryEntry { method, url, duration_ms, .. } = attempt;
    let parts = [
        attempt.http_status.map(|status| status.to_string()),
        attempt.reason.map(|reason| reason.to_string()),
        Some(format!("in {duration_ms} ms")),
        (attempt.attempt > 1).then(|| format!("(attempt {})", attempt.attempt)),
        attempt.delay_ms.map(|delay| format!("and again in {}", Span(Duration::from_millis(delay)))),
    ];
    format!("{method} {}: {}", Printable(url), parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
}
