//! Tells a limit from failures that have nothing to do with our pace.
//!
//! A bare 503 is how nginx enforces a limit, and also what a flaky server sends now and then. Some
//! URLs answer 429 whatever the pace. A limit's rejections come thick, or go away when we slow down.

use serde::{Deserialize, Serialize};

/// When this many lone rejections have cut the rate to this share, and still they come, slowing is no use.
const PROOF: (u32, f64) = (4, 0.82);
/// What noise leaves of the rate at each step. Less is a new limit, and more is an old one.
const STEP: (f64, f64) = (0.7, 0.97);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Noise {
    /// One bit for each of the last results, set for a rejection. The newest is the lowest.
    results: u64,
    /// Whether the scope has been seen to enforce a limit with 503s.
    limits_by_503: bool,
    /// The best rate since rejections last came thick, and the lone ones since that rate.
    best_rate: f64,
    lone: u32,
    last_rate: f64,
    /// Whether slowing down has been seen not to thin the rejections.
    is_noisy: bool,
}

impl Noise {
    pub fn passed(&mut self) {
        self.results <<= 1;
    }

    /// Counts a rejection that states no wait, and says whether to take it for the limit.
    ///
    /// `repeat` is true if its URL has failed before, and `ramping` if the pace is still rising fast.
    pub fn is_limit(&mut self, is_503: bool, repeat: bool, ramping: bool) -> bool {
        let is_believed = !self.is_noisy && (!is_503 || self.limits_by_503);
        if repeat && !ramping && self.results & 1 == 0 {
            return false;
        }
        self.results = self.results << 1 | 1;
        let lately = (self.results & 0xff).count_ones();
        is_believed || lately >= if ramping { 2 } else { 3 } || self.results.count_ones() >= 6
    }

    pub fn is_noisy(&self) -> bool {
        self.is_noisy
    }

    /// The rejections so far have been acted on.
    pub fn reopened(&mut self) {
        self.results = 0;
    }

    /// Notes a newly measured rate, and how many lone rejections led to it. Returns the rate to go back
    /// to, if noise has been dragging it down.
    pub fn measured(&mut self, rate: f64, lone: u32, by_503: bool) -> Option<f64> {
        self.limits_by_503 = by_503;
        let step = rate / std::mem::replace(&mut self.last_rate, rate).max(f64::MIN_POSITIVE);
        let has_fallen = rate < self.best_rate * PROOF.1;
        if self.is_noisy && !has_fallen {
            return None;
        }
        if self.is_noisy || lone == 0 || rate > self.best_rate || step < STEP.0 {
            (self.best_rate, self.lone, self.is_noisy) = (rate, 0, false);
            return None;
        }
        self.lone = self.lone.saturating_add(lone);
        self.is_noisy = has_fallen && step < STEP.1 && self.lone >= PROOF.0;
        self.is_noisy.then_some(self.best_rate)
    }
}
