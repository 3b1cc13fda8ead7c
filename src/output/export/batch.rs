//! The format `batch`: the output lines of OpenAI's batch format, one for each item.

use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use forbear_common::error::{Context, Result};
use forbear_core::{Outcome, Reason, State};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::json::write_line;
use super::{CANNOT_WRITE, ExportCursor, OutputFile};
use crate::model::batch::custom_id;
use crate::model::{HistoryEntry, ROBOTS_KIND};
use crate::output::advice::meaning;
use crate::output::content::{ContentForm, DAMAGED, LoadedDocument};
use crate::output::record::{ExportRecord, PendingRecord};
use crate::validate::batch::{assemble, is_event_stream, relabelled};

/// Exactly one of `response` and `error` is set. As at OpenAI, an HTTP error is a `response`.
#[derive(Serialize)]
struct OutputLine<'a> {
    id: String,
    custom_id: CustomId<'a>,
    response: Option<Response<'a>>,
    error: Option<Failure>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum CustomId<'a> {
    Given(&'a RawValue),
    OfItem(&'a str),
}

#[derive(Serialize)]
struct Response<'a> {
    status_code: u16,
    request_id: Option<&'a str>,
    body: Box<RawValue>,
}

#[derive(Serialize)]
struct Failure {
    code: &'static str,
    message: String,
}

pub async fn write(cursor: ExportCursor<'_>, path: &Path) -> Result<()> {
    let mut out = OutputFile::open(path)?;
    let mut records = cursor.records(ContentForm::Raw);
    while let Some(PendingRecord { record, body, .. }) = records.next().await? {
        let response = match body.filter(|_| record.state == State::Success) {
            Some((loaded, _)) => Some(answer(&record, &loaded)?),
            None => http_error(&record)?,
        };
        let line = OutputLine {
            id: format!("batch_req_{}", record.id),
            custom_id: custom_id(record.meta.get()).map_or(CustomId::OfItem(&record.id), CustomId::Given),
            error: response.is_none().then(|| failure(&record)),
            response,
        };
        write_line(out.writer(), &line).context(|| CANNOT_WRITE)?;
    }
    out.finish()
}

fn last_attempt(record: &ExportRecord) -> Option<&HistoryEntry> {
    record.history.iter().rfind(|attempt| attempt.kind != ROBOTS_KIND)
}

fn answer<'a>(record: &'a ExportRecord, loaded: &LoadedDocument) -> Result<Response<'a>> {
    let mut bytes = Vec::new();
    loaded.chunks.reader().read_to_end(&mut bytes).context(|| DAMAGED)?;
    let head = relabelled(&loaded.document.head, &loaded.chunks).context(|| DAMAGED)?;
    let body = match str::from_utf8(&bytes) {
        Ok(text) if is_event_stream(&head) => raw(&assemble(text).unwrap_or_else(|_| text.into()))?,
        Ok(text) => on_one_line(text).map_or_else(|| raw(&text.into()), Ok)?,
        Err(_) => raw(&json!({"content_base64": BASE64_STANDARD.encode(&bytes)}))?,
    };
    let request_id = last_attempt(record).and_then(|attempt| attempt.request_id.as_deref());
    Ok(Response { status_code: head.status, request_id, body })
}

/// The response that has ended the item, if it was an HTTP error.
fn http_error(record: &ExportRecord) -> Result<Option<Response<'_>>> {
    // An unfinished item has no final response, and the history of a killed run may end with an earlier attempt.
    let has_ended = !record.state.resumes() && record.reason != Some(Reason::UnknownOutcome);
    let Some(attempt) = last_attempt(record).filter(|attempt| has_ended && attempt.reason.is_some()) else {
        return Ok(None);
    };
    let Some(status_code) = attempt.http_status.filter(|status| *status >= 300) else { return Ok(None) };
    let text = attempt.excerpt.as_ref().or(record.detail.as_ref());
    let body = match text.filter(|text| text.starts_with(['{', '['])).and_then(|text| on_one_line(text)) {
        Some(json) => json,
        None => raw(&json!({"error": {"code": attempt.reason, "message": text}}))?,
    };
    Ok(Some(Response { status_code, request_id: attempt.request_id.as_deref(), body }))
}

fn failure(record: &ExportRecord) -> Failure {
    if record.state == State::Success {
        return Failure { code: "withheld", message: record.warnings.join("; ") };
    }
    let outcome = Outcome { state: record.state, reason: record.reason, not_before: None };
    let line = record.line().filter(|_| record.reason == Some(Reason::InvalidInput));
    let words = record.detail.as_deref().unwrap_or(meaning(outcome));
    Failure {
        code: record.reason.map_or(record.state.name(), Reason::name),
        message: line.map(|line| format!("line {line}: ")).unwrap_or_default() + words,
    }
}

/// JSON without its line breaks and indentation. It is not written anew, so its numbers keep every digit.
fn on_one_line(text: &str) -> Option<Box<RawValue>> {
    let json: &RawValue = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    RawValue::from_string(json.get().split(['\n', '\r']).map(str::trim_ascii).collect()).ok()
}

fn raw(value: &Value) -> Result<Box<RawValue>> {
    to_raw_value(value).context(|| CANNOT_WRITE)
}
