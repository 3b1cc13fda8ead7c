//! The waiting work of one route.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use crate::retry::Progress;
use crate::{Outcome, Route, Time};

/// With this much of its budget left, an item takes what odds there are.
const LAST_CALL: Duration = Duration::from_secs(60);

pub(super) type LaneId = usize;
pub(super) type ScopeId = usize;

/// One item's work between requests.
#[derive(Debug)]
pub(super) struct Task<T> {
    pub work: T,
    pub progress: Progress,
    /// The lane of the first request, where each attempt begins.
    pub home: LaneId,
    /// Redirects followed in this attempt.
    pub hops: u32,
}

/// Which of the scheduler's lists holds a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Idle,
    /// Until a task's backoff ends.
    Sleeping(Time),
    /// Ready to ask, asking, or parked at a scope that has no room.
    Queued,
}

/// How likely a start is to be accepted.
#[derive(Clone, Copy, Debug)]
pub(super) enum Odds {
    Good,
    Risky,
    /// The last request failed. Another URL shows soonest whether that was the URL's fault.
    Probe,
}

#[derive(Debug)]
pub(super) struct Lane<T> {
    pub route: Arc<Route>,
    /// In the order of the route's scopes.
    pub scopes: Vec<ScopeId>,
    pub place: Place,
    /// The route's, or the most that a request has cost if that is more.
    pub price: f64,
    /// Set once the lane's work is given up for this run.
    pub stopped: Option<Outcome>,
    fresh: VecDeque<Task<T>>,
    /// Tasks that have begun, by when they may go on and then by arrival.
    begun: BTreeMap<(Time, u64), Task<T>>,
    arrivals: u64,
}

impl<T> Lane<T> {
    pub fn new(route: Arc<Route>, scopes: Vec<ScopeId>) -> Lane<T> {
        let (fresh, begun) = Default::default();
        Lane {
            price: route.price.into(),
            route,
            scopes,
            place: Place::Idle,
            stopped: None,
            fresh,
            begun,
            arrivals: 0,
        }
    }

    pub fn push(&mut self, task: Task<T>, not_before: Time) {
        if task.progress.attempts == 0 {
            self.fresh.push_back(task);
        } else {
            self.arrivals += 1;
            self.begun.insert((not_before, self.arrivals), task);
        }
    }

    pub fn ready_at(&self) -> Option<Time> {
        if self.fresh.is_empty() { self.begun.keys().next().map(|key| key.0) } else { Some(Time::EPOCH) }
    }

    fn due(&self, now: Time) -> impl Iterator<Item = (&(Time, u64), &Task<T>)> {
        self.begun.range(..=(now, u64::MAX))
    }

    /// How many tasks could start now, counting no further than `most`.
    pub fn ready(&self, now: Time, most: u32) -> u32 {
        let fresh = self.fresh.len().min(most as usize);
        (fresh + self.due(now).take(most as usize - fresh).count()) as u32
    }

    /// Takes the next task: begun work first, since its budget is running, unless it can ill
    /// afford the odds.
    pub fn pop(&mut self, now: Time, odds: Odds, rng: &mut Rng) -> Option<Task<T>> {
        let has_fresh = !self.fresh.is_empty();
        let begun = match odds {
            Odds::Probe if has_fresh => None,
            Odds::Probe => self.due(now).min_by_key(|(_, task)| task.progress.attempts),
            Odds::Risky if has_fresh => self.due(now).next().filter(|(_, task)| task.hops > 0),
            // The first good odds after a rejection are the worst of them, and would else always be theirs.
            Odds::Good if has_fresh => self
                .due(now)
                .next()
                .filter(|(_, task)| task.hops > 0 || task.progress.attempts < 2 || rng.u8(..4) == 0),
            Odds::Risky | Odds::Good => self.due(now).next(),
        };
        match begun.map(|(key, _)| *key) {
            Some(key) => self.begun.remove(&key),
            None => self.fresh.pop_front(),
        }
    }

    /// Keeps last attempts back while a limiter may still be full.
    pub fn spare_last_attempts(&mut self, until: Time) {
        let spared = self.begun.extract_if(..(until, 0), |_, Task { progress, hops, .. }| {
            *hops == 0 && progress.has_one_attempt_left() && !progress.outlasts_budget(until + LAST_CALL)
        });
        spared.collect::<Vec<_>>().into_iter().for_each(|(_, task)| self.push(task, until));
    }

    /// Takes the tasks whose budget ends by `time`.
    pub fn take_expiring(&mut self, time: Time) -> Vec<Task<T>> {
        let expiring = self.begun.extract_if(.., |_, task| task.progress.outlasts_budget(time));
        expiring.map(|(_, task)| task).collect()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Task<T>> + use<T> {
        std::mem::take(&mut self.begun).into_values().chain(std::mem::take(&mut self.fresh))
    }
}
