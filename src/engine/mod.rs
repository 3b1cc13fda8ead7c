//! Runs a job: takes requests from the store's queue, sends them when the limiter allows, and commits
//! the results.
//!
//! Read `pipeline` first. It is the one path that every request takes, and `step` decides where that
//! path goes next. `event_loop` waits on the parts, each of which owns its state and its tasks.

mod call;
mod event_loop;
mod fleet;
mod history;
mod intake;
mod lease;
mod monitor;
mod outbox;
mod page;
mod pipeline;
mod prefetch;
mod progress;
mod refresh;
mod renderer;
mod request;
mod response;
mod robots;
mod sender;
mod services;
mod sources;
mod step;
mod survey;
mod tab;
#[cfg(test)]
mod tests;
mod tokens;
mod validation;
mod work;

use std::pin::pin;
use std::time::Duration;

use forbear_common::error::Result;
use forbear_core::Time;

pub use self::services::{RunEvent, Services};
use crate::discover::increments;
use crate::input::ImportPlan;
use crate::store::{OutcomeFilter, RunGoal, RunPlan};

/// What a run is to do.
pub enum RunTask {
    /// Import inputs, and work on everything that is unfinished.
    Run(ImportPlan),
    /// Work on the selected items again.
    Retry(OutcomeFilter),
    /// Import inputs, and revalidate the documents that were last checked at least this long ago.
    Refresh(ImportPlan, Duration),
    RunAndRefresh(ImportPlan, Duration),
    /// Import inputs, and validate stored bodies again.
    Check(ImportPlan),
}

/// Works on a job until nothing more can be done in this run, or until `cancelled` completes.
pub async fn work(services: Services, task: RunTask, cancelled: impl Future<Output = ()>) -> Result<()> {
    let (settings, now, cancelled) = (&services.settings, services.clock.now(), pin!(cancelled));
    let (import, goal) = match task {
        RunTask::Run(import) => (import, RunGoal::Resume { checked_before: Time::EPOCH }),
        RunTask::Retry(selection) => (ImportPlan::default(), RunGoal::Retry(selection)),
        RunTask::RunAndRefresh(import, age) => (import, RunGoal::Resume { checked_before: now - age }),
        RunTask::Refresh(import, age) => (import, RunGoal::Refresh { checked_before: now - age }),
        RunTask::Check(import) => (import, RunGoal::Check),
    };
    let lists = match goal {
        RunGoal::Resume { checked_before } | RunGoal::Refresh { checked_before }
            if settings.collections().has_since() =>
        {
            services.store.synced_lists(checked_before).await?
        }
        _ => Vec::new(),
    };
    let syncs = lists.into_iter().filter_map(|list| increments::next(list, settings)).collect();
    let plan = RunPlan {
        now,
        settings: settings.to_saved(),
        rules_fingerprint: settings.rules_fingerprint(),
        goal,
        syncs,
    };
    if let Some(fleet) = services.fleet.clone() {
        return fleet::work(fleet, services, plan, import, cancelled).await;
    }
    let run = services.store.begin_run(plan).await?;
    event_loop::run(services, run, import, now, None, cancelled).await.map(drop)
}
