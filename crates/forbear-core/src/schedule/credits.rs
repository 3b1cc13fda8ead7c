//! Keeps a run under its cap on credits, by reserving each request's price until its cost is known.

use super::Scheduler;
use super::lane::LaneId;
use crate::{Outcome, Reason, State};

#[derive(Debug, Default)]
pub(super) struct CreditBudget {
    spent: f64,
    reserved: f64,
    /// Lanes that can go on if something in flight turns out cheaper than its price.
    waiting: Vec<LaneId>,
}

impl<T> Scheduler<T> {
    /// The credits that are neither spent nor reserved, if the run has a cap.
    pub fn credits_left(&self) -> Option<u32> {
        self.limits.max_credits.map(|max| (max as f64 - self.credits.spent - self.credits.reserved) as u32)
    }

    /// Reserves credits for up to `wanted` starts, and returns for how many. At zero, the lane
    /// waits or stops.
    pub(super) fn reserve_credits(&mut self, id: LaneId, wanted: u32) -> u32 {
        let (price, credits) = (self.lanes[id].price, &mut self.credits);
        let Some(max) = self.limits.max_credits.filter(|_| price > 0.0) else { return wanted };
        let unspent = max as f64 - credits.spent;
        let affordable = wanted.min(((unspent - credits.reserved) / price) as u32);
        credits.reserved += f64::from(affordable) * price;
        if unspent < price {
            self.stop_lane(id, Outcome::new(State::Deferred, Reason::CreditCap));
        } else if affordable == 0 {
            credits.waiting.push(id);
        }
        affordable
    }

    /// Frees reserved credits, and records what was spent in their place.
    pub(super) fn settle_credits(&mut self, reserved: f64, spent: f64) {
        if self.limits.max_credits.is_some() && reserved + spent > 0.0 {
            self.credits.reserved -= reserved;
            self.credits.spent += spent;
            self.ready.extend(self.credits.waiting.drain(..));
        }
    }
}
