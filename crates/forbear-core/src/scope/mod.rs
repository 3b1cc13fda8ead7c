//! What all processes share about one scope: a small value that only pure functions change.

mod breaker;
mod learned;
mod members;
mod meter;
mod view;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::breaker::Episode;
use self::learned::Learned;
pub(crate) use self::members::HEARTBEAT;
use self::members::Members;
use self::meter::Meter;
pub use self::view::{DeclaredView, View};
use crate::Time;
use crate::round::{Cause, Observed, ProcessId, Report, Ticket, Visit, Wait};

/// How often to ask while another process has what we wait for.
const POLL: Duration = Duration::from_millis(10);
/// A long wait is looked at this often at most, in case someone has lifted it.
const RECHECK: Duration = Duration::from_secs(2);

/// Longer than any window that a rate is likely to have.
const REMEMBERED: Duration = Duration::from_secs(32 * 24 * 3600);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScopeState {
    /// The end of the longest wait that the server has stated.
    held_until: Time,
    /// When a person last lifted the hold.
    released: Time,
    used: Time,
    proven: bool,
    members: Members,
    meter: Meter,
    episode: Option<Episode>,
    learned: Learned,
}

impl ScopeState {
    pub fn view(&self, now: Time) -> View {
        let mut members = self.members.clone();
        members.lapse(now);
        let mut rates: Vec<_> = members.ceilings().flat_map(|ceilings| ceilings.rates.clone()).collect();
        rates.sort_by_key(|rate| (rate.window, rate.count));
        rates.dedup_by_key(|rate| rate.window);
        View {
            used: self.used,
            processes: members.ceilings().count(),
            in_flight: members.in_flight(),
            held_until: Some(self.held_until).filter(|until| *until > now),
            probe_at: self.episode.as_ref().map(|episode| episode.next_start().0),
            rates,
            concurrency: members.concurrency(),
            learned_rate: None,
            learned_concurrency: None,
            declared: Vec::new(),
        }
    }

    /// Drops what was learned and declared. A stated wait stands.
    pub fn forget(&mut self) {
        (self.episode, self.learned) = Default::default();
    }

    /// Lifts a stated wait, and any pause of our own.
    pub fn release(&mut self, now: Time) {
        (self.held_until, self.released, self.episode) = (Time::EPOCH, now, None);
    }

    /// When the state ceases to be worth keeping, if nothing uses it before.
    pub fn expires(&self) -> Time {
        self.held_until.max(self.used) + REMEMBERED
    }

    pub(crate) fn is_proven(&self) -> bool {
        self.proven
    }

    pub(crate) fn receive(&mut self, now: Time, process: ProcessId, visit: &Visit) {
        self.used = now;
        self.members.visit(now, process, visit);
        if let Some((ago, left)) = visit.recalled
            && now - ago > self.released
        {
            self.held_until = self.held_until.max(now + left);
        }
        for report in &visit.reports {
            self.learn(now, report);
        }
    }

    fn learn(&mut self, now: Time, report: &Report) {
        if let Some(wait) = report.wait {
            self.held_until = self.held_until.max(now + wait);
        }
        self.learned.answered(self.has_set_rate());
        let throttled = matches!(report.result, Observed::Throttled | Observed::Crowded);
        match (report.result, &mut self.episode) {
            (Observed::Unrelated, _) => {}
            (Observed::Served, episode) => {
                self.proven = true;
                if let Some(episode) =
                    episode.take_if(|episode| report.ticket.probe && report.ticket.at >= episode.began)
                {
                    self.learned.reopened(&episode, report.ticket);
                }
                self.learned.served(report.ticket);
            }
            (_, Some(episode)) if report.ticket.probe => episode.probe_failed(now, report, throttled),
            (_, Some(_)) => {}
            (Observed::Failed { scope_down: false } | Observed::Doubtful { scope_down: false }, None)
                if report.wait.is_none() => {}
            (_, None) => {
                self.episode = Some(Episode::begin(now, report, throttled, self.learned.first_pause()))
            }
        }
    }

    fn has_set_rate(&self) -> bool {
        self.members.ceilings().any(|ceilings| !ceilings.rates.is_empty())
    }

    /// What keeps `process` from starting a request now, if anything does.
    pub(crate) fn wait(&self, now: Time, process: ProcessId) -> Option<Wait> {
        let full = self.members.concurrency().is_some_and(|slots| self.members.in_flight() >= slots);
        let own = match &self.episode {
            Some(episode) => episode.next_start(),
            None => self.learned.next_start(self.has_set_rate()),
        };
        let limits = [
            (self.held_until, Cause::Hold),
            own,
            (self.meter.next_start(self.members.ceilings()), Cause::Pace),
            (if full { now + HEARTBEAT } else { now }, Cause::Response),
        ];
        let waits = limits.into_iter().filter(|(until, _)| *until > now).map(|(until, cause)| {
            let left = until.since(now);
            match cause {
                Cause::Response if self.members.is_shared() => {
                    Wait { cause, lasts: Duration::ZERO, recheck: left.min(POLL) }
                }
                Cause::Response => Wait { cause, lasts: Duration::ZERO, recheck: left },
                _ => Wait { cause, lasts: left, recheck: left.min(RECHECK.max(left / 64)) },
            }
        });
        waits.max_by_key(|wait| (wait.cause == Cause::Hold, wait.lasts)).or_else(|| {
            let yielding = Wait { cause: Cause::Response, lasts: Duration::ZERO, recheck: POLL };
            self.members.must_yield(now, process).then_some(yielding)
        })
    }

    pub(crate) fn expect_back(&mut self, now: Time, process: ProcessId, after: Duration, waits_here: bool) {
        self.members.expect_back(now, process, after, waits_here);
    }

    pub(crate) fn start(&mut self, now: Time, process: ProcessId) -> Ticket {
        self.members.start(process);
        self.meter.start(now, self.members.ceilings());
        let paced = self.learned.start(now, self.has_set_rate());
        if let Some(episode) = &mut self.episode {
            episode.start_probe(now);
        }
        Ticket { at: now, crowd: self.members.in_flight(), paced, probe: self.episode.is_some() }
    }
}
