//! A worker's part in a job that several processes share: it renews its lease, and asks what work is left.

use std::sync::Arc;
use std::time::Duration;

use forbear_common::error::Result;
use forbear_core::Time;

use super::call::PendingCall;
use super::prefetch::Prefetch;
use crate::store::{Fleet, FleetStatus, LEASE, RunInfo, WorkerActivity};

/// Several renewals can fail or be slow before a [`LEASE`] ends.
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// A worker stops sending this long before its lease could end, since the clocks differ.
const LEASE_MARGIN: Duration = Duration::from_secs(3);
/// A busy worker asks for the fleet's status at the longer interval. An idle one begins at the shorter,
/// so that the job ends promptly, and doubles it.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub enum LeaseEvent {
    Renewed {
        asked: Time,
    },
    Lost,
    /// The fleet's status, and what this worker was doing when it asked.
    Status(FleetStatus, WorkerActivity),
}

pub struct Lease {
    fleet: Arc<dyn Fleet>,
    run: RunInfo,
    renewal: PendingCall<LeaseEvent>,
    /// When the last renewal that succeeded was asked for.
    renewed: Time,
    is_lost: bool,
    poll: PendingCall<LeaseEvent>,
    polled: Time,
    idle_interval: Duration,
    /// Whether the last poll found the others done, and this worker has been idle since before it.
    is_job_done: bool,
}

impl Lease {
    pub fn new(fleet: Arc<dyn Fleet>, run: RunInfo, joined: Time) -> Lease {
        Lease {
            fleet,
            run,
            renewal: PendingCall::none(),
            renewed: joined,
            is_lost: false,
            poll: PendingCall::none(),
            polled: joined,
            idle_interval: Duration::ZERO,
            is_job_done: false,
        }
    }

    /// Whether the worker's claims are surely still its own. One that was frozen or cut off cannot know.
    pub fn is_held(&self, now: Time) -> bool {
        now < self.renewed + (LEASE - LEASE_MARGIN)
    }

    pub fn is_job_done(&self) -> bool {
        self.is_job_done
    }

    pub fn is_calling(&self) -> bool {
        self.renewal.is_running() || self.poll.is_running()
    }

    /// When the next call is due. `activity` is `None` once the run has stopped, which then only renews.
    pub fn due(&self, activity: Option<WorkerActivity>) -> Option<Time> {
        self.renewal_due().into_iter().chain(activity.and_then(|activity| self.poll_due(activity))).min()
    }

    fn renewal_due(&self) -> Option<Time> {
        (!self.renewal.is_running() && !self.is_lost).then(|| self.renewed + RENEW_INTERVAL)
    }

    fn poll_due(&self, activity: WorkerActivity) -> Option<Time> {
        let interval = if activity == WorkerActivity::Idle { self.idle_interval } else { MAX_POLL_INTERVAL };
        (!self.poll.is_running() && !self.is_job_done).then(|| self.polled + interval)
    }

    pub fn begin_due_calls(&mut self, now: Time, activity: Option<WorkerActivity>) {
        let run = self.run;
        if self.renewal_due().is_some_and(|due| due <= now) {
            let fleet = self.fleet.clone();
            self.renewal.start(async move {
                Ok(if fleet.renew(run).await? {
                    LeaseEvent::Renewed { asked: now }
                } else {
                    LeaseEvent::Lost
                })
            });
        }
        if let Some(activity) =
            activity.filter(|activity| self.poll_due(*activity).is_some_and(|due| due <= now))
        {
            let fleet = self.fleet.clone();
            self.poll
                .start(async move { Ok(LeaseEvent::Status(fleet.status(run, activity).await?, activity)) });
        }
    }

    pub async fn next(&mut self) -> Result<LeaseEvent> {
        tokio::select! {
            biased;
            event = self.renewal.result() => event,
            event = self.poll.result() => event,
        }
    }

    pub fn on_event(&mut self, now: Time, event: &LeaseEvent, prefetch: &mut Prefetch) {
        match event {
            LeaseEvent::Renewed { asked } => self.renewed = *asked,
            LeaseEvent::Lost => self.is_lost = true,
            LeaseEvent::Status(FleetStatus { lanes, are_others_busy }, activity) => {
                prefetch.on_work_added(lanes);
                let is_idle = *activity == WorkerActivity::Idle && prefetch.is_drained();
                self.is_job_done = is_idle && !are_others_busy;
                let doubled = if is_idle { self.idle_interval * 2 } else { Duration::ZERO };
                self.idle_interval = doubled.clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
                self.polled = now;
            }
        }
    }
}
