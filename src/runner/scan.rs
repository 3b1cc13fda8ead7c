//! Reads through a run's inputs without importing them: for a dry run, and to check their origins.

use forbear_common::error::{Context, Result};
use forbear_core::Reason;

use super::job::{JobReader, OpenJob};
use super::location::JobLocation;
use super::prepare::{mark_files_as_edited, plan_import};
use super::request::RunInputs;
use crate::input::{InputSource, Rows};
use crate::model::request::parse_url;
use crate::model::{InputRow, Position};
use crate::settings::{GivenSettings, Settings};
use crate::store::JobAccess;

/// How many rows or items are in memory at a time.
const BATCH_SIZE: u32 = 1024;

/// Reads every row of the given inputs and of the job's own files, and returns the settings that a run
/// would have. `visit` gets each row and the name of its input. No job is created or changed.
pub async fn dry_run(
    location: &JobLocation,
    inputs: RunInputs,
    given: GivenSettings,
    warn: impl Fn(&str),
    mut visit: impl FnMut(InputRow, &str, &Settings),
) -> Result<Settings> {
    let job =
        if location.exists()? { OpenJob::open(location, JobAccess::Read)? } else { OpenJob::temporary()? };
    let settings = job.settings(given).await?;
    let mut known = job.store.inputs().await?;
    mark_files_as_edited(&mut known);
    for source in &plan_import(inputs.sources, &known, location, &warn)?.sources {
        scan_rows(source, &settings, |row, input| visit(row, input, &settings))?;
    }
    Ok(settings)
}

/// Gives `visit` each row of an input, with the input's name. It blocks.
fn scan_rows(source: &InputSource, settings: &Settings, mut visit: impl FnMut(InputRow, &str)) -> Result<()> {
    let name = source.input.name.as_deref().unwrap_or("the command line");
    let cannot_import = || format!("cannot import {name}");
    let mut reader = Rows::open(source).context(cannot_import)?;
    loop {
        let rows = reader.batch(BATCH_SIZE as usize, settings).context(cannot_import)?;
        settings.check_admissions()?;
        if rows.is_empty() {
            return Ok(());
        }
        for row in rows {
            visit(row, name);
        }
    }
}

/// A credential with no `[[site]]` is for one origin only. This fails, before anything is sent, if the job's
/// items and `sources` have several. A stream can be read only once, so it is checked as it is imported.
pub async fn require_one_origin(job: &JobReader, sources: &[InputSource], settings: &Settings) -> Result<()> {
    let files = || sources.iter().map(|source| &source.input).filter(|input| input.fingerprint.is_some());
    let mut after = Position::default();
    loop {
        let items = job.items_after(after, BATCH_SIZE).await?;
        let Some(last) = items.last() else { break };
        after = last.position;
        for item in items {
            let is_valid_input = item.parent.is_none() && item.outcome.reason != Some(Reason::InvalidInput);
            // A file that is about to be read again may no longer have this row.
            if is_valid_input
                && files().all(|file| file.name != item.file)
                && let Ok(url) =
                    parse_url(&item.url, None).or_else(|_| parse_url(&format!("https://{}", item.url), None))
            {
                settings.admit(&url)?;
            }
        }
    }
    // Parsing a row checks its origin.
    for source in sources.iter().filter(|source| !source.is_stream()) {
        scan_rows(source, settings, |_, _| {})?;
    }
    Ok(())
}
