//! The run's credits: what is spent, and what is set aside for requests that have not landed.

use super::Scheduler;
use super::lane::LaneId;
use crate::{Outcome, Reason, State};

#[derive(Debug, Default)]
pub(super) struct Purse {
    spent: f64,
    reserved: f64,
    /// Lanes that can go on if something in flight turns out cheaper than its price.
    waiting: Vec<LaneId>,
}

impl<T> Scheduler<T> {
    /// Sets credit aside for up to `want` starts, and says for how many. With none, the lane waits or stops.
    pub(super) fn reserve(&mut self, id: LaneId, want: u32) -> u32 {
        let (price, purse) = (self.lanes[id].price, &mut self.purse);
        let Some(most) = self.limits.max_credits.filter(|_| price > 0.0) else { return want };
        let unspent = most as f64 - purse.spent;
        let affordable = want.min(((unspent - purse.reserved) / price) as u32);
        purse.reserved += f64::from(affordable) * price;
        if unspent < price {
            self.stop_lane(id, Outcome::new(State::Deferred, Reason::CreditCap));
        } else if affordable == 0 {
            purse.waiting.push(id);
        }
        affordable
    }

    /// Frees credit that was set aside, and books what was spent in its place.
    pub(super) fn settle(&mut self, reserved: f64, spent: f64) {
        if self.limits.max_credits.is_some() && reserved + spent > 0.0 {
            self.purse.reserved -= reserved;
            self.purse.spent += spent;
            self.ready.extend(self.purse.waiting.drain(..));
        }
    }
}
