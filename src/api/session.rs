//! One run, from its settings to its status.
//!
//! It has threads of its own, so that it can end in good order whatever becomes of the caller's future
//! or runtime, and so that a caller who is slow to read holds up no request.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use forbear_common::db::postgres::Address;
use forbear_common::error::{Context, Result};
use forbear_core::State;
use tokio::runtime::{self, Handle};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::event::Watcher;
use super::feed::Feed;
use super::{Error, Record, Run, Status};
use crate::engine::{RunEvent, RunTask};
use crate::input::{ImportPlan, InputSource, ItemSpool};
use crate::model::hooks::Hooks;
use crate::output::advice::Advice;
use crate::output::content::ContentForm;
use crate::output::{JobView, status};
use crate::runner::{self, JobLocation, OpenJob};
use crate::settings::{GivenSettings, Layer};
use crate::store::{Access, Selection};

/// How many commits the reader may fall behind. The items of further ones wait for the end of the run.
const BACKLOG: usize = 1024;

#[derive(Clone)]
pub enum Place {
    Memory,
    File(PathBuf),
    Postgres { address: String, name: String },
}

pub enum Aim {
    Run(Option<ItemSpool>),
    Retry,
    Refresh(Duration),
}

/// All that a caller has said of a job.
#[derive(Clone)]
pub(super) struct Setup {
    place: Place,
    /// Locked for the length of a run. Between runs, it keeps a job that is in memory.
    turn: Arc<Mutex<Option<OpenJob>>>,
    pub config: Option<String>,
    pub config_file: Option<PathBuf>,
    pub flags: Layer,
    pub rates: Vec<String>,
    pub concurrency: Option<u32>,
    pub attempts: Option<u32>,
    pub form: ContentForm,
    pub hooks: Hooks,
    pub watcher: Watcher,
}

impl Setup {
    pub fn new(place: Place) -> Setup {
        let (turn, config, config_file, flags, rates, concurrency, attempts, hooks, watcher) =
            Default::default();
        let form = ContentForm::Markdown;
        Setup { place, turn, config, config_file, flags, rates, concurrency, attempts, form, hooks, watcher }
    }

    pub fn start(self, aim: Aim) -> Result<Run> {
        let (location, given, token) = (self.location()?, self.given()?, CancellationToken::new());
        let ((records, receiver), (ending, ended)) = (mpsc::channel(1), oneshot::channel());
        let run = Run::new(receiver, ended, token.clone());
        let work = move || {
            let status = self.take_turn(&location, given, aim, records, &token);
            let _ = ending.send(status.map_err(Error::of));
        };
        thread::Builder::new().name("forbear".to_owned()).spawn(work).context(|| "cannot start a thread")?;
        Ok(run)
    }

    fn location(&self) -> Result<JobLocation> {
        match &self.place {
            Place::Memory => Ok(JobLocation::Nowhere),
            Place::File(path) => Ok(JobLocation::File(path.clone())),
            Place::Postgres { address, name } => {
                let address = Address::parse(address, &|name| std::env::var(name).ok())?;
                #[cfg(feature = "postgres")]
                return crate::store::JobAddress::new(address, Some(name)).map(JobLocation::Postgres);
                #[cfg(not(feature = "postgres"))]
                forbear_common::error::bail!(
                    "cannot use the job `{name}` at {address}: {}",
                    forbear_common::db::postgres::LEFT_OUT
                );
            }
        }
    }

    fn given(&self) -> Result<GivenSettings> {
        let positive = |name: &str, value: Option<u32>| {
            value
                .map(|value| NonZeroU32::new(value).ok_or("it must be above 0"))
                .transpose()
                .context(|| format!("bad {name}"))
        };
        let flags = Layer {
            rate: self.rates.iter().map(|rate| rate.parse().context(|| "bad rate")).collect::<Result<_>>()?,
            concurrency: positive("concurrency", self.concurrency)?,
            attempts: positive("attempts", self.attempts)?,
            ..self.flags.clone()
        };
        let file = match (&self.config, &self.config_file) {
            (Some(text), _) => {
                Some(Layer::parse(text.as_bytes(), "the configuration")?.loaded(Path::new("."))?)
            }
            (None, path) => path.as_deref().map(Layer::read).transpose()?,
        };
        Ok(GivenSettings { flags, file, ..GivenSettings::default() })
    }

    fn take_turn(
        &self,
        location: &JobLocation,
        given: GivenSettings,
        aim: Aim,
        records: mpsc::Sender<Record>,
        token: &CancellationToken,
    ) -> Result<Status> {
        let mut kept = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let runtime = runtime::Builder::new_multi_thread().enable_all().thread_name("forbear").build();
        let runtime = runtime.context(|| "cannot start a runtime")?;
        let status = runtime.block_on(async {
            let job = kept.take().map_or_else(|| OpenJob::open(location, Access::CreateAndWork), Ok)?;
            let status = self.work(&job, location, given, aim, records, token).await;
            *kept = (*location == JobLocation::Nowhere).then_some(job);
            status
        });
        // A name lookup or a validator may be stuck, but an aborted import must let go of the job.
        runtime.shutdown_timeout(Duration::from_secs(1));
        status
    }

    async fn work(
        &self,
        job: &OpenJob,
        location: &JobLocation,
        given: GivenSettings,
        aim: Aim,
        records: mpsc::Sender<Record>,
        token: &CancellationToken,
    ) -> Result<Status> {
        let settings = job.settings(given).await?.with_hooks(self.hooks.clone());
        let mut inputs = job.store.inputs().await?;
        if settings.reshapes_rows() {
            runner::outdate_files(&mut inputs);
        }
        let plan = |spool: Option<ItemSpool>| {
            ImportPlan::new(spool.map(InputSource::spool).into_iter().collect(), &inputs, &location.base())
                .inspect(|plan| plan.warnings.iter().for_each(|warning| self.watcher.warn(warning)))
        };
        let task = match aim {
            Aim::Run(spool) => RunTask::Run(plan(spool)?),
            Aim::Refresh(age) => RunTask::Refresh(plan(None)?, age),
            Aim::Retry => {
                let states = vec![State::RetryExhausted, State::BudgetExhausted];
                RunTask::Retry(Selection { states, ..Selection::default() })
            }
        };

        let (max_stale, (settle, settled)) = (settings.max_stale(), mpsc::channel(BACKLOG));
        let mut feed = Feed::new(job.store.clone(), self.form, max_stale, records);
        // Converting bodies takes the processor, so the feed keeps off the threads that do I/O.
        let following = tokio::task::spawn_blocking({
            let token = token.clone();
            move || {
                Handle::current()
                    .block_on(feed.follow(settled))
                    .map(|()| feed)
                    .inspect_err(|_| token.cancel())
            }
        });
        let (watcher, warner) = (self.watcher.clone(), self.watcher.clone());
        let weak = settle.downgrade();
        let notify = move |notice: RunEvent<'_>| match (notice, weak.upgrade()) {
            (RunEvent::Committed(requests), Some(settle)) => drop(settle.try_send(requests.to_vec())),
            _ => watcher.notice(notice),
        };
        let unshared = move |why| warner.warn(&format!("{why:#}"));
        let worked = job.work(task, settings, notify, unshared, token.cancelled()).await;
        drop(settle);
        let feed = following.await.context(|| "cannot hand over records")??;
        worked?;
        feed.sweep().await?;
        status::JobStatus::of(&JobView::new(&*job.store, Advice::NoJob, max_stale)).await.map(Status)
    }
}
