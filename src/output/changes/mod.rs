//! Compares the versions of a document as a reader would.

#[cfg(feature = "cli")]
pub mod listing;
mod values;

use std::collections::BTreeMap;

use forbear_common::digest;
use forbear_common::error::{Context, Result};
use forbear_content::{Conversion, ConversionWarning, LinkStyle};
use forbear_core::Time;
use regex::Regex;
use serde_json::value::RawValue;

pub use self::values::ValueChange;
use super::JobView;
use super::content::{ContentForm, ConvertedBody, LoadedDocument};
use crate::model::{Comparison, StoredDocument, StoredItem, Version};
use crate::settings::Reading;

/// How two versions differ.
#[derive(Debug)]
pub enum Difference {
    /// In their fields, or in the values of their JSON.
    Values(Vec<ValueChange>),
    /// In their text, of which these are the lines that are compared.
    Text { old: String, new: String },
    /// In bodies that have no text, which have these hashes.
    Bytes { old: String, new: String },
}

/// What the comparison of two versions found.
#[derive(Default)]
struct Compared {
    difference: Option<Difference>,
    /// A sentence for each selector that did not have its effect on one of them.
    warnings: Vec<String>,
}

/// A document and its fields.
type Side<'a> = (&'a StoredDocument, Option<&'a str>);

impl JobView<'_> {
    /// Compares the version at `index` with its successor, which for the last is the item's document.
    async fn compare_version(
        &self,
        item: &StoredItem,
        versions: &[Version],
        index: usize,
    ) -> Result<Compared> {
        let side = |index| versions.get(index).map(|it: &Version| (&it.document, it.fields.as_deref()));
        let current = item.document.as_ref().map(|document| (document, item.findings.fields.as_deref()));
        let Some((old, new)) = side(index).zip(side(index + 1).or(current)) else {
            return Ok(Compared::default());
        };
        self.compare(old, new, self.reading(item)).await
    }

    async fn compare(&self, old: Side<'_>, new: Side<'_>, reading: Reading) -> Result<Compared> {
        if let Some(changes) = old.1.zip(new.1).and_then(|(old, new)| of_fields(old, new, &reading.ignore)) {
            let difference = (!changes.is_empty()).then_some(Difference::Values(changes));
            return Ok(Compared { difference, warnings: Vec::new() });
        }
        let old = LoadedDocument::of(old.0.clone(), ContentForm::Text, self.store).await?;
        let new = LoadedDocument::of(new.0.clone(), ContentForm::Text, self.store).await?;
        let compared = tokio::task::spawn_blocking(move || of_bodies(&old, &new, &reading)).await;
        compared.context(|| "a comparison stopped")?
    }

    /// Compares each version that has yet to be compared.
    pub async fn comparisons(
        &self,
        item: Option<&StoredItem>,
        versions: &[Version],
    ) -> Result<Vec<Comparison>> {
        let mut comparisons = Vec::new();
        for (index, version) in versions.iter().enumerate().filter(|(_, it)| !it.is_compared) {
            let differs = match item {
                Some(item) => self.compare_version(item, versions, index).await?.difference.is_some(),
                None => false,
            };
            comparisons.push(Comparison { version: version.id, differs });
        }
        Ok(comparisons)
    }

    /// When an item last changed. A run compares versions a little later, so this may have to.
    pub async fn changed_at(&self, item: &StoredItem) -> Result<Option<Time>> {
        if item.lifetime.is_uncompared {
            let versions = self.store.versions(item.id.clone()).await?;
            for (index, version) in versions.iter().enumerate().rev() {
                if version.is_compared
                    || self.compare_version(item, &versions, index).await?.difference.is_some()
                {
                    return Ok(Some(version.replaced_at));
                }
            }
        }
        Ok(item.lifetime.changed_at)
    }
}

/// `None` if the two have no field in common. One that only the rules have added or removed is no change.
fn of_fields(old: &str, new: &str, ignore: &[Regex]) -> Option<Vec<ValueChange>> {
    let [old, new]: [BTreeMap<String, &RawValue>; 2] =
        [serde_json::from_str(old).ok()?, serde_json::from_str(new).ok()?];
    let common: Vec<_> = old.iter().filter_map(|(name, old)| Some((name, *old, *new.get(name)?))).collect();
    let changes = common.iter().flat_map(|(name, old, new)| values::changes(name, old, new, ignore));
    (!common.is_empty()).then(|| changes.collect())
}

fn of_bodies(old: &LoadedDocument, new: &LoadedDocument, reading: &Reading) -> Result<Compared> {
    use ConvertedBody::{Json, Omitted, PdfText, Text};
    let mut warnings = Vec::new();
    let mut read = |loaded: &LoadedDocument| -> Result<ConvertedBody> {
        if loaded.is_damaged() {
            return Ok(Omitted);
        }
        if let Some(xml) = loaded.xml_source()? {
            return Ok(Text(xml.replace("><", ">\n<")));
        }
        let conversion =
            Conversion { selection: &reading.selection, links: LinkStyle::Absolute, evidence: &[] };
        let (body, given) = loaded.convert_with(conversion)?;
        warnings.extend(given.into_iter().filter_map(ConversionWarning::of_selector));
        Ok(body)
    };
    let lines = |body| match body {
        Text(text) | PdfText(text) => Some(compared_lines(text, &reading.ignore)),
        Json(json) => Some(compared_lines(json.get().to_owned(), &reading.ignore)),
        _ => None,
    };
    let difference = match (read(old)?, read(new)?) {
        (Json(old), Json(new)) => Some(values::changes("$", &old, &new, &reading.ignore))
            .filter(|it| !it.is_empty())
            .map(Difference::Values),
        (old_body, new_body) => match lines(old_body).zip(lines(new_body)) {
            Some((old, new)) => {
                (!visible_parts(&old).eq(visible_parts(&new))).then_some(Difference::Text { old, new })
            }
            None => {
                let [old, new] = [old, new].map(|loaded| digest::hex(&loaded.document.sha256));
                (old != new).then_some(Difference::Bytes { old, new })
            }
        },
    };
    Ok(Compared { difference, warnings })
}

fn without_ignored(text: String, ignore: &[Regex]) -> String {
    ignore.iter().fold(text, |text, pattern| pattern.replace_all(&text, "").into_owned())
}

fn compared_lines(text: String, ignore: &[Regex]) -> String {
    let text = without_ignored(text, ignore);
    text.lines().map(str::trim_end).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}

/// The words, and the white space that has a meaning: an indent, and the tabs between cells.
fn visible_parts(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.lines().flat_map(|line| {
        let (indent, words) = line.split_at(line.len() - line.trim_start().len());
        std::iter::once(indent).chain(words.split_inclusive('\t').flat_map(|cell| cell.split(' ')))
    });
    parts.filter(|part| !part.is_empty())
}
