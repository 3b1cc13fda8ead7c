//! Reports what each scope's work is waiting for, for progress output and metrics.

use super::Scheduler;
use super::lane::{LaneId, LaneStatus, ScopeId};
use crate::Time;
use crate::health::{self, Gauge, WaitReason};
use crate::round::{Wait, WaitCause};

impl<T> Scheduler<T> {
    pub fn gauge(&self, now: Time, scope: &str) -> Gauge {
        let Some(&id) = self.scope_ids.get(scope) else { return Gauge::default() };
        let local = &self.scopes[id];
        let is_queued = local.lanes.iter().any(|&lane| self.lanes[lane].status == LaneStatus::Queued);
        let (awaits, until, other) = match local.blocked.filter(|_| is_queued) {
            _ if local.hold.until > now && local.failure_streak.is_some() => {
                (WaitReason::RetryAfter, local.hold.until, None)
            }
            _ if local.hold.until > now => (WaitReason::Reset, local.hold.until, None),
            Some((other, _, until)) if other != id => {
                (WaitReason::OtherScope, until, Some(self.scopes[other].name.clone()))
            }
            Some((_, WaitCause::Hold, until)) => (WaitReason::Reset, until, None),
            Some((_, WaitCause::Pause, until)) => (WaitReason::Probe, until, None),
            Some((_, WaitCause::Pace, until)) => (WaitReason::Pace, until, None),
            Some((_, WaitCause::Response, _)) | None => (WaitReason::Slot, now, None),
        };
        Gauge {
            pace: local.pace,
            is_breaker_open: local.is_breaker_open,
            in_flight: local.in_flight,
            wait: (is_queued || until > now).then_some(health::CurrentWait { awaits, until, scope: other }),
            waited: local.waited.saturating_sub(local.waits_until.since(now)),
            stopped: local.stopped.or(self.stopped),
        }
    }

    /// Records in each of a lane's scopes where the lane has to wait, if anywhere.
    pub(super) fn note_wait(&mut self, now: Time, lane: LaneId, blocked: Option<(usize, Wait)>) {
        let scopes = &self.lanes[lane].scopes;
        let blocked: Option<(ScopeId, _, _)> =
            blocked.map(|(position, wait)| (scopes[position], wait.cause, now + wait.lasts));
        for &id in scopes {
            self.scopes[id].blocked = blocked;
        }
        if let Some((id, _, until)) = blocked {
            let local = &mut self.scopes[id];
            local.waited = local.waited.saturating_sub(local.waits_until.since(now)) + until.since(now);
            local.waits_until = until;
        }
    }
}
