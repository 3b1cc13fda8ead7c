//! The latest jobs of a session, by name.

use std::collections::VecDeque;
use std::sync::Arc;

use forbear_common::error::{Error, Result, bail};
use tokio::sync::Mutex;

use crate::engine::RunTask;
use crate::input::{ImportPlan, InputSource};
use crate::model::text::clip;
use crate::runner::{JobLocation, OpenJob};
use crate::store::Access;

const MAX_JOBS: usize = 32;

pub struct Kept {
    pub name: String,
    pub job: OpenJob,
    /// Held by the call that is working it.
    pub turn: Mutex<()>,
    rows: Vec<String>,
}

#[derive(Default)]
pub struct Jobs {
    /// The oldest first.
    kept: VecDeque<Arc<Kept>>,
    begun: u64,
}

impl Kept {
    /// The task of taking in its sources, and working them.
    pub fn intake(&self) -> RunTask {
        RunTask::Run(ImportPlan {
            readings: vec![InputSource::urls(self.rows.clone())],
            ..ImportPlan::default()
        })
    }
}

impl Jobs {
    /// Opens a job, if need be in place of the oldest that no call is using.
    pub fn add(&mut self, rows: Vec<String>) -> Result<Arc<Kept>> {
        if self.kept.len() == MAX_JOBS {
            let Some(idle) = self.kept.iter().position(|kept| Arc::strong_count(kept) == 1) else {
                bail!("{MAX_JOBS} jobs are at work; call again when one has ended");
            };
            self.kept.remove(idle);
        }
        let job = OpenJob::open(&JobLocation::Nowhere, Access::CreateAndWork)?;
        self.begun += 1;
        let kept = Arc::new(Kept { name: format!("job-{}", self.begun), job, turn: Mutex::new(()), rows });
        self.kept.push_back(kept.clone());
        Ok(kept)
    }

    /// The job of that name, or without one the latest.
    pub fn get(&self, name: Option<&str>) -> Result<Arc<Kept>> {
        let found = self.kept.iter().rfind(|kept| name.is_none_or(|name| kept.name == name));
        found.cloned().ok_or_else(|| {
            Error::new(match name {
                Some(name) => format!("there is no job {}; the last {MAX_JOBS} are kept", clip(name, 40)),
                None => "there is no job yet; `fetch` makes one".to_owned(),
            })
        })
    }
}
