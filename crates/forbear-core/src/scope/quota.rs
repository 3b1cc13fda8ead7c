//! Keeps a scope under the rates in tokens, points or other units that users set.
//!
//! A start is counted at its estimate, and corrected when its response says what it has cost. If responses give
//! the window's running total, that must stay under the rate too.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::DeclaredView;
use super::estimate::{CostEvidence, Estimator};
use super::log::StartLog;
use super::meter::padded;
use super::running_total::RunningTotal;
use crate::Time;
use crate::cost::{Amount, Basis, CostRate, Demand, Excess, LEAST_INPUT, QuotaUse};
use crate::round::{RequestReport, WaitCause};

/// How soon to ask again while the requests ahead need all of a window.
const TURN_INTERVAL: Duration = Duration::from_millis(250);
/// The share of a limit that one request may hold beyond its likely cost, so that caution wastes no more.
const MAX_MARGIN: f64 = 0.1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct CostMeter {
    /// The recent amounts, for each length of window.
    logs: Vec<(Duration, StartLog)>,
    /// What the requests in flight are counted as. A killed process leaves it too high until none is in flight.
    pending: Amount,
    estimator: Estimator,
    #[serde(skip_serializing_if = "RunningTotal::is_unused")]
    total: RunningTotal,
}

impl CostMeter {
    pub fn is_unused(&self) -> bool {
        *self == CostMeter::default()
    }

    /// Drops what responses have said. The count of our own starts stays.
    pub fn forget(&mut self) {
        (self.estimator, self.total) = Default::default();
    }

    pub fn likely(&self, demand: Demand) -> Amount {
        self.estimator.likely(demand)
    }

    fn estimate(&self, demand: Demand, limit: Amount, in_flight: u32) -> Amount {
        let margin = self.estimator.margin(demand, in_flight).min(limit.times(MAX_MARGIN));
        (self.likely(demand) + margin).min(limit)
    }

    fn log(&self, window: Duration) -> Option<&StartLog> {
        self.logs.iter().find(|(length, _)| *length == window).map(|(_, log)| log)
    }

    /// When `rate` has room for a request, after the requests that are `ahead` of it.
    pub fn next_start(
        &self,
        now: Time,
        rate: &CostRate,
        (demand, ahead): (Demand, impl Iterator<Item = Demand>),
        in_flight: u32,
    ) -> (Time, WaitCause) {
        if in_flight > 0 && self.estimator.is_blind(demand) {
            return (now + TURN_INTERVAL, WaitCause::Response);
        }
        let limit = rate.limit();
        let needed: Amount =
            ahead.chain([demand]).map(|demand| self.estimate(demand, limit, in_flight)).sum();
        if needed > limit {
            return (now + TURN_INTERVAL, WaitCause::Pace);
        }
        let (spare, pending) = (limit - needed, if in_flight > 0 { self.pending } else { Amount::ZERO });
        // The requests in flight may turn out to cost less, so only a wait without them is certain.
        match self.room_at(now, rate.window, spare + pending, pending) {
            certain if certain > now => (certain, WaitCause::Pace),
            _ => (self.room_at(now, rate.window, spare, pending), WaitCause::Response),
        }
    }

    /// When a window has no more than `spare` in it, by our own count and by the server's.
    fn room_at(&self, now: Time, window: Duration, spare: Amount, pending: Amount) -> Time {
        let lapsing = self.log(window).and_then(|log| log.nth_last((spare + Amount::SMALLEST).0));
        let full = self.total.current(now, window).filter(|(used, _)| *used + pending > spare);
        lapsing.map(|start| start + padded(window)).max(full.map(|(_, ends)| ends)).unwrap_or(Time::EPOCH)
    }

    pub fn excess(&self, rate: &CostRate, demand: Demand) -> Option<Excess> {
        let least = match demand.basis {
            Basis::Stated(amount) => amount,
            Basis::Prompt if demand.basis.is_in(&rate.unit) => {
                Amount::whole(demand.size?.input.into()).min(self.likely(demand)).times(LEAST_INPUT)
            }
            _ => return None,
        };
        (least > rate.limit()).then(|| Excess {
            budget: rate.unit.clone(),
            cost: self.likely(demand).ceil(),
            limit: rate.count.get(),
        })
    }

    /// Counts a start beside this many others in flight, and returns what it was counted as.
    pub fn start<'a>(
        &mut self,
        now: Time,
        rates: impl Iterator<Item = &'a CostRate> + Clone,
        demand: Demand,
        in_flight: u32,
    ) -> Amount {
        let Some(limit) = rates.clone().map(CostRate::limit).min() else { return Amount::ZERO };
        self.logs.retain(|(window, log)| log.nth_last(1).is_some_and(|last| last + padded(*window) > now));
        for rate in rates {
            if self.log(rate.window).is_none() {
                self.logs.push((rate.window, StartLog::default()));
            }
        }
        let units = self.estimate(demand, limit, in_flight);
        self.logs.iter_mut().for_each(|(window, log)| log.add(now, padded(*window), units.0));
        self.pending = if in_flight > 0 { self.pending + units } else { units };
        units
    }

    pub fn settle(&mut self, now: Time, report: &RequestReport) {
        if self.logs.is_empty() {
            return;
        }
        let grant = report.grant;
        let used = if report.is_unsent { Amount::ZERO } else { self.read(now, report) };
        self.pending = self.pending - grant.units;
        for (window, log) in &mut self.logs {
            // The server may have counted the rest as late as now.
            log.add(now, padded(*window), (used - grant.units).0);
            log.remove(grant.at, padded(*window), (grant.units - used).0);
        }
    }

    fn read(&mut self, now: Time, report: &RequestReport) -> Amount {
        let mut evidence =
            CostEvidence { usage: report.usage, is_success: report.is_charged, ..CostEvidence::default() };
        match report.quota_use {
            Some(QuotaUse::Request(own)) => evidence.own = Some(own),
            Some(QuotaUse::Total(reading)) => evidence.total = self.total.read(now, report.grant.at, reading),
            None => {}
        }
        let used = self.estimator.settle(report.grant.demand, evidence);
        if evidence.total.is_none() {
            self.total.add_uncounted(used);
        }
        used
    }

    pub fn view(&self, now: Time, rate: &CostRate) -> DeclaredView {
        let own = Amount(self.log(rate.window).map_or(0, |log| log.sum_since(now - rate.window)));
        let used = self.total.current(now, rate.window).map_or(own, |(total, _)| total.max(own));
        DeclaredView {
            name: rate.unit.clone(),
            limit: Some(rate.count.get()),
            window: Some(rate.window),
            remaining: Some((rate.limit() - used).floor()),
            resets_at: None,
            is_bucket: false,
        }
    }
}
