//! `forbear status`

use super::Exit;
use super::arguments::JobArgument;
use super::console::print;
use crate::clock::system_time;
use crate::error::Result;
use crate::output::status::Status;
use crate::output::summary::Summary;
use crate::store::Access;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn execute(arguments: Arguments, job_argument: &JobArgument) -> Result<Exit> {
    let (job, advice, now) = (job_argument.open(Access::Read)?, job_argument.advice(), system_time());
    let status = Status::of(&*job.store, &advice, now).await?;
    if arguments.json {
        print(format_args!("{:#}\n", serde_json::json!(status)))?;
    } else {
        print(Summary::of(&status, &*job.store, &advice, now).await?)?;
    }
    Ok(Exit::Done)
}
