//! `forbear refresh`

use forbear_common::error::Result;

use super::arguments::{JobArgument, OutputArguments, SettingsArguments};
use super::watch::WatchArguments;
use super::{Exit, session};
use crate::engine::RunTask;
use crate::model::units::Span;
use crate::store::Access;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Only documents that were last checked longer ago than this [default: all]
    #[arg(long, value_name = "D")]
    older_than: Option<Span>,
    #[command(flatten)]
    output: OutputArguments,
    #[command(flatten)]
    settings: SettingsArguments,
    #[command(flatten)]
    watch: WatchArguments,
}

pub async fn execute(arguments: Arguments, job_argument: &JobArgument) -> Result<Exit> {
    let (job, given) = (job_argument.open(Access::Work)?, arguments.settings.given()?);
    let output = arguments.output.checked(job_argument, &job.store.inputs().await?)?;
    let task = RunTask::Refresh(
        session::own_files(&job, job_argument).await?,
        arguments.older_than.map(|age| age.0).unwrap_or_default(),
    );
    session::work_and_report(
        &job,
        task,
        job.settings(given).await?,
        &job_argument.advice(),
        output,
        arguments.watch,
    )
    .await
}
