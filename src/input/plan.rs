//! Which inputs a run reads: those it is given, and the job's own files if any has changed.

use std::fs;

use forbear_common::error::Result;

use super::source::{InputBase, InputSource, path_of};
use crate::model::{Input, Layout};
use crate::settings::Settings;

#[derive(Debug, Default)]
pub struct ImportPlan {
    pub sources: Vec<InputSource>,
    /// Whether a file has changed. It may have lost rows that are queued, so nothing is sent until it is read.
    pub edited: bool,
    pub warnings: Vec<String>,
}

impl ImportPlan {
    /// `given` are the inputs of this run, and `known` are those that the job already has.
    pub fn new(
        given: Vec<InputSource>,
        known: &[Input],
        base: &InputBase,
        settings: &Settings,
    ) -> Result<ImportPlan> {
        let mut plan = ImportPlan::default();
        for input in known.iter().filter(|input| !is_among(input, &given)) {
            plan.add_known_file(input, base)?;
        }
        plan.sources.extend(given);

        let mut are_all_imported = true;
        for InputSource { input, .. } in &mut plan.sources {
            let last = known.iter().find(|last| last.key == input.key);
            // An input that the job does not mirror has no fingerprint, and is always read.
            let Some(fingerprint) = &mut input.fingerprint else { continue };
            if let Some(last) = last {
                input.layout = input.layout.over(&last.layout);
            }
            // The layout is part of the fingerprint, so a new `--sheet` or `--column` counts as an edit.
            if input.layout != Layout::default() {
                fingerprint.push_str(&serde_json::to_string(&input.layout).unwrap_or_default());
            }
            // So does a mode that renders, under which rows that differ in their fragments are different.
            fingerprint.push_str(&" rendered".repeat(settings.rendering_modes()));
            plan.edited |= last.is_some_and(|last| last.fingerprint != input.fingerprint);
            are_all_imported &= last.is_some_and(|last| last.complete);
        }
        // A row can move between files or stand in two, so the files are read all together or not at all.
        if are_all_imported && !plan.edited {
            plan.sources.retain(|source| source.input.fingerprint.is_none());
        }
        Ok(plan)
    }

    /// Adds a file that the job has and that this run was not given.
    fn add_known_file(&mut self, input: &Input, base: &InputBase) -> Result<()> {
        let Some(path) = path_of(input, base) else { return Ok(()) };
        let name = input.name.as_deref().unwrap_or_default();
        match (base, fs::metadata(&path)) {
            (InputBase::Folder(_), Ok(metadata)) => {
                self.sources.push(InputSource::file(&path, name, &metadata, base)?);
            }
            (InputBase::Folder(_), Err(error)) => {
                self.warnings
                    .push(format!("cannot read {name} ({error}), so the job keeps the rows that it had"));
            }
            (InputBase::Anywhere, Ok(metadata)) if metadata.is_file() => {
                // This worker's file may be an old copy, or another list of the same name.
                let source = InputSource::file(&path, name, &metadata, base)?;
                let fingerprints = input.last_fingerprint.as_deref().zip(source.input.fingerprint.as_deref());
                if fingerprints.is_some_and(|(last, now)| last.starts_with(now)) {
                    self.sources.push(source);
                } else {
                    self.warnings.push(format!(
                        "{name} differs from the job's list and is ignored; to import it, run `forbear run {name}`"
                    ));
                }
            }
            // A worker need not have a copy.
            (InputBase::Anywhere, _) => {}
        }
        Ok(())
    }
}

/// The name of a list that may have been given to the wrong job: it is new to the job, and the run
/// leaves out one of the job's own inputs.
pub fn first_new_list<'a>(given: &'a [InputSource], known: &[Input]) -> Option<&'a str> {
    if known.iter().all(|input| is_among(input, given)) {
        return None;
    }
    let mut new = given.iter().filter(|source| known.iter().all(|input| input.key != source.input.key));
    new.find_map(|source| source.input.name.as_deref())
}

fn is_among(input: &Input, sources: &[InputSource]) -> bool {
    sources.iter().any(|source| source.input.key == input.key)
}
