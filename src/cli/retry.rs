//! `forbear retry`

use forbear_common::error::Result;
use forbear_core::{Reason, State};

use super::arguments::{JobArgument, OutputArguments, SettingsArguments};
use super::console::note;
use super::watch::WatchArguments;
use super::{Exit, session};
use crate::engine::RunTask;
use crate::store::{Access, Selection};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Items in this state. Repeatable [default: retry_exhausted and budget_exhausted]
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    states: Vec<State>,
    /// Items with this reason, in any state unless --state is given. Repeatable
    #[arg(long = "reason", value_name = "REASON", value_delimiter = ',')]
    reasons: Vec<Reason>,
    #[command(flatten)]
    output: OutputArguments,
    #[command(flatten)]
    settings: SettingsArguments,
    #[command(flatten)]
    watch: WatchArguments,
}

pub async fn execute(arguments: Arguments, job_argument: &JobArgument) -> Result<Exit> {
    let Arguments { mut states, reasons, output, settings, watch } = arguments;
    if states.is_empty() && reasons.is_empty() {
        states = vec![State::RetryExhausted, State::BudgetExhausted];
    }
    let (selection, given) = (Selection { states, reasons }, settings.given()?);
    let job = job_argument.open(Access::Work)?;
    let output = output.checked(job_argument, &job.store.inputs().await?)?;
    let settings = job.settings(given).await?;
    if !job.store.totals().await?.tallies.iter().any(|tally| selection.contains(tally.outcome)) {
        note!("No item is selected for a retry; --state and --reason select others.");
    }
    session::work_and_report(&job, RunTask::Retry(selection), settings, &job_argument.advice(), output, watch)
        .await
}
