//! The latest jobs of a session, by name.

use std::collections::VecDeque;
use std::sync::Arc;

use forbear_common::error::{Error, Result, bail};
use tokio::sync::Mutex;

use crate::engine::Task;
use crate::input::{Plan, Reading};
use crate::model::text::clip;
use crate::runner::{Job, Location};
use crate::store::Access;

const MOST_JOBS: usize = 32;

pub struct Kept {
    pub name: String,
    pub job: Job,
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
    pub fn intake(&self) -> Task {
        Task::Run(Plan { readings: vec![Reading::urls(self.rows.clone())], ..Plan::default() })
    }
}

impl Jobs {
    /// Opens a job, if need be in place of the oldest that no call is using.
    pub fn add(&mut self, rows: Vec<String>) -> Result<Arc<Kept>> {
        if self.kept.len() == MOST_JOBS {
            let Some(idle) = self.kept.iter().position(|kept| Arc::strong_count(kept) == 1) else {
                bail!("{MOST_JOBS} jobs are at work; call again when one has ended");
            };
            self.kept.remove(idle);
        }
        let job = Job::open(&Location::Nowhere, Access::CreateAndWork)?;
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
                Some(name) => format!("there is no job {}; the last {MOST_JOBS} are kept", clip(name, 40)),
                None => "there is no job yet; `fetch` makes one".to_owned(),
            })
        })
    }
}
