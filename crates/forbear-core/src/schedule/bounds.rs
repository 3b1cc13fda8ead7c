//! Remembers which of the user's limits made the run defer work, so that advice can name the right one.

use serde::{Deserialize, Serialize};

use super::Scheduler;
use crate::retry::RetryProgress;
use crate::{Outcome, Reason};

/// A limit on how long work waits or keeps trying. Jobs store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Deadline,
    Budget,
    Patience,
    Attempts,
}

impl<T> Scheduler<T> {
    /// Each reason for which work was deferred to a later time, with each limit that kept it from waiting.
    pub fn bounds(&self) -> Vec<(Reason, Bound)> {
        self.bounds.iter().copied().collect()
    }

    /// Notes `bound` as a cause of `outcome`, and the deadline too if that comes before the work could go on.
    pub(super) fn note_bound(&mut self, outcome: Outcome, bound: Option<Bound>) {
        let Some((reason, until)) = outcome.reason.zip(outcome.not_before) else { return };
        let deadline = self.limits.deadline.filter(|deadline| until >= *deadline).map(|_| Bound::Deadline);
        self.bounds.extend(bound.into_iter().chain(deadline).map(|bound| (reason, bound)));
    }

    /// Notes which of one item's own limits is the cause of `outcome`.
    pub(super) fn note_item_bound(&mut self, outcome: Outcome, progress: &RetryProgress) {
        let bound = match outcome.not_before {
            Some(until) if progress.outlasts_budget(until) => Some(Bound::Budget),
            _ => (outcome.reason == Some(Reason::CircuitOpen)).then_some(Bound::Attempts),
        };
        self.note_bound(outcome, bound);
    }
}
