//! An item as exports print it. Every key is always present.

use std::io::Read;

use base64::Engine;
use forbear_common::digest;
use forbear_common::error::{Context, Result};
use forbear_content::Evidence;
use forbear_core::{Reason, State};
use serde::Serialize;
use serde_json::value::RawValue;

use super::JobView;
use super::content::{ContentForm, ConvertedBody, DAMAGED, LoadedDocument};
use crate::model::body::Chunks;
use crate::model::request::FetchMode;
use crate::model::{Findings, HistoryEntry, StoredItem, Timestamp};

/// What every format is made from.
#[derive(Debug)]
pub struct PendingRecord {
    /// Without its content.
    pub record: ExportRecord,
    /// The content that may be handed over. No format reads a body from anywhere else.
    pub body: Option<(LoadedDocument, ConvertedBody)>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ExportRecord {
    pub id: String,
    pub url: String,
    source: Origin,
    pub parent: Option<String>,
    pub required: bool,
    pub claims: Vec<String>,
    #[cfg_attr(test, schemars(with = "serde_json::Map<String, serde_json::Value>"))]
    pub meta: Box<RawValue>,
    #[cfg_attr(test, schemars(with = "crate::model::schema::StateName"))]
    pub state: State,
    #[cfg_attr(test, schemars(with = "Option<crate::model::schema::ReasonName>"))]
    pub reason: Option<Reason>,
    pub detail: Option<String>,
    pub next_action: Option<String>,
    pub not_before: Option<Timestamp>,
    pub warnings: Vec<String>,
    pub document: Option<Accepted>,
    pub history: Vec<HistoryEntry>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Origin {
    file: Option<String>,
    line: Option<u64>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Accepted {
    pub final_url: Option<String>,
    pub title: Option<String>,
    pub content_type: Option<String>,
    pub bytes: u64,
    pub sha256: String,
    pub mode: FetchMode,
    pub fetched_at: Timestamp,
    pub checked_at: Timestamp,
    cached_at: Option<Timestamp>,
    pub stale: bool,
    #[cfg_attr(test, schemars(with = "Vec<crate::model::schema::Evidence>"))]
    pub evidence: Vec<Evidence>,
    /// At most one of `content`, `content_base64` and `json` is set.
    pub content: Option<String>,
    pub content_base64: Option<String>,
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub json: Option<Box<RawValue>>,
}

impl PendingRecord {
    /// `chunks` is the document's body, if that has been read already.
    pub async fn of(
        item: StoredItem,
        chunks: Option<Chunks>,
        form: ContentForm,
        view: &JobView<'_>,
    ) -> Result<PendingRecord> {
        let next_action = view.next_action(&item);
        let (is_withheld, Findings { evidence, mut warnings }) = (view.is_too_stale(&item), item.findings);
        if is_withheld {
            warnings.push("the document is over --max-stale, so its content is withheld".to_owned());
        }
        let (document, body) = match item.document {
            None => (None, None),
            Some(document) => {
                let form = if is_withheld { ContentForm::None } else { form };
                let opened = match chunks {
                    Some(chunks) => LoadedDocument { document, chunks, form },
                    None => LoadedDocument::of(document, form, view.store).await?,
                };
                let document = &opened.document;
                let accepted = Accepted {
                    final_url: document.head.final_url.clone(),
                    title: document.head.title.clone().or(opened.title()?),
                    content_type: forbear_content::media_type(document.head.content_type.as_deref()),
                    bytes: document.bytes,
                    sha256: digest::hex(&document.sha256),
                    mode: document.head.mode,
                    fetched_at: Timestamp(document.head.fetched_at),
                    checked_at: Timestamp(document.checked_at),
                    cached_at: document.head.cached_at.map(Timestamp),
                    stale: is_withheld || item.outcome.state != State::Success,
                    evidence: if is_withheld { Vec::new() } else { evidence },
                    content: None,
                    content_base64: None,
                    json: None,
                };
                let rendering = opened.render()?;
                (Some(accepted), (!is_withheld).then_some((opened, rendering)))
            }
        };
        let record = ExportRecord {
            id: item.id,
            url: item.url,
            source: Origin { line: item.file.is_some().then_some(item.position.line), file: item.file },
            parent: item.parent,
            required: item.required,
            claims: item.claims,
            meta: item
                .meta
                .map_or_else(|| RawValue::from_string("{}".to_owned()), Ok)
                .context(|| "cannot write `meta`")?,
            state: item.outcome.state,
            reason: item.outcome.reason,
            detail: item.detail,
            next_action,
            not_before: item.outcome.not_before.map(Timestamp),
            warnings,
            document,
            history: item.history,
        };
        Ok(PendingRecord { record, body })
    }

    /// The record with its content inside it, or a warning that says why it has none.
    pub fn with_content(self) -> Result<ExportRecord> {
        let PendingRecord { mut record, body } = self;
        let (Some(document), Some((opened, rendering))) = (&mut record.document, body) else {
            return Ok(record);
        };
        match rendering {
            ConvertedBody::Omitted => {}
            ConvertedBody::Raw => {
                let mut bytes = Vec::with_capacity(document.bytes as usize);
                opened.chunks.reader().read_to_end(&mut bytes).context(|| DAMAGED)?;
                match String::from_utf8(bytes) {
                    Ok(text) => document.content = Some(text),
                    Err(error) => {
                        document.content_base64 =
                            Some(base64::prelude::BASE64_STANDARD.encode(error.as_bytes()))
                    }
                }
            }
            ConvertedBody::Text(text) | ConvertedBody::PdfText(text) => document.content = Some(text),
            ConvertedBody::Json(json) => document.json = Some(json),
            ConvertedBody::Binary(why) | ConvertedBody::Refused(why) => {
                record.warnings.push(opened.lack(&why))
            }
        }
        Ok(record)
    }
}
