//! A job, opened: the store and the real world put together for the engine.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forbear_common::clock::Clock;
use forbear_common::error::{Context, Error, Result, bail};
use forbear_core::{Reason, Time};
use forbear_limiter::ledger::{Ledger, MemoryLedger, SharedLedger};
use futures_util::FutureExt;

use crate::engine::{self, RunEvent, RunTask, Services};
use crate::fetch::browser::LazyBrowser;
use crate::fetch::http::{Descriptors, Http};
use crate::input::{InputBase, InputSource, Rows};
use crate::model::request::parse_url;
use crate::model::{Input, InputRow, ItemQuery, Position};
use crate::settings::{GivenSettings, LedgerLocation, Settings};
use crate::store::{Access, Backend, Fleet, SqliteStore, Store};
#[cfg(feature = "postgres")]
use crate::store::{JobAddress, PostgresStore};

/// How many rows or items are looked through at a time.
const BATCH: u32 = 1024;

/// Where a job lives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobLocation {
    File(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(JobAddress),
    /// Nothing is kept.
    Nowhere,
}

impl JobLocation {
    pub fn exists(&self) -> Result<bool> {
        match self {
            JobLocation::File(path) => Ok(path.exists()),
            #[cfg(feature = "postgres")]
            JobLocation::Postgres(place) => place.exists(),
            JobLocation::Nowhere => Ok(false),
        }
    }

    pub fn base(&self) -> InputBase {
        let folder = match self {
            JobLocation::File(path) => path.parent().filter(|folder| !folder.as_os_str().is_empty()),
            #[cfg(feature = "postgres")]
            JobLocation::Postgres(_) => return InputBase::Anywhere,
            JobLocation::Nowhere => None,
        };
        let folder = folder.unwrap_or(Path::new("."));
        InputBase::Folder(fs::canonicalize(folder).unwrap_or_else(|_| folder.to_owned()))
    }
}

pub struct OpenJob {
    pub store: Arc<dyn Store>,
    fleet: Option<(Arc<dyn Fleet>, Clock)>,
    location: JobLocation,
    spill_dir: Arc<Path>,
}

impl OpenJob {
    pub fn open(location: &JobLocation, access: Access) -> Result<OpenJob> {
        let (store, spill_dir, fleet): (Arc<dyn Store>, _, _) = match location {
            #[cfg(feature = "postgres")]
            JobLocation::Postgres(place) => {
                let store = Arc::new(PostgresStore::open(place, access)?);
                (store.clone(), store.spill_dir(), Some((store.clone() as Arc<dyn Fleet>, store.clock())))
            }
            JobLocation::File(path) => {
                let store = Arc::new(SqliteStore::open(path, access)?);
                (store.clone(), store.spill_dir(), None)
            }
            JobLocation::Nowhere => {
                let store = Arc::new(SqliteStore::temporary()?);
                (store.clone(), store.spill_dir(), None)
            }
        };
        Ok(OpenJob { store, fleet, location: location.clone(), spill_dir })
    }

    /// What the user has given, over what the job remembers.
    pub async fn settings(&self, given: GivenSettings) -> Result<Settings> {
        let settings =
            Settings::resolve(given, self.store.saved_settings().await?, &|name| std::env::var(name).ok())?;
        Ok(match &self.location {
            #[cfg(feature = "postgres")]
            JobLocation::Postgres(place) => settings.for_job_in(&place.address),
            _ => settings,
        })
    }

    /// `unshared` hears why, if this process has to keep its limits to itself or to wait for the ledger
    /// or another worker.
    pub async fn work(
        &self,
        task: RunTask,
        settings: Settings,
        notify: impl Fn(RunEvent<'_>) + Send + Sync + 'static,
        unshared: impl Fn(Error) + Clone + Send + 'static,
        cancelled: impl Future<Output = ()>,
    ) -> Result<()> {
        if settings.reshapes_rows() && !matches!(task, RunTask::Run(_) | RunTask::RunAndRefresh(..)) {
            bail!("another --request or --data makes other items, which only `forbear run` takes in");
        }
        if settings.has_loose_credential() {
            self.admit_inputs(&task, &settings).await?;
        }
        let browser = Arc::new(LazyBrowser::new(settings.browser()));
        if settings.needs_browser() && !matches!(task, RunTask::Check(_)) {
            browser.get()?;
        }
        let (fleet, clock) = self.fleet.clone().unzip();
        let (clock, descriptors) =
            (clock.unwrap_or_else(Clock::start), Descriptors::claim(settings.max_in_flight()));
        fleet.iter().for_each(|fleet| fleet.on_wait(Box::new(unshared.clone())));
        let ledger = open_ledger(settings.ledger(), clock, unshared)?;
        let deadline = settings.deadline().map_or(Time::NEVER, |deadline| clock.now() + deadline);
        let settings = Arc::new(settings);
        let parts = Services {
            store: self.store.clone(),
            fleet: fleet.clone(),
            ledger: ledger.clone(),
            transport: Arc::new(Http::new(descriptors, self.spill_dir.clone(), settings.clone())),
            browser: browser.clone(),
            spill_dir: self.spill_dir.clone(),
            settings: settings.clone(),
            clock,
            max_in_flight: descriptors.in_flight,
            seed: seed(),
            notify: Arc::new(notify),
        };
        let cancelled = cancelled.shared();
        // The engine waits for its last rounds, which a locked ledger would keep past the end.
        let hurry = async {
            tokio::select! {
                () = cancelled.clone() => {}
                () = clock.sleep_until(deadline) => {}
            }
            ledger.begin_shutdown();
            fleet.iter().for_each(|fleet| fleet.begin_shutdown());
            std::future::pending().await
        };
        let worked = tokio::select! {
            worked = engine::work(parts, task, cancelled.clone()) => worked,
            never = hurry => never,
        };
        browser.close().await;
        worked.and_then(|()| settings.check_admissions())
    }

    /// Shows the settings every input but those yet to come from a stream, before anything is sent.
    async fn admit_inputs(&self, task: &RunTask, settings: &Settings) -> Result<()> {
        let readings = match task {
            RunTask::Run(plan)
            | RunTask::Check(plan)
            | RunTask::Refresh(plan, _)
            | RunTask::RunAndRefresh(plan, _) => &plan.readings[..],
            RunTask::Retry(_) => &[],
        };
        // A file that is about to be read again may have lost the rows that the job has of it.
        let files =
            || readings.iter().map(|reading| &reading.input).filter(|input| input.fingerprint.is_some());
        let mut after = Position::default();
        loop {
            let items = self.store.items(ItemQuery::Page { after, states: Vec::new(), limit: BATCH }).await?;
            let Some(last) = items.last() else { break };
            after = last.position;
            let inputs = items
                .iter()
                .filter(|item| item.parent.is_none() && item.outcome.reason != Some(Reason::InvalidInput));
            for item in inputs.filter(|item| files().all(|file| file.name != item.file)) {
                let url =
                    parse_url(&item.url, None).or_else(|_| parse_url(&format!("https://{}", item.url), None));
                url.iter().try_for_each(|url| settings.admit(url))?;
            }
        }
        readings
            .iter()
            .filter(|reading| !reading.is_stream())
            .try_for_each(|reading| read_rows(reading, settings, drop))
    }
}

/// Reads an input to its end without taking it into a job. It blocks.
pub fn read_rows(reading: &InputSource, settings: &Settings, mut take: impl FnMut(InputRow)) -> Result<()> {
    let unreadable =
        || format!("cannot take in {}", reading.input.name.as_deref().unwrap_or("the command line"));
    let mut reader = Rows::open(reading).context(unreadable)?;
    loop {
        let rows = reader.batch(BATCH as usize, settings).context(unreadable)?;
        settings.check_admissions()?;
        if rows.is_empty() {
            return Ok(());
        }
        rows.into_iter().for_each(&mut take);
    }
}

/// Makes a job's files look edited, so that a plan reads them again.
pub fn outdate_files(inputs: &mut [Input]) {
    inputs.iter_mut().filter_map(|input| input.fingerprint.as_mut()).for_each(String::clear);
}

fn open_ledger(
    place: &LedgerLocation,
    clock: Clock,
    unshared: impl Fn(Error) + Clone + Send + 'static,
) -> Result<Arc<dyn Ledger>> {
    #[cfg(feature = "postgres")]
    if let LedgerLocation::Postgres(address) = place {
        return Ok(Arc::new(forbear_limiter::ledger::PostgresLedger::new(address.clone(), unshared)?));
    }
    let alone = move |why| unshared(Error::caused("limits apply to this process alone", why));
    let open = |path| SharedLedger::new(path, alone.clone());
    Ok(match place.path().and_then(|path| path.map(open).transpose()).map_err(&alone) {
        Ok(Some(shared)) => Arc::new(shared),
        Ok(None) | Err(()) => Arc::new(MemoryLedger::new(clock)),
    })
}

/// Differs between processes, since it names them to the ledger and spreads their retries.
fn seed() -> u64 {
    use std::hash::BuildHasher;
    std::hash::RandomState::new().hash_one(std::process::id())
}
