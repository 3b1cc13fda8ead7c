//! The pace of a scope that states no limit: a ramp until the first rejection, an estimate after it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::breaker::{RejectionStreak, Trigger};
use super::estimate::{Cycle, Estimate, FEWEST_TO_MEASURE, MAX_REQUESTS, RATES};
use super::falling_limit::FallingLimit;
use super::meter::CATCH_UP;
use super::noise::Noise;
use crate::Time;
use crate::round::{Grant, WaitCause};

/// How long an unknown scope's first request goes alone, unless it is answered sooner.
const SCOUT: Duration = Duration::from_secs(1);
/// The gap between starts at the foot of the ramp, and what each success leaves of it.
const GENTLE: Duration = Duration::from_millis(50);
const RAMP: f64 = 0.87;
/// After a lull this long, the ramp starts again.
const COLD: Duration = Duration::from_secs(60);
/// Short cycles that are joined into one measurement before it is taken as it is.
const MAX_JOINED: u32 = 2;
/// A rejection after at least this many successes, and before another, stands alone.
const LONE: f64 = 10.0;
const FIRST_PAUSE: Duration = Duration::from_millis(150);
const BRIEF: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// A standstill this long with no word of a limit is taken for an outage, unless it recurs.
const OUTAGE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Learned {
    last_start: Time,
    /// `None` until the scope has answered.
    ramp: Option<Duration>,
    estimate: Option<Estimate>,
    span: MeasuredSpan,
    noise: Noise,
    slide: FallingLimit,
    last_standstill: Duration,
    /// Whether the last standstill was taken for an outage.
    excused: bool,
}

/// The traffic that the next measurement is taken over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct MeasuredSpan {
    since: Time,
    accepted: f64,
    /// Whether it began at a reopening.
    anchored: bool,
    /// How many short cycles it takes in.
    joined: u32,
}

impl Learned {
    fn gap(&self) -> Option<Duration> {
        self.ramp.max(self.estimate.as_ref().map(Estimate::gap))
    }

    /// Whether its figures are ones that could have been learned, as a stored state's may not be.
    pub fn is_sound(&self) -> bool {
        self.ramp.is_none_or(|gap| gap.as_secs_f64() <= 1.0 / RATES.0)
            && (0.0..=MAX_REQUESTS).contains(&self.span.accepted)
            && self.estimate.as_ref().is_none_or(Estimate::is_sound)
    }

    pub fn rate(&self) -> Option<f64> {
        self.estimate.as_ref().map(Estimate::rate)
    }

    pub fn window(&self) -> Duration {
        self.estimate.as_ref().map_or(Duration::ZERO, Estimate::window)
    }

    pub fn is_confirmed(&self) -> bool {
        self.estimate.as_ref().is_some_and(Estimate::is_confirmed)
    }

    /// A rate that a user has set needs no ramp.
    pub fn next_start(&self, has_set_rate: bool) -> (Time, WaitCause) {
        match self.gap() {
            Some(gap) => (self.last_start + gap, WaitCause::Pace),
            None if has_set_rate => (Time::EPOCH, WaitCause::Pace),
            None => (self.last_start + SCOUT, WaitCause::Response),
        }
    }

    /// Counts a start, and says whether this pace is what it waited for.
    pub fn start(&mut self, now: Time, has_set_rate: bool, follows_lull: bool) -> bool {
        let (due, _) = self.next_start(has_set_rate);
        let late = now.since(due);
        if self.span.since == Time::EPOCH
            || (follows_lull && late > SCOUT.max(self.gap().unwrap_or_default()))
        {
            // The limiter had room that we did not use, so a measurement across this would be too low.
            self.span = MeasuredSpan { since: now, ..MeasuredSpan::default() };
            if late > COLD && !has_set_rate {
                self.ramp = self.ramp.map(|_| GENTLE);
            }
        }
        self.last_start = due.clamp(now - CATCH_UP, now);
        late <= CATCH_UP + self.gap().unwrap_or_default() / 2
    }

    pub fn answered(&mut self, has_set_rate: bool) {
        if !has_set_rate {
            self.ramp.get_or_insert(GENTLE);
        }
    }

    /// Counts a request that the limiter let through, whatever then became of it.
    pub fn passed(&mut self, grant: Grant) {
        self.noise.passed();
        self.span.accepted += 1.0;
        if grant.paced {
            let is_ramping = self.ramp == self.gap();
            self.ramp = self.ramp.map(|gap| gap.mul_f64(RAMP));
            self.estimate.iter_mut().filter(|_| !is_ramping).for_each(Estimate::advance);
            if self.estimate.as_ref().is_some_and(Estimate::is_outgrown) {
                (self.ramp, self.estimate) = (self.gap(), None);
            }
        }
    }

    pub fn is_risky(&self) -> bool {
        self.estimate.as_ref().is_some_and(Estimate::is_risky)
    }

    /// Counts a rejection that states no wait, and says whether to take it for the limit.
    pub fn is_limit(&mut self, is_503: bool, repeat: bool) -> bool {
        let is_ramping = self.estimate.is_none() && self.ramp.is_some_and(|gap| gap > GENTLE / 8);
        self.noise.is_limit(is_503, repeat, is_ramping)
    }

    pub fn first_pause(&self) -> Duration {
        // A limit that so few requests reach is a slow one.
        let unknown = FIRST_PAUSE * if self.span.accepted < FEWEST_TO_MEASURE { 3 } else { 1 };
        let pause = self.estimate.as_ref().map_or(unknown, Estimate::first_pause).max(SHORTEST_PAUSE);
        // A rejection right after a reopening shows that the last standstill was none too long.
        if self.span.accepted >= LONE {
            pause.min(BRIEF * 2)
        } else {
            pause.max(self.last_standstill.min(BRIEF))
        }
    }

    pub fn reopened(&mut self, episode: &RejectionStreak, probe: Grant) {
        let (recovered_at, length) = episode.estimate_recovery(self.span.since, probe.at);
        let cycle = Cycle {
            accepted: self.span.accepted,
            length,
            is_stated: episode.stated,
            is_noisy: self.noise.is_noisy(),
            is_joined: self.span.joined > 0,
            surely_closed: episode.rejecting_until.min(probe.at).since(episode.first_refused),
            closed: probe.at.since(episode.first_refused),
        };
        let ended = std::mem::replace(
            &mut self.span,
            MeasuredSpan { since: recovered_at, anchored: true, ..MeasuredSpan::default() },
        );
        // An unconfirmed estimate is a likelier culprit than an outage.
        let expected = self
            .estimate
            .as_ref()
            .map(|estimate| if estimate.is_confirmed() { estimate.window() } else { Duration::MAX });
        let looks_like_outage = episode.trigger == Trigger::LimitOrOutage
            && cycle.surely_closed > OUTAGE.max(expected.unwrap_or_default());
        self.excused = looks_like_outage && !self.excused;
        self.last_standstill =
            if episode.failed_probes > 0 || cycle.accepted == 1.0 { cycle.closed } else { Duration::ZERO };
        self.noise.reopened();

        match (episode.trigger, &mut self.estimate) {
            (Trigger::Declared, _) => {}
            (trigger, estimate) if trigger == Trigger::Outage || self.excused || cycle.accepted == 0.0 => {
                estimate.iter_mut().for_each(Estimate::restart);
                self.ramp = Some(GENTLE);
            }
            (_, None)
                if cycle.accepted < FEWEST_TO_MEASURE && !ended.anchored && episode.failed_probes == 0 =>
            {
                self.ramp = Some(GENTLE);
            }
            (_, Some(estimate)) if !estimate.can_measure(cycle.accepted) && ended.joined < MAX_JOINED => {
                estimate.falter(&cycle);
                if ended.anchored {
                    self.span = MeasuredSpan { joined: ended.joined + 1, ..ended };
                }
            }
            (trigger, estimate) => {
                if let Some(estimate) = estimate {
                    let before = estimate.rate();
                    estimate.revise(&cycle);
                    if let Some(rate) = self.slide.check(before, estimate.rate()) {
                        estimate.restore(rate);
                    }
                }
                let estimate = estimate.get_or_insert_with(|| Estimate::first(&cycle));
                let cycles = ended.joined.saturating_add(1);
                let are_lone = ended.anchored
                    && !episode.stated
                    && episode.failed_probes == 0
                    && cycle.accepted >= LONE * f64::from(cycles);
                let by_503 = trigger == Trigger::LimitOrOutage;
                if let Some(rate) = self.noise.measured(
                    if ended.anchored { cycle.rate() } else { 0.0 },
                    if are_lone { cycles } else { 0 },
                    by_503,
                ) {
                    estimate.restore(rate);
                }
                self.ramp = Some(Duration::ZERO);
            }
        }
    }
}
