//! One scope's health, from samples of it.

use std::time::Duration;

use super::backlog::{Backlog, Queue};
use super::{Gauge, Health, PaceSource, Stall, WaitReason};
use crate::{Reason, Time};

/// How long a scope with work may go without a success, less the waits that are excused.
const SILENCE: Duration = Duration::from_secs(60);
/// Fewer failures in a row than this can be one item's, and at a slow pace they take long.
const MISSES: u64 = 5;
/// Short stated waits that are excused between two successes. More are a refusal in instalments.
const EXCUSED_HOLDS: u32 = 2;
/// How long a scope counts as recovering after a setback.
const SETTLING: Duration = Duration::from_secs(10);
/// How long the deadline must look out of reach, since a pace starts gently.
const LATE_FOR: Duration = Duration::from_secs(10);
/// About how far back the rates look.
const MEMORY: Duration = Duration::from_secs(20);

/// A scope now, and what has happened in it since the last sample.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub gauge: Gauge,
    pub queue: Queue,
    pub accepted: u64,
    pub completed: u64,
    /// Requests that failed, and bodies that were rejected.
    pub misses: u64,
    /// Of those, the ones that are worth a retry.
    pub setbacks: u64,
    /// Whether a live stream of input has added to the queue.
    pub is_fed: bool,
    /// Whether its last request was redirected, so that its work may be waiting in another scope.
    pub is_away: bool,
}

#[derive(Debug, Default)]
pub struct Watch {
    sampled: Time,
    had_work: bool,
    /// The last success, or the end of the last excused wait.
    quiet_since: Time,
    /// The last sign of work being done, or of a reason why it is not.
    busy_at: Time,
    misses: u64,
    holds: u32,
    held_until: Time,
    settled_at: Time,
    is_silent: bool,
    backlog: Backlog,
    late_since: Option<Time>,
    is_late: bool,
    /// Seconds, accepted documents and completed items, all fading with age.
    recent: [f64; 3],
    health: Health,
    stall: Option<Stall>,
}

impl Watch {
    /// `queued_since` is when the work that it begins with was queued.
    pub fn new(now: Time, queued_since: Time) -> Watch {
        Watch {
            sampled: now,
            quiet_since: now,
            busy_at: now,
            backlog: Backlog::since(queued_since),
            ..Watch::default()
        }
    }

    pub fn sample(&mut self, now: Time, sample: &Sample, deadline: Option<Time>) {
        let (gauge, has_work) = (&sample.gauge, sample.queue.queued > 0);
        self.measure(now, sample);
        self.backlog.sample(now, sample.queue, sample.is_fed, gauge.held_until(now));
        self.listen(now, sample);
        self.had_work = has_work;
        if let Some(deadline) = deadline {
            self.foresee(now, sample, deadline);
        }
        let is_the_users =
            |stop: &_| matches!(stop, Reason::Deadline | Reason::RequestCap | Reason::CreditCap);
        let stop =
            gauge.stopped.and_then(|outcome| outcome.reason).filter(|stop| has_work && !is_the_users(stop));
        self.stall =
            if self.is_silent || matches!(stop, Some(Reason::CircuitOpen | Reason::RobotsUnavailable)) {
                Some(Stall::NoSuccess)
            } else {
                self.backlog.is_behind().then_some(Stall::FallingBehind)
            };
        let is_shaken = now < self.settled_at || gauge.is_breaker_open || gauge.held_until(now).is_some();
        self.health = match self.stall {
            _ if gauge.stopped.is_some_and(|stop| stop.reason == Some(Reason::ScopeBlocked)) => {
                Health::Blocked
            }
            Some(_) => Health::Stalled,
            None if has_work && (is_shaken || stop.is_some()) => Health::Recovering,
            None => Health::Healthy,
        };
    }

    fn measure(&mut self, now: Time, sample: &Sample) {
        let last = std::mem::replace(&mut self.sampled, now);
        // A long hold says nothing of how fast work goes after it.
        let elapsed = now.since(if self.held_until > last + MEMORY { self.held_until } else { last });
        let (kept, new) = (
            Watch::fading(elapsed),
            [elapsed.as_secs_f64(), sample.accepted as f64, sample.completed as f64],
        );
        self.recent.iter_mut().zip(new).for_each(|(sum, new)| *sum = *sum * kept + new);
    }

    /// Keeps track of how long there has been no success, and of what excuses that.
    fn listen(&mut self, now: Time, sample: &Sample) {
        let (gauge, has_work) = (&sample.gauge, sample.queue.queued > 0);
        if sample.accepted > 0 || !self.had_work {
            (self.quiet_since, self.busy_at, self.misses, self.holds, self.is_silent) =
                (now, now, 0, 0, false);
        }
        self.misses += if sample.accepted > 0 { 0 } else { sample.misses };
        if sample.setbacks > 0 {
            self.settled_at = now + SETTLING;
        }
        if let Some(until) = gauge.held_until(now) {
            self.holds += u32::from(now >= self.held_until || sample.setbacks > 0);
            self.held_until = until;
            if self.holds <= EXCUSED_HOLDS || until.since(now) > SILENCE {
                self.quiet_since = self.quiet_since.max(until);
            }
        }
        let wait = gauge.wait.as_ref().filter(|wait| wait.awaits != WaitReason::Probe);
        if wait.is_some() || gauge.in_flight > 0 || sample.misses + sample.completed > 0 || sample.is_away {
            self.busy_at = wait.map_or(now, |wait| wait.until.max(now));
        }
        let is_fruitless = self.misses >= MISSES && now >= self.quiet_since + SILENCE;
        let is_idle = now >= self.busy_at + SILENCE;
        // Only a success ends it: a queue that has failed to its end has not recovered.
        self.is_silent |= has_work && gauge.stopped.is_none() && (is_fruitless || is_idle);
    }

    fn foresee(&mut self, now: Time, Sample { gauge, queue, .. }: &Sample, deadline: Time) {
        let (left, eta) = (deadline.since(now), gauge.eta(now, queue.queued, self.completed_per_second()));
        // Only a set pace cannot turn out to be too low.
        let doubt = if gauge.pace.is_some_and(|pace| pace.source == PaceSource::Set) { 1 } else { 2 };
        let looks_late = gauge.stopped.is_none() && eta.is_some_and(|eta| eta / doubt > left);
        self.late_since = looks_late.then(|| self.late_since.unwrap_or(now));
        let resumes = gauge.stopped.and_then(|stop| stop.not_before).or(gauge.held_until(now));
        if self.late_since.is_some_and(|since| now >= since + LATE_FOR)
            || (queue.queued > 0 && resumes.is_some_and(|resumes| resumes >= deadline))
        {
            self.is_late = true;
        } else if eta.is_some_and(|eta| eta <= left.mul_f64(0.8)) {
            self.is_late = false;
        }
    }

    /// When the next sample is needed if nothing happens before, if ever.
    pub fn next_sample(&self, sample: &Sample) -> Option<Time> {
        let now = self.sampled;
        let moments = [self.settled_at, self.late_since.map_or(now, |since| since + LATE_FOR)];
        let regular = sample.gauge.held_until(now).unwrap_or(self.busy_at.max(now) + SILENCE / 2);
        let next = moments.into_iter().filter(|moment| *moment > now).fold(regular, Time::min);
        (self.had_work && sample.gauge.stopped.is_none()).then_some(next)
    }

    /// What is left of a rate after this long without news.
    pub fn fading(elapsed: Duration) -> f64 {
        (-elapsed.div_duration_f64(MEMORY)).exp()
    }

    pub fn health(&self) -> Health {
        self.health
    }

    pub fn stall(&self) -> Option<Stall> {
        self.stall.filter(|_| self.health == Health::Stalled)
    }

    /// Whether its work will not be done by the deadline.
    pub fn is_late(&self) -> bool {
        self.is_late
    }

    pub fn oldest_queued(&self) -> Option<Time> {
        self.backlog.oldest()
    }

    pub fn accepted_per_second(&self) -> f64 {
        self.recent[1] / self.recent[0].max(1.0)
    }

    pub fn completed_per_second(&self) -> f64 {
        self.recent[2] / self.recent[0].max(1.0)
    }
}
