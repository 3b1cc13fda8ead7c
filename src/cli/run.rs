//! `forbear run`

use std::ffi::OsString;
use std::time::Duration;

use forbear_common::error::{Result, bail};

use super::arguments::{JobArgument, OutputArguments, SettingsArguments};
use super::console::note;
use super::watch::WatchArguments;
use super::{Exit, dry_run, session};
use crate::engine::RunTask;
use crate::input::{self, ImportPlan, InputBase, InputSource};
use crate::model::Layout;
use crate::model::units::Span;
use crate::runner::{self, JobLocation, OpenJob};
use crate::store::Access;

/// How long a worker with no list waits for one that was started with it to make the job.
const JOINING_SECONDS: u32 = 5;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// URLs, lists (text, CSV, TSV, xlsx, JSON, JSON Lines; gzipped or not), or - for standard input
    #[arg(value_name = "INPUT")]
    inputs: Vec<OsString>,
    /// Fetch every page that this sitemap, sitemap index or feed lists (repeatable)
    #[arg(long = "sitemap", value_name = "URL")]
    sitemaps: Vec<String>,
    /// The sheet to read, of a workbook that has URLs on several
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The column that holds a field, by name or number, as in url=Website (repeatable)
    #[arg(long = "column", value_name = "FIELD=NAME", value_parser = input::parse_column)]
    columns: Vec<(String, String)>,
    /// Let the default job take in a list other than the one that it has
    #[arg(long)]
    add: bool,
    /// Also refresh the documents that were last checked longer ago than this
    #[arg(long, value_name = "D")]
    older_than: Option<Span>,
    /// Show items, duplicates, hosts, quotas and the least time; send nothing and change no job
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: OutputArguments,
    #[command(flatten)]
    settings: SettingsArguments,
    #[command(flatten)]
    watch: WatchArguments,
}

pub async fn execute(arguments: Arguments, job_argument: &JobArgument) -> Result<Exit> {
    let location = job_argument.location()?;
    let (base, given) = (location.base(), arguments.settings.given()?);
    let mut named = input::named(&arguments.inputs, &base)?;
    let layout =
        Layout { sheet: arguments.sheet.clone(), columns: arguments.columns.iter().cloned().collect() };
    named.iter_mut().for_each(|reading| reading.input.layout = layout.clone());
    if !arguments.sitemaps.is_empty() {
        named.push(InputSource::sitemaps(arguments.sitemaps));
    }
    if named.is_empty() && !is_there_to_join(&location, &base).await? {
        bail!("nothing to do: give URLs or a list of them, as in `forbear run urls.txt`");
    }
    if arguments.dry_run {
        return dry_run::execute(named, given, &location).await;
    }
    let job = OpenJob::open(&location, Access::CreateAndWork)?;
    let mut inputs = job.store.inputs().await?;
    if let Some(name) =
        input::first_new_list(&named, &inputs).filter(|_| job_argument.is_default() && !arguments.add)
        && !job.store.totals().await?.tallies.is_empty()
    {
        bail!(
            "forbear.db already holds another list; give {name} a job of its own with --job FILE, \
             or join the two with --add"
        );
    }
    let settings = job.settings(given).await?;
    if settings.reshapes_rows() {
        runner::outdate_files(&mut inputs);
    }
    if named.is_empty() {
        inputs.iter_mut().for_each(|input| input.layout = layout.over(&input.layout));
    }
    let plan = ImportPlan::new(named, &inputs, &base)?;
    plan.warnings.iter().for_each(|warning| note!("warning: {warning}"));
    inputs.extend(plan.readings.iter().map(|reading| reading.input.clone()));
    let output = arguments.output.checked(job_argument, &inputs)?;
    let task = match arguments.older_than {
        Some(Span(age)) => RunTask::RunAndRefresh(plan, age),
        None => RunTask::Run(plan),
    };
    session::work_and_report(&job, task, settings, &job_argument.advice(), output, arguments.watch).await
}

async fn is_there_to_join(location: &JobLocation, base: &InputBase) -> Result<bool> {
    for _ in 0..if *base == InputBase::Anywhere { JOINING_SECONDS } else { 0 } {
        if location.exists()? {
            return Ok(true);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    location.exists()
}
