//! One source in a call to `fetch`. Its comments are also published in the schema of an input row.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::request::FetchMode;
use crate::settings::one_or_many;

/// A URL, and what its document must hold.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct FetchSource {
    /// An http or https URL.
    url: String,
    /// A name for it. Without one, it gets one that derives from its request.
    pub id: Option<String>,
    /// Text that the document must hold, case-sensitive.
    #[serde(default, deserialize_with = "one_or_many")]
    expect: Vec<String>,
    /// Regular expressions that its text must match.
    #[serde(default, deserialize_with = "one_or_many")]
    expect_regex: Vec<String>,
    /// CSS selectors that it must match.
    #[serde(default, deserialize_with = "one_or_many")]
    expect_css: Vec<String>,
    /// JSONPaths that must each find a value other than null.
    #[serde(default, deserialize_with = "one_or_many")]
    expect_json: Vec<String>,
    /// Text that it may not hold.
    #[serde(default, deserialize_with = "one_or_many")]
    reject: Vec<String>,
    /// The fewest characters of text that it may have.
    min_chars: Option<u64>,
    /// Short names of what it supports. A claim needs all its required sources, and at least one source.
    #[serde(default, deserialize_with = "one_or_many")]
    pub claims: Vec<String>,
    /// Whether the verdict is `insufficient` without it. The default is true.
    required: Option<bool>,
    /// Of one host's sources, the higher go first. The default is 0.
    priority: Option<i64>,
    mode: Option<FetchMode>,
}
