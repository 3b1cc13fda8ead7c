//! `forbear export`

use std::path::PathBuf;

use forbear_core::State;

use super::Exit;
use super::arguments::{JobArgument, ViewArguments};
use crate::error::Result;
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
    #[command(flatten)]
    view: ViewArguments,
}

pub async fn execute(arguments: Arguments, job_argument: &JobArgument) -> Result<Exit> {
    let Arguments { format, content, states, unresolved, output, view } = arguments;
    let job = job_argument.open(Access::Read)?;
    job_argument.check_output(&output, &job.store.inputs().await?)?;
    let export = Export {
        format: format.map_or_else(|| Format::of(&output), Ok)?,
        form: content,
        states,
        is_unresolved: unresolved,
    };
    export.write(&view.of(&job, job_argument).await?, &output).await?;
    Ok(Exit::Done)
}
