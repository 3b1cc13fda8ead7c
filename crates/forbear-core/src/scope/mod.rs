//! The state of one scope that all processes share through a ledger.
//!
//! A request starts only when every part allows it: the hold, the breaker, the rates that users set
//! (`meter`), the budgets that the server declares, the learned limit, the `share` of those two that the request
//! may use, and the limit on concurrency. `costs` adds the budgets and quotas in tokens or points.
//! `reaction` changes these parts as results come in, and `binding` notes which budget requests wait for.

mod balance;
mod binding;
mod breaker;
mod concurrency;
mod costs;
mod declared;
mod estimate;
mod forecast;
mod foreign;
mod history;
mod latency;
mod learner;
mod line;
mod log;
mod members;
mod meter;
mod quota;
mod ratio;
mod reaction;
mod running_total;
mod share;
mod stored;
mod view;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::balance::Balances;
pub(crate) use self::balance::Mark;
use self::binding::Binding;
use self::breaker::RejectionStreak;
use self::concurrency::ConcurrencyLimit;
use self::declared::Declared;
pub(crate) use self::estimate::{CostEvidence, Estimator};
pub use self::forecast::CostForecast;
use self::foreign::Foreign;
use self::learner::Learner;
use self::line::Line;
pub(crate) use self::members::HEARTBEAT;
use self::members::Members;
use self::meter::Meter;
use self::quota::CostMeter;
pub(crate) use self::running_total::{RunningTotal, TotalChange};
use self::share::{Allotment, SharedStarts};
pub use self::view::{DeclaredView, ScopeView};
use crate::health::{BudgetId, Pace, PaceSource};
use crate::round::{Applicant, Grant, ProcessId, ScopeSnapshot, ScopeUpdate, Wait, WaitCause};
use crate::{Ceilings, Pacing, Rate, Time};

/// How often to ask while another process has what we wait for.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A process asks again during a wait, in case a person has lifted it. This is the shortest interval.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);
/// During a long wait, the interval is what is left divided by this, so that the wait costs few rounds.
const RECHECK_DIVISOR: u32 = 64;
/// A model is slow to reply, and a full bucket gains nothing meanwhile. So this many go before the first answer.
const FIRST_PROMPTS: u32 = 3;
/// How long an unused state is kept. It is longer than any window that a rate is likely to have.
const RETENTION: Duration = Duration::from_secs(32 * 24 * 3600);
/// Bounds the endpoints and the groups that a state lists, whatever a server declares.
const MAX_PARTS: usize = 96;

/// A budget, when it has room for a request, and what the request waits for until then.
type BudgetStart<'a> = (BudgetId<&'a str>, (Time, WaitCause));

/// Ledgers store this as JSON, so the stored names of all fields in it never change. See `stored.rs`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScopeState {
    /// The end of the longest wait that the server has stated.
    held_until: Time,
    /// When a person last lifted the hold.
    #[serde(rename = "released")]
    released_at: Time,
    used: Time,
    /// Whether it has ever served a request.
    proven: bool,
    members: Members,
    meter: Meter,
    /// Set while the breaker is open.
    #[serde(rename = "episode")]
    streak: Option<RejectionStreak>,
    /// When the scope last slowed down. A rejection of a request sent before that says nothing new.
    #[serde(rename = "reacted")]
    last_slowdown_at: Time,
    /// What the first release has learned. It is kept for that release, and read only to begin with its rate.
    #[serde(rename = "learned", skip_serializing_if = "Option::is_none")]
    first_release: Option<serde_json::Value>,
    learner: Learner,
    /// Whether the last run of bare 503s was taken for an outage.
    was_outage: bool,
    #[serde(rename = "crowding")]
    concurrency: ConcurrencyLimit,
    declared: Declared,
    #[serde(skip_serializing_if = "Balances::is_unused")]
    balances: Balances,
    #[serde(skip_serializing_if = "CostMeter::is_unused")]
    cost_meter: CostMeter,
    #[serde(skip_serializing_if = "Line::is_empty")]
    line: Line,
    #[serde(skip_serializing_if = "Option::is_none")]
    binding: Option<Binding>,
    #[serde(skip_serializing_if = "SharedStarts::is_empty")]
    shared: SharedStarts,
    /// The endpoints of this host that, according to its server, have limits of their own.
    endpoints: Vec<Arc<str>>,
    /// Which budgets count which requests, as the limiter writes it. The latest come last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<Arc<str>>,
    #[serde(skip)]
    foreign: Foreign,
}

impl ScopeState {
    /// The end of a stated wait, if one is running.
    pub fn held_until(&self, now: Time) -> Option<Time> {
        Some(self.held_until).filter(|until| *until > now)
    }

    /// Whether the server has revealed endpoints with their own limits. Only the host's state lists them.
    pub fn has_endpoints(&self) -> bool {
        !self.endpoints.is_empty() || !self.groups.is_empty()
    }

    /// Makes the hold last at least until then.
    pub fn hold(&mut self, until: Time) {
        self.held_until = self.held_until.max(until);
    }

    /// Drops what was learned and declared. A hold stays.
    pub fn forget(&mut self) {
        self.streak = None;
        (self.learner, self.first_release) = (Learner::default(), None);
        self.concurrency = ConcurrencyLimit::default();
        self.groups.clear();
        self.cost_meter.forget();
        self.forget_budgets();
    }

    /// Like [`forget`](Self::forget), but requests still find the scopes of their budgets, which may be held.
    pub fn forget_all_but_groups(&mut self) {
        let groups = std::mem::take(&mut self.groups);
        self.forget();
        self.groups = groups;
    }

    /// Lifts the hold and the breaker's pause, and drops the declared budgets.
    pub fn release(&mut self, now: Time) {
        self.held_until = Time::EPOCH;
        self.released_at = now;
        self.streak = None;
        self.cost_meter.forget();
        self.forget_budgets();
    }

    fn forget_budgets(&mut self) {
        self.declared = Declared::default();
        self.balances.forget();
        self.binding = None;
    }

    /// When a ledger may delete the state, unless it is used again.
    pub fn expires(&self) -> Time {
        self.held_until.max(self.used) + RETENTION
    }

    pub(crate) fn snapshot(&self, now: Time) -> ScopeSnapshot {
        ScopeSnapshot {
            proven: self.proven,
            since_release: now.since(self.released_at),
            pace: self.pace(),
            learned: self.learner.conclusion(),
            is_breaker_open: self.streak.is_some(),
            budgets: self.budget_uses(now),
            endpoints: [&self.endpoints[..], &self.groups].concat(),
        }
    }

    /// The slowest of the rates that are set, declared and learned.
    fn pace(&self) -> Option<Pace> {
        let set = self.members.ceilings().flat_map(|ceilings| &ceilings.rates);
        let declared = self.window_rates().filter(|(id, _)| !self.declared.may_be_unspent_bucket(*id));
        set.map(|rate| (rate.per_second(), PaceSource::Set))
            .chain(declared.map(|(_, rate)| (rate.per_second(), PaceSource::Declared)))
            .chain(self.balances.paces().map(|pace| (pace, PaceSource::Declared)))
            .chain(self.learner.conclusion().map(|limit| (limit.per_second(), PaceSource::Learned)))
            .map(|(per_second, source)| Pace { per_second, source })
            .filter(|pace| pace.per_second.is_normal())
            .min_by(|a, b| a.per_second.total_cmp(&b.per_second))
    }

    /// What the declared budgets that are not buckets allow in the long run.
    fn window_rates(&self) -> impl Iterator<Item = (BudgetId<&str>, Rate)> {
        self.declared.rates(|name| !self.balances.is_bucket(name))
    }

    pub(crate) fn receive(&mut self, now: Time, process: ProcessId, update: &ScopeUpdate) {
        self.used = now;
        self.members.update(now, process, update);
        // A hold that a person has lifted since it was stated is not restored.
        if let Some(hold) = update.restored_hold
            && now - hold.age > self.released_at
        {
            self.hold(now + hold.left);
        }
        for endpoint in &update.endpoints {
            // Only a group has several words.
            let is_group = endpoint.contains(' ');
            let known = if is_group { &mut self.groups } else { &mut self.endpoints };
            if !known.contains(endpoint) {
                known.push(endpoint.clone());
                known.drain(..known.len().saturating_sub(MAX_PARTS));
                if is_group {
                    // A budget that seemed to be this scope's may be the group's.
                    self.forget_budgets();
                }
            }
        }
        for report in &update.reports {
            self.apply_report(now, report);
        }
    }

    fn has_set_rate(&self) -> bool {
        self.members.ceilings().any(|ceilings| !ceilings.rates.is_empty())
    }

    /// What keeps a request from starting now, if anything does.
    pub(crate) fn wait(&self, now: Time, applicant: &Applicant) -> Option<Wait> {
        let Applicant { process, pacing, .. } = *applicant;
        let in_flight = self.members.in_flight();
        let slots = match pacing {
            Pacing::Adaptive => self.concurrency.slots(),
            Pacing::Shared(share) => {
                self.concurrency.slots().map(|slots| ((f64::from(slots) * share.fraction()) as u32).max(1))
            }
            Pacing::Fixed => None,
        };
        let is_full = self.members.concurrency().into_iter().chain(slots).any(|slots| in_flight >= slots);
        let adapts = pacing != Pacing::Fixed;
        let probe = self.streak.as_ref().map(RejectionStreak::next_start);
        let goes_unanswered = applicant.demand.size.is_some() && in_flight < FIRST_PROMPTS;
        let paced = adapts.then(|| self.learner.next_start(self.has_set_rate(), in_flight));
        let learned =
            probe.or(paced.filter(|(_, cause)| !(goes_unanswered && *cause == WaitCause::Response)));
        let ceilings = self.members.ceilings().chain(adapts.then_some(&self.declared.policies));
        let limits = [
            (self.held_until, WaitCause::Hold),
            learned.unwrap_or((now, WaitCause::Pace)),
            (self.meter.next_start(ceilings), WaitCause::Pace),
            (self.next_start_within_share(now, pacing), WaitCause::Pace),
            (if is_full { now + HEARTBEAT } else { now }, WaitCause::Response),
        ];
        let budgets = self.next_starts_by_count(adapts).chain(self.next_starts_by_cost(now, applicant));
        let waits = limits.into_iter().chain(budgets.map(|(_, start)| start));
        let waits = waits.filter(|(until, _)| *until > now);
        let waits = waits.map(|(until, cause)| self.wait_of(cause, until.since(now)));
        waits.max_by_key(|wait| (wait.cause == WaitCause::Hold, wait.lasts)).or_else(|| {
            self.members.must_yield(now, process).then(|| self.wait_of(WaitCause::Response, POLL_INTERVAL))
        })
    }

    /// When each declared budget that is kept by counting requests has room.
    fn next_starts_by_count(&self, adapts: bool) -> impl Iterator<Item = BudgetStart<'_>> {
        self.declared
            .next_starts(self.members.in_flight(), move |name| adapts && !self.balances.governs(name))
    }

    fn next_start_within_share(&self, now: Time, pacing: Pacing) -> Time {
        let Pacing::Shared(share) = pacing else { return Time::EPOCH };
        let declared = self.window_rates().map(|(_, rate)| Allotment::from(rate));
        self.shared.next_start(share, declared.chain(self.learner.allotment(now)))
    }

    /// Adds to a wait the time after which the process should ask again.
    fn wait_of(&self, cause: WaitCause, left: Duration) -> Wait {
        let (lasts, longest) = match cause {
            WaitCause::Response => {
                (Duration::ZERO, if self.members.is_shared() { POLL_INTERVAL } else { RECHECK_INTERVAL })
            }
            _ => (left, RECHECK_INTERVAL.max(left / RECHECK_DIVISOR)),
        };
        Wait { cause, lasts, recheck: left.min(longest) }
    }

    /// Notes that a request must wait, here or in another of its scopes.
    pub(crate) fn record_wait(&mut self, now: Time, applicant: &Applicant, wait: Wait, waits_here: bool) {
        self.members.record_next_round(now, applicant.process, wait.recheck, waits_here);
        if waits_here {
            self.note_binding(now, applicant, wait);
        }
        self.keep_place(now, applicant, wait);
    }

    /// Counts a start that [`wait`](Self::wait) has allowed.
    pub(crate) fn start(&mut self, now: Time, applicant: &Applicant) -> Grant {
        let Applicant { process, pacing, demand, catch_up, .. } = *applicant;
        let load = (self.members.in_flight(), self.streak.is_some());
        let (number, paced) = self.learner.on_start(now, self.has_set_rate(), load, applicant);
        self.members.start(process);
        self.meter.start(now, catch_up, ceilings(&self.members, &self.declared));
        self.declared.start(now);
        self.line.leave(now, applicant);
        self.lapse_binding(now);
        let mark = self.balances.start(now, demand, pacing);
        let cost_rates = self.members.ceilings().flat_map(|ceilings| &ceilings.cost_rates);
        let units =
            self.cost_meter.start(now, cost_rates, demand, self.members.in_flight().saturating_sub(1));
        if matches!(pacing, Pacing::Shared(_)) {
            self.shared.start(now);
        }
        if let Some(streak) = &mut self.streak {
            streak.start_probe(now);
        }
        let likely_open_at = self.streak.as_ref().map_or(now, |streak| streak.likely_open_at);
        Grant {
            at: now,
            number,
            in_flight: self.members.in_flight(),
            paced,
            risky: paced && self.learner.is_risky(),
            probe: self.streak.is_some(),
            is_fixed: pacing == Pacing::Fixed,
            window: self.learner.window().max(likely_open_at.since(now)),
            demand,
            mark,
            units,
        }
    }
}

fn ceilings<'a>(members: &'a Members, declared: &'a Declared) -> impl Iterator<Item = &'a Ceilings> + Clone {
    members.ceilings().chain([&declared.policies])
}
