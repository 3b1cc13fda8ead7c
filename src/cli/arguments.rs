//! The arguments that several subcommands share.

use std::fs;
use std::path::{Path, PathBuf};

use forbear_common::db::postgres::PostgresAddress;
use forbear_common::error::{Result, bail};

use crate::model::units::Span;
use crate::output::advice::Advice;
use crate::runner::{JobAccess, JobLocation, JobReader, OpenJob};
use crate::settings::{GivenSettings, Layer};

const DEFAULT_JOB: &str = "forbear.db";
/// The value of `--job` that keeps nothing.
const NO_JOB: &str = "none";

#[derive(Debug, clap::Args)]
pub struct JobArgs {
    /// The job's file or postgres:// address, or `none` to keep nothing [default: forbear.db]
    #[arg(long, global = true, env = "FORBEAR_JOB", hide_env_values = true, value_name = "PATH")]
    job: Option<PathBuf>,
    /// The name of the job within a PostgreSQL database [default: default]
    #[arg(long, global = true)]
    name: Option<String>,
}

impl JobArgs {
    pub fn is_default(&self) -> bool {
        self.job.is_none()
    }

    pub fn location(&self) -> Result<JobLocation> {
        if let Some(address) = self.address()? {
            return JobLocation::postgres(address, self.name.as_deref());
        }
        if self.name.is_some() {
            bail!("--name selects a job within a database, so it needs --job postgres://…");
        }
        Ok(match &self.job {
            None => JobLocation::File(DEFAULT_JOB.into()),
            Some(job) if job == Path::new(NO_JOB) => JobLocation::Temporary,
            Some(job) if job.to_string_lossy().contains("://") => {
                bail!("--job takes the path of a file, a postgres:// address, or `none`")
            }
            Some(job) => JobLocation::File(job.clone()),
        })
    }

    /// The database, if the job is in one.
    pub fn address(&self) -> Result<Option<PostgresAddress>> {
        let Some(job) = &self.job else { return Ok(None) };
        let text = job.to_string_lossy();
        if PostgresAddress::has_scheme(&text) {
            return PostgresAddress::parse(&text, &|name| std::env::var(name).ok()).map(Some);
        }
        PostgresAddress::refuse_as_path(job).map(|()| None)
    }

    /// Opens a job that must exist already.
    pub fn open(&self, access: JobAccess) -> Result<OpenJob> {
        match self.location()? {
            JobLocation::Temporary => bail!("this command needs a stored job, and --job none keeps nothing"),
            location => OpenJob::open(&location, access),
        }
    }

    /// How a command that we suggest to the user must name this job.
    pub fn advice(&self) -> Advice {
        let Some(job) = &self.job else { return Advice::DefaultJob };
        let job = match self.address() {
            Ok(Some(address)) => address.to_string(),
            Ok(None) if job.as_os_str() != NO_JOB => job.to_string_lossy().into_owned(),
            _ => return Advice::NoJob,
        };
        let name = self.name.as_ref().map(|name| format!(" --name {name}")).unwrap_or_default();
        Advice::Job(shell_word(job) + &name)
    }
}

/// Quotes a text that a shell would not read as one plain word.
fn shell_word(text: String) -> String {
    let needs_quotes = text.contains(|c: char| c.is_whitespace() || "!\"#$&'()*;<>?[`{|".contains(c));
    if needs_quotes { format!("'{}'", text.replace('\'', r"'\''")) } else { text }
}

/// Refuses an output path that is one of a job's `files`, or a folder that contains one.
pub fn refuse_overwrite(output: &Path, files: &[PathBuf]) -> Result<()> {
    if let Ok(target) = fs::canonicalize(output)
        && files.iter().flat_map(fs::canonicalize).any(|file| file.starts_with(&target))
    {
        bail!("-o {} would overwrite the job or one of its inputs", output.display());
    }
    Ok(())
}

#[derive(Debug, clap::Args)]
pub struct ConfigArgs {
    /// The configuration file [default: forbear.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigArgs {
    pub fn read(&self) -> Result<Option<Layer>> {
        Layer::read_or_default(self.config.as_deref(), Path::new(""))
    }
}

#[derive(Debug, clap::Args)]
pub struct SettingsArgs {
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    flags: Layer,
    /// Accepted as in curl, and always so: redirects are followed
    #[arg(short = 'L', long, hide_short_help = true)]
    location: bool,
    /// Accepted as in curl, and without effect; use --quiet
    #[arg(short, long, hide_short_help = true)]
    silent: bool,
    /// Accepted as in curl, and always so: compressed bodies are asked for
    #[arg(long, hide_short_help = true)]
    compressed: bool,
}

impl SettingsArgs {
    pub fn given(self) -> Result<GivenSettings> {
        let flags = self.flags.resolve_paths(Path::new("."))?;
        Ok(GivenSettings { file: self.config.read()?, flags, fallback: Layer::default() })
    }
}

/// The arguments of the commands that only read a job.
#[derive(Debug, clap::Args)]
pub struct ViewArgs {
    /// Withhold documents that were last checked longer ago than this [default: as the job's settings say]
    #[arg(long, value_name = "D")]
    max_stale: Option<Span>,
    #[command(flatten)]
    pub config: ConfigArgs,
}

impl ViewArgs {
    pub async fn reader(&self, job: &OpenJob) -> Result<JobReader> {
        self.reader_with(job, Layer::default()).await
    }

    pub async fn reader_with(&self, job: &OpenJob, flags: Layer) -> Result<JobReader> {
        let flags = Layer { max_stale: self.max_stale, ..flags };
        job.reader_under(&GivenSettings { flags, file: self.config.read()?, fallback: Layer::default() })
            .await
    }
}

/// The arguments that choose a part of each page, for the commands that only read a job.
#[derive(Debug, clap::Args)]
pub struct SelectionArgs {
    /// Use only the elements that match this CSS selector (repeatable) [default: as the job's settings say]
    #[arg(long, value_name = "CSS", allow_hyphen_values = true)]
    select: Vec<String>,
    /// Leave out the elements that match this CSS selector (repeatable) [default: as the job's settings say]
    #[arg(long, value_name = "CSS", allow_hyphen_values = true)]
    drop: Vec<String>,
}

impl SelectionArgs {
    pub fn flags(self) -> Layer {
        Layer { select: self.select, drop: self.drop, ..Layer::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_command_names_its_job_as_a_shell_reads_it() {
        for (job, word) in
            [("a/b.db", "a/b.db"), ("shop(1).db", "'shop(1).db'"), ("it's.db", r"'it'\''s.db'")]
        {
            let advice = JobArgs { job: Some(job.into()), name: None }.advice();
            assert_eq!(advice.command("run").unwrap(), format!("`forbear run --job {word}`"));
        }
    }
}
