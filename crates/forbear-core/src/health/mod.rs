//! Whether a scope's work is moving, and when that is worth an alert.
//!
//! Errors alone tell little: a scope that is throttled often may be catching up, and one that
//! sends nothing has no errors at all. So health follows successes and the queue.

mod alarm;
mod backlog;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::alarm::{Alarms, AlertKind, Turn};
pub use self::backlog::Queue;
pub use self::watch::{Sample, Watch};
use crate::{Outcome, Time};

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    #[default]
    Healthy,
    /// It has met trouble, and is dealing with it.
    Recovering,
    Stalled,
    /// The server refuses this client, or its credit is spent.
    Blocked,
}

impl Health {
    pub const ALL: [Health; 4] = [Health::Healthy, Health::Recovering, Health::Stalled, Health::Blocked];

    pub const fn name(self) -> &'static str {
        match self {
            Health::Healthy => "healthy",
            Health::Recovering => "recovering",
            Health::Stalled => "stalled",
            Health::Blocked => "blocked",
        }
    }
}

/// Why a scope is stalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stall {
    NoSuccess,
    /// Input keeps coming faster than it is worked.
    FallingBehind,
    /// The run that was working it has gone without a word.
    Abandoned,
}

/// The slowest of a scope's known limits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub per_second: f64,
    pub source: PaceSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PaceSource {
    Set,
    Declared,
    Learned,
}

impl PaceSource {
    pub const fn name(self) -> &'static str {
        match self {
            PaceSource::Set => "set",
            PaceSource::Declared => "declared",
            PaceSource::Learned => "learned",
        }
    }
}

/// What a scope's next request waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    /// The end of a wait that a rejection stated.
    RetryAfter,
    /// The reset of a declared budget, or the end of a wait that another run was told of.
    Reset,
    /// The breaker's next probe.
    Probe,
    Pace,
    /// A response, or room in the process.
    Slot,
    /// Room in another scope that it also spends from.
    OtherScope,
}

impl WaitReason {
    pub const fn is_hold(self) -> bool {
        matches!(self, WaitReason::RetryAfter | WaitReason::Reset)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CurrentWait {
    pub awaits: WaitReason,
    /// It is certain to last until then.
    pub until: Time,
    /// The scope that has no room, if that is another.
    pub scope: Option<Arc<str>>,
}

/// What the scheduler knows of a scope at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gauge {
    pub pace: Option<Pace>,
    pub is_breaker_open: bool,
    pub in_flight: u32,
    pub wait: Option<CurrentWait>,
    /// How long holds, pauses and the pace have kept work waiting.
    pub waited: Duration,
    /// Set once the scope's work is given up for this run.
    pub stopped: Option<Outcome>,
}

impl Gauge {
    /// The end of a stated wait, if one is running.
    pub fn held_until(&self, now: Time) -> Option<Time> {
        self.wait.as_ref().filter(|wait| wait.awaits.is_hold() && wait.until > now).map(|wait| wait.until)
    }

    /// How long `queued` items will take, if they have been ending at `per_second`.
    pub fn eta(&self, now: Time, queued: u64, per_second: f64) -> Option<Duration> {
        let is_limited =
            self.wait.as_ref().is_some_and(|wait| wait.awaits.is_hold() || wait.awaits == WaitReason::Pace);
        let rate = match self.pace {
            _ if queued == 0 => return Some(Duration::ZERO),
            Some(pace) if is_limited => pace.per_second,
            _ if self.stopped.is_some() => return None,
            // What a declared budget has left goes at once, so only a set pace is a ceiling all along.
            Some(Pace { per_second: most, source: PaceSource::Set }) => per_second.min(most),
            _ => per_second,
        };
        let wait = self.wait.as_ref().map_or(Duration::ZERO, |wait| wait.until.since(now));
        Some(Duration::try_from_secs_f64(queued as f64 / rate).ok()?.saturating_add(wait))
    }
}
