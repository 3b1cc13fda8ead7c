//! `forbear retry`: fetches failed items again.

use forbear_common::error::Result;
use forbear_core::{Reason, State};

use super::arguments::{JobArgument, OutputArgs, SettingsArgs};
use super::watch::WatchArguments;
use super::{Exit, session};
use crate::runner::{Access, RunKind};

#[derive(Debug, clap::Args)]
pub struct RetryArgs {
    /// Retry the items in this state (repeatable) [default: retry_exhausted and budget_exhausted]
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    states: Vec<State>,
    /// Retry the items with this reason, in any state unless --state is given (repeatable)
    #[arg(long = "reason", value_name = "REASON", value_delimiter = ',')]
    reasons: Vec<Reason>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    watch: WatchArguments,
}

pub async fn execute(args: RetryArgs, job_args: &JobArgument) -> Result<Exit> {
    let settings = args.settings.given()?;
    let job = job_args.open(Access::Work)?;
    let run = session::prepare(&job, RunKind::Retry { states: args.states, reasons: args.reasons }, settings)
        .await?;
    let export = args.output.plan(&run).await?;
    if run.is_empty_retry().await? {
        tracing::info!("No item is selected for a retry. To select others, use --state or --reason.");
    }
    session::run_and_report(run, job_args.advice(), export, args.watch).await
}
