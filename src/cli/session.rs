//! What the command line adds to every run: signals, progress, the export and the summary.

use std::fmt;

use forbear_common::clock::after;
use forbear_common::error::{Error, Result, bail};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::output::{self, PlannedOutput};
use super::watch::{WatchArgs, Watchers};
use super::{Exit, signals};
use crate::model::{Position, RequestId};
use crate::output::advice::Advice;
use crate::output::export::Stream;
use crate::output::status::{JobResult, JobStatus};
use crate::output::summary::Summary;
use crate::runner::{OpenJob, PreparedRun, RunEvent, RunKind, RunRequest};
use crate::settings::GivenSettings;

const STORAGE_ADVICE: &str =
    "cannot write to the job (is the disk full?); what it holds is safe, and the same command resumes it";

/// Prepares a run whose warnings go to the log.
pub async fn prepare(job: &OpenJob, kind: RunKind, settings: GivenSettings) -> Result<PreparedRun<'_>> {
    job.prepare(RunRequest::new(kind, settings, |text| warn!("{text}"))).await
}

/// Executes a run with no progress and no summary. If a signal stops it, returns that signal's exit code.
pub async fn run_quietly(run: PreparedRun<'_>) -> Result<Option<Exit>> {
    let watchers = Watchers::start(WatchArgs::default(), run.reader()).await?;
    run_until_signal(run, &watchers, std::future::pending(), |_| {}, std::future::pending()).await
}

/// Executes a run and shows its progress. Then writes the export, if there is one, and logs the summary.
pub async fn run_and_report(
    run: PreparedRun<'_>,
    advice: Advice,
    planned: PlannedOutput,
    watch: WatchArgs,
) -> Result<Exit> {
    let reader = run.reader();
    let deadline = run.settings.deadline().map(|span| after(Instant::now(), span));
    let watchers = Watchers::start(watch, run.reader()).await?;
    let (job, export) = (run.job, planned.at_end);
    let mut stream = planned.stream.as_ref().map(Stream::new).transpose()?;
    let ((commits, mut committed), stop) = (mpsc::unbounded_channel(), CancellationToken::new());
    let commits = stream.is_some().then_some(commits);
    let on_commit = move |requests: &[RequestId]| {
        commits.iter().for_each(|commits| drop(commits.send(requests.to_vec())))
    };
    // A reader that has gone, such as `head`, ends the run.
    let print_finished = async {
        let Some(stream) = &mut stream else { return Ok(()) };
        while let Some(requests) = committed.recv().await {
            for request in requests {
                stream
                    .print_items_of(request, &reader.view(advice.clone()))
                    .await
                    .inspect_err(|_| stop.cancel())?;
            }
        }
        Ok(())
    };
    let work = run_until_signal(run, &watchers, watchers.show_progress(), on_commit, stop.cancelled());
    let (signal, streamed): (_, Result<()>) = tokio::join!(work, print_finished);
    watchers.finish(matches!(signal, Ok(Some(_))) || deadline.is_some_and(|at| Instant::now() >= at)).await;
    let signal = signal?;

    let view = reader.view(advice).with_bounds().await?;
    let status = JobStatus::of(&view).await?;
    if status.items == 0 && status.unread_inputs.is_empty() {
        bail!("the input holds no URL");
    }
    // The summary is logged even if the export fails.
    let streamed = match (streamed, stream) {
        (Ok(()), Some(stream)) => stream.finish(&view).await,
        (streamed, _) => streamed,
    };
    let exported = match &export {
        Some((export, path)) => output::write(export, job, &view, path).await.and(streamed),
        None => streamed,
    };
    let summary = Summary::of(&status, &view).await?.ending_a_run().to_string();
    // The text format never reads the fields, which are large in a job of many hosts.
    let fields = fmt::from_fn(|f| write!(f, "{}", json!(status)));
    if status.result == JobResult::Done && status.warnings.items == 0 && status.notices.is_empty() {
        info!(event = "summary", %fields, "{}", summary.trim_end());
    } else {
        warn!(event = "summary", %fields, "{}", summary.trim_end());
    }
    if export.is_none() && planned.stream.is_none() && status.usable > 0 {
        let first = reader.items_after(Position::default(), 1).await?;
        let is_batch = first.iter().any(|item| item.custom_name().is_some());
        let export =
            if is_batch { "export --format batch -o results.jsonl" } else { "export -o pages.jsonl" };
        if let Some(command) = view.advice.command(export) {
            info!("To export the documents, run {command}.");
        }
    }
    match exported {
        Err(error) if !error.is_closed_pipe() => Err(error),
        _ => Ok(signal.unwrap_or(status.result.into())),
    }
}

/// `progress` is polled for as long as the run lasts. Returns the exit code of a signal that stopped the run.
async fn run_until_signal(
    run: PreparedRun<'_>,
    watchers: &Watchers,
    progress: impl Future<Output = ()>,
    on_commit: impl Fn(&[RequestId]) + Send + Sync + 'static,
    stopped: impl Future<Output = ()>,
) -> Result<Option<Exit>> {
    let mut first_signal = signals::listen()?;
    let mut received = None;
    let cancelled = async {
        tokio::select! {
            Ok(exit) = &mut first_signal => received = Some(exit),
            () = stopped => {}
        }
    };
    let notify = watchers.notifier(&run.settings);
    let on_event = move |event: RunEvent<'_>| {
        if let RunEvent::Committed(requests) = event {
            on_commit(requests);
        }
        notify(event);
    };
    tokio::select! {
        result = run.execute(on_event, cancelled) => match result {
            Err(error) if error.is_from_storage() => return Err(Error::caused(STORAGE_ADVICE, error)),
            result => result?,
        },
        () = progress => {}
    }
    Ok(received)
}
