//! Runs the observer's reviews. A review counts the lanes that have changed, works out their health, and
//! stores the result.

use forbear_common::error::Result;
use forbear_core::health::{AlertKind, Gauge};
use forbear_core::schedule::Scheduler;
use forbear_core::{Outcome, State, Time};

use super::call::PendingCall;
use super::prefetch::Prefetch;
use super::services::{RunEvent, Services};
use super::work::Work;
use crate::model::{ItemCount, LaneName};
use crate::observe::{LaneCount, LiveState, Observer, Review, RunEnd, WHOLE_JOB};
use crate::store::RunInfo;

/// What a review reads of the running engine.
pub struct EngineState<'a>(pub &'a Scheduler<Box<Work>>, pub &'a Prefetch);

impl LiveState for EngineState<'_> {
    fn gauge(&self, now: Time, scope: &str) -> Gauge {
        self.0.gauge(now, scope)
    }

    fn has_work(&self, lane: &LaneName) -> bool {
        self.1.has_work(lane)
    }
}

pub enum ReviewStage {
    Counted(Vec<LaneCount>),
    Stored,
}

pub struct Monitor {
    pub observer: Observer,
    pub review: PendingCall<ReviewStage>,
    services: Services,
    run: RunInfo,
}

impl Monitor {
    pub fn new(observer: Observer, services: Services, run: RunInfo) -> Monitor {
        Monitor { observer, review: PendingCall::none(), services, run }
    }

    /// When the next review is due, unless one is running.
    pub fn due(&self) -> Option<Time> {
        self.observer.due().filter(|_| !self.review.is_running())
    }

    pub fn begin_review(&mut self, now: Time) {
        let (store, lanes) = (self.services.store.clone(), self.observer.begin_review(now, false));
        self.review.start(async move { store.count_lanes(lanes).await.map(ReviewStage::Counted) });
    }

    /// Goes on with a review. `end` is given for the last one of the run.
    pub fn on_stage(&mut self, now: Time, stage: ReviewStage, state: &EngineState<'_>, end: Option<RunEnd>) {
        let ReviewStage::Counted(counts) = stage else {
            return (self.services.notify)(RunEvent::FiguresUpdated);
        };
        let Review { mut observations, alerts } = self.observer.review(now, counts, state, end);
        if let Some(whole) = observations.iter_mut().find(|observation| *observation.scope == *WHOLE_JOB) {
            whole.reading.bounds = state.0.bounds();
        }
        for alert in &alerts {
            (self.services.notify)(RunEvent::Alert(alert));
        }
        let (store, run) = (self.services.store.clone(), self.run);
        self.review
            .start(async move { store.observe(run, observations).await.map(|()| ReviewStage::Stored) });
    }

    pub async fn last_review(
        &mut self,
        now: Time,
        state: &EngineState<'_>,
        stop: Option<Outcome>,
    ) -> Result<()> {
        let store = &self.services.store;
        let counts = store.count_lanes(self.observer.begin_review(now, true)).await?;
        let is_unresolved = |ItemCount { required, outcome: Outcome { state, .. }, .. }: &ItemCount| {
            *required && (state.resumes() || matches!(state, State::RetryExhausted | State::BudgetExhausted))
        };
        let is_mended = self.observer.is_open(AlertKind::RequiredItemExhausted)
            && !store.totals().await?.item_counts.iter().any(is_unresolved);
        self.on_stage(now, ReviewStage::Counted(counts), state, Some(RunEnd { stop, is_fixed: is_mended }));
        self.review.result().await.map(|stored| self.on_stage(now, stored, state, None))
    }
}
