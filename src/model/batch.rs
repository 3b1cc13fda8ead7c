//! What OpenAI's batch format adds to a row. Such a row has a `custom_id`, a relative URL and a `body`.
//!
//! A row with a whole URL is never a batch row. Its `custom_id` is plain data, and is no part of its identity.

use serde::Deserialize;
use serde_json::value::RawValue;

pub const CUSTOM_ID: &str = "custom_id";

#[derive(Deserialize)]
struct Meta<'a> {
    #[serde(borrow)]
    custom_id: Option<&'a RawValue>,
}

/// The `custom_id` in an item's `meta`, as it was written.
pub fn custom_id(meta: &str) -> Option<&RawValue> {
    meta.contains(CUSTOM_ID).then(|| serde_json::from_str::<Meta<'_>>(meta).ok()?.custom_id)?
}

/// The same as a user types it, without the quotes of a string.
pub fn custom_name(meta: &str) -> Option<String> {
    let json = custom_id(meta)?.get();
    Some(serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()))
}
