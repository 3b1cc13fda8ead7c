//! How many requests a scope takes at once, as learned from rejections and from latency.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How many accepted requests a rejection is compared with.
const REMEMBERED: usize = 48;
/// Successes with every slot in use before one more slot is tried. Each failed try doubles it.
const FIRST_TRY: u32 = 8;
const RAREST_TRY: u32 = 128;
/// A cut that is followed by fewer successes than this before the next rejection was a wrong guess.
const PROOF_OF_CUT: u32 = 4;
/// With this many in flight or fewer, latency is the server's own.
const CALM: u32 = 2;
/// Latency is our doing once it is this many times the calm one, and this much longer.
const CLIMB: (f64, f64) = (2.5, 0.1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Crowding {
    slots: Option<u32>,
    /// What the server says that it takes.
    stated: Option<u32>,
    /// How many were in flight as each of the last accepted requests began.
    passed: VecDeque<u32>,
    guess: Option<Guess>,
    /// Whether the last rejection looked like crowding.
    fitted_last: bool,
    /// Successes with every slot in use, and how many earn another slot.
    streak: u32,
    next_try: u32,
    /// Whether slots have been added since the last cut.
    is_trying: bool,
    calm: Latency,
    loaded: Latency,
}

/// A rejection that was put down to crowding, until successes bear that out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Guess {
    successes: u32,
    slots_before: Option<u32>,
}

/// A moving geometric mean, which one slow page hardly moves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Latency {
    log_seconds: f64,
    samples: u32,
}

impl Latency {
    fn add(&mut self, took: Duration) {
        self.samples = self.samples.saturating_add(1);
        self.log_seconds +=
            (took.as_secs_f64().max(1e-4).ln() - self.log_seconds) / f64::from(self.samples.min(8));
    }

    fn seconds(&self) -> f64 {
        self.log_seconds.exp()
    }
}

impl Crowding {
    pub fn slots(&self) -> Option<u32> {
        self.slots.into_iter().chain(self.stated).min()
    }

    pub fn declare(&mut self, most: u32) {
        self.stated = Some(most.max(1));
    }

    pub fn served(&mut self, crowd: u32, took: Duration) {
        if self.passed.len() >= REMEMBERED {
            self.passed.pop_front();
        }
        self.passed.push_back(crowd);
        self.guess = self
            .guess
            .map(|guess| Guess { successes: guess.successes.saturating_add(1), ..guess })
            .filter(|guess| guess.successes < PROOF_OF_CUT);

        if crowd <= CALM { &mut self.calm } else { &mut self.loaded }.add(took);
        let (calm, loaded) = (self.calm.seconds(), self.loaded.seconds());
        if crowd > CALM
            && self.calm.samples > 0
            && self.loaded.samples >= 8
            && loaded > calm * CLIMB.0 + CLIMB.1
        {
            // With few slots the calm latency is measured anew, which clears a server that is just slower.
            self.loaded = Latency::default();
            self.cut((crowd.saturating_mul(2) / 3).max(CALM));
        } else if self.slots.is_some_and(|slots| crowd >= slots) {
            self.streak = self.streak.saturating_add(1);
            if self.streak >= self.next_try {
                self.try_more();
            }
        }
    }

    fn try_more(&mut self) {
        let Some(slots) = self.slots else { return };
        // Two steps with no cut between them mean that the limit has risen.
        if std::mem::replace(&mut self.is_trying, true) {
            self.next_try = FIRST_TRY;
        }
        (self.slots, self.streak) = (Some(slots.saturating_add(1 + slots / 8)), 0);
    }

    /// Takes a rejection that does not say what it counts, and says whether crowding explains it.
    ///
    /// It does if hardly any request has got through among so many others. Where a wrong guess would
    /// cost a stated wait, it must fit twice in a row.
    pub fn explains(&mut self, crowd: u32, rate_is_known: bool, is_costly: bool) -> bool {
        if let Some(guess) = self.guess.take() {
            self.slots = guess.slots_before;
            return false;
        }
        let as_crowded = self.passed.iter().filter(|passed| **passed >= crowd).count();
        let is_rare = as_crowded <= if rate_is_known { 0 } else { self.passed.len() / 8 };
        let fits = crowd > 1 && !self.passed.is_empty() && is_rare;
        let explains = fits && (self.fitted_last || !is_costly);
        self.fitted_last = fits;
        if explains {
            self.guess = Some(Guess { successes: 0, slots_before: self.slots });
            self.cut(crowd - 1);
        }
        explains
    }

    pub fn cut(&mut self, slots: u32) {
        self.slots = Some(slots.min(self.slots.unwrap_or(u32::MAX)).max(1));
        (self.streak, self.next_try) = (0, self.next_try.saturating_mul(2).clamp(FIRST_TRY, RAREST_TRY));
        self.is_trying = false;
    }
}
