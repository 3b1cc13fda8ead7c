//! The temporary jobs of a session, which `fetch` creates and the other tools find by name.

use std::collections::VecDeque;
use std::sync::Arc;

use forbear_common::error::{Result, bail};
use tokio::sync::Mutex;

use crate::model::text::clip;
use crate::runner::{OpenJob, RunInputs, RunKind};

/// Bounds the temporary files that a long session keeps.
const MAX_JOBS: usize = 32;
/// How much of an unknown name an error quotes.
const MAX_QUOTED_CHARS: usize = 40;

pub struct NamedJob {
    pub name: String,
    pub job: OpenJob,
    /// Held by the call that is running the job.
    pub running: Mutex<()>,
    rows: Vec<String>,
}

impl NamedJob {
    /// The run that imports the job's sources and fetches them.
    pub fn first_run(&self) -> RunKind {
        RunKind::Fetch(RunInputs::from_rows(self.rows.clone()))
    }
}

#[derive(Default)]
pub struct RecentJobs {
    /// The oldest job comes first.
    jobs: VecDeque<Arc<NamedJob>>,
    created: u64,
}

impl RecentJobs {
    /// Creates a job. If there are too many, it replaces the oldest that no call is using.
    pub fn add(&mut self, rows: Vec<String>) -> Result<Arc<NamedJob>> {
        if self.jobs.len() == MAX_JOBS {
            let Some(idle) = self.jobs.iter().position(|job| Arc::strong_count(job) == 1) else {
                bail!("{MAX_JOBS} jobs are running; call again when one has ended");
            };
            self.jobs.remove(idle);
        }
        let job = OpenJob::temporary()?;
        self.created += 1;
        let name = format!("job-{}", self.created);
        let named = Arc::new(NamedJob { name, job, running: Mutex::new(()), rows });
        self.jobs.push_back(named.clone());
        Ok(named)
    }

    /// The job of that name. Without a name, the latest job.
    pub fn get(&self, name: Option<&str>) -> Result<Arc<NamedJob>> {
        match (self.jobs.iter().rfind(|job| name.is_none_or(|name| job.name == name)), name) {
            (Some(job), _) => Ok(job.clone()),
            (None, Some(name)) => {
                bail!("there is no job {}; only the last {MAX_JOBS} are kept", clip(name, MAX_QUOTED_CHARS))
            }
            (None, None) => bail!("there is no job yet; `fetch` creates one"),
        }
    }
}
