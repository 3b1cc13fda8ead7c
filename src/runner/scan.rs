//! Reads through a run's inputs without importing them: for a dry run, and to check their origins.

use std::sync::Arc;

use forbear_common::error::{Context, Result};
use forbear_core::Reason;

use super::job::{JobReader, OpenJob};
use super::location::JobLocation;
use super::prepare::{mark_files_as_edited, plan_import};
use super::request::RunInputs;
use super::review::see_items;
use crate::input::{InputSource, Rows};
use crate::model::request::parse_url;
use crate::model::search::SEARCH_SCHEME;
use crate::model::{InputRow, ItemUse, Notice, Position, Role};
use crate::settings::{GivenSettings, Settings, Usage};
use crate::store::JobAccess;

/// How many rows or items are in memory at a time.
const BATCH_SIZE: u32 = 1024;

/// Reads every row of the given inputs and of the job's own files, and returns the settings that a run
/// would have, with notices of those that would have no effect. `visit` gets each row and the name of its
/// input. No job is created or changed.
pub async fn dry_run(
    location: &JobLocation,
    inputs: RunInputs,
    given: GivenSettings,
    warn: impl Fn(&str),
    mut visit: impl FnMut(InputRow, &str, &Settings),
) -> Result<(Arc<Settings>, Vec<Notice>)> {
    let job =
        if location.exists()? { OpenJob::open(location, JobAccess::Read)? } else { OpenJob::temporary()? };
    let settings = Arc::new(job.settings(given).await?);
    inputs.check_searches(&settings)?;
    let mut known = job.store.inputs().await?;
    mark_files_as_edited(&mut known);
    if inputs.sources.is_empty() {
        known.iter_mut().for_each(|input| input.layout = inputs.layout.over(&input.layout));
    }
    let (mut usage, mut notices, mut sitemap) = (Usage::new(settings.clone()), Vec::new(), None);
    for source in &plan_import(inputs.sources, &known, location, &settings, &warn)?.sources {
        notices.extend(scan_rows(source, &settings, |row, input| {
            if let Ok((spec, _)) = &row.request {
                let role = if row.is_sitemap { Role::Sitemap } else { Role::Input };
                usage.see_item(&ItemUse::of_row(spec.clone(), role));
                if !row.is_sitemap && is_named_as_sitemap(spec.url.path()) {
                    sitemap.get_or_insert_with(|| row.url.clone());
                }
            }
            visit(row, input, &settings);
        })?);
    }
    see_items(&*job.store, &mut usage, usize::MAX).await?;
    notices.extend(usage.notices(false));
    notices.extend(sitemap.map(|url| {
        let text = format!("{url} looks like a sitemap, and the pages that it lists would not be fetched.");
        Notice::new(text, "Give its URL with --sitemap.")
    }));
    Ok((settings, notices))
}

/// A run knows a sitemap by its body, which a dry run does not have.
fn is_named_as_sitemap(path: &str) -> bool {
    let stem = path.trim_end_matches(".gz").strip_suffix(".xml");
    stem.is_some_and(|stem| stem.to_ascii_lowercase().contains("sitemap"))
}

/// Gives `visit` each row of an input, with the input's name, and returns the input's notices. It blocks.
fn scan_rows(
    source: &InputSource,
    settings: &Settings,
    mut visit: impl FnMut(InputRow, &str),
) -> Result<Vec<Notice>> {
    let name = source.name();
    let cannot_import = || format!("cannot import {name}");
    let mut reader = Rows::open(source, settings).context(cannot_import)?;
    loop {
        let rows = reader.batch(BATCH_SIZE as usize, settings).context(cannot_import)?;
        settings.check_admissions()?;
        if rows.is_empty() {
            return Ok(reader.remarks.notices);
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
            let is_valid_input = item.parent.is_none()
                && !item.url.starts_with(SEARCH_SCHEME)
                && item.outcome.reason != Some(Reason::InvalidInput);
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
