//! What all processes share about one scope: a small value that only pure functions change.

mod breaker;
mod crowding;
mod declared;
mod estimate;
mod learned;
mod log;
mod members;
mod meter;
mod noise;
mod slide;
mod stored;
mod view;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::breaker::{Episode, Trigger};
use self::crowding::Crowding;
use self::declared::Declared;
use self::learned::Learned;
pub(crate) use self::members::HEARTBEAT;
use self::members::Members;
use self::meter::Meter;
pub use self::view::{DeclaredView, ScopeView};
use crate::health::{Pace, PaceSource};
use crate::round::{
    Grant, ProcessId, RequestReport, ScopeResult, ScopeSnapshot, ScopeUpdate, Wait, WaitCause,
};
use crate::{Ceilings, Time};

/// How often to ask while another process has what we wait for.
const POLL: Duration = Duration::from_millis(10);
/// A long wait is looked at this often at most, in case someone has lifted it.
const RECHECK: Duration = Duration::from_secs(2);

/// Longer than any window that a rate is likely to have.
const REMEMBERED: Duration = Duration::from_secs(32 * 24 * 3600);

/// Ledgers store this, and so the fields of every type in it are frozen: see `stored.rs`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScopeState {
    /// The end of the longest wait that the server has stated.
    held_until: Time,
    /// When a person last lifted the hold.
    released: Time,
    used: Time,
    /// Whether it has ever served a request.
    proven: bool,
    members: Members,
    meter: Meter,
    episode: Option<Episode>,
    /// When we last slowed down. A rejection of a request sent before that says nothing new.
    reacted: Time,
    learned: Learned,
    crowding: Crowding,
    declared: Declared,
    /// Parts of this host that its server has said are limited by themselves.
    endpoints: Vec<Arc<str>>,
}

impl ScopeState {
    pub fn view(&self, now: Time) -> ScopeView {
        let mut members = self.members.clone();
        members.lapse(now);
        let mut rates: Vec<_> = members.ceilings().flat_map(|ceilings| ceilings.rates.clone()).collect();
        rates.sort_by_key(|rate| (rate.window, rate.count));
        rates.dedup_by_key(|rate| rate.window);
        ScopeView {
            used: self.used,
            processes: members.ceilings().count(),
            in_flight: members.in_flight(),
            held_until: self.held_until(now),
            probe_at: self.episode.as_ref().map(|episode| episode.next_start().0),
            rates,
            concurrency: members.concurrency(),
            learned_rate: self.learned.rate(),
            learned_concurrency: self.crowding.slots(),
            declared: self.declared.view(now),
        }
    }

    /// The end of a stated wait, if one is running.
    pub fn held_until(&self, now: Time) -> Option<Time> {
        Some(self.held_until).filter(|until| *until > now)
    }

    /// Makes the hold last at least until then.
    pub fn hold(&mut self, until: Time) {
        self.held_until = self.held_until.max(until);
    }

    /// Drops what was learned and declared. A stated wait stands.
    pub fn forget(&mut self) {
        (self.episode, self.learned, self.crowding, self.declared) = Default::default();
    }

    /// Lifts a stated wait, and any pause of our own.
    pub fn release(&mut self, now: Time) {
        (self.held_until, self.released, self.episode) = (Time::EPOCH, now, None);
        self.declared = Declared::default();
    }

    /// When the state ceases to be worth keeping, if nothing uses it before.
    pub fn expires(&self) -> Time {
        self.held_until.max(self.used) + REMEMBERED
    }

    pub(crate) fn news(&self, now: Time) -> ScopeSnapshot {
        ScopeSnapshot {
            proven: self.proven,
            released: now.since(self.released),
            pace: self.pace(),
            is_breaker_open: self.episode.is_some(),
            endpoints: self.endpoints.clone(),
        }
    }

    fn pace(&self) -> Option<Pace> {
        let set = self.members.ceilings().flat_map(|ceilings| &ceilings.rates);
        (set.map(|rate| (rate.per_second(), PaceSource::Set)))
            .chain(self.declared.rates().map(|rate| (rate.per_second(), PaceSource::Declared)))
            .chain(self.learned.rate().map(|rate| (rate, PaceSource::Learned)))
            .map(|(per_second, source)| Pace { per_second, source })
            .filter(|pace| pace.per_second.is_normal())
            .min_by(|a, b| a.per_second.total_cmp(&b.per_second))
    }

    pub(crate) fn receive(&mut self, now: Time, process: ProcessId, visit: &ScopeUpdate) {
        self.used = now;
        self.members.visit(now, process, visit);
        if let Some((ago, left)) = visit.recalled
            && now - ago > self.released
        {
            self.hold(now + left);
        }
        for endpoint in &visit.endpoints {
            if !self.endpoints.contains(endpoint) {
                self.endpoints.push(endpoint.clone());
            }
        }
        for report in &visit.reports {
            self.learn(now, report);
        }
    }

    fn learn(&mut self, now: Time, report: &RequestReport) {
        self.hold(report.wait.map_or(Time::EPOCH, |wait| now + wait));
        self.learned.answered(self.has_set_rate());
        self.declared.read(now, report);
        if let Some(most) = report.max_in_flight {
            self.crowding.declare(most);
        }

        let ticket = report.ticket;
        let is_news = ticket.at >= self.reacted;
        let trigger = match report.result {
            ScopeResult::Unrelated => return,
            ScopeResult::Served => return self.served(report, is_news),
            ScopeResult::Throttled | ScopeResult::Crowded if report.spends_budget() => Trigger::Declared,
            ScopeResult::Throttled | ScopeResult::Crowded => Trigger::Limit,
            ScopeResult::Doubtful { .. } => Trigger::Doubt,
            ScopeResult::Failed { .. } => Trigger::Outage,
        };
        match &mut self.episode {
            _ if !is_news => {}
            Some(episode) if ticket.probe => episode.probe_failed(now, report, trigger),
            Some(_) => {}
            None => self.react(now, report, trigger),
        }
    }

    fn served(&mut self, report: &RequestReport, is_news: bool) {
        self.proven = true;
        if let Some(episode) = self.episode.take_if(|_| report.ticket.probe && is_news) {
            self.learned.reopened(&episode, report.ticket);
        }
        self.learned.passed(report.ticket);
        self.crowding.served(report.ticket.crowd, report.took);
    }

    /// Takes the first sign of trouble in an open scope: lets it pass, takes a slot away, or closes.
    fn react(&mut self, now: Time, report: &RequestReport, trigger: Trigger) {
        let crowd = report.ticket.crowd;
        let is_quiet = report.wait.is_none();
        let is_crowding = match report.result {
            ScopeResult::Failed { scope_down: false } if is_quiet => {
                return self.learned.passed(report.ticket);
            }
            ScopeResult::Doubtful { scope_down: false } | ScopeResult::Throttled
                if is_quiet
                    && trigger != Trigger::Declared
                    && !self
                        .learned
                        .is_limit(trigger == Trigger::Doubt, report.repeat && !report.ticket.risky) =>
            {
                return;
            }
            ScopeResult::Crowded if crowd > 1 => {
                self.crowding.cut(crowd - 1);
                true
            }
            _ => {
                matches!(trigger, Trigger::Limit | Trigger::Doubt)
                    && self.crowding.explains(crowd, self.learned.is_confirmed(), !is_quiet)
            }
        };
        self.reacted = now;
        if !is_crowding {
            self.episode = Some(Episode::begin(now, report, trigger, self.learned.first_pause()));
        }
    }

    fn has_set_rate(&self) -> bool {
        self.members.ceilings().any(|ceilings| !ceilings.rates.is_empty())
    }

    /// What keeps `process` from starting a request now, if anything does.
    pub(crate) fn wait(&self, now: Time, process: ProcessId) -> Option<Wait> {
        let in_flight = self.members.in_flight();
        let is_full = self
            .members
            .concurrency()
            .into_iter()
            .chain(self.crowding.slots())
            .any(|slots| in_flight >= slots);
        let limits = [
            (self.held_until, WaitCause::Hold),
            self.episode
                .as_ref()
                .map_or_else(|| self.learned.next_start(self.has_set_rate()), Episode::next_start),
            (self.meter.next_start(ceilings(&self.members, &self.declared)), WaitCause::Pace),
            (if is_full { now + HEARTBEAT } else { now }, WaitCause::Response),
        ];
        let waits =
            limits.into_iter().chain(self.declared.next_starts(in_flight)).filter(|(until, _)| *until > now);
        let waits = waits.map(|(until, cause)| self.wait_of(cause, until.since(now)));
        waits.max_by_key(|wait| (wait.cause == WaitCause::Hold, wait.lasts)).or_else(|| {
            self.members.must_yield(now, process).then(|| self.wait_of(WaitCause::Response, POLL))
        })
    }

    fn wait_of(&self, cause: WaitCause, left: Duration) -> Wait {
        let (lasts, longest) = match cause {
            WaitCause::Response => (Duration::ZERO, if self.members.is_shared() { POLL } else { RECHECK }),
            _ => (left, RECHECK.max(left / 64)),
        };
        Wait { cause, lasts, recheck: left.min(longest) }
    }

    pub(crate) fn expect_back(&mut self, now: Time, process: ProcessId, after: Duration, waits_here: bool) {
        self.members.expect_back(now, process, after, waits_here);
    }

    pub(crate) fn start(&mut self, now: Time, process: ProcessId) -> Grant {
        let follows_lull = self.members.in_flight() == 0 && self.episode.is_none();
        let paced = self.learned.start(now, self.has_set_rate(), follows_lull);
        self.members.start(process);
        self.meter.start(now, ceilings(&self.members, &self.declared));
        self.declared.start(now);
        if let Some(episode) = &mut self.episode {
            episode.start_probe(now);
        }
        Grant {
            at: now,
            crowd: self.members.in_flight(),
            paced,
            risky: paced && self.learned.is_risky(),
            probe: self.episode.is_some(),
            window: self.learned.window(),
        }
    }
}

fn ceilings<'a>(members: &'a Members, declared: &'a Declared) -> impl Iterator<Item = &'a Ceilings> + Clone {
    members.ceilings().chain([&declared.policies])
}
