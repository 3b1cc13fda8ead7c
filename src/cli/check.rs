//! `forbear check`: validates stored bodies again.

use forbear_common::error::Result;

use super::arguments::{JobArgument, OutputArgs, SettingsArgs};
use super::watch::WatchArguments;
use super::{Exit, session};
use crate::runner::{Access, RunKind};

#[derive(Debug, clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub async fn execute(args: CheckArgs, job_args: &JobArgument) -> Result<Exit> {
    let job = job_args.open(Access::Work)?;
    let run = session::prepare(&job, RunKind::Check, args.settings.given()?).await?;
    let export = args.output.plan(&run).await?;
    session::run_and_report(run, job_args.advice(), export, WatchArguments::default()).await
}
