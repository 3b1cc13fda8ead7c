//! Arguments that several subcommands share, as typed and then resolved.

use std::fs;
use std::path::{Path, PathBuf};

use forbear_common::db::postgres::Address;
use forbear_common::error::{Result, bail};

use crate::input;
use crate::model::Input;
use crate::model::units::Span;
use crate::output::JobView;
use crate::output::advice::Advice;
use crate::output::content::ContentForm;
use crate::output::export::{Export, Format};
use crate::runner::{JobLocation, OpenJob};
use crate::settings::{GivenSettings, Layer};
use crate::store::Access;

const DEFAULT_JOB: &str = "forbear.db";
const DEFAULT_CONFIG: &str = "forbear.toml";

#[derive(Debug, clap::Args)]
pub struct JobArgument {
    /// The job's file or postgres:// address, or `none` to keep nothing [default: forbear.db]
    #[arg(long, global = true, env = "FORBEAR_JOB", hide_env_values = true, value_name = "PATH")]
    job: Option<PathBuf>,
    /// Which of the jobs in a PostgreSQL database [default: default]
    #[arg(long, global = true)]
    name: Option<String>,
}

impl JobArgument {
    pub fn is_default(&self) -> bool {
        self.job.is_none()
    }

    pub fn location(&self) -> Result<JobLocation> {
        if let Some(address) = self.address()? {
            #[cfg(feature = "postgres")]
            return crate::store::JobAddress::new(address, self.name.as_deref()).map(JobLocation::Postgres);
            #[cfg(not(feature = "postgres"))]
            bail!("cannot use {address}: {}", forbear_common::db::postgres::LEFT_OUT);
        }
        if self.name.is_some() {
            bail!("--name picks among the jobs in a database, so it needs --job postgres://…");
        }
        Ok(match &self.job {
            None => JobLocation::File(DEFAULT_JOB.into()),
            Some(job) if job == Path::new("none") => JobLocation::Nowhere,
            Some(job) if job.to_string_lossy().contains("://") => {
                bail!("--job takes the path of a file, a postgres:// address, or `none`")
            }
            Some(job) => JobLocation::File(job.clone()),
        })
    }

    /// The database, if the job is in one.
    pub fn address(&self) -> Result<Option<Address>> {
        let text = self.job.as_deref().map(Path::to_string_lossy).filter(|text| Address::is_meant(text));
        if text.is_none() {
            self.job.as_deref().map_or(Ok(()), Address::refuse_as_path)?;
        }
        text.map(|text| Address::parse(&text, &|name| std::env::var(name).ok())).transpose()
    }

    /// Opens a job that must exist already.
    pub fn open(&self, access: Access) -> Result<OpenJob> {
        match self.location()? {
            JobLocation::Nowhere => bail!("--job none keeps nothing for this command to look at"),
            location => OpenJob::open(&location, access),
        }
    }

    pub fn advice(&self) -> Advice {
        let job = match (self.address(), self.job.as_deref().map(Path::to_string_lossy)) {
            (Ok(Some(address)), _) => address.to_string(),
            (Err(_), _) => return Advice::NoJob,
            (_, None) => return Advice::DefaultJob,
            (_, Some(job)) if job == "none" => return Advice::NoJob,
            (_, Some(job)) => job.into_owned(),
        };
        let needs_quotes = job.contains(|c: char| c.is_whitespace() || "?&[".contains(c));
        let name = self.name.as_ref().map(|name| format!(" --name {name}")).unwrap_or_default();
        Advice::Job(if needs_quotes { format!("'{job}'{name}") } else { job + &name })
    }

    /// Refuses an output path that would replace the job or one of its inputs.
    pub fn check_output(&self, output: &Path, inputs: &[Input]) -> Result<()> {
        let location = self.location()?;
        let mut precious = input::files(inputs, &location.base());
        if let JobLocation::File(job) = location {
            precious.push(job);
        }
        let real = |path: &Path| fs::canonicalize(path).ok();
        if real(output).is_some_and(|output| {
            precious.iter().filter_map(|path| real(path)).any(|path| path.starts_with(&output))
        }) {
            bail!("-o {} would overwrite the job or one of its inputs", output.display());
        }
        Ok(())
    }
}

#[derive(Debug, clap::Args)]
pub struct ConfigArgument {
    /// The configuration file [default: forbear.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigArgument {
    pub fn read(&self) -> Result<Option<Layer>> {
        let path = self.config.as_deref().or(Some(Path::new(DEFAULT_CONFIG)).filter(|path| path.exists()));
        path.map(Layer::read).transpose()
    }
}

#[derive(Debug, clap::Args)]
pub struct SettingsArguments {
    #[command(flatten)]
    config: ConfigArgument,
    #[command(flatten)]
    flags: Layer,
}

impl SettingsArguments {
    pub fn given(self) -> Result<GivenSettings> {
        let flags = self.flags.loaded(Path::new("."))?;
        Ok(GivenSettings { file: self.config.read()?, flags, fallback: Layer::default() })
    }
}

/// How a command that only reads a job sees it.
#[derive(Debug, clap::Args)]
pub struct ViewArguments {
    /// Withhold documents last checked longer ago than this [default: as the job's settings say]
    #[arg(long, value_name = "D")]
    max_stale: Option<Span>,
    #[command(flatten)]
    pub config: ConfigArgument,
}

impl ViewArguments {
    pub async fn of<'a>(&self, job: &'a OpenJob, argument: &JobArgument) -> Result<JobView<'a>> {
        let set = job.store.saved_settings().await?.max_stale(self.config.read()?.as_ref());
        Ok(JobView::new(&*job.store, argument.advice(), self.max_stale.or(set)))
    }
}

/// An export at the end of a run.
#[derive(Debug, clap::Args)]
pub struct OutputArguments {
    /// Export when the run ends: FILE.jsonl, .json, .csv, .warc.gz, DIR/ for files,
    /// or - for JSON Lines on standard output
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// The form of each document in the export
    #[arg(long, value_name = "FORM", default_value = "markdown")]
    content: ContentForm,
}

impl OutputArguments {
    /// Checked before the run, so that a typing error does not show only at its end.
    pub fn checked(self, job: &JobArgument, inputs: &[Input]) -> Result<Option<(Export, PathBuf)>> {
        let Some(path) = self.output else { return Ok(None) };
        job.check_output(&path, inputs)?;
        let export = Export {
            format: Format::of(&path)?,
            form: self.content,
            states: Vec::new(),
            is_unresolved: false,
        };
        export.rehearse(&path)?;
        Ok(Some((export, path)))
    }
}
