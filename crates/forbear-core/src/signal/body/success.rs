//! The two things that a successful body can say about limits: that it is a rejection after all, and
//! that the next request must wait.
//!
//! A document may be about anything, errors and limits included, so only an API's own envelope is
//! believed. This runs on every page: nothing is parsed until a cheap look says that it may pay.

use serde_json::{Map, Value};

use super::json::{self, Role};
use super::{Complaint, without_preamble};
use crate::signal::clock::Clock;
use crate::signal::span::{SECOND, Span};
use crate::signal::{ResponseInfo, text};

/// A body longer than this carries data, whatever else it has.
const LONGEST_ENVELOPE: usize = 4096;

/// How far from its end a body's closing fields can be.
const TRAILER: usize = 1024;

/// Fields that an envelope may have besides those that are read.
const TRIMMINGS: &[&str] = &[
    "ok",
    "success",
    "jsonrpc",
    "statuscode",
    "errorid",
    "timestamp",
    "time",
    "path",
    "instance",
    "servedby",
    "warning",
    "warnings",
    "docs",
    "documentationurl",
    "help",
    "version",
    "apiversion",
    "creditsused",
];

pub(super) fn read(response: &ResponseInfo<'_>, clock: Clock<'_>) -> Complaint {
    let body = without_preamble(response.body_start);
    if !body.starts_with(b"{") {
        return Complaint::default();
    }
    rejection(body, clock).unwrap_or_else(|| {
        let end = if response.body_end.is_empty() { body } else { response.body_end };
        let mut complaint = Complaint::default();
        complaint.note_wait(backoff(&end[end.len().saturating_sub(TRAILER)..]).map(|span| span.length));
        complaint
    })
}

/// An error envelope that names a limit, or asks for a retry.
fn rejection(body: &[u8], clock: Clock<'_>) -> Option<Complaint> {
    let source = str::from_utf8(Some(body).filter(|body| body.len() <= LONGEST_ENVELOPE)?).ok()?;
    if !["\"err", "rror", "\"ok\"", "\"success\""].iter().any(|hint| source.contains(hint)) {
        return None;
    }
    let document: Value = serde_json::from_str(source).ok()?;
    let fields = document.as_object().filter(|fields| admits_failure(fields))?;
    let mut complaint = json::read(&document, clock);
    complaint.overrules_success = if has_no_data(fields) {
        complaint.trust_prose();
        complaint.topic.is_some() || complaint.retryable == Some(true)
    } else {
        // A limit that cuts a GraphQL query short leaves holes in its data.
        is_graphql(fields) && complaint.topic.is_some()
    };
    complaint.overrules_success.then_some(complaint)
}

fn admits_failure(fields: &Map<String, Value>) -> bool {
    fields.iter().any(|(key, value)| match text::squash(key).as_str() {
        "ok" | "success" => value == false,
        "status" | "type" => value == "error",
        "error" | "errors" | "errorcode" | "errcode" | "errorname" | "errormessage" => {
            !is_empty(value) && value != false && value != 0
        }
        _ => false,
    })
}

fn has_no_data(fields: &Map<String, Value>) -> bool {
    fields.iter().all(|(key, value)| match text::squash(key).as_str() {
        // Outside JSON-RPC, what has an id is a record.
        "id" => fields.contains_key("jsonrpc"),
        key => Role::of(key).is_some() || TRIMMINGS.contains(&key) || is_empty(value),
    })
}

fn is_graphql(fields: &Map<String, Value>) -> bool {
    fields.iter().all(|(key, value)| match key.as_str() {
        "data" | "extensions" => value.is_object(),
        "errors" => value.get(0).is_some_and(|error| error.get("message").is_some()),
        _ => false,
    })
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(values) => values.is_empty(),
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// A top-level `backoff` beside the API's own quota, among the fields that follow the list of items.
fn backoff(end: &[u8]) -> Option<Span> {
    let after_items = str::from_utf8(end.rsplit(|&byte| byte == b']').next()?).ok()?;
    if !after_items.contains("\"backoff\"") {
        return None;
    }
    // What follows a nested list closes more braces than this opens, and so does not parse.
    let fields = after_items.trim_start().strip_prefix([',', '{'])?;
    let fields: Map<String, Value> = serde_json::from_str(&format!("{{{fields}")).ok()?;
    let seconds = fields.get("backoff").filter(|_| fields.contains_key("quota_remaining"))?;
    Span::parse(&seconds.to_string(), SECOND)
}
