//! An open job, and a handle for reading it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use forbear_common::clock::Clock;
use forbear_common::error::{Fault, Result};

use super::location::JobLocation;
use crate::model::{ItemQuery, Position, StoredItem};
use crate::output::JobView;
use crate::output::advice::Advice;
use crate::output::status::JobStatus;
use crate::settings::{GivenSettings, Settings, ViewSettings};
#[cfg(feature = "postgres")]
use crate::store::PostgresStore;
use crate::store::{Backend, Fleet, JobAccess, SqliteStore, Store};

/// How soon a run that has nothing to store notices that its job has been deleted.
const FILE_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub struct OpenJob {
    pub store: Arc<dyn Store>,
    /// If several workers can share the job: the same store, and the clock that they all go by.
    pub(super) fleet: Option<(Arc<dyn Fleet>, Clock)>,
    /// The same store, if it is SQLite.
    file: Option<Arc<SqliteStore>>,
    pub(super) location: JobLocation,
    pub(super) spill_dir: Arc<Path>,
}

impl OpenJob {
    pub fn open(location: &JobLocation, access: JobAccess) -> Result<OpenJob> {
        OpenJob::open_store(location.clone(), access).map_err(|error| error.about(Fault::Storage))
    }

    fn open_store(location: JobLocation, access: JobAccess) -> Result<OpenJob> {
        let store = match &location {
            JobLocation::File(path) => SqliteStore::open(path, access)?,
            JobLocation::Temporary => SqliteStore::temporary()?,
            #[cfg(feature = "postgres")]
            JobLocation::Postgres(job) => {
                let store = Arc::new(PostgresStore::open(job, access)?);
                let fleet = Some((store.clone() as Arc<dyn Fleet>, store.clock()));
                return Ok(OpenJob { spill_dir: store.spill_dir(), store, fleet, file: None, location });
            }
        };
        let store = Arc::new(store);
        Ok(OpenJob { spill_dir: store.spill_dir(), file: Some(store.clone()), store, fleet: None, location })
    }

    /// Fails if the job's files have been deleted, moved or replaced.
    pub(super) fn check_files(&self) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| file.check_files())
    }

    pub(super) async fn until_files_are_gone(&self) {
        while self.check_files().is_ok() {
            tokio::time::sleep(FILE_CHECK_INTERVAL).await;
        }
    }

    pub fn temporary() -> Result<OpenJob> {
        OpenJob::open(&JobLocation::Temporary, JobAccess::CreateAndWork)
    }

    /// Resolves the given settings over those that the job saved in its last run.
    pub(super) async fn settings(&self, given: GivenSettings) -> Result<Settings> {
        let saved = self.store.saved_settings().await?;
        let settings = Settings::resolve(given, saved, &|name| std::env::var(name).ok())
            .map_err(|error| error.about(Fault::Settings))?;
        Ok(match &self.location {
            #[cfg(feature = "postgres")]
            JobLocation::Postgres(job) => settings.for_job_in(&job.address),
            _ => settings,
        })
    }

    /// The job's own file and its input files, which no output may overwrite.
    pub async fn files(&self) -> Result<Vec<PathBuf>> {
        Ok(self.location.files(&self.store.inputs().await?))
    }

    /// The one table among the job's inputs.
    #[cfg(feature = "cli")]
    pub async fn sheet(&self) -> Result<crate::input::Sheet> {
        crate::input::Sheet::of(
            &self.store.inputs().await?,
            &self.location.base(),
            &self.store.saved_settings().await?,
        )
    }

    pub fn reader(&self, settings: Arc<ViewSettings>) -> JobReader {
        JobReader { store: self.store.clone(), settings }
    }

    /// A reader that goes by the job's saved settings, unless the given ones differ.
    pub async fn reader_under(&self, given: &GivenSettings) -> Result<JobReader> {
        let settings = self.store.saved_settings().await?.view(&given.flags, given.file.as_ref());
        Ok(self.reader(Arc::new(settings.map_err(|error| error.about(Fault::Settings))?)))
    }
}

/// Reads a job, from any thread and also while it runs.
#[derive(Clone)]
pub struct JobReader {
    store: Arc<dyn Store>,
    settings: Arc<ViewSettings>,
}

impl JobReader {
    /// The job as it stands now, for a status, a record or an export.
    pub fn view(&self, advice: Advice) -> JobView<'_> {
        JobView::new(&self.store, advice, self.settings.clone())
    }

    /// The status that `forbear status` shows, without advice.
    pub async fn status(&self) -> Result<JobStatus> {
        JobStatus::of(&self.view(Advice::NoJob)).await
    }

    /// The next `limit` items after a position, in the order of the inputs.
    pub async fn items_after(&self, after: Position, limit: u32) -> Result<Vec<StoredItem>> {
        self.store.items(ItemQuery::Page { after, states: Vec::new(), limit }).await
    }
}
