//! How far a run is: whether it needs more work, is idle, or is done.

use super::event_loop::Engine;
use super::intake::Intake;
use super::lease::Lease;
use crate::store::WorkerActivity;

impl Engine {
    /// Whether more work would only take memory, or be kept from other workers.
    pub(super) fn has_enough_work(&self) -> bool {
        let max = self.services.max_in_flight;
        let is_full = self.sender.in_flight() >= max as usize && self.intake.prefetch.unstarted() >= max;
        self.limiter.scheduler.has_backlog() && !self.is_stopped() || self.lease.is_some() && is_full
    }

    /// Whether all that is left are slow sources of claims that others have supported meanwhile.
    pub(super) fn has_only_needless_work(&self) -> bool {
        let Intake { prefetch, .. } = &self.intake;
        self.sources.as_ref().is_some_and(|sources| sources.are_needless(prefetch.loaded() as usize))
            && self.lease.is_none()
            && self.outbox.is_empty()
            && !(self.intake.is_importing() || self.intake.is_claiming())
            && prefetch.has_claimed_all()
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.limiter.scheduler.stopped().is_some()
    }

    /// What a worker tells the others that it is doing, unless it has stopped.
    pub(super) fn activity(&self) -> Option<WorkerActivity> {
        if self.is_stopped() {
            None
        } else if self.intake.is_importing() {
            Some(WorkerActivity::Importing)
        } else if self.is_idle() && !self.intake.is_claiming() && self.outbox.is_empty() {
            Some(WorkerActivity::Idle)
        } else {
            Some(WorkerActivity::Working)
        }
    }

    /// Whether no more results are coming, unless a call to the store brings more work.
    pub(super) fn is_idle(&self) -> bool {
        self.has_no_work() && !self.intake.is_importing()
    }

    /// Whether no more results are coming from what has been imported so far.
    pub(super) fn has_no_work(&self) -> bool {
        // With no item left, anything still in the scheduler is the request of a tab that has closed.
        let is_all_sent =
            self.intake.prefetch.is_drained() || self.halt.is_some() && self.limiter.scheduler.is_empty();
        is_all_sent && self.validation.is_empty() && self.renderer.is_empty()
    }

    pub(super) fn is_done(&self) -> bool {
        let is_fleet_done = |lease: &Lease| (self.is_stopped() || lease.is_job_done()) && !lease.is_calling();
        let is_calling =
            self.limiter.has_round() || self.intake.is_claiming() || self.monitor.review.is_running();
        self.is_idle()
            && self.outbox.is_empty()
            && !is_calling
            && self.lease.as_ref().is_none_or(is_fleet_done)
    }
}
