//! What every command that works a job has in common: signals, progress, the export, the summary.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use forbear_core::State;

use super::arguments::JobArgument;
use super::console::note;
use super::{Exit, signals};
use crate::engine::{Notice, Task};
use crate::error::{Context, Result, bail};
use crate::input::Plan;
use crate::job::Job;
use crate::output::View;
use crate::output::advice::Advice;
use crate::output::export::Export;
use crate::output::status::Status;
use crate::output::summary::Summary;
use crate::settings::units::Span;
use crate::settings::{Settings, Siblings};

const STORAGE_ADVICE: &str =
    "cannot write to the job (is the disk full?); what it holds is safe, and the same command resumes it";
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// A wait shorter than this is over before anyone wonders about it.
const NOTABLE_WAIT: Duration = Duration::from_secs(2);

/// The plan to read the job's own files again, if any has changed.
pub async fn own_files(job: &Job, argument: &JobArgument) -> Result<Plan> {
    let plan = Plan::new(Vec::new(), &job.store.inputs().await?, &argument.location()?.base())?;
    plan.warnings.iter().for_each(|warning| note!("warning: {warning}"));
    Ok(plan)
}

/// Works a job, and returns the exit code of the signal that stopped it, if one did.
pub async fn work(job: &Job, task: Task, settings: Settings, shows_progress: bool) -> Result<Option<Exit>> {
    let (mut signal, mut stopped) = (signals::listen()?, None);
    let cancelled = async {
        match (&mut signal).await {
            Ok(exit) => stopped = Some(exit),
            Err(_) => std::future::pending().await,
        }
    };
    let notify = notifier(&settings);
    let unshared = |why| note!("warning: {why:#}");
    tokio::select! {
        worked = job.work(task, settings, notify, unshared, cancelled) => match worked {
            Err(error) if error.is_from_storage() => Err(error).context(|| STORAGE_ADVICE)?,
            worked => worked?,
        },
        () = show_progress(job), if shows_progress => {}
    }
    Ok(stopped)
}

/// Works a job, exports it if asked to, and sums it up.
pub async fn work_and_report(
    job: &Job,
    task: Task,
    settings: Settings,
    advice: &Advice,
    output: Option<(Export, PathBuf)>,
) -> Result<Exit> {
    let max_stale = settings.max_stale();
    let stopped = work(job, task, settings, true).await?;
    let view = View::new(&*job.store, advice.clone(), max_stale);
    let status = Status::of(&view).await?;
    if status.items == 0 && status.unread_inputs.is_empty() {
        bail!("the input holds no URL");
    }
    let exported = match &output {
        Some((what, path)) => what.write(&view, path).await,
        None => Ok(()),
    };
    let summary = Summary::of(&status, &view).await?.ending_a_run();
    note!("{}", summary.to_string().trim_end());
    if let Some(command) =
        advice.command("export -o pages.jsonl").filter(|_| output.is_none() && status.usable > 0)
    {
        note!("{command} writes the documents out.");
    }
    match exported {
        Err(error) if !error.is_closed_pipe() => Err(error),
        _ => Ok(stopped.unwrap_or(status.standing.into())),
    }
}

fn notifier(settings: &Settings) -> impl Fn(Notice<'_>) + Send + Sync + use<> {
    let siblings = Mutex::new(Siblings::new(settings));
    let quiet_until = Mutex::new(Instant::now());
    move |notice| match notice {
        Notice::Held { scope, wait } => {
            // Requests that were in flight together each bring back the same wait.
            let mut quiet_until = quiet_until.lock().unwrap_or_else(PoisonError::into_inner);
            if wait >= NOTABLE_WAIT && Instant::now() >= *quiet_until {
                *quiet_until = Instant::now() + NOTABLE_WAIT;
                note!("{scope} asks for a wait of {}", Span(wait));
            }
        }
        Notice::CrawlDelay { scope, delay } if delay >= NOTABLE_WAIT => {
            note!("{scope}/robots.txt asks for {} between requests", Span(delay))
        }
        Notice::CrawlDelay { .. } => {}
        Notice::Lane { route } => {
            if let Some(unjoined) = siblings.lock().unwrap_or_else(PoisonError::into_inner).meet(route) {
                note!("warning: {unjoined}");
            }
        }
    }
}

/// Prints a line now and then, if anything has changed. It never returns.
async fn show_progress(job: &Job) {
    let mut last = String::new();
    loop {
        tokio::time::sleep(PROGRESS_EVERY).await;
        let Ok(totals) = job.store.totals().await else { continue };
        let count = |keep: fn(State) -> bool| -> u64 {
            totals.tallies.iter().filter(|tally| keep(tally.outcome.state)).map(|tally| tally.items).sum()
        };
        let line = format!(
            "{} of {} accepted, {} failed; {} requests, {} throttled",
            count(|state| state == State::Success),
            count(|_| true),
            count(|state| state != State::Success && !state.resumes()),
            totals.requests,
            totals.throttled,
        );
        if line != last {
            note!("{line}");
            last = line;
        }
    }
}
