//! `forbear export`

use std::path::{Path, PathBuf};

use forbear_core::State;

use super::Exit;
use super::arguments::JobArgument;
use crate::error::Result;
use crate::job::Job;
use crate::output::advice::Advice;
use crate::output::content::Form;
use crate::output::export::{Export, Format};
use crate::store::Access;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The format [default: by the extension of -o, or jsonl]
    #[arg(long)]
    format: Option<Format>,
    /// The form of each document
    #[arg(long, value_name = "FORM", default_value = "markdown")]
    content: Form,
    /// Only items in this state. Repeatable
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    states: Vec<State>,
    /// Only items that are not a success
    #[arg(long, conflicts_with = "states")]
    unresolved: bool,
    /// The file or folder to write, or - for standard output
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    output: PathBuf,
}

pub async fn execute(arguments: Arguments, job_argument: &JobArgument) -> Result<Exit> {
    let Arguments { format, content, mut states, unresolved, output } = arguments;
    if unresolved {
        states = State::ALL.iter().copied().filter(|state| *state != State::Success).collect();
    }
    let job = job_argument.open(Access::Read)?;
    job_argument.check_output(&output, &job.store.inputs().await?)?;
    let export = Export { format: format.map_or_else(|| Format::of(&output), Ok)?, form: content, states };
    write(&job, &export, &output, &job_argument.advice()).await?;
    Ok(Exit::Done)
}

pub async fn write(job: &Job, export: &Export, path: &Path, advice: &Advice) -> Result<()> {
    export.write(&*job.store, advice, path).await
}
