//! How much of each lane's queue is in memory.
//!
//! A lane gets about as many requests as it starts in a second, so a slow host holds a handful
//! however long its list is, and leaves room for the others.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use forbear_core::Time;

use crate::model::{LaneName, STORED_LANE};

const SMALLEST: u32 = 16;
/// Where other workers could use what this one takes.
const SMALLEST_SHARED: u32 = 2;
const LARGEST: u32 = 1024;
/// Requests of one lane in memory, begun or not. Redirects to a slow host can pile up that far.
const MAX_FOR_A_LANE: u32 = 4096;
/// Past this many in all, each lane gets only enough to keep moving.
const CROWDED: u32 = 16_000;
const CROWDED_WINDOW: u32 = 2;
const MAX_IN_ALL: u32 = 50_000;
/// Keeps one claim from holding the store for long.
const MAX_IN_A_CLAIM: u32 = 4096;
const MAX_IN_A_SHARED_CLAIM: u32 = 64;

#[derive(Debug, Default)]
pub struct Windows {
    lanes: HashMap<LaneName, Window>,
    hungry: VecDeque<LaneName>,
    loaded: u32,
    fresh: u32,
    is_shared: bool,
}

#[derive(Debug, Default)]
struct Window {
    loaded: u32,
    /// Of those, the ones that have not begun.
    fresh: u32,
    size: u32,
    filled_at: Time,
    /// Whether the store may have more.
    more: bool,
    listed: bool,
    closed: bool,
}

impl Windows {
    pub fn new(is_shared: bool) -> Windows {
        Windows { is_shared, ..Windows::default() }
    }

    /// How many requests in memory have not begun.
    pub fn fresh(&self) -> u32 {
        self.fresh
    }

    pub fn gained(&mut self, lanes: Vec<LaneName>) {
        lanes.iter().for_each(|lane| self.update(lane, |window| window.more = true));
    }

    /// What to claim next. A run that may send no more still judges stored bodies.
    pub fn wants(&mut self, now: Time, may_send: bool) -> Vec<(LaneName, u32)> {
        let (mut wants, mut asked) = (Vec::new(), 0);
        let (smallest, most) = if self.is_shared {
            (SMALLEST_SHARED, MAX_IN_A_SHARED_CLAIM)
        } else {
            (SMALLEST, MAX_IN_A_CLAIM)
        };
        while asked < most
            && self.loaded < MAX_IN_ALL
            && let Some(lane) = self.hungry.pop_front()
        {
            let Some(window) = self.lanes.get_mut(&lane) else { continue };
            window.listed = false;
            if window.closed || !(may_send || *lane == *STORED_LANE) {
                continue;
            }
            let is_brisk = now.since(window.filled_at) < Duration::from_secs(1);
            let size = if is_brisk { window.size * 2 } else { window.size / 2 };
            window.size = if self.loaded > CROWDED { CROWDED_WINDOW } else { size.clamp(smallest, LARGEST) };
            (window.filled_at, window.more) = (now, false);
            let want = window.size.saturating_sub(window.fresh).max(1);
            asked += want;
            wants.push((lane, want));
        }
        wants
    }

    pub fn claimed(&mut self, lane: &LaneName, wanted: u32, got: u32) {
        self.loaded += got;
        self.update(lane, |window| {
            window.loaded += got;
            window.fresh += got;
            window.more |= got == wanted;
        });
    }

    pub fn began(&mut self, lane: &LaneName) {
        self.update(lane, |window| window.fresh -= 1);
    }

    /// A request has left memory.
    pub fn released(&mut self, lane: &LaneName, begun: bool) {
        self.loaded -= 1;
        self.update(lane, |window| {
            window.loaded -= 1;
            window.fresh -= u32::from(!begun);
        });
    }

    /// Leaves the rest of a lane in the store, and says whether it was open.
    pub fn close(&mut self, lane: &LaneName) -> bool {
        !std::mem::replace(&mut self.lanes.entry(lane.clone()).or_default().closed, true)
    }

    pub fn has_work(&self, lane: &LaneName) -> bool {
        self.lanes.get(lane).is_some_and(|window| window.loaded > 0 || window.more)
    }

    /// Whether nothing is in memory and nothing is left to claim.
    pub fn is_drained(&self) -> bool {
        self.loaded == 0 && self.hungry.is_empty()
    }

    fn update(&mut self, lane: &LaneName, change: impl FnOnce(&mut Window)) {
        let window = self.lanes.entry(lane.clone()).or_default();
        let fresh_elsewhere = self.fresh - window.fresh;
        change(window);
        self.fresh = fresh_elsewhere + window.fresh;
        let has_room = window.fresh <= window.size / 2 && window.loaded < MAX_FOR_A_LANE;
        if window.more && has_room && !window.listed && !window.closed {
            window.listed = true;
            self.hungry.push_back(lane.clone());
        }
    }
}
