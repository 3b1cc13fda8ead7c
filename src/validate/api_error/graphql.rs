//! Recognises a GraphQL request, and reads the errors of its reply.

use http::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{ApiError, Reply, parse_field, words};
use crate::model::request::RequestSpec;

/// How a GraphQL document begins, after any comments.
const DOCUMENT_STARTS: [&str; 5] = ["{", "query", "mutation", "subscription", "fragment"];
/// The parameters by which a request names a query that the server has stored.
const PERSISTED: [&str; 2] = ["persistedQuery", "operationName"];

pub fn is_graphql_request(request: &RequestSpec) -> bool {
    let names_graphql = |text: &str| text.to_ascii_lowercase().contains("graphql");
    let body = request.body.as_deref().unwrap_or_default();
    let last_segment = request.url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let is_call = |call: &Value| call["query"].as_str().is_some_and(is_document);
    matches!(last_segment, "graphql" | "graphql.json" | "gql")
        || [CONTENT_TYPE, ACCEPT]
            .iter()
            .any(|name| request.headers.get(name.as_str()).is_some_and(|value| names_graphql(value)))
        || request.url.query_pairs().any(|(name, value)| name == "query" && is_document(&value))
        || PERSISTED.iter().any(|name| body.contains(name) || request.url.as_str().contains(name))
        || serde_json::from_str(body).is_ok_and(|body: Value| is_call(&body) || is_call(&body[0]))
}

fn is_document(query: &str) -> bool {
    let first = query.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    first.is_some_and(|line| DOCUMENT_STARTS.iter().any(|start| line.starts_with(start)))
        && query.contains('{')
        // A search's query may be JSON, which no GraphQL document is.
        && serde_json::from_str::<&RawValue>(query).is_err()
}

/// If the request is not known to be GraphQL, the reply must have a form that only GraphQL's has.
pub(super) fn error(reply: &Reply<'_>, is_graphql: bool) -> Option<ApiError> {
    let errors = reply.0.get("errors")?;
    let first = match serde_json::from_str::<Vec<&RawValue>>(errors.get()) {
        Ok(errors) => *errors.first()?,
        Err(_) => *errors,
    };
    let first = parse_field(first).unwrap_or_else(|| "an error too long to quote".into());
    let has_its_form = reply.0.keys().all(|key| matches!(&**key, "data" | "errors" | "extensions"))
        && first["message"].is_string()
        && (reply.get("data") == Some(Value::Null)
            || first["locations"].is_array()
            || first["path"].is_array()
            || first["extensions"].is_object());
    if !(is_graphql || has_its_form) || super::is_empty(&first) {
        return None;
    }
    let has_data = reply.0.get("data").is_some_and(|data| match Reply::parse(data.get()) {
        Some(fields) => fields.0.values().any(|field| field.get() != "null"),
        None => data.get() != "null",
    });
    words(&first).map(if has_data { ApiError::Partial } else { ApiError::Failed })
}
