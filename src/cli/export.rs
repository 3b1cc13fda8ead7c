//! `forbear export`: writes a job's records or documents.

use std::path::PathBuf;

use forbear_common::error::Result;
use forbear_content::JsonPath;
use forbear_core::State;

use super::arguments::{JobArgs, ViewArgs, refuse_overwrite};
use super::{Exit, signals};
use crate::output::content::ContentForm;
use crate::output::export::{Export, ExportFormat, ObjectExport};
use crate::runner::JobAccess;

#[derive(Debug, clap::Args)]
pub struct ExportArgs {
    /// The format [default: by the extension of -o, or jsonl]
    #[arg(long)]
    format: Option<ExportFormat>,
    /// The form of each document
    #[arg(long, value_name = "FORM", default_value = "markdown")]
    content: ContentForm,
    /// Export only the items in this state (repeatable)
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    states: Vec<State>,
    /// Export only the items that are not a success
    #[arg(long, conflicts_with = "states")]
    unresolved: bool,
    /// Write one JSON line for each object in an API's pages, in place of records [default: the site's
    /// `paginate.items`, or each page's only list]
    #[arg(long, value_name = "JSONPATH", conflicts_with_all = ["content", "unresolved"])]
    items: Option<Option<JsonPath>>,
    /// Write only one of the objects that share this value, such as $.id [default: the site's `paginate.key`]
    #[arg(long, value_name = "JSONPATH", requires = "items")]
    key: Option<JsonPath>,
    /// The file or folder to write, or - for standard output
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    view: ViewArgs,
}

pub async fn execute(args: ExportArgs, job_args: &JobArgs) -> Result<Exit> {
    signals::exit_on_signal()?;
    let job = job_args.open(JobAccess::Read)?;
    let output = &args.output;
    refuse_overwrite(output, &job.files().await?)?;
    let format = args.format.map_or_else(|| ExportFormat::of(output), Ok)?;
    let export = Export { format, form: args.content, states: args.states, is_unresolved: args.unresolved };
    let reader = args.view.reader(&job).await?;
    let view = reader.view(job_args.advice()).with_bounds().await?;
    if let Some(path) = args.items {
        let sites = job.store.saved_settings().await?.paginated_sites(
            args.view.config.read()?.as_ref(),
            &|name| std::env::var(name).ok(),
            |why| tracing::warn!("the export ignores a site's `items` and `key`: its {why}"),
        );
        let items = ObjectExport { path, key: args.key, sites };
        for warning in items.write(&export, &view, output).await? {
            tracing::warn!("{warning}");
        }
    } else {
        export.write(&view, output).await?;
    }
    Ok(Exit::Done)
}
