//! The rules that ask for a value in JSON. They need a tree, which can be many times its source.

use std::io;

use serde_json::Value;

use super::{Fault, Findings};
use crate::media::Kind;
use crate::pattern;
use crate::search::{MAX_SHOWN, shorten};
use crate::source::Source;

const MAX_BYTES: u64 = 64 * 1024 * 1024;

/// A value takes a hundred bytes or more in a tree, however short it is in the source.
const MAX_VALUES: usize = 2_000_000;

pub(super) fn apply(source: &Source<'_>, paths: &[String], findings: &mut Findings) -> io::Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let root = load(source)?;
    for text in paths {
        match (pattern::json_path(text), &root) {
            (Err(why), _) => findings.failed(Fault::InvalidShape, why),
            (_, Err((fault, why))) => {
                findings.failed(*fault, format!("the JSONPath `{text}` cannot be applied: {why}"))
            }
            (Ok(path), Ok(root)) => {
                let matches = path.query(root);
                match matches.iter().find(|value| !value.is_null()) {
                    Some(value) => findings.met("expect_json", text, excerpt(value)),
                    None => {
                        let matched = if matches.is_empty() { "nothing" } else { "only null" };
                        let why = format!("the JSONPath `{text}` matches {matched} in {}", excerpt(root));
                        findings.failed(Fault::InvalidShape, why);
                    }
                }
            }
        }
    }
    Ok(())
}

fn load(source: &Source<'_>) -> io::Result<Result<Value, (Fault, String)>> {
    let (Kind::Json | Kind::Text, text) = source.decode()? else {
        return Ok(Err((Fault::InvalidShape, "the body is not JSON".to_owned())));
    };
    if source.len > MAX_BYTES {
        return Ok(Err((Fault::TooLarge, format!("the body is over {} MiB", MAX_BYTES >> 20))));
    }
    let text = text.into_string()?;
    if count_values(&text) > MAX_VALUES {
        return Ok(Err((Fault::TooLarge, format!("the body has more than {MAX_VALUES} values"))));
    }
    Ok(serde_json::from_str(&text).map_err(|error| match error.to_string() {
        // serde_json tells this error from the others only in words.
        why if why.starts_with("recursion limit") => {
            (Fault::TooLarge, "the JSON is nested too deeply".to_owned())
        }
        why => (Fault::InvalidShape, format!("the body cannot be read as JSON: {why}")),
    }))
}

/// Every value but the root follows a comma or opens a container, which costs room for a few more.
fn count_values(json: &str) -> usize {
    let (mut in_string, mut escaped) = (false, false);
    let weight = |byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        match byte {
            b',' if !in_string => 1,
            b'[' | b'{' if !in_string => 3,
            _ => 0,
        }
    };
    json.bytes().map(weight).sum()
}

fn excerpt(value: &Value) -> String {
    let mut start = [0; 2 * MAX_SHOWN];
    // The write fails once the buffer is full, which spares writing out a huge value.
    let _ = serde_json::to_writer(&mut start[..], value);
    shorten(String::from_utf8_lossy(&start).trim_end_matches('\0'))
}
