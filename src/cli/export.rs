//! `forbear export`

use std::path::PathBuf;

use forbear_common::error::Result;
use forbear_content::JsonPath;
use forbear_core::State;

use super::Exit;
use super::arguments::{JobArgument, ViewArguments};
use super::console::note;
use crate::output::content::ContentForm;
use crate::output::export::{Export, Format, Items};
use crate::store::Access;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The format [default: by the extension of -o, or jsonl]
    #[arg(long)]
    format: Option<Format>,
    /// The form of each document
    #[arg(long, value_name = "FORM", default_value = "markdown")]
    content: ContentForm,
    /// Only items in this state. Repeatable
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    states: Vec<State>,
    /// Only items that are not a success
    #[arg(long, conflicts_with = "states")]
    unresolved: bool,
    /// One JSON line for each object of an API's pages, in place of records [default: the site's
    /// `paginate.items`, or each page's one list]
    #[arg(long, value_name = "JSONPATH", conflicts_with_all = ["content", "unresolved"])]
    items: Option<Option<JsonPath>>,
    /// Write objects that share this value once, as in $.id [default: the site's `paginate.key`]
    #[arg(long, value_name = "JSONPATH", requires = "items")]
    key: Option<JsonPath>,
    /// The file or folder to write, or - for standard output
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    view: ViewArguments,
}

pub async fn execute(arguments: Arguments, job_argument: &JobArgument) -> Result<Exit> {
    let Arguments { format, content, states, unresolved, items, key, output, view } = arguments;
    let job = job_argument.open(Access::Read)?;
    job_argument.check_output(&output, &job.store.inputs().await?)?;
    let export = Export {
        format: format.map_or_else(|| Format::of(&output), Ok)?,
        form: content,
        states,
        is_unresolved: unresolved,
    };
    let seen = view.of(&job, job_argument).await?;
    if let Some(path) = items {
        let sites = job.store.saved_settings().await?.paginated_sites(view.config.read()?.as_ref());
        let warnings = Items { path, key, sites }.write(&export, &seen, &output).await?;
        warnings.iter().for_each(|warning| note!("warning: {warning}"));
    } else {
        export.write(&seen, &output).await?;
    }
    Ok(Exit::Done)
}
