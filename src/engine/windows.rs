//! How much of each lane's queue is in memory.
//!
//! A lane's window is about as many requests as it starts in a second. So a slow host holds only a few,
//! however long its list is, and leaves room for the others.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use forbear_core::Time;

use crate::model::{LaneName, STORED_LANE};

/// A window doubles if it needs filling again within this time, and halves otherwise.
const REFILL_INTERVAL: Duration = Duration::from_secs(1);
/// The smallest window is twice the default concurrency, so that a host's slots stay full between claims.
const MIN_WINDOW: u32 = 16;
/// A worker takes less, since another worker could use what it leaves.
const MIN_WORKER_WINDOW: u32 = 2;
const MAX_WINDOW: u32 = 1024;
/// The most requests of one lane in memory. Redirects to a slow host can pile up this far.
const MAX_PER_LANE: u32 = 4096;
/// With this many requests in memory, each lane gets only enough to keep moving, so that more lanes fit.
const MANY_LOADED: u32 = 16_000;
const WINDOW_WHEN_MANY: u32 = 2;
/// Bounds the memory that waiting requests take.
const MAX_LOADED: u32 = 50_000;
/// These keep one claim from holding the store for long.
const MAX_PER_CLAIM: u32 = 4096;
const MAX_PER_WORKER_CLAIM: u32 = 64;

#[derive(Debug, Default)]
pub struct Windows {
    lanes: HashMap<LaneName, Window>,
    /// The lanes that are due for a claim.
    to_fill: VecDeque<LaneName>,
    loaded: u32,
    unstarted: u32,
    is_worker: bool,
}

#[derive(Debug, Default)]
struct Window {
    /// The requests in memory, and those of them that have not begun.
    loaded: u32,
    unstarted: u32,
    size: u32,
    filled_at: Time,
    store_may_have_more: bool,
    is_in_to_fill: bool,
    is_closed: bool,
}

impl Windows {
    pub fn new(is_worker: bool) -> Windows {
        Windows { is_worker, ..Windows::default() }
    }

    pub fn unstarted(&self) -> u32 {
        self.unstarted
    }

    pub fn on_work_added(&mut self, lanes: &[LaneName]) {
        for lane in lanes {
            self.update(lane, |window| window.store_may_have_more = true);
        }
    }

    /// How many requests to claim from which lanes. A run that may not send still validates stored bodies.
    pub fn wants(&mut self, now: Time, may_send: bool) -> Vec<(LaneName, u32)> {
        let (mut wants, mut total) = (Vec::new(), 0);
        let (min_size, max_total) = if self.is_worker {
            (MIN_WORKER_WINDOW, MAX_PER_WORKER_CLAIM)
        } else {
            (MIN_WINDOW, MAX_PER_CLAIM)
        };
        while total < max_total
            && self.loaded < MAX_LOADED
            && let Some(lane) = self.to_fill.pop_front()
        {
            let Some(window) = self.lanes.get_mut(&lane) else { continue };
            window.is_in_to_fill = false;
            if window.is_closed || !(may_send || *lane == *STORED_LANE) {
                continue;
            }
            let size =
                if now.since(window.filled_at) < REFILL_INTERVAL { window.size * 2 } else { window.size / 2 };
            window.size =
                if self.loaded > MANY_LOADED { WINDOW_WHEN_MANY } else { size.clamp(min_size, MAX_WINDOW) };
            window.filled_at = now;
            window.store_may_have_more = false;
            let want = window.size.saturating_sub(window.unstarted).max(1);
            total += want;
            wants.push((lane, want));
        }
        wants
    }

    pub fn on_claimed(&mut self, lane: &LaneName, wanted: u32, got: u32) {
        self.loaded += got;
        self.update(lane, |window| {
            window.loaded += got;
            window.unstarted += got;
            window.store_may_have_more |= got == wanted;
        });
    }

    pub fn on_begun(&mut self, lane: &LaneName) {
        self.update(lane, |window| window.unstarted -= 1);
    }

    /// A request has left memory.
    pub fn release(&mut self, lane: &LaneName, has_begun: bool) {
        self.loaded -= 1;
        self.update(lane, |window| {
            window.loaded -= 1;
            window.unstarted -= u32::from(!has_begun);
        });
    }

    /// Leaves the rest of a lane in the store, and says whether the lane was open.
    pub fn close(&mut self, lane: &LaneName) -> bool {
        !std::mem::replace(&mut self.lanes.entry(lane.clone()).or_default().is_closed, true)
    }

    pub fn has_work(&self, lane: &LaneName) -> bool {
        self.lanes.get(lane).is_some_and(|window| window.loaded > 0 || window.store_may_have_more)
    }

    /// Whether nothing is in memory and nothing is left to claim.
    pub fn is_drained(&self) -> bool {
        self.loaded == 0 && self.to_fill.is_empty()
    }

    fn update(&mut self, lane: &LaneName, change: impl FnOnce(&mut Window)) {
        let window = self.lanes.entry(lane.clone()).or_default();
        let unstarted_elsewhere = self.unstarted - window.unstarted;
        change(window);
        self.unstarted = unstarted_elsewhere + window.unstarted;
        let has_room = window.unstarted <= window.size / 2 && window.loaded < MAX_PER_LANE;
        if window.store_may_have_more && has_room && !window.is_in_to_fill && !window.is_closed {
            window.is_in_to_fill = true;
            self.to_fill.push_back(lane.clone());
        }
    }
}
