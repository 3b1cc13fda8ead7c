//! Closes a scope that rejects or fails, and reopens it with one probe at a time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::round::{RequestReport, WaitCause};

/// How a pause grows. More would overshoot a window's end further, and less would cost more probes.
const GROWTH: f64 = 1.6;
/// Pauses after failures grow so up to this, and from there with the length of the outage.
const SHORT_OUTAGE_PAUSE: Duration = Duration::from_secs(2);
/// An unanswered probe keeps the next one back at least this long.
const PROBE_WAIT: Duration = Duration::from_secs(1);
/// Servers round their waits up to whole seconds.
const ROUNDING: Duration = Duration::from_secs(1);

/// What closed a scope. A later one in this list tells more, and replaces an earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Trigger {
    Outage,
    /// Bare 503s, which are a limit or an outage.
    Doubt,
    /// A budget that the server declares is spent, so there is nothing to measure.
    Declared,
    Limit,
}

/// The time from a scope's first rejection to its next success.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Episode {
    pub trigger: Trigger,
    /// When the first request that failed was sent.
    pub first_refused: Time,
    /// Until when the scope is known to have stayed closed.
    pub closed_until: Time,
    /// Whether the last refusal stated a wait.
    pub stated: bool,
    pub failed_probes: u32,
    pause: Duration,
    probe_at: Time,
    probe_wait: Duration,
    probing: bool,
}

impl Episode {
    pub fn begin(now: Time, report: &RequestReport, trigger: Trigger, pause: Duration) -> Episode {
        let (first_refused, closed_until) = (report.ticket.at, report.ticket.at);
        let mut episode = Episode {
            trigger,
            first_refused,
            closed_until,
            stated: false,
            failed_probes: 0,
            pause,
            probe_at: now,
            probe_wait: PROBE_WAIT,
            probing: false,
        };
        episode.rest(now, report);
        episode
    }

    pub fn probe_failed(&mut self, now: Time, report: &RequestReport, trigger: Trigger) {
        self.trigger = self.trigger.max(trigger);
        self.failed_probes = self.failed_probes.saturating_add(1);
        let grown = self.pause.min(Duration::from_secs(u32::MAX.into())).mul_f64(GROWTH);
        self.pause = match trigger {
            _ if report.wait.is_some() => self.pause,
            // Some bans start anew with each request, and only a silence as long as they are ends them.
            Trigger::Limit | Trigger::Declared => grown,
            Trigger::Outage | Trigger::Doubt => {
                grown.min(SHORT_OUTAGE_PAUSE).max(self.pause).max(now.since(self.first_refused) / 4)
            }
        };
        self.rest(now, report);
    }

    fn rest(&mut self, now: Time, report: &RequestReport) {
        // A server that states its wait knows better than we do.
        let pause = if report.wait.is_some() { Duration::ZERO } else { self.pause };
        self.closed_until = report.ticket.at + report.wait.unwrap_or_default().saturating_sub(ROUNDING);
        self.probe_at = now + pause.min(report.longest_pause);
        self.probe_wait = report.took.saturating_mul(2).max(PROBE_WAIT);
        (self.stated, self.probing) = (report.wait.is_some(), false);
    }

    /// When the limiter made room, as far as can be told, and how long that was after `since`.
    ///
    /// It was between the last refusal and the probe that got through.
    pub fn room_made(&self, since: Time, probe: Time) -> (Time, Duration) {
        let earliest = self.closed_until.min(probe);
        if self.stated {
            // A stated wait leaves a second of doubt, and a window is a whole number of seconds.
            let whole = Duration::from_secs_f64(earliest.since(since).as_secs_f64().ceil().max(1.0));
            return (probe, whole.min(probe.since(since)));
        }
        // This leans to the fast side, where an error soon shows and costs only a rejection.
        let guess = earliest + probe.since(earliest) / 4;
        (guess, guess.since(since))
    }

    pub fn next_start(&self) -> (Time, WaitCause) {
        (self.probe_at, if self.probing { WaitCause::Response } else { WaitCause::Pause })
    }

    pub fn start_probe(&mut self, now: Time) {
        self.probe_at = now + self.probe_wait;
        self.probing = true;
    }
}
