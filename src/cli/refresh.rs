//! `forbear refresh`: asks whether documents have changed.

use forbear_common::error::Result;

use super::arguments::{JobArgument, OutputArgs, SettingsArgs};
use super::watch::WatchArguments;
use super::{Exit, session};
use crate::model::units::Span;
use crate::runner::{Access, RunKind};

#[derive(Debug, clap::Args)]
pub struct RefreshArgs {
    /// Refresh only the documents that were last checked longer ago than this [default: all]
    #[arg(long, value_name = "D")]
    older_than: Option<Span>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    watch: WatchArguments,
}

pub async fn execute(args: RefreshArgs, job_args: &JobArgument) -> Result<Exit> {
    let job = job_args.open(Access::Work)?;
    let kind = RunKind::Refresh(args.older_than.map(|age| age.0).unwrap_or_default());
    let run = session::prepare(&job, kind, args.settings.given()?).await?;
    let export = args.output.plan(&run).await?;
    session::run_and_report(run, job_args.advice(), export, args.watch).await
}
