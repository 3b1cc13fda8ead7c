//! `forbear check`

use forbear_common::error::Result;

use super::arguments::{JobArgument, OutputArguments, SettingsArguments};
use super::{Exit, session};
use crate::engine::RunTask;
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
    let output = arguments.output.checked(job_argument, &job.store.inputs().await?)?;
    let plan = session::own_files(&job, job_argument).await?;
    session::work_and_report(
        &job,
        RunTask::Check(plan),
        job.settings(given).await?,
        &job_argument.advice(),
        output,
        Default::default(),
    )
    .await
}
