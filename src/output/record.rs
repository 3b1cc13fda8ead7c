//! The record of an item, as exports and the library give it. Every key is always present.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use forbear_common::digest;
use forbear_common::error::{Context, Result};
use forbear_content::{Conversion, ConversionWarning, Evidence, LinkStyle, Selection};
use forbear_core::{Reason, State, Time};
use serde::Serialize;
use serde_json::value::RawValue;

use super::JobView;
use super::content::{ContentForm, ConvertedBody, DAMAGED, LoadedDocument};
use crate::model::body::{Chunks, NOT_INTACT};
use crate::model::request::FetchMode;
use crate::model::{Ancestry, Findings, HistoryEntry, StoredDocument, StoredItem, Timestamp};

/// A record with its content beside it and not yet in it. Every export format starts from this.
#[derive(Debug)]
pub struct PendingRecord {
    pub record: ExportRecord,
    pub ancestry: Ancestry,
    pub is_listing: bool,
    /// `None` if the item has no document or it is withheld or damaged. Formats read bodies only from here.
    pub body: Option<(LoadedDocument, ConvertedBody)>,
    /// Those of the record's warnings that are about a selector, and that the run has not given.
    pub selector_warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ExportRecord {
    pub id: String,
    pub url: String,
    source: RecordSource,
    pub parent: Option<String>,
    pub required: bool,
    pub claims: Vec<String>,
    #[cfg_attr(test, schemars(with = "serde_json::Map<String, serde_json::Value>"))]
    pub meta: Box<RawValue>,
    #[cfg_attr(test, schemars(with = "serde_json::Map<String, serde_json::Value>"))]
    pub fields: Box<RawValue>,
    #[cfg_attr(test, schemars(with = "crate::model::schema::StateName"))]
    pub state: State,
    #[cfg_attr(test, schemars(with = "Option<crate::model::schema::ReasonName>"))]
    pub reason: Option<Reason>,
    pub detail: Option<String>,
    pub next_action: Option<String>,
    pub not_before: Option<Timestamp>,
    pub warnings: Vec<String>,
    pub document: Option<RecordDocument>,
    pub history: Vec<HistoryEntry>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Origin"))]
struct RecordSource {
    file: Option<String>,
    line: Option<u64>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Accepted"))]
pub struct RecordDocument {
    pub final_url: Option<String>,
    pub title: Option<String>,
    pub content_type: Option<String>,
    pub bytes: u64,
    pub sha256: String,
    pub mode: FetchMode,
    pub fetched_at: Timestamp,
    pub checked_at: Timestamp,
    /// When a refresh last brought something that reads differently.
    pub changed_at: Option<Timestamp>,
    cached_at: Option<Timestamp>,
    pub stale: bool,
    #[cfg_attr(test, schemars(with = "Vec<crate::model::schema::EvidenceSchema>"))]
    pub evidence: Vec<Evidence>,
    /// At most one of `content`, `content_base64` and `json` is set.
    pub content: Option<String>,
    pub content_base64: Option<String>,
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub json: Option<Box<RawValue>>,
}

#[cfg(feature = "cli")]
impl ExportRecord {
    pub fn line(&self) -> Option<u64> {
        self.source.line
    }
}

impl RecordDocument {
    fn of(
        loaded: &LoadedDocument,
        stale: bool,
        evidence: Vec<Evidence>,
        changed_at: Option<Time>,
    ) -> RecordDocument {
        let StoredDocument { head, bytes, sha256, checked_at, .. } = &loaded.document;
        RecordDocument {
            final_url: head.final_url.clone(),
            title: head.title.clone(),
            content_type: forbear_content::media_type(head.content_type.as_deref()),
            bytes: *bytes,
            sha256: digest::hex(sha256),
            mode: head.mode,
            fetched_at: Timestamp(head.fetched_at),
            checked_at: Timestamp(*checked_at),
            changed_at: changed_at.map(Timestamp),
            cached_at: head.cached_at.map(Timestamp),
            stale,
            evidence,
            content: None,
            content_base64: None,
            json: None,
        }
    }
}

/// A record with its body read from the store, and not yet converted.
pub struct LoadedRecord {
    pub record: ExportRecord,
    ancestry: Ancestry,
    is_listing: bool,
    loaded: Option<LoadedDocument>,
    is_withheld: bool,
    selection: Selection,
}

impl LoadedRecord {
    /// Takes time in proportion to the body.
    pub fn convert(self, links: LinkStyle<'_>) -> Result<PendingRecord> {
        let LoadedRecord { mut record, ancestry, is_listing, mut loaded, is_withheld, selection } = self;
        loaded.iter_mut().for_each(|loaded| loaded.chunks.keep_uncompressed());
        if let Some((loaded, document)) = loaded.as_ref().zip(record.document.as_mut()) {
            document.title = document.title.take().or_else(|| loaded.title().ok()?);
        }
        loaded.take_if(|_| is_withheld);
        if loaded.take_if(|loaded| loaded.is_damaged()).is_some() {
            record.warnings.push(NOT_INTACT.to_owned());
        }
        let (mut body, mut selector_warnings) = (None, Vec::new());
        if let Some((loaded, document)) = loaded.zip(record.document.as_ref()) {
            let conversion = Conversion { selection: &selection, links, evidence: &document.evidence };
            let (converted, mut warnings) = loaded.convert_with(conversion)?;
            // The run has warned of its own selectors already.
            warnings.retain(|warning| !record.warnings.contains(&warning.to_string()));
            record.warnings.extend(warnings.iter().map(ToString::to_string));
            selector_warnings.extend(warnings.into_iter().filter_map(ConversionWarning::of_selector));
            body = Some((loaded, converted));
        }
        Ok(PendingRecord { record, ancestry, is_listing, body, selector_warnings })
    }
}

impl PendingRecord {
    /// `chunks` is the document's body, if that has been read already.
    pub async fn of(
        item: StoredItem,
        chunks: Option<Chunks>,
        form: ContentForm,
        view: &JobView<'_>,
    ) -> Result<PendingRecord> {
        PendingRecord::load(item, chunks, form, view).await?.convert(LinkStyle::Absolute)
    }

    /// Does the part that needs the store.
    pub async fn load(
        item: StoredItem,
        chunks: Option<Chunks>,
        form: ContentForm,
        view: &JobView<'_>,
    ) -> Result<LoadedRecord> {
        let (changed_at, selection) = (view.changed_at(&item).await?, view.reading(&item).selection);
        let next_action = view.next_action(&item);
        let is_withheld = view.is_too_stale(&item);
        let fields = view.fields_of(&item).to_owned();
        let Findings { evidence, mut warnings, .. } = item.findings;
        if is_withheld {
            warnings.push("the document is over --max-stale, so its content is withheld".to_owned());
        }
        let form = if is_withheld { ContentForm::None } else { form };
        let loaded = match (item.document, chunks) {
            (Some(document), Some(chunks)) => Some(LoadedDocument { document, chunks, form }),
            (Some(document), None) => Some(LoadedDocument::of(document, form, view.store).await?),
            (None, _) => None,
        };
        let stale = is_withheld || item.outcome.state != State::Success;
        let evidence = if is_withheld { Vec::new() } else { evidence };
        let document = loaded.as_ref().map(|loaded| RecordDocument::of(loaded, stale, evidence, changed_at));
        let meta = item.meta.map_or_else(|| RawValue::from_string("{}".to_owned()), Ok);
        let record = ExportRecord {
            id: item.id,
            url: item.url,
            source: RecordSource { line: item.file.is_some().then_some(item.position.line), file: item.file },
            parent: item.parent,
            required: item.required,
            claims: item.claims,
            meta: meta.context(|| "cannot write `meta`")?,
            fields: RawValue::from_string(fields).context(|| "the stored fields are damaged")?,
            state: item.outcome.state,
            reason: item.outcome.reason,
            detail: item.detail,
            next_action,
            not_before: item.outcome.not_before.map(Timestamp),
            warnings,
            document,
            history: item.history,
        };
        Ok(LoadedRecord {
            record,
            ancestry: item.ancestry,
            is_listing: item.is_listing,
            loaded,
            is_withheld,
            selection,
        })
    }

    /// Moves the content into the record, or adds a warning that says why there is none.
    pub fn with_content(self) -> Result<ExportRecord> {
        let PendingRecord { mut record, body, .. } = self;
        let (Some(document), Some((loaded, converted))) = (&mut record.document, body) else {
            return Ok(record);
        };
        match converted {
            ConvertedBody::Omitted => {}
            ConvertedBody::Raw => {
                let mut bytes = Vec::with_capacity(document.bytes as usize);
                loaded.chunks.reader().read_to_end(&mut bytes).context(|| DAMAGED)?;
                match String::from_utf8(bytes) {
                    Ok(text) => document.content = Some(text),
                    Err(error) => document.content_base64 = Some(BASE64_STANDARD.encode(error.as_bytes())),
                }
            }
            ConvertedBody::Text(text) | ConvertedBody::PdfText(text) => document.content = Some(text),
            ConvertedBody::Json(json) => document.json = Some(json),
            ConvertedBody::Binary(why) | ConvertedBody::Refused(why) => {
                record.warnings.push(loaded.missing_form_warning(&why))
            }
        }
        Ok(record)
    }
}
