//! JSON in a form that can be compared.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// Bounds the recursion. Values that are nested deeper are compared as they are written.
const MAX_SORTED_DEPTH: usize = 16;

/// Gives the same text for JSON that differs only in spacing, escapes or the order of keys.
///
/// Jobs store hashes of this text, so it must not change. It is not itself JSON.
pub fn canonical(json: &str) -> String {
    sorted(json, MAX_SORTED_DEPTH).unwrap_or_else(|| json.to_owned())
}

/// `None` means that the text is used as it is written.
fn sorted(json: &str, depth: usize) -> Option<String> {
    let depth = depth.checked_sub(1)?;
    let inner = |value: &RawValue| sorted(value.get(), depth).unwrap_or_else(|| value.get().to_owned());
    if json.starts_with('{') {
        let object: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
        let pairs = object.iter().map(|(key, value)| format!("{}:{key}{},", key.len(), inner(value)));
        Some(format!("{{{}}}", pairs.collect::<String>()))
    } else if json.starts_with('[') {
        let array: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        Some(format!("[{}]", array.into_iter().map(inner).collect::<Vec<_>>().join(",")))
    } else if json.contains('\\') {
        serde_json::to_string(&serde_json::from_str::<String>(json).ok()?).ok()
    } else {
        None
    }
}
