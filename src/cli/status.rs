//! `forbear status`: prints a summary of a job.

use forbear_common::error::Result;

use super::Exit;
use super::arguments::{JobArgs, ViewArgs};
use super::console::print;
use crate::output::status::JobStatus;
use crate::output::summary::Summary;
use crate::runner::JobAccess;

#[derive(Debug, clap::Args)]
pub struct StatusArgs {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    view: ViewArgs,
}

pub async fn execute(args: StatusArgs, job_args: &JobArgs) -> Result<Exit> {
    let reader = args.view.reader(&job_args.open(JobAccess::Read)?).await?;
    let view = reader.view(job_args.advice());
    let status = JobStatus::of(&view).await?;
    if args.json {
        print(format_args!("{:#}\n", serde_json::json!(status)))?;
    } else {
        print(Summary::of(&status, &view).await?)?;
    }
    Ok(Exit::Done)
}
