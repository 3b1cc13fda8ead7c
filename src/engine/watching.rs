//! The observer's reviews: count the lanes that have changed, judge them, record the result.

use forbear_common::error::Result;
use forbear_core::health::{AlertKind, Gauge};
use forbear_core::schedule::{InFlight, Scheduler};
use forbear_core::{Outcome, State, Time};

use super::windows::Windows;
use super::work::Work;
use super::{Done, Engine, RunEvent};
use crate::model::{HistoryEntry, ItemCount, LaneName};
use crate::observe::{LaneCount, LiveState, Observation, Review, RunEnd};

impl LiveState for (&Scheduler<Box<Work>>, &Windows) {
    fn gauge(&self, now: Time, scope: &str) -> Gauge {
        self.0.gauge(now, scope)
    }

    fn has_work(&self, lane: &LaneName) -> bool {
        self.1.has_work(lane)
    }
}

impl Engine {
    pub(super) fn observe(&mut self, now: Time, flight: &InFlight<Box<Work>>, attempt: &HistoryEntry) {
        let is_retry = flight.attempt() > 1 && !flight.is_redirect();
        self.observer.on_attempt(now, &flight.route().name, attempt, is_retry);
    }

    /// When a review is to begin. A run that has been cut short makes only its last.
    pub(super) fn review_due(&self) -> Option<Time> {
        self.observer.due().filter(|_| !self.is_reviewing && self.halted.is_none())
    }

    pub(super) fn begin_review(&mut self, now: Time) {
        let (store, lanes) = (self.parts.store.clone(), self.observer.begin_review(now, false));
        self.is_reviewing = true;
        self.calls.push(Box::pin(async move { store.count_lanes(lanes).await.map(Done::Counted) }));
    }

    pub(super) fn review(&mut self, now: Time, counts: Vec<LaneCount>) {
        let (store, run, observations) = (self.parts.store.clone(), self.run, self.judge(now, counts, None));
        self.calls
            .push(Box::pin(async move { store.observe(run, observations).await.map(|()| Done::Observed) }));
    }

    pub(super) fn reviewed(&mut self) {
        self.is_reviewing = false;
        (self.parts.notify)(RunEvent::FiguresUpdated);
    }

    pub(super) async fn last_review(&mut self, now: Time, stop: Option<Outcome>) -> Result<()> {
        let store = self.parts.store.clone();
        let counts = store.count_lanes(self.observer.begin_review(now, true)).await?;
        let is_amiss = |ItemCount { required, outcome: Outcome { state, .. }, .. }: &ItemCount| {
            *required && (state.resumes() || matches!(state, State::RetryExhausted | State::BudgetExhausted))
        };
        let is_mended = self.observer.is_open(AlertKind::RequiredItemExhausted)
            && !store.totals().await?.tallies.iter().any(is_amiss);
        let observations = self.judge(now, counts, Some(RunEnd { stop, is_mended }));
        store.observe(self.run, observations).await.map(|()| self.reviewed())
    }

    fn judge(&mut self, now: Time, counts: Vec<LaneCount>, end: Option<RunEnd>) -> Vec<Observation> {
        let Review { observations, alerts } =
            self.observer.review(now, counts, &(&self.scheduler, &self.windows), end);
        alerts.iter().for_each(|alert| (self.parts.notify)(RunEvent::Alert(alert)));
        observations
    }
}
