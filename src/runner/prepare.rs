//! Turns a request into the settings and the task for the engine, without changing the job.

use std::path::PathBuf;

use forbear_common::error::{Result, bail};
use forbear_core::State;

use super::job::{JobReader, OpenJob};
use super::location::JobLocation;
use super::request::{RunInputs, RunKind, RunRequest, WarningSink};
use crate::engine::RunTask;
use crate::input::{self, ImportPlan, InputSource};
use crate::model::Input;
use crate::settings::Settings;
use crate::store::OutcomeFilter;

/// What a retry takes if the user selects nothing.
const EXHAUSTED: [State; 2] = [State::RetryExhausted, State::BudgetExhausted];

/// A run that is ready to [execute](PreparedRun::execute).
pub struct PreparedRun<'a> {
    pub job: &'a OpenJob,
    pub settings: Settings,
    pub(super) task: RunTask,
    pub(super) warn: WarningSink,
}

impl OpenJob {
    pub async fn prepare(&self, request: RunRequest) -> Result<PreparedRun<'_>> {
        let RunRequest { kind, settings, hooks, public_only, warn } = request;
        let settings = self.settings(settings).await?.with_hooks(hooks).with_public_only(public_only);
        if settings.reshapes_rows() && !matches!(kind, RunKind::Fetch(_) | RunKind::FetchAndRefresh(..)) {
            bail!(
                Settings: "a different --request, --data, --url, --base-url or `since.start` changes the items, \
                 and only `forbear run` imports those"
            );
        }
        if let Some(former) = settings.former_base_url() {
            warn(&format!(
                "--base-url was {former} in the last run. Batch rows that have an answer keep it; \
                 to send every row to the new address, use a new job"
            ));
        }
        let plan = async |inputs: RunInputs| {
            inputs.check_searches(&settings)?;
            let RunInputs { sources, layout } = inputs;
            let mut known = self.store.inputs().await?;
            if settings.reshapes_rows() {
                mark_files_as_edited(&mut known);
            }
            if sources.is_empty() {
                for input in &mut known {
                    input.layout = layout.over(&input.layout);
                }
            }
            plan_import(sources, &known, &self.location, &settings, &*warn)
        };
        let task = match kind {
            RunKind::Fetch(inputs) => RunTask::Run(plan(inputs).await?),
            RunKind::FetchAndRefresh(inputs, age) => RunTask::RunAndRefresh(plan(inputs).await?, age),
            RunKind::Refresh(age) => RunTask::Refresh(plan(RunInputs::default()).await?, age),
            RunKind::Check => RunTask::Check(plan(RunInputs::default()).await?),
            RunKind::Retry { states, reasons } if states.is_empty() && reasons.is_empty() => {
                RunTask::Retry(OutcomeFilter { states: EXHAUSTED.to_vec(), reasons })
            }
            RunKind::Retry { states, reasons } => RunTask::Retry(OutcomeFilter { states, reasons }),
        };
        Ok(PreparedRun { job: self, settings, task, warn })
    }

    /// The name of a list among `inputs` that looks unrelated to the items that the job has already.
    pub async fn unrelated_list<'a>(&self, inputs: &'a RunInputs) -> Result<Option<&'a str>> {
        let list = input::first_new_list(&inputs.sources, &self.store.inputs().await?);
        Ok(if list.is_some() && self.store.totals().await?.item_counts.is_empty() { None } else { list })
    }
}

impl PreparedRun<'_> {
    /// A reader that applies this run's settings.
    pub fn reader(&self) -> JobReader {
        self.job.reader(self.settings.view().clone())
    }

    /// [`OpenJob::files`], and the files that this run adds to the job.
    pub async fn files(&self) -> Result<Vec<PathBuf>> {
        let mut inputs = self.job.store.inputs().await?;
        inputs.extend(self.sources().iter().map(|source| source.input.clone()));
        Ok(self.job.location.files(&inputs))
    }

    /// Whether this is a retry that selects no item.
    pub async fn is_empty_retry(&self) -> Result<bool> {
        let RunTask::Retry(selection) = &self.task else { return Ok(false) };
        Ok(!self.job.store.totals().await?.item_counts.iter().any(|count| selection.contains(count.outcome)))
    }

    /// The inputs that the run will read.
    pub(super) fn sources(&self) -> &[InputSource] {
        match &self.task {
            RunTask::Run(plan)
            | RunTask::RunAndRefresh(plan, _)
            | RunTask::Refresh(plan, _)
            | RunTask::Check(plan) => &plan.sources,
            RunTask::Retry(_) => &[],
        }
    }
}

pub(super) fn plan_import(
    given: Vec<InputSource>,
    known: &[Input],
    location: &JobLocation,
    settings: &Settings,
    warn: &dyn Fn(&str),
) -> Result<ImportPlan> {
    let plan = ImportPlan::new(given, known, &location.base(), settings)?;
    for warning in &plan.warnings {
        warn(warning);
    }
    Ok(plan)
}

/// Empties the fingerprints of a job's files, so that a plan reads them again.
pub(super) fn mark_files_as_edited(inputs: &mut [Input]) {
    for fingerprint in inputs.iter_mut().filter_map(|input| input.fingerprint.as_mut()) {
        fingerprint.clear();
    }
}
