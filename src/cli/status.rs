//! `forbear status`

use forbear_common::error::Result;

use super::Exit;
use super::arguments::{JobArgument, ViewArguments};
use super::console::print;
use crate::output::status::JobStatus;
use crate::output::summary::Summary;
use crate::store::Access;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    view: ViewArguments,
}

pub async fn execute(arguments: Arguments, job_argument: &JobArgument) -> Result<Exit> {
    let job = job_argument.open(Access::Read)?;
    let view = arguments.view.of(&job, job_argument).await?;
    let status = JobStatus::of(&view).await?;
    if arguments.json {
        print(format_args!("{:#}\n", serde_json::json!(status)))?;
    } else {
        print(Summary::of(&status, &view).await?)?;
    }
    Ok(Exit::Done)
}
