//! How old a queue is, and whether it keeps up with its input.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Time;

/// A queue is compared with itself this long ago.
const CHECK: Duration = Duration::from_secs(30);
/// It is behind once this many checks in a row have found it both longer and older.
const STRIKES: u32 = 4;
/// No check is made while a hold has this long to go: the queue has had no chance.
const LONG_HOLD: Duration = Duration::from_secs(10);
const MAX_ARRIVALS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Queue {
    /// All that have ever joined it.
    pub items: u64,
    pub queued: u64,
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// When the count of items reached each figure. Items leave in about the order in which they came.
    arrivals: VecDeque<(Time, u64)>,
    /// The time of the last check, and the queue's length and age then.
    checked: Option<(Time, u64, Duration)>,
    first_arrival: Option<Time>,
    was_fed: bool,
    strikes: u32,
}

impl Backlog {
    pub fn since(first_arrival: Time) -> Backlog {
        Backlog { first_arrival: Some(first_arrival), ..Backlog::default() }
    }

    pub fn sample(&mut self, now: Time, queue: Queue, is_fed: bool, held_until: Option<Time>) {
        if queue.queued == 0 {
            *self = Backlog::default();
            return;
        }
        self.follow_arrivals(now, queue);
        self.was_fed |= is_fed;
        let age = self.oldest().map_or(Duration::ZERO, |oldest| now.since(oldest));
        let (at, queued, aged) = *self.checked.get_or_insert((now, queue.queued, age));
        if now >= at + CHECK && held_until.is_none_or(|until| until.since(now) < LONG_HOLD) {
            let has_grown = std::mem::take(&mut self.was_fed) && queue.queued > queued;
            // The age is only as exact as the arrivals that are kept, so it cannot end a stall by itself.
            let is_worse = has_grown && (age > aged || self.is_behind());
            self.strikes = if is_worse { self.strikes.saturating_add(1) } else { 0 };
            self.checked = Some((now, queue.queued, age));
        }
    }

    fn follow_arrivals(&mut self, now: Time, Queue { items, queued }: Queue) {
        let gone = items.saturating_sub(queued);
        self.arrivals.retain(|(_, reached)| *reached > gone);
        if self.arrivals.back().is_none_or(|(_, reached)| *reached < items) {
            self.arrivals.push_back((self.first_arrival.take().unwrap_or(now), items));
        }
        if self.arrivals.len() > MAX_ARRIVALS {
            let span = |at: &usize| self.arrivals[at + 2].0.since(self.arrivals[*at].0);
            let closest = (0..MAX_ARRIVALS - 1).min_by_key(span).unwrap_or_default();
            if let Some((_, reached)) = self.arrivals.remove(closest + 1) {
                self.arrivals[closest].1 = reached;
            }
        }
    }

    /// When the oldest item that is still queued came.
    pub fn oldest(&self) -> Option<Time> {
        self.arrivals.front().map(|(at, _)| *at)
    }

    pub fn is_behind(&self) -> bool {
        self.strikes >= STRIKES
    }
}
