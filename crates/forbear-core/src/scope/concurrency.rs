//! How many requests a scope takes at once, as learned from rejections and from latency.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How many accepted requests a rejection is compared with.
const MAX_HISTORY: usize = 48;
/// Successes with every slot in use before more slots are tried. Each cut doubles it, up to the maximum.
const MIN_SUCCESSES_TO_GROW: u32 = 8;
const MAX_SUCCESSES_TO_GROW: u32 = 128;
/// A cut that is followed by fewer successes than this before the next rejection was a wrong guess.
const SUCCESSES_TO_CONFIRM_CUT: u32 = 4;
/// With this many in flight or fewer, latency is the server's own.
const MAX_BASELINE_IN_FLIGHT: u32 = 2;
/// Our load is taken to slow the server once latency exceeds the baseline times the factor plus the margin.
const SLOWDOWN_FACTOR: f64 = 2.5;
const SLOWDOWN_MARGIN_SECONDS: f64 = 0.1;
/// A slowdown cuts the slots to this fraction of the requests in flight.
const SLOWDOWN_KEPT_NUMERATOR: u32 = 2;
const SLOWDOWN_KEPT_DENOMINATOR: u32 = 3;
/// How many samples a mean of latencies spans. The loaded mean needs this many before it counts.
const LATENCY_SAMPLES: u32 = 8;
/// Keeps the logarithm of a latency finite.
const MIN_LATENCY_SECONDS: f64 = 1e-4;
/// A step up adds one slot, and one more for every this many, so that a large limit is reached soon.
const SLOTS_PER_EXTRA_STEP: u32 = 8;
/// Until a rate is known, a load counts as rare if at most one accepted request in this many had it.
const RARE_ONE_IN: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ConcurrencyLimit {
    slots: Option<u32>,
    /// What the server says that it takes.
    stated: Option<u32>,
    /// How many were in flight as each of the last accepted requests began.
    passed: VecDeque<u32>,
    guess: Option<TentativeCut>,
    /// Whether the last rejection looked like a limit on concurrency.
    #[serde(rename = "fitted_last")]
    last_rejection_fit: bool,
    /// Successes with every slot in use.
    streak: u32,
    /// How long the streak must be before slots are added.
    #[serde(rename = "next_try")]
    successes_to_grow: u32,
    /// Whether slots have been added since the last cut.
    is_trying: bool,
    #[serde(rename = "calm")]
    baseline: LatencyMean,
    loaded: LatencyMean,
}

/// A cut in the slots that is undone if another rejection comes before enough successes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct TentativeCut {
    successes: u32,
    slots_before: Option<u32>,
}

/// A moving geometric mean, which one slow page hardly moves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct LatencyMean {
    log_seconds: f64,
    samples: u32,
}

impl LatencyMean {
    fn add(&mut self, took: Duration) {
        self.samples = self.samples.saturating_add(1);
        self.log_seconds += (took.as_secs_f64().max(MIN_LATENCY_SECONDS).ln() - self.log_seconds)
            / f64::from(self.samples.min(LATENCY_SAMPLES));
    }

    fn seconds(&self) -> f64 {
        self.log_seconds.exp()
    }
}

impl ConcurrencyLimit {
    pub fn slots(&self) -> Option<u32> {
        self.slots.into_iter().chain(self.stated).min()
    }

    pub fn declare(&mut self, max: u32) {
        self.stated = Some(max.max(1));
    }

    pub fn served(&mut self, in_flight: u32, took: Duration) {
        if self.passed.len() >= MAX_HISTORY {
            self.passed.pop_front();
        }
        self.passed.push_back(in_flight);
        self.guess = self
            .guess
            .map(|guess| TentativeCut { successes: guess.successes.saturating_add(1), ..guess })
            .filter(|guess| guess.successes < SUCCESSES_TO_CONFIRM_CUT);

        let latency = if in_flight <= MAX_BASELINE_IN_FLIGHT { &mut self.baseline } else { &mut self.loaded };
        latency.add(took);
        let (baseline, loaded) = (self.baseline.seconds(), self.loaded.seconds());
        if in_flight > MAX_BASELINE_IN_FLIGHT
            && self.baseline.samples > 0
            && self.loaded.samples >= LATENCY_SAMPLES
            && loaded > baseline * SLOWDOWN_FACTOR + SLOWDOWN_MARGIN_SECONDS
        {
            // If the server has only become slower, the cuts end once there are so few
            // slots that the baseline latency is measured anew.
            self.loaded = LatencyMean::default();
            let kept = in_flight.saturating_mul(SLOWDOWN_KEPT_NUMERATOR) / SLOWDOWN_KEPT_DENOMINATOR;
            self.cut(kept.max(MAX_BASELINE_IN_FLIGHT));
        } else if self.slots.is_some_and(|slots| in_flight >= slots) {
            self.streak = self.streak.saturating_add(1);
            if self.streak >= self.successes_to_grow {
                self.add_slots();
            }
        }
    }

    fn add_slots(&mut self) {
        let Some(slots) = self.slots else { return };
        // Two steps with no cut between them mean that the limit has risen.
        if std::mem::replace(&mut self.is_trying, true) {
            self.successes_to_grow = MIN_SUCCESSES_TO_GROW;
        }
        self.slots = Some(slots.saturating_add(1 + slots / SLOTS_PER_EXTRA_STEP));
        self.streak = 0;
    }

    /// Returns whether too many requests at once explain a rejection that gives no cause, and if so cuts.
    ///
    /// They do if hardly any request was accepted with as many in flight. Where a wrong guess would cost
    /// a stated wait, two rejections in a row must fit.
    pub fn cut_if_cause_of_rejection(
        &mut self,
        in_flight: u32,
        rate_is_known: bool,
        is_costly: bool,
    ) -> bool {
        if let Some(guess) = self.guess.take() {
            self.slots = guess.slots_before;
            return false;
        }
        let as_busy = self.passed.iter().filter(|passed| **passed >= in_flight).count();
        let is_rare = as_busy <= if rate_is_known { 0 } else { self.passed.len() / RARE_ONE_IN };
        let fits = in_flight > 1 && !self.passed.is_empty() && is_rare;
        let is_cause = fits && (self.last_rejection_fit || !is_costly);
        self.last_rejection_fit = fits;
        if is_cause {
            self.guess = Some(TentativeCut { successes: 0, slots_before: self.slots });
            self.cut(in_flight - 1);
        }
        is_cause
    }

    pub fn cut(&mut self, slots: u32) {
        self.slots = Some(slots.min(self.slots.unwrap_or(u32::MAX)).max(1));
        self.streak = 0;
        self.successes_to_grow =
            self.successes_to_grow.saturating_mul(2).clamp(MIN_SUCCESSES_TO_GROW, MAX_SUCCESSES_TO_GROW);
        self.is_trying = false;
    }
}
