//! The pace of a scope that states no limit.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::breaker::Episode;
use super::meter::CATCH_UP;
use crate::Time;
use crate::round::{Cause, Ticket};

/// How long an unknown scope's first request goes alone, unless it is answered sooner.
const SCOUT: Duration = Duration::from_secs(1);
/// The gap between starts at the foot of the ramp.
const GENTLE: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Learned {
    last_start: Time,
    gap: Option<Duration>,
}

impl Learned {
    pub fn next_start(&self, told: bool) -> (Time, Cause) {
        match self.gap {
            Some(gap) => (self.last_start + gap, Cause::Pace),
            None if told => (Time::EPOCH, Cause::Pace),
            None => (self.last_start + SCOUT, Cause::Response),
        }
    }

    pub fn start(&mut self, now: Time, told: bool) -> bool {
        let (due, _) = self.next_start(told);
        self.last_start = due.max(now - CATCH_UP);
        now.since(due) <= CATCH_UP + self.gap.unwrap_or_default() / 2
    }

    pub fn answered(&mut self, told: bool) {
        if !told {
            self.gap.get_or_insert(GENTLE);
        }
    }

    pub fn served(&mut self, ticket: Ticket) {
        if let Some(gap) = self.gap.as_mut().filter(|_| ticket.paced) {
            *gap = gap.mul_f64(0.85);
        }
    }

    pub fn first_pause(&self) -> Duration {
        Duration::from_millis(250)
    }

    pub fn reopened(&mut self, _episode: &Episode, _probe: Ticket) {
        self.gap = Some(GENTLE * 4);
    }
}
