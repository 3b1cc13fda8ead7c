//! Joins the server-sent events of a streamed reply into the object that the API gives without `stream`.
//!
//! It knows OpenAI's completions and Responses, and Anthropic's messages, by the shapes of their events.

use std::{fmt, iter};

use forbear_content::replace_lone_surrogates;
use serde_json::{Map, Value, json};

use crate::validate::api_error;

/// A delta may repeat these fields whole. Its other strings continue the text so far.
const WHOLE_FIELDS: [&str; 6] = ["role", "id", "type", "name", "format", "finish_reason"];
/// Bounds the search for the choice, tool call or block that a delta continues.
const MAX_OPEN_PARTS: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub enum StreamFault {
    /// An event reports this error.
    Failed(String),
    CutShort,
    /// An event is not whole.
    Damaged,
}

impl fmt::Display for StreamFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            StreamFault::Failed(words) => write!(f, "the stream reports an error: {words}"),
            StreamFault::CutShort => f.write_str("the stream ends before the reply does"),
            StreamFault::Damaged => f.write_str("an event of the stream is not valid JSON"),
        }
    }
}

/// A stream of any other kind gives the list of its events.
pub fn assemble(stream: &str) -> Result<Value, StreamFault> {
    let (mut reply, mut others, mut has_ended) = (Map::new(), Vec::new(), false);
    let mut events = events(stream).peekable();
    while let Some((name, data)) = events.next() {
        has_ended |= data == "[DONE]";
        let mut event: Value = match serde_json::from_str(&replace_lone_surrogates(&data)) {
            Ok(event) => event,
            Err(_) if data.starts_with('{') => {
                return Err(events.peek().map_or(StreamFault::CutShort, |_| StreamFault::Damaged));
            }
            Err(_) => Value::String(data),
        };
        let kind = event["type"].as_str().filter(|_| name != "error").unwrap_or(name).to_owned();
        if let Some(error) = error_in(&event, &kind) {
            return Err(StreamFault::Failed(api_error::words(error).unwrap_or_default()));
        }
        match &*kind {
            "ping" => {}
            "message_stop" => has_ended = true,
            // A stream of another kind may use one of the names below for an event that is no object.
            _ if !event.is_object() => {
                others.extend((reply.is_empty() && event != "[DONE]").then_some(event))
            }
            "response.completed" | "response.incomplete" => return Ok(event["response"].take()),
            "response.created" => overwrite(&mut reply, event["response"].take()),
            "message_start" => overwrite(&mut reply, event["message"].take()),
            "content_block_start" | "content_block_delta" => add_to_block(&mut reply, event),
            "message_delta" => {
                overwrite(&mut reply, event["delta"].take());
                if let Value::Object(usage) = reply.entry("usage").or_insert(json!({})) {
                    overwrite(usage, event["usage"].take());
                }
            }
            _ if event["choices"].is_array() => add_chunk(&mut reply, event),
            _ if reply.is_empty() => others.push(event),
            _ => {}
        }
    }
    if reply.is_empty() && !others.is_empty() {
        return Ok(others.into());
    }
    // Some servers send no `[DONE]`.
    let choices = reply.get("choices").and_then(Value::as_array).filter(|choices| !choices.is_empty());
    let reasons =
        || choices.into_iter().flatten().map(|choice| choice["finish_reason"].as_str().unwrap_or_default());
    if reasons().any(|reason| reason == "error") {
        return Err(StreamFault::Failed("its `finish_reason` is `error`".to_owned()));
    }
    has_ended |= choices.is_some() && reasons().all(|reason| !reason.is_empty());
    if !has_ended || reply.is_empty() {
        return Err(StreamFault::CutShort);
    }
    finish_blocks(&mut reply);
    Ok(reply.into())
}

/// The name and the data of each event.
fn events(stream: &str) -> impl Iterator<Item = (&str, String)> {
    let mut lines = stream.trim_start_matches('\u{feff}').lines().peekable();
    let events = iter::from_fn(move || {
        lines.peek()?;
        let event: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let name = event.iter().find_map(|line| line.strip_prefix("event:")).unwrap_or_default().trim();
        let data = event.iter().filter_map(|line| line.strip_prefix("data:"));
        Some((name, data.map(|line| line.strip_prefix(' ').unwrap_or(line)).collect::<Vec<_>>().join("\n")))
    });
    events.filter(|(_, data)| !data.is_empty())
}

fn error_in<'a>(event: &'a Value, kind: &str) -> Option<&'a Value> {
    let error = [&event["error"], &event["response"]["error"]]
        .into_iter()
        .find(|error| !error.is_null() && *error != "");
    error.or(matches!(kind, "error" | "response.failed").then_some(event))
}

/// A null never replaces a value.
fn overwrite(target: &mut Map<String, Value>, fields: Value) {
    let Value::Object(fields) = fields else { return };
    for (name, value) in fields {
        if !(value.is_null() && target.contains_key(&name)) {
            target.insert(name, value);
        }
    }
}

fn add_chunk(reply: &mut Map<String, Value>, mut chunk: Value) {
    let mut choices = chunk["choices"].take();
    for choice in choices.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        choice.entry("index").or_insert(0.into());
        if let Some(delta) = choice.shift_remove("delta") {
            choice.insert("message".to_owned(), delta);
        }
    }
    if chunk["object"] == "chat.completion.chunk" {
        chunk["object"] = "chat.completion".into();
    }
    overwrite(reply, chunk);
    append(reply.entry("choices").or_insert(Value::Null), choices);
}

fn add_to_block(reply: &mut Map<String, Value>, mut event: Value) {
    let is_start = event["content_block"].is_object();
    let Value::Object(mut part) = event[if is_start { "content_block" } else { "delta" }].take() else {
        return;
    };
    if !is_start {
        part.shift_remove("type");
    }
    if let Some(citation) = part.shift_remove("citation") {
        part.insert("citations".to_owned(), json!([citation]));
    }
    part.insert("index".to_owned(), event["index"].take());
    append(reply.entry("content").or_insert(Value::Null), json!([part]));
}

/// A tool's input arrives as pieces of JSON. If they do not parse, they stay as they came.
fn finish_blocks(reply: &mut Map<String, Value>) {
    let blocks = reply.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
    for block in blocks.filter_map(Value::as_object_mut) {
        block.shift_remove("index");
        let Some(json) = block.get("partial_json").and_then(Value::as_str) else { continue };
        if let Ok(input) = serde_json::from_str(if json.is_empty() { "{}" } else { json }) {
            block.shift_remove("partial_json");
            block.insert("input".to_owned(), input);
        }
    }
}

/// Continues `target` with `delta`. A part of a list continues the part that has its `index`.
fn append(target: &mut Value, delta: Value) {
    match (target, delta) {
        (_, Value::Null) => {}
        (Value::String(text), Value::String(more)) => text.push_str(&more),
        (Value::Object(fields), Value::Object(more)) => {
            for (name, value) in more {
                let is_whole = WHOLE_FIELDS.contains(&&*name);
                let field = fields.entry(name).or_insert(Value::Null);
                if !is_whole || field.is_null() || *field == "" {
                    append(field, value);
                }
            }
        }
        (Value::Array(parts), Value::Array(more)) => {
            for part in more {
                let index = part.get("index");
                let mut open = parts.iter_mut().rev().take(MAX_OPEN_PARTS);
                match open.find(|earlier| index.is_some() && earlier.get("index") == index) {
                    Some(earlier) => append(earlier, part),
                    None => parts.push(part),
                }
            }
        }
        (target, delta) => *target = delta,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assembled<const N: usize>(events: [Value; N], end: &str) -> Result<Value, StreamFault> {
        let events = events.map(|event| format!(": waiting\r\n\r\nevent: any\r\ndata: {event}\r\n\r\n"));
        assemble(&(events.concat() + end))
    }

    fn chunk(index: u32, delta: Value, finish: Option<&str>) -> Value {
        let choice = json!({"index": index, "delta": delta, "finish_reason": finish});
        json!({"id": "c", "object": "chat.completion.chunk", "choices": [choice], "usage": null})
    }

    #[test]
    fn chunks_become_a_completion() {
        let call = |function| json!({"tool_calls": [{"index": 0, "id": "t", "function": function}]});
        let events = [
            chunk(0, json!({"role": "assistant", "content": "Two"}), None),
            chunk(1, call(json!({"name": "add", "arguments": "{\"a\":"})), None),
            chunk(0, json!({"role": "assistant", "content": " é"}), Some("stop")),
            chunk(1, call(json!({"arguments": "1}"})), Some("tool_calls")),
            json!({"choices": [], "usage": {"total_tokens": 9}}),
        ];
        let choices = json!([
            {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Two é"}},
            {"index": 1, "finish_reason": "tool_calls", "message": call(json!({"name": "add", "arguments": "{\"a\":1}"}))},
        ]);
        let whole =
            json!({"id": "c", "object": "chat.completion", "choices": choices, "usage": {"total_tokens": 9}});
        for end in ["data: [DONE]\n\n", ""] {
            assert_eq!(assembled(events.clone(), end), Ok(whole.clone()));
        }
    }

    #[test]
    fn blocks_become_a_message() {
        let start =
            |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
        let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        let usage = |output| json!({"input_tokens": 5, "output_tokens": output});
        let events = [
            json!({"type": "message_start", "message": {"content": [], "stop_reason": null, "usage": usage(1)}}),
            start(0, json!({"type": "text", "text": ""})),
            json!({"type": "ping"}),
            delta(0, json!({"type": "text_delta", "text": "Hello"})),
            start(1, json!({"type": "tool_use", "input": {}})),
            delta(1, json!({"type": "input_json_delta", "partial_json": "{\"a\":"})),
            delta(1, json!({"type": "input_json_delta", "partial_json": "1}"})),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}}),
        ];
        let content = json!([{"type": "text", "text": "Hello"}, {"type": "tool_use", "input": {"a": 1}}]);
        assert_eq!(
            assembled(events.clone(), r#"data: {"type": "message_stop"}"#),
            Ok(json!({"content": content, "stop_reason": "tool_use", "usage": usage(7)}))
        );
        assert_eq!(assembled(events, ""), Err(StreamFault::CutShort));
    }

    #[test]
    fn a_response_is_its_last_event_and_an_unknown_stream_is_a_list() {
        let event = |kind, status| json!({"type": kind, "response": {"status": status, "error": null}});
        let events = [event("response.created", "in_progress"), event("response.completed", "completed")];
        assert_eq!(assembled(events.clone(), ""), Ok(events[1]["response"].clone()));
        assert_eq!(assembled([events[0].clone()], ""), Err(StreamFault::CutShort));
        assert_eq!(assembled([json!({"a": 1}), json!([2])], "data: x"), Ok(json!([{"a": 1}, [2], "x"])));
    }

    #[test]
    fn a_known_name_on_an_event_that_is_no_object_gives_a_list() {
        let stream = "event: message_delta\ndata: Hello\n\nevent: response.completed\ndata: [1]\n\n";

        assert_eq!(assemble(stream), Ok(json!(["Hello", [1]])));
    }

    #[test]
    fn a_stream_that_fails_or_stops_is_no_answer() {
        let text = chunk(0, json!({"content": "an error"}), None);
        let error = json!({"error": {"type": "overloaded_error", "message": "Overloaded"}});
        let failed = StreamFault::Failed("overloaded_error: Overloaded".to_owned());
        assert_eq!(assembled([text.clone(), error], "data: [DONE]"), Err(failed));
        assert_eq!(assembled([text], "data: {\"choi"), Err(StreamFault::CutShort));
        assert_eq!(assemble(""), Err(StreamFault::CutShort));
    }

    #[test]
    fn a_stream_that_is_not_whole_is_no_answer() {
        let start = || [chunk(0, json!({"content": "a"}), Some(""))];
        let failed = |result| matches!(result, Err(StreamFault::Failed(_)));

        assert_eq!(assembled(start(), ""), Err(StreamFault::CutShort));
        assert_eq!(assembled([json!({"type": "ping"})], ""), Err(StreamFault::CutShort));
        assert_eq!(assembled(start(), "data: {\"choices\n\ndata: [DONE]\n\n"), Err(StreamFault::Damaged));
        assert!(failed(assembled(
            start(),
            "event: error\ndata: {\"message\": \"busy\"}\n\ndata: [DONE]\n\n"
        )));
        assert!(failed(assembled([chunk(0, json!({}), Some("error"))], "")));
    }

    #[test]
    fn half_an_emoji_and_an_empty_error_lose_no_text() {
        let stream = r#"data: {"error": "", "choices": [{"delta": {"content": "a\ud83db"}, "finish_reason": "stop"}]}"#;

        assert_eq!(assemble(stream).unwrap()["choices"][0]["message"]["content"], "a\u{fffd}b");
    }
}
