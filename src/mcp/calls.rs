//! The arguments of each tool. Any other key is refused. The agent reads the doc comments in the schemas.

use std::collections::HashMap;
use std::time::Duration;

use forbear_common::error::{Context, Result, bail};
use forbear_core::{Reason, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::FetchSource;
use crate::model::schema::{ReasonName, StateName};
use crate::output::content::ContentForm;

/// Bounds the work of one call, and lets a report load all of a job's items at once.
pub const MAX_SOURCES: usize = 100;
/// Ids and claims are repeated in results, so a long one would crowd out the rest.
pub const MAX_NAME_CHARS: usize = 100;
/// Bounds how long one call keeps its job busy.
const MAX_DEADLINE_SECS: f64 = 600.0;
/// Well under the minute after which many clients give up.
const DEFAULT_DEADLINE_SECS: f64 = 20.0;
/// A result takes up the agent's context. The minimum leaves room for a report with one source.
const MIN_RESULT_CHARS: usize = 4000;
const DEFAULT_RESULT_CHARS: usize = 20_000;
const MAX_RESULT_CHARS: usize = 200_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FetchCall {
    #[schemars(length(min = 1, max = MAX_SOURCES))]
    sources: Vec<FetchSource>,
    pub deadline: Option<Deadline>,
    #[serde(default)]
    pub max_chars: MaxChars,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetryCall {
    /// The job's name, as `fetch` returned it. The default is the latest job.
    pub job: Option<String>,
    /// Retry only sources in these states. Without this or `reasons`, the deferred, cancelled and exhausted
    /// sources are retried.
    #[serde(default)]
    #[schemars(with = "Vec<StateName>")]
    pub states: Vec<State>,
    /// Retry only sources with these reasons.
    #[serde(default)]
    #[schemars(with = "Vec<ReasonName>")]
    pub reasons: Vec<Reason>,
    pub deadline: Option<Deadline>,
    #[serde(default)]
    pub max_chars: MaxChars,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StatusCall {
    /// The job's name, as `fetch` returned it. The default is the latest job.
    pub job: Option<String>,
    /// How many sources to skip: the `next_offset` of an earlier result.
    #[serde(default)]
    pub offset: usize,
    #[serde(default)]
    pub max_chars: MaxChars,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadCall {
    /// The job's name, as `fetch` returned it. The default is the latest job.
    pub job: Option<String>,
    /// The source's id.
    pub id: String,
    #[serde(default)]
    pub form: TextForm,
    /// The character to begin at: a `next_offset`, or a passage's `text_offset` with the form `text`.
    #[serde(default)]
    pub offset: usize,
    #[serde(default)]
    pub max_chars: MaxChars,
}

/// The whole page as Markdown, its main content as Markdown, or its plain text.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum TextForm {
    #[default]
    Markdown,
    Article,
    Text,
}

/// Seconds after which the call returns what it has. The default is 20.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Deadline(#[schemars(range(min = 0, max = MAX_DEADLINE_SECS))] f64);

/// The most characters in the result's JSON. For `read`, the most characters of text.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct MaxChars(#[schemars(range(min = MIN_RESULT_CHARS, max = MAX_RESULT_CHARS))] usize);

impl FetchCall {
    /// The sources as rows of an input.
    pub fn rows(&self) -> Result<Vec<String>> {
        if !(1..=MAX_SOURCES).contains(&self.sources.len()) {
            bail!("`sources` takes from 1 to {MAX_SOURCES} sources");
        }
        let mut names = self.sources.iter().flat_map(|source| source.id.iter().chain(&source.claims));
        if names.any(|name| name.chars().count() > MAX_NAME_CHARS) {
            bail!("an id or a claim may have at most {MAX_NAME_CHARS} characters");
        }
        let mut rows = Vec::new();
        let mut rows_by_id = HashMap::new();
        for source in &self.sources {
            let row = serde_json::to_string(source).context(|| "cannot import the sources")?;
            if let Some(id) = &source.id
                && rows_by_id.insert(id, row.clone()).is_some_and(|earlier| earlier != row)
            {
                bail!("two different sources have the id {id}");
            }
            rows.push(row);
        }
        Ok(rows)
    }
}

impl Deadline {
    pub const DEFAULT: Deadline = Deadline(DEFAULT_DEADLINE_SECS);

    pub fn checked(self) -> Result<Duration> {
        if !(self.0 > 0.0 && self.0 <= MAX_DEADLINE_SECS) {
            bail!("`deadline` is in seconds, and must be above 0 and at most {MAX_DEADLINE_SECS}");
        }
        Ok(Duration::from_secs_f64(self.0))
    }
}

impl MaxChars {
    pub fn checked(self) -> Result<usize> {
        if !(MIN_RESULT_CHARS..=MAX_RESULT_CHARS).contains(&self.0) {
            bail!("`max_chars` must be from {MIN_RESULT_CHARS} to {MAX_RESULT_CHARS}");
        }
        Ok(self.0)
    }
}

impl Default for MaxChars {
    fn default() -> MaxChars {
        MaxChars(DEFAULT_RESULT_CHARS)
    }
}

impl From<TextForm> for ContentForm {
    fn from(form: TextForm) -> ContentForm {
        match form {
            TextForm::Markdown => ContentForm::Markdown,
            TextForm::Article => ContentForm::Article,
            TextForm::Text => ContentForm::Text,
        }
    }
}
