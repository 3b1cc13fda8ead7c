//! `forbear report`

use std::path::PathBuf;

use forbear_common::error::Result;

use super::Exit;
use super::arguments::{JobArgument, ViewArguments};
use crate::output::report;
use crate::store::Access;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The HTML file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    view: ViewArguments,
}

pub async fn execute(arguments: Arguments, job_argument: &JobArgument) -> Result<Exit> {
    let job = job_argument.open(Access::Read)?;
    job_argument.check_output(&arguments.output, &job.store.inputs().await?)?;
    report::write(&arguments.view.of(&job, job_argument).await?, &arguments.output).await?;
    Ok(Exit::Done)
}
