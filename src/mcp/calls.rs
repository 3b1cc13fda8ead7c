//! All that a caller can say. Any other key is refused.

use std::time::Duration;

use forbear_common::error::{Context, Result, bail};
use forbear_core::{Reason, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::mcp::Source;
use crate::model::schema::{ReasonName, StateName};
use crate::output::content::ContentForm;

pub const MAX_SOURCES: usize = 100;
const LONGEST_NAME: usize = 100;
const LONGEST_DEADLINE: f64 = 600.0;
const SMALLEST_ANSWER: usize = 4000;
const USUAL_ANSWER: usize = 20_000;
const LARGEST_ANSWER: usize = 200_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fetch {
    #[schemars(length(min = 1, max = MAX_SOURCES))]
    sources: Vec<Source>,
    pub deadline: Option<Deadline>,
    #[serde(default)]
    pub max_chars: MaxChars,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    /// As `fetch` named it. The default is the latest.
    pub job: Option<String>,
    /// Only sources in these states. Without this or `reasons`: deferred, cancelled and exhausted ones.
    #[serde(default)]
    #[schemars(with = "Vec<StateName>")]
    pub states: Vec<State>,
    /// Only sources with these reasons.
    #[serde(default)]
    #[schemars(with = "Vec<ReasonName>")]
    pub reasons: Vec<Reason>,
    pub deadline: Option<Deadline>,
    #[serde(default)]
    pub max_chars: MaxChars,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// As `fetch` named it. The default is the latest.
    pub job: Option<String>,
    /// How many sources to skip: the `next_offset` of an earlier answer.
    #[serde(default)]
    pub offset: usize,
    #[serde(default)]
    pub max_chars: MaxChars,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// As `fetch` named it. The default is the latest.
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

/// Seconds after which the call answers with what it has. The default is 20.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Deadline(#[schemars(range(min = 0, max = LONGEST_DEADLINE))] f64);

/// The most characters of the answer's JSON, or for `read` of its text.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct MaxChars(#[schemars(range(min = SMALLEST_ANSWER, max = LARGEST_ANSWER))] usize);

impl Fetch {
    /// The sources as rows of an input.
    pub fn rows(&self) -> Result<Vec<String>> {
        if !(1..=MAX_SOURCES).contains(&self.sources.len()) {
            bail!("`sources` takes from 1 to {MAX_SOURCES} sources");
        }
        let mut names = self.sources.iter().flat_map(|source| source.id.iter().chain(&source.claims));
        if names.any(|name| name.chars().count() > LONGEST_NAME) {
            bail!("an id or a claim is a name of at most {LONGEST_NAME} characters");
        }
        let rows: Result<_, _> = self.sources.iter().map(serde_json::to_string).collect();
        let rows: Vec<String> = rows.context(|| "cannot take in the sources")?;
        let mut by_id = std::collections::HashMap::new();
        for (id, row) in
            self.sources.iter().zip(&rows).filter_map(|(source, row)| Some((source.id.as_ref()?, row)))
        {
            if *by_id.entry(id).or_insert(row) != row {
                bail!("two different sources have the id {id}");
            }
        }
        Ok(rows)
    }
}

impl Deadline {
    /// Well inside the minute after which many clients give up.
    pub const USUAL: Deadline = Deadline(20.0);

    pub fn checked(self) -> Result<Duration> {
        if !(self.0 > 0.0 && self.0 <= LONGEST_DEADLINE) {
            bail!("`deadline` is in seconds, above 0 and at most {LONGEST_DEADLINE}");
        }
        Ok(Duration::from_secs_f64(self.0))
    }
}

impl MaxChars {
    pub fn checked(self) -> Result<usize> {
        if !(SMALLEST_ANSWER..=LARGEST_ANSWER).contains(&self.0) {
            bail!("`max_chars` is from {SMALLEST_ANSWER} to {LARGEST_ANSWER}");
        }
        Ok(self.0)
    }
}

impl Default for MaxChars {
    fn default() -> MaxChars {
        MaxChars(USUAL_ANSWER)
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
