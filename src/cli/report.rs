//! `forbear report`: writes an HTML page about a job.

use std::path::PathBuf;

use forbear_common::error::Result;

use super::arguments::{JobArgs, ViewArgs, refuse_overwrite};
use super::{Exit, signals};
use crate::output::report;
use crate::runner::JobAccess;

#[derive(Debug, clap::Args)]
pub struct ReportArgs {
    /// The HTML file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    view: ViewArgs,
}

pub async fn execute(args: ReportArgs, job_args: &JobArgs) -> Result<Exit> {
    signals::exit_on_signal()?;
    let job = job_args.open(JobAccess::Read)?;
    refuse_overwrite(&args.output, &job.files().await?)?;
    report::write(&args.view.reader(&job).await?.view(job_args.advice()), &args.output).await?;
    Ok(Exit::Done)
}
