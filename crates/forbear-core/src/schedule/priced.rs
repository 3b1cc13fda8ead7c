//! What the scheduler does for requests that have a cost in tokens or points.
//!
//! The ledger must know a request's cost before it grants a start. So a lane with such requests chooses them
//! before the round, and not after it.

use std::sync::Arc;

use super::lane::{LaneId, StartRisk};
use super::{Completion, InFlight, Scheduler, SchedulerEvent};
use crate::cost::{Cost, Excess, LEAST_INPUT, Size};
use crate::signal::{Allowance, ResponseClass};
use crate::{Reason, Time};

/// Bounds the work of a round. A lane that gets all of these starts asks again at once.
const MAX_OFFERED: u32 = 16;
/// A budget is as good as full with this share of its limit left.
const NEARLY_FULL: f64 = 0.9;

/// The serial numbers of the tasks that a lane asks to start, and their costs.
pub(super) type Offer = (Vec<u64>, Vec<Option<Arc<Cost>>>);

impl<T> Scheduler<T> {
    /// Makes the scheduler ask `cost_of` for the cost of each request.
    pub fn with_costs(self, cost_of: fn(&T) -> Option<&Arc<Cost>>) -> Scheduler<T> {
        Scheduler { cost_of, ..self }
    }

    /// Chooses up to `max` tasks. It chooses none in a lane that has had no request with a cost.
    ///
    /// A rejected request goes first, because its wait was reckoned for it, and another would use up the room.
    pub(super) fn offer(&self, now: Time, id: LaneId, max: u32) -> Offer {
        let lane = &self.lanes[id];
        if !lane.is_priced {
            return Offer::default();
        }
        let scopes = || lane.scopes.iter().map(|&scope| &self.scopes[scope]);
        let risk = if self.is_long_lived {
            StartRisk::High
        } else if scopes().any(|scope| scope.wants_check()) {
            StartRisk::Check
        } else if scopes()
            .any(|scope| scope.failure_streak.as_ref().is_some_and(|streak| !streak.is_about_scope))
        {
            StartRisk::Probe
        } else {
            StartRisk::Low
        };
        let tasks = lane.in_order(now, risk).take(max.min(MAX_OFFERED) as usize);
        tasks.map(|task| (task.serial, (self.cost_of)(&task.work).cloned())).unzip()
    }

    pub(super) fn end_too_large(&mut self, lane: LaneId, serial: u64, excess: Excess) {
        if let Some(task) = self.lanes[lane].take(serial) {
            self.waiting -= 1;
            let outcome = task.progress.ending(Reason::RequestTooLarge.final_outcome());
            self.events.push_back(SchedulerEvent::TooLarge { work: task.work, outcome, excess });
        }
    }

    /// Corrects a response's reading by what is known of its request and of its budgets.
    /// Call it before [`Scheduler::on_completion`].
    pub fn interpret(&self, request: &InFlight<T>, completion: &mut Completion) {
        let signal = &mut completion.signal;
        let scopes = || self.lanes[request.lane].scopes.iter().map(|&scope| &self.scopes[scope]);
        let is_bucket = |allowance: &Allowance| {
            scopes()
                .flat_map(|scope| &scope.budgets)
                .any(|known| known.is_bucket && known.id.name == allowance.name)
        };
        // A bucket's reset is the time until it is full, and it has room long before that.
        let mut spent = signal.allowances.iter().filter(|allowance| allowance.is_spent()).peekable();
        if spent.peek().is_some() && spent.all(is_bucket) {
            signal.wait = signal.asked_wait;
        }
        let size = (self.cost_of)(request.work()).and_then(|cost| cost.size);
        if signal.class == ResponseClass::Throttled
            && size.is_some_and(|size| can_never_fit(size, signal.usage.input, &signal.allowances))
        {
            signal.class = ResponseClass::Permanent(Reason::RequestTooLarge);
            signal.wait = signal.asked_wait;
        }
    }
}

/// Whether a rejection's figures show that the request costs more than a full budget.
fn can_never_fit(size: Size, reported_input: Option<u64>, allowances: &[Allowance]) -> bool {
    let is_full = |it: &Allowance| {
        it.remaining.zip(it.limit).is_some_and(|(left, limit)| left as f64 >= limit as f64 * NEARLY_FULL)
    };
    let were_all_full = allowances.iter().all(is_full);
    allowances.iter().filter(|allowance| !allowance.counts_requests).any(|allowance| {
        let counts_prompt = allowance.name == "tokens" || allowance.name.contains("input");
        let least = reported_input.or(counts_prompt.then_some((f64::from(size.input) * LEAST_INPUT) as u64));
        allowance.limit.is_some_and(|limit| least > Some(limit) || were_all_full && size.whole() > limit)
    })
}
