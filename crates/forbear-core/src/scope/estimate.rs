//! A limit that nobody states, as measured from rejections, and how to stay just under it.
//!
//! A limiter is full at each rejection. So what it accepted between two reopenings, over the time
//! between them, is its rate, whether it is a bucket, a fixed window or a sliding log. The pace then
//! follows a cubic, as in TCP: it starts a little under the estimate, lingers at it, and climbs ever
//! faster to find a limit that has risen.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How far under the estimate a cycle starts, and how far over it the cubic ends.
const MARGIN: f64 = 0.04;
const MAX_CAUTION: f64 = 0.2;
const LEAST_TRUST: f64 = 0.1;
/// A first rejection after fewer requests than this is more likely a blip than a measurement.
pub(super) const FEWEST_TO_MEASURE: f64 = 8.0;
/// Estimates this close confirm each other.
const AGREEMENT: f64 = 0.12;
/// Requests to the plateau once the estimate is confirmed. A cycle is about twice this, and costs a
/// rejection or two.
const CONFIRMED_PLATEAU: f64 = 44.0;
/// It is also this many times what the last standstill cost.
const PLATEAU_OVER_STANDSTILL: f64 = 20.0;
/// What is kept of a pace that drew a penalty.
const AFTER_PENALTY: f64 = 0.7;
/// The slowest and the fastest rate that are kept, in requests a second.
pub(super) const RATES: (f64, f64) = (1e-6, 1e6);
/// More than any count of requests comes to.
pub(super) const MAX_REQUESTS: f64 = 1e18;

/// What happened between two reopenings.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cycle {
    pub accepted: f64,
    /// From the moment when the limiter last made room to the one when it did again, at a guess.
    pub length: Duration,
    /// How long it is known to have stayed closed, and how long we stood still.
    pub surely_closed: Duration,
    pub closed: Duration,
    /// Whether the server stated the wait.
    pub is_stated: bool,
    /// Whether rejections were let pass, so that no pace is known to have held.
    pub is_noisy: bool,
    /// Whether it is made of several that were too short to measure.
    pub is_joined: bool,
}

impl Cycle {
    pub fn rate(&self) -> f64 {
        (self.accepted / self.length.as_secs_f64().max(1e-4)).clamp(RATES.0, RATES.1)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Estimate {
    /// Requests a second.
    rate: f64,
    /// The last cycle's average, which the rate may be above on trust.
    measured: f64,
    /// About how many requests the limiter counts together. Going too fast shows only after so many.
    window: f64,
    /// Requests from the start of a cycle to its plateau.
    plateau: f64,
    /// Requests accepted in this cycle while the pace was what held them back.
    progress: f64,
    confirmed: bool,
    /// How far under the estimate a cycle starts. It widens while cycles end early.
    caution: f64,
    /// How far to believe the last pace that held, as opposed to a cycle's average. A window takes
    /// no more than its rate, so the former is right; a bucket puts up with too much for a while.
    trust: f64,
    /// Whether a rejection closes the scope for much longer than its window.
    penalizes: bool,
}

/// Even a rough estimate is kept to for a few seconds, or a small limit would be hit every few requests.
fn shortest_plateau(rate: f64) -> f64 {
    (rate * 3.0).clamp(1.0, 4.5)
}

impl Estimate {
    pub fn first(cycle: &Cycle) -> Estimate {
        let rate = cycle.rate();
        // After a long run with no limit, the count says nothing of the window, but the standstill does.
        let window = cycle.accepted.min(rate * (cycle.closed.as_secs_f64() * 10.0).max(1.0)).max(1.0);
        // A stated wait measures well, and makes the next rejection dear.
        let plateau = if cycle.is_stated {
            window.max(4.0 * rate)
        } else {
            (window * 0.75).max(shortest_plateau(rate))
        };
        // A bucket reopens at once, and a window does not.
        let trust =
            if cycle.is_stated || rate * cycle.surely_closed.as_secs_f64() > 4.0 { 1.0 } else { 0.25 };
        Estimate {
            rate,
            // A handful of requests may be a burst, which says nothing of the rate.
            measured: if cycle.accepted < FEWEST_TO_MEASURE { RATES.0 } else { rate },
            window,
            plateau,
            progress: 0.0,
            confirmed: false,
            caution: MARGIN,
            trust,
            penalizes: false,
        }
    }

    /// The bounds are those of the arithmetic, not of the tuning, which another release may change.
    pub fn is_sound(&self) -> bool {
        let are_within = |figures: &[f64], (least, most)| figures.iter().all(|n| (least..=most).contains(n));
        // Rounding can take a rate a little past its bounds.
        are_within(&[self.rate, self.measured], (RATES.0 / 2.0, RATES.1 * 2.0))
            && are_within(&[self.window, self.plateau], (1.0, MAX_REQUESTS))
            && are_within(&[self.progress], (0.0, MAX_REQUESTS))
            && are_within(&[self.caution, self.trust], (0.0, 1.0))
    }

    pub fn rate(&self) -> f64 {
        self.rate
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmed
    }

    /// Whether the pace is over the estimate.
    fn is_pushing(&self) -> bool {
        self.progress > self.plateau
    }

    /// Whether that is so, or the limiter is still nearly full from the last cycle.
    pub fn is_risky(&self) -> bool {
        self.is_pushing() || self.progress < self.window.min(8.0)
    }

    /// Whether `accepted` requests are enough to measure by. Fewer show the shape of the last
    /// window's traffic more than the limit.
    pub fn can_measure(&self, accepted: f64) -> bool {
        accepted >= self.window * 0.6
    }

    pub fn window(&self) -> Duration {
        Duration::from_secs_f64((self.window / self.rate).min(1e7))
    }

    /// A pace just over the limit fills a window just before its end, or a bucket just before a
    /// refill. After early rejections, a longer pause lets the limiter get clear.
    pub fn first_pause(&self) -> Duration {
        let wariness = self.caution / MARGIN;
        let refill = self.gap().mul_f64((wariness - 1.0).min(self.window - 1.0).max(0.0) * 1.5);
        self.window()
            .mul_f64(wariness.powf(1.5) / 20.0)
            .max(refill)
            .max(self.gap().min(Duration::from_secs(1)))
    }

    pub fn gap(&self) -> Duration {
        Duration::from_secs_f64(1.0 / self.pace_at(self.progress))
    }

    fn pace_at(&self, progress: f64) -> f64 {
        let from_plateau = (progress / self.plateau).clamp(0.0, 2.0) - 1.0;
        let cubic = 1.0 + from_plateau.powi(3) * if from_plateau < 0.0 { self.caution } else { MARGIN };
        // A few requests are too few to tell a higher limit from luck, unless they are all that we get.
        let step = self.window.max((self.rate * 4.0).min(12.0));
        let beyond = (progress - 2.0 * self.plateau).max(0.0) / step;
        let doublings = (0.08 * beyond + 0.12 * beyond * beyond).min(0.7 * beyond).min(40.0);
        (self.rate * cubic * doublings.exp2()).clamp(RATES.0, RATES.1)
    }

    pub fn advance(&mut self) {
        self.progress += 1.0;
    }

    /// Whether the pace has left the estimate so far behind that the limit must be gone.
    pub fn is_outgrown(&self) -> bool {
        self.pace_at(self.progress) >= (self.rate * 1000.0).min(RATES.1)
    }

    /// Begins a cycle with nothing new measured.
    pub fn restart(&mut self) {
        self.progress = 0.0;
    }

    pub fn restore(&mut self, rate: f64) {
        (self.rate, self.caution) = (rate.clamp(RATES.0, RATES.1), MARGIN);
        self.measured = self.rate;
    }

    /// Begins a cycle after one that was too short to measure.
    pub fn falter(&mut self, cycle: &Cycle) {
        // What was taken on trust goes, as far as this cycle does not bear it out.
        let kept = (cycle.rate().max(self.measured) / self.rate).min(1.0);
        if kept < 1.0 {
            (self.rate, self.window) = (self.rate * kept, (self.window * kept).max(1.0));
            self.plateau = (self.plateau * kept).max(shortest_plateau(self.rate));
            self.trust = (self.trust / 3.0).max(LEAST_TRUST);
        }
        (self.progress, self.caution) = (0.0, (self.caution * 2.0).min(MAX_CAUTION));
    }

    pub fn revise(&mut self, cycle: &Cycle) {
        let measured = cycle.rate();
        let held = self.pace_at(self.progress - self.window / 2.0) * 0.985;
        let outlasted = self.progress > 1.15 * self.window + 1.0 && !cycle.is_noisy;
        self.penalizes |= outlasted && cycle.surely_closed.as_secs_f64() > 3.0 * self.window.max(4.0) / held;
        let rate = match () {
            () if self.penalizes => measured.max(held * AFTER_PENALTY),
            () if outlasted => {
                measured
                    + (held - measured).max(0.0)
                        * if held > self.rate * 1.3 { (self.trust * 2.5).min(1.0) } else { self.trust }
            }
            // Scraps of room in a window that is full come faster than its rate.
            () if cycle.is_joined => measured.min(self.rate),
            () => measured,
        };

        // A small count is a rough measurement, and must not pass for a change.
        self.confirmed = (rate / self.rate - 1.0).abs() < AGREEMENT.max(1.0 / cycle.accepted.sqrt()).min(0.3);
        let is_early = self.confirmed && !self.is_pushing();
        self.caution = (self.caution
            * if is_early && self.progress < CONFIRMED_PLATEAU { 2.0 } else { 0.75 })
        .clamp(MARGIN, MAX_CAUTION);
        self.trust = if self.is_pushing() {
            (self.trust * 1.25).min(1.0)
        } else {
            (self.trust / 3.0).max(LEAST_TRUST)
        };
        // A limit that moves keeps the length of its window.
        let moved = if self.confirmed { self.window } else { self.window * rate / self.rate };
        let least = if cycle.is_joined { moved.min(self.window) } else { self.window * 0.7 };
        self.window = moved.min(cycle.accepted.max(least)).max(1.0);
        if !self.penalizes {
            self.window = self.window.max(measured * cycle.surely_closed.as_secs_f64());
        }
        // Most of a pause of our own is made up for, from what the limiter has saved meanwhile.
        let standstill =
            rate * if cycle.is_stated { cycle.closed } else { cycle.surely_closed }.as_secs_f64();
        let longest = CONFIRMED_PLATEAU.max(2.0 * self.window).max(standstill * PLATEAU_OVER_STANDSTILL);
        self.plateau = if self.confirmed {
            (self.plateau * 5.0).min(longest)
        } else {
            self.window.max(2.0 * standstill).max(self.plateau * 0.4).max(shortest_plateau(rate))
        };
        (self.rate, self.measured, self.progress) = (rate, measured, 0.0);
    }
}
