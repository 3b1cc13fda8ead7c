//! Starts a run in the background, and passes its events and records to the caller.
//!
//! A run has threads of its own. It can therefore end cleanly whatever happens to the caller's future or
//! runtime, and a caller who reads slowly delays no request.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use forbear_common::error::{Context, Result, bail};
use tokio::runtime::{self, Handle};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::error::Error;
use super::event::Event;
use super::options::JobOptions;
use super::record::Record;
use super::run::Run;
use super::status::Status;
use super::stream::RecordStream;
use crate::output::status::JobResult;
use crate::runner::{JobAccess, JobLocation, OpenJob, RunEvent, RunKind, RunRequest};

/// How many commits the caller may fall behind. The records of any further ones come when the run ends.
const MAX_UNREAD_COMMITS: usize = 1024;
/// After a run, an aborted import needs a moment to release the job. A name lookup or a validator may never
/// return, so the wait has this limit.
const MAX_SHUTDOWN_WAIT: Duration = Duration::from_secs(1);

/// A run holds this lock from start to end, so that the runs of one `Job` take turns.
/// Between runs, it keeps a temporary job alive.
pub type JobLock = Arc<Mutex<Option<OpenJob>>>;

pub fn start(options: JobOptions, lock: JobLock, kind: RunKind) -> Result<Run> {
    let location = options.location()?;
    let events = options.events.clone();
    let mut request =
        RunRequest::new(kind, options.settings()?, move |text| events.emit(Event::Warning { text }));
    request.hooks = options.hooks.clone();

    let (record_sender, records) = mpsc::channel(1);
    let (result_sender, result) = oneshot::channel();
    let cancel = CancellationToken::new();
    let run = Run::new(records, result, cancel.clone());
    let background = BackgroundRun { options, location, lock, cancel };
    let body =
        move || drop(result_sender.send(background.block_on(request, record_sender).map_err(Error::wrap)));
    thread::Builder::new().name("forbear".to_owned()).spawn(body).context(|| "cannot start a thread")?;
    Ok(run)
}

struct BackgroundRun {
    options: JobOptions,
    location: JobLocation,
    lock: JobLock,
    cancel: CancellationToken,
}

impl BackgroundRun {
    fn block_on(&self, request: RunRequest, records: mpsc::Sender<Record>) -> Result<Status> {
        let mut kept_job = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        let runtime = runtime::Builder::new_multi_thread().enable_all().thread_name("forbear").build();
        let runtime = runtime.context(|| "cannot start a runtime")?;
        let status = runtime.block_on(async {
            if matches!(&request.kind, RunKind::Fetch(inputs) if inputs.is_empty())
                && self.location.is_read_only()
            {
                return self.read(request, records).await;
            }
            let job = kept_job
                .take()
                .map_or_else(|| OpenJob::open(&self.location, JobAccess::CreateAndWork), Ok)?;
            let status = self.run(&job, request, records).await;
            *kept_job = (self.location == JobLocation::Temporary).then_some(job);
            status
        });
        runtime.shutdown_timeout(MAX_SHUTDOWN_WAIT);
        status
    }

    /// Resumes a read-only job, which is possible only if there is nothing left to fetch.
    async fn read(&self, request: RunRequest, records: mpsc::Sender<Record>) -> Result<Status> {
        let job = OpenJob::open(&self.location, JobAccess::Read)?;
        let reader = job.reader(job.store.saved_settings().await?.max_stale(request.settings.file.as_ref()));
        let status = reader.status().await?;
        if status.result == JobResult::Unfinished {
            bail!("the job is unfinished and read-only; to work on it, copy it to another folder");
        }
        let text =
            "the job is read-only, so its records are those of its last run, whatever has changed since";
        self.options.events.emit(Event::Warning { text });
        RecordStream::new(reader, self.options.form(), records).send_remaining().await?;
        Ok(Status(status))
    }

    async fn run(&self, job: &OpenJob, request: RunRequest, records: mpsc::Sender<Record>) -> Result<Status> {
        let run = job.prepare(request).await?;
        let reader = run.reader();

        // Converting bodies takes processor time, so the stream stays off the threads that do I/O.
        let (commit_sender, commits) = mpsc::channel(MAX_UNREAD_COMMITS);
        let stream = RecordStream::new(reader.clone(), self.options.form(), records);
        let cancel = self.cancel.clone();
        let streaming = tokio::task::spawn_blocking(move || {
            Handle::current().block_on(stream.send_committed(commits)).inspect_err(|_| cancel.cancel())
        });

        // The engine's tasks may keep the callback after the run, so it must not keep the channel open.
        let weak_sender = commit_sender.downgrade();
        let events = self.options.events.clone();
        let on_event = move |event: RunEvent<'_>| match (event, weak_sender.upgrade()) {
            (RunEvent::Committed(requests), Some(sender)) => drop(sender.try_send(requests.to_vec())),
            _ => events.forward(event),
        };
        let result = run.execute(on_event, self.cancel.cancelled()).await;
        drop(commit_sender);

        let stream = streaming.await.context(|| "cannot deliver the records")??;
        result?;
        stream.send_remaining().await?;
        reader.status().await.map(Status)
    }
}
