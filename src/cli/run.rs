//! `forbear run`: imports inputs into a job and fetches them.

use std::ffi::OsString;
use std::path::PathBuf;

use forbear_common::error::{Context, Result, bail};

use super::arguments::{JobArgs, SettingsArgs};
use super::output::OutputArgs;
use super::watch::WatchArgs;
use super::{Exit, dry_run, session};
use crate::input::{self, parse_column};
use crate::model::Layout;
use crate::model::units::Span;
use crate::runner::{JobAccess, OpenJob, RunInputs, RunKind};

#[derive(Debug, clap::Args)]
pub struct RunArgs {
    /// URLs, lists (text, CSV, TSV, xlsx, JSON, JSON Lines; gzipped or not), or - for standard input
    #[arg(value_name = "INPUT")]
    inputs: Vec<OsString>,
    /// Fetch every page that this sitemap, sitemap index or feed lists (repeatable)
    #[arg(long = "sitemap", value_name = "URL")]
    sitemaps: Vec<String>,
    /// Search the web for this, and fetch the results; --search-via names the service (repeatable)
    #[arg(long = "search", value_name = "QUERY", allow_hyphen_values = true)]
    queries: Vec<String>,
    /// Search for each line of this file (repeatable)
    #[arg(long = "search-file", value_name = "FILE")]
    query_files: Vec<PathBuf>,
    /// The sheet to read, if a workbook has URLs on several
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The column that holds a field, by name or number, as in url=Website (repeatable)
    #[arg(long = "column", value_name = "FIELD=NAME", value_parser = parse_column)]
    columns: Vec<(String, String)>,
    /// Add a different list to the default job, which otherwise refuses it
    #[arg(long)]
    add: bool,
    /// Also refresh the documents that were last checked longer ago than this
    #[arg(long, value_name = "D")]
    older_than: Option<Span>,
    /// Show the items, duplicates, hosts, quotas, costs and the least time needed; send nothing and change no job
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    watch: WatchArgs,
}

pub async fn execute(args: RunArgs, job_args: &JobArgs) -> Result<Exit> {
    let location = job_args.location()?;
    let (mut settings, mut arguments) = (args.settings.given()?, args.inputs);
    // With no list to fill it from, `--url` means what it does to curl.
    if arguments.is_empty() && !settings.flags.has_placeholders() {
        arguments.extend(settings.flags.url.take_if(|url| !url.is_empty()).map(OsString::from));
    }
    let layout =
        Layout { sheet: args.sheet, columns: args.columns.into_iter().collect(), ..Layout::default() };
    let mut inputs = RunInputs::from_arguments(&arguments, args.sitemaps, layout, &location)?;
    let mut queries = args.queries;
    for path in &args.query_files {
        queries.extend(input::queries::read(path).context(|| format!("cannot read {}", path.display()))?);
    }
    inputs.add_searches(queries)?;
    if inputs.is_empty() && !location.has_job_to_resume().await? {
        bail!("nothing to do: give URLs or a list of them, as in `forbear run urls.txt`");
    }
    if args.dry_run {
        if location.exists()? {
            tracing::info!(
                "These figures include the rows that the job has finished, which a run does not send again."
            );
        }
        return dry_run::execute(&location, inputs, settings).await;
    }
    let job = OpenJob::open(&location, JobAccess::CreateAndWork)?;
    if job_args.is_default()
        && !args.add
        && let Some(name) = job.unrelated_list(&inputs).await?
    {
        bail!(
            "forbear.db already holds another list; give {name} a job of its own with --job FILE, \
             or join the two with --add"
        );
    }
    let kind = match args.older_than {
        Some(Span(age)) => RunKind::FetchAndRefresh(inputs, age),
        None => RunKind::Fetch(inputs),
    };
    let run = session::prepare(&job, kind, settings).await?;
    let export = args.output.plan(&run).await?;
    session::run_and_report(run, job_args.advice(), export, args.watch).await
}
