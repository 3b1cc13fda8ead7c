//! How old a queue is, and whether it keeps up with its input.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Time;

/// At each check, a queue's length and age are compared with those of the check before.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// A queue is behind once this many checks in a row find it longer and older. One burst is not enough.
const MIN_WORSE_CHECKS: u32 = 4;
/// Checks are skipped while a hold has this long left, because the queue cannot shrink then.
const LONG_HOLD: Duration = Duration::from_secs(10);
/// Trades the memory of a scope against the precision of its queue's age.
const MAX_ARRIVALS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueSize {
    /// All items that have ever joined the queue.
    pub items: u64,
    /// Those that are still in it.
    pub queued: u64,
}

#[derive(Debug, Default)]
pub(super) struct QueueHistory {
    /// When `QueueSize::items` reached each value. Items leave roughly in order, so this gives the queue's age.
    arrivals: VecDeque<(Time, u64)>,
    /// The time of the last check, and the queue's length and age then.
    last_check: Option<(Time, u64, Duration)>,
    first_arrival: Option<Time>,
    /// Whether a stream has added items since the last check.
    was_fed: bool,
    worse_checks: u32,
}

impl QueueHistory {
    pub fn since(first_arrival: Time) -> QueueHistory {
        QueueHistory { first_arrival: Some(first_arrival), ..QueueHistory::default() }
    }

    pub fn sample(&mut self, now: Time, queue: QueueSize, is_fed: bool, held_until: Option<Time>) {
        if queue.queued == 0 {
            *self = QueueHistory::default();
            return;
        }
        self.record_arrivals(now, queue);
        self.was_fed |= is_fed;
        let age = self.oldest().map_or(Duration::ZERO, |oldest| now.since(oldest));
        let (checked_at, last_length, last_age) = *self.last_check.get_or_insert((now, queue.queued, age));
        if now >= checked_at + CHECK_INTERVAL && held_until.is_none_or(|until| until.since(now) < LONG_HOLD) {
            let has_grown = std::mem::take(&mut self.was_fed) && queue.queued > last_length;
            // The age is approximate, so a queue that is behind stays so for as long as it grows.
            let is_worse = has_grown && (age > last_age || self.is_behind());
            self.worse_checks = if is_worse { self.worse_checks.saturating_add(1) } else { 0 };
            self.last_check = Some((now, queue.queued, age));
        }
    }

    fn record_arrivals(&mut self, now: Time, QueueSize { items, queued }: QueueSize) {
        let gone = items.saturating_sub(queued);
        self.arrivals.retain(|(_, reached)| *reached > gone);
        if self.arrivals.back().is_none_or(|(_, reached)| *reached < items) {
            self.arrivals.push_back((self.first_arrival.take().unwrap_or(now), items));
        }
        if self.arrivals.len() > MAX_ARRIVALS {
            // Merge the two neighbouring arrivals that together cover the least time.
            let span = |at: &usize| self.arrivals[at + 2].0.since(self.arrivals[*at].0);
            let closest = (0..MAX_ARRIVALS - 1).min_by_key(span).unwrap_or_default();
            if let Some((_, reached)) = self.arrivals.remove(closest + 1) {
                self.arrivals[closest].1 = reached;
            }
        }
    }

    /// When the oldest item that is still queued arrived.
    pub fn oldest(&self) -> Option<Time> {
        self.arrivals.front().map(|(at, _)| *at)
    }

    pub fn is_behind(&self) -> bool {
        self.worse_checks >= MIN_WORSE_CHECKS
    }
}
