//! What every command that works a job has in common: signals, progress, the export, the summary.

use std::path::PathBuf;

use forbear_common::clock::after;
use forbear_common::error::{Context, Result, bail};
use serde_json::json;
use tokio::time::Instant;

use super::arguments::JobArgument;
use super::console::{self, Level, note};
use super::watch::{WatchArguments, Watchers};
use super::{Exit, signals};
use crate::engine::RunTask;
use crate::input::ImportPlan;
use crate::output::JobView;
use crate::output::advice::Advice;
use crate::output::export::Export;
use crate::output::status::{JobResult, JobStatus};
use crate::output::summary::Summary;
use crate::runner::OpenJob;
use crate::settings::Settings;

const STORAGE_ADVICE: &str =
    "cannot write to the job (is the disk full?); what it holds is safe, and the same command resumes it";

/// The plan to read the job's own files again, if any has changed.
pub async fn own_files(job: &OpenJob, argument: &JobArgument) -> Result<ImportPlan> {
    let plan = ImportPlan::new(Vec::new(), &job.store.inputs().await?, &argument.location()?.base())?;
    plan.warnings.iter().for_each(|warning| note!("warning: {warning}"));
    Ok(plan)
}

/// Works a job, and returns the exit code of the signal that stopped it, if one did.
pub async fn work_unwatched(job: &OpenJob, task: RunTask, settings: Settings) -> Result<Option<Exit>> {
    let nobody = Watchers::start(WatchArguments::default(), job.store.clone(), &settings).await?;
    work(job, task, settings, &nobody, false).await
}

async fn work(
    job: &OpenJob,
    task: RunTask,
    settings: Settings,
    watchers: &Watchers,
    shows_progress: bool,
) -> Result<Option<Exit>> {
    let (mut signal, mut stopped) = (signals::listen()?, None);
    let cancelled = async {
        match (&mut signal).await {
            Ok(exit) => stopped = Some(exit),
            Err(_) => std::future::pending().await,
        }
    };
    let notify = watchers.notifier(&settings);
    let unshared = |why| note!("warning: {why:#}");
    tokio::select! {
        worked = job.work(task, settings, notify, unshared, cancelled) => match worked {
            Err(error) if error.is_from_storage() => Err(error).context(|| STORAGE_ADVICE)?,
            worked => worked?,
        },
        () = watchers.show_progress(), if shows_progress => {}
    }
    Ok(stopped)
}

/// Works a job, exports it if asked to, and sums it up.
pub async fn work_and_report(
    job: &OpenJob,
    task: RunTask,
    settings: Settings,
    advice: &Advice,
    output: Option<(Export, PathBuf)>,
    watch: WatchArguments,
) -> Result<Exit> {
    let (max_stale, deadline) =
        (settings.max_stale(), settings.deadline().map(|span| after(Instant::now(), span)));
    let watchers = Watchers::start(watch, job.store.clone(), &settings).await?;
    let stopped = work(job, task, settings, &watchers, true).await;
    watchers.finish(matches!(stopped, Ok(Some(_))) || deadline.is_some_and(|at| Instant::now() >= at)).await;
    let stopped = stopped?;
    let view = JobView::new(&*job.store, advice.clone(), max_stale);
    let status = JobStatus::of(&view).await?;
    if status.items == 0 && status.unread_inputs.is_empty() {
        bail!("the input holds no URL");
    }
    let exported = match &output {
        Some((what, path)) => what.write(&view, path).await,
        None => Ok(()),
    };
    let summary = Summary::of(&status, &view).await?.ending_a_run();
    let level = if status.result == JobResult::Done { Level::Info } else { Level::Warning };
    console::log(level, "summary", summary.to_string().trim_end(), || json!(status));
    if let Some(command) =
        advice.command("export -o pages.jsonl").filter(|_| output.is_none() && status.usable > 0)
    {
        note!("{command} writes the documents out.");
    }
    match exported {
        Err(error) if !error.is_closed_pipe() => Err(error),
        _ => Ok(stopped.unwrap_or(status.result.into())),
    }
}
