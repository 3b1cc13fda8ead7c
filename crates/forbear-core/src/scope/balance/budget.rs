//! How much of one declared budget is left now.
//!
//! A response describes the budget as it was when its request arrived. So the balance is kept by our own
//! account, of starts and of refill, and each response corrects that account.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Mark;
use super::refill::{Refill, Shortfall};
use super::rule::{Rule, Totals};
use super::tariff::Tariff;
use crate::cost::Excess;
use crate::round::{RequestReport, WaitCause};
use crate::scope::DeclaredView;
use crate::scope::history::{seconds, time};
use crate::signal::Allowance;
use crate::{Pacing, Time};

/// The step to which some servers round the tokens that are left.
const COARSE_STEP: u64 = 1000;
/// Requests reach a server unevenly, so a bucket is left this many seconds of its refill.
const MARGIN_SECONDS: f64 = 0.1;
/// How many times the usual error of an estimate is left as well.
const MARGIN_ERRORS: f64 = 2.0;
/// Two readings are compared only if they are this far apart, so that few requests overtake one another.
const MIN_SAMPLE_SECONDS: f64 = 0.1;
/// Where only a response can show that a budget has grown, one request is sent in this time.
const TRIAL_INTERVAL: Duration = Duration::from_secs(1);
/// The weight of the latest start in the mean cost.
const MEAN_WEIGHT: f64 = 1.0 / 32.0;
/// A budget that seems to count requests is in points if they cost more than this.
const MAX_FLAT_COST: f64 = 1.5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Balance {
    pub name: String,
    /// Responses in a row that have left it out.
    pub missed: u32,
    limit: Option<u64>,
    counts_requests: bool,
    /// Whether a figure has shown that the server does not round to `COARSE_STEP`.
    is_exact: bool,
    /// Whether the requests have sizes.
    is_priced: bool,
    refill: Refill,
    tariff: Tariff,
    /// What was left at `updated`, by our account.
    left: f64,
    updated: Time,
    was_full_at: Time,
    resets_at: Option<Time>,
    /// The reading of the latest start that has one, and the reading that the next sample begins at.
    latest: Reading,
    sample: Option<Reading>,
    mean_cost: f64,
    /// What the requests that may use only a share had taken at this time, less their share of the refill.
    shared: (f64, Time),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Reading {
    at: Time,
    totals: Totals,
    left: f64,
    /// Until then the budget neither resets nor fills up, so it falls by what is spent.
    holds_until: Time,
}

/// What a budget must have room for. Each part is in the terms of [`Totals`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub own: Totals,
    /// The requests before it in the line.
    pub ahead: Totals,
    /// The output that the requests in flight are expected to make.
    pub pending_output: f64,
    /// All of the scope's starts so far.
    pub totals: Totals,
    pub in_flight: u32,
    pub last_start: Time,
}

impl Balance {
    pub fn new(allowance: &Allowance) -> Balance {
        Balance {
            name: allowance.name.clone(),
            limit: allowance.limit,
            counts_requests: allowance.counts_requests,
            is_exact: allowance.counts_requests,
            tariff: Tariff::new(Rule::candidates(&allowance.name, allowance.counts_requests)),
            left: f64::MIN,
            ..Balance::default()
        }
    }

    pub fn has_limit(&self, limit: Option<u64>) -> bool {
        self.limit == limit
    }

    /// Whether requests wait for this account. Any other budget is a count of requests in a window.
    pub fn governs(&self) -> bool {
        self.is_bucket() || self.is_priced && (!self.counts_requests || self.mean_cost > MAX_FLAT_COST)
    }

    pub fn is_bucket(&self) -> bool {
        self.refill.rate().is_some()
    }

    fn rate(&self) -> f64 {
        self.refill.rate().unwrap_or(0.0)
    }

    fn capacity(&self) -> f64 {
        self.limit.map_or(f64::MAX, |limit| limit as f64)
    }

    fn step(&self) -> f64 {
        if self.is_exact { 1.0 } else { COARSE_STEP as f64 }
    }

    fn left_at(&self, now: Time) -> f64 {
        (self.left + self.rate() * now.since(self.updated).as_secs_f64()).min(self.capacity())
    }

    fn advance(&mut self, now: Time) {
        (self.left, self.updated) = (self.left_at(now), now);
        if self.left >= self.capacity() {
            self.was_full_at = now;
        }
    }

    /// Takes the cost of a start, or of a request's output.
    pub fn charge(&mut self, now: Time, totals: Totals) {
        self.advance(now);
        self.left = (self.left - self.tariff.price().of(totals)).min(self.capacity());
    }

    /// `whole` is the start together with the output that it is expected to make.
    pub fn note_start(&mut self, now: Time, whole: Totals, pacing: Pacing) {
        let cost = self.cost(whole);
        self.mean_cost += (cost - self.mean_cost) * if self.mean_cost > 0.0 { MEAN_WEIGHT } else { 1.0 };
        if let Pacing::Shared(share) = pacing {
            let (taken, since) = self.shared;
            let refilled = self.rate() * share.fraction() * now.since(since).as_secs_f64();
            self.shared = (((taken - refilled).max(0.0) + cost).min(self.capacity()), now);
        }
    }

    pub fn cost(&self, whole: Totals) -> f64 {
        self.tariff.price().of(whole).max(0.0)
    }

    /// Stops the next reading from being compared with an earlier one.
    pub fn skip_sample(&mut self) {
        self.sample = None;
    }

    pub fn read(
        &mut self,
        now: Time,
        allowance: &Allowance,
        remaining: u64,
        report: &RequestReport,
        totals: Totals,
    ) {
        let at = report.grant.at;
        // A request that was moved here from another scope has no mark.
        let mark = report.grant.mark.unwrap_or(Mark { totals, settled: totals });
        self.missed = 0;
        self.is_exact |= !remaining.is_multiple_of(COARSE_STEP) || self.capacity() < 8.0 * COARSE_STEP as f64;
        if (at, mark.totals.requests) < (self.latest.at, self.latest.totals.requests) {
            return;
        }
        self.is_priced = report.grant.demand.size.is_some();
        self.advance(now);
        let reading = self.reading((at, report.took), allowance, remaining, mark.totals);
        self.learn_cost(reading, report.grant.mark.is_some() && report.is_charged);
        self.latest = reading;
        self.resets_at = allowance.reset.map(|reset| now + reset);

        let price = self.tariff.price();
        let most = reading.left + self.rate() * now.since(at).as_secs_f64() - price.of(totals - mark.totals);
        // The request may have overtaken those just before it, and a server may count as late as it replies.
        let least = (most - price.of(mark.totals - mark.settled).max(0.0)).min(reading.left);
        // A bucket that has been full meanwhile has lost some of its refill.
        let has_overflowed = self.is_bucket() && self.was_full_at > at;
        self.left =
            if has_overflowed { self.left } else { self.left.max(least) }.min(most).min(self.capacity());
    }

    /// Learns how the budget refills, and returns the least that was left when the request arrived.
    fn reading(
        &mut self,
        (at, took): (Time, Duration),
        allowance: &Allowance,
        remaining: u64,
        totals: Totals,
    ) -> Reading {
        let (was_bucket, limit) = (self.is_bucket(), self.capacity());
        let rounding = (self.step() / 2.0).max(1.0);
        // The time to a date is measured from the response, but what is left may be as old as the request.
        let age = if allowance.is_reset_a_date { took } else { Duration::ZERO };
        let seconds_to_reset = allowance.reset.map(|reset| {
            (
                reset.saturating_sub(allowance.reset_error).as_secs_f64(),
                reset.saturating_add(age).as_secs_f64(),
            )
        });
        if let Some(window) = allowance.window.filter(|_| allowance.is_bucket) {
            self.refill = Refill::stated(limit / window.as_secs_f64());
        } else if let Some(seconds_to_reset) = seconds_to_reset.filter(|_| self.limit.is_some()) {
            let spent = limit - remaining as f64;
            // A budget that is overdrawn is shown as zero.
            let most = if remaining == 0 { 2.0 * limit } else { spent + rounding };
            self.refill.observe(Shortfall {
                at,
                spent: ((spent - rounding).max(0.0), most),
                seconds_to_reset,
            });
        }
        if self.is_bucket() != was_bucket {
            self.tariff.restart();
            self.skip_sample();
        }
        let least_reset = seconds_to_reset.map_or(0.0, |(least, _)| least);
        let left = (remaining as f64 - (self.step() / 2.0).floor()).min(limit - self.rate() * least_reset);
        let lasts = self.refill.rate().map_or(least_reset, |rate| (limit - remaining as f64) / rate);
        Reading { at, totals, left, holds_until: time(seconds(at) + lasts) }
    }

    fn learn_cost(&mut self, reading: Reading, is_usable: bool) {
        if let Some(earlier) = self.sample.filter(|earlier| is_usable && reading.at < earlier.holds_until) {
            let elapsed = reading.at.since(earlier.at).as_secs_f64();
            if elapsed < MIN_SAMPLE_SECONDS {
                return;
            }
            let spent = earlier.left + self.rate() * elapsed - reading.left;
            self.tariff.observe(reading.totals - earlier.totals, spent, self.step());
        }
        self.sample = is_usable.then_some(reading);
    }

    /// What must be left for a start, with a margin for the estimates that no response has confirmed yet.
    fn needed(&self, claim: &Claim) -> f64 {
        let price = self.tariff.price();
        let (own, unread) = (price.of(claim.own), price.of(claim.totals - self.latest.totals).max(0.0));
        let doubt = MARGIN_ERRORS * price.error * (own * own + unread * self.mean_cost).sqrt();
        let pending = Totals { output: claim.pending_output.max(0.0), ..Totals::default() };
        let pending = if price.rule.charges_later() { price.of(pending) } else { 0.0 };
        // What is left is rounded down, so the account of a full window may fall short of its limit.
        let most = self.capacity() - if self.is_bucket() { 0.0 } else { self.step() };
        (own + pending + doubt + self.rate() * MARGIN_SECONDS).min(most) + price.of(claim.ahead)
    }

    pub fn next_start(&self, now: Time, claim: &Claim, pacing: Pacing) -> (Time, WaitCause) {
        let lack = self.needed(claim) - self.left_at(now);
        let after_trial = if claim.in_flight > 0 { claim.last_start + TRIAL_INTERVAL } else { Time::EPOCH };
        match (self.refill.rate(), self.resets_at) {
            (Some(rate), _) => {
                let refilled = if lack > 0.0 {
                    time(seconds(now) + lack / rate).max(now + Duration::from_millis(1))
                } else {
                    now
                };
                (refilled.max(self.within_share(claim, pacing)), WaitCause::Pace)
            }
            _ if lack <= 0.0 => (now, WaitCause::Pace),
            (None, Some(reset)) if reset > now && claim.in_flight == 0 => (reset, WaitCause::Hold),
            (None, Some(reset)) => (reset.max(after_trial), WaitCause::Response),
            (None, None) => (claim.last_start + TRIAL_INTERVAL, WaitCause::Pace),
        }
    }

    /// A share of a bucket has that share of its size and of its rate.
    fn within_share(&self, claim: &Claim, pacing: Pacing) -> Time {
        let Pacing::Shared(share) = pacing else { return Time::EPOCH };
        let (taken, since) = self.shared;
        let spare = (self.capacity() * share.fraction() - self.tariff.price().of(claim.own)).max(0.0);
        time(seconds(since) + (taken - spare) / (self.rate() * share.fraction()))
    }

    pub fn excess(&self, start: Totals) -> Option<Excess> {
        let limit = self.limit.filter(|_| !self.counts_requests)?;
        (self.tariff.least_cost(start) > limit as f64).then(|| Excess {
            budget: self.name.clone(),
            cost: self.tariff.price().of(start) as u64,
            limit,
        })
    }

    /// Whether this reading had so little left that it explains a rejection.
    pub fn was_short(&self, start: Totals, remaining: u64) -> bool {
        let cost = self.tariff.price().of(start);
        (remaining as f64) < if self.counts_requests { cost } else { 2.0 * cost + self.step() }
    }

    /// The requests a second that a bucket allows in the long run.
    pub fn pace(&self) -> Option<f64> {
        Some(self.refill.rate()? / self.mean_cost)
    }

    pub fn view(&self, now: Time) -> DeclaredView {
        let (left, rate) = (self.left_at(now), self.refill.rate());
        let resets_at =
            rate.map(|rate| time(seconds(now) + (self.capacity() - left) / rate)).or(self.resets_at);
        let is_current = rate.is_some() || resets_at.is_none_or(|reset| reset > now);
        DeclaredView {
            name: self.name.clone(),
            limit: self.limit,
            window: rate.and_then(|rate| Duration::try_from_secs_f64(self.capacity() / rate).ok()),
            remaining: is_current.then_some(left as u64),
            resets_at: resets_at.filter(|reset| *reset > now),
            is_bucket: rate.is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reply_with_a_date_for_its_reset_does_not_overstate_the_refill() {
        const LIMIT: u64 = 120_000;
        const RATE: f64 = 2000.0;
        let took = Duration::from_millis(800);
        // Each request takes a second's refill from a bucket that fills in a minute.
        let allowance = |requests: u64| Allowance {
            name: "input-tokens".into(),
            limit: Some(LIMIT),
            reset: Some(Duration::from_secs(requests) - took),
            reset_error: Duration::from_secs(1),
            is_reset_a_date: true,
            ..Allowance::default()
        };
        let mut balance = Balance::new(&allowance(1));

        for requests in 1..60 {
            let remaining = LIMIT - requests * RATE as u64;
            balance.reading((time(1000.0), took), &allowance(requests), remaining, Totals::default());

            assert!(balance.rate() <= RATE, "{} after {requests} requests", balance.rate());
            assert!(balance.is_bucket() || requests < 5, "no bucket after {requests} requests");
        }
        assert!(balance.rate() > 0.99 * RATE, "{}", balance.rate());
    }
}
