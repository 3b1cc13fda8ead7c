//! `forbear check`

use super::arguments::{JobArgument, OutputArguments, SettingsArguments};
use super::console::note;
use super::{Exit, session};
use crate::engine::Task;
use crate::error::Result;
use crate::input::Plan;
use crate::store::Access;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    output: OutputArguments,
    #[command(flatten)]
    settings: SettingsArguments,
}

pub async fn execute(arguments: Arguments, job_argument: &JobArgument) -> Result<Exit> {
    let (job, given) = (job_argument.open(Access::Work)?, arguments.settings.given()?);
    let inputs = job.store.inputs().await?;
    let output = arguments.output.checked(job_argument, &inputs)?;
    // The rules that have been mended may be in the rows.
    let plan = Plan::new(Vec::new(), &inputs, &job_argument.location()?.base())?;
    plan.warnings.iter().for_each(|warning| note!("warning: {warning}"));
    session::work_and_report(
        &job,
        Task::Check(plan),
        job.settings(given).await?,
        &job_argument.advice(),
        output,
    )
    .await
}
