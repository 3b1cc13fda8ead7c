//! Closes a scope that rejects or fails, and reopens it with one probe at a time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::round::{Cause, Report};

/// Pauses after failures double up to this, and then grow with the length of the outage.
const SHORT_OUTAGE_PAUSE: Duration = Duration::from_secs(2);
/// An unanswered probe keeps the next one back at least this long.
const PROBE_WAIT: Duration = Duration::from_secs(1);

/// The time from a scope's first rejection to its next success.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Episode {
    pub began: Time,
    /// Whether the server has called it a limit, as opposed to a failure.
    pub throttled: bool,
    /// When the last request that failed was sent.
    pub last_refused: Time,
    pub failed_probes: u32,
    pause: Duration,
    probe_at: Time,
    probe_wait: Duration,
    probing: bool,
}

impl Episode {
    pub fn begin(now: Time, report: &Report, throttled: bool, pause: Duration) -> Episode {
        let mut episode = Episode {
            began: now,
            throttled,
            last_refused: report.ticket.at,
            failed_probes: 0,
            pause,
            probe_at: now,
            probe_wait: PROBE_WAIT,
            probing: false,
        };
        episode.rest(now, report);
        episode
    }

    pub fn probe_failed(&mut self, now: Time, report: &Report, throttled: bool) {
        self.throttled |= throttled;
        self.failed_probes = self.failed_probes.saturating_add(1);
        let doubled = self.pause.saturating_mul(2);
        self.pause = if report.wait.is_some() {
            self.pause
        } else if throttled {
            // Some bans start anew with each request, and only a silence as long as they are ends them.
            doubled
        } else {
            doubled.min(SHORT_OUTAGE_PAUSE).max(now.since(self.began) / 4)
        };
        self.rest(now, report);
    }

    fn rest(&mut self, now: Time, report: &Report) {
        // A server that states its wait knows better than we do.
        let pause = if report.wait.is_some() { Duration::ZERO } else { self.pause };
        self.last_refused = report.ticket.at;
        self.probe_at = now + pause.min(report.longest_pause);
        self.probe_wait = report.took.saturating_mul(2).max(PROBE_WAIT);
        self.probing = false;
    }

    pub fn next_start(&self) -> (Time, Cause) {
        (self.probe_at, if self.probing { Cause::Response } else { Cause::Pause })
    }

    pub fn start_probe(&mut self, now: Time) {
        self.probe_at = now + self.probe_wait;
        self.probing = true;
    }
}
