//! The arguments of each tool. Any other key is refused. The agent reads the doc comments in the schemas.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use forbear_common::error::{Context, Result, bail};
use forbear_core::{Reason, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::GivenSource;
use crate::model::schema::{ReasonName, StateName};
use crate::settings::one_or_many;

/// Bounds the work of one call, and lets a report load all of a job's items at once.
pub const MAX_SOURCES: usize = 100;
/// Ids and claims are repeated in results, so a long one would crowd out the rest.
pub const MAX_NAME_CHARS: usize = 100;
/// Bounds how long one call keeps its job busy.
const MAX_DEADLINE_SECS: f64 = 600.0;
/// Well under the minute after which many clients give up.
const DEFAULT_DEADLINE_SECS: f64 = 20.0;
/// These bound the work of one `search` and one `find`.
const MAX_QUERIES: usize = 10;
const MAX_QUERY_CHARS: usize = 400;
const DEFAULT_PASSAGES: usize = 5;
const MAX_PASSAGES: usize = 50;
/// A result takes up the agent's context. The minimum leaves room for a report with one source.
const MIN_RESULT_CHARS: usize = 4000;
const DEFAULT_RESULT_CHARS: usize = 20_000;
const MAX_RESULT_CHARS: usize = 200_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FetchCall {
    #[schemars(length(min = 1, max = MAX_SOURCES))]
    sources: Vec<GivenSource>,
    pub min_sources: Option<MinSources>,
    pub deadline: Option<Deadline>,
    #[serde(default)]
    pub max_chars: MaxChars,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchCall {
    /// What to search for. Give a list for several searches.
    #[serde(deserialize_with = "one_or_many", alias = "queries")]
    #[schemars(with = "Queries")]
    pub query: Vec<String>,
    /// How many results to fetch for each query. The default is 10, and a call has at most 100 in all.
    pub results: Option<NonZeroU32>,
    /// Text that each result's document must hold, case-sensitive.
    #[serde(default, deserialize_with = "one_or_many")]
    pub expect: Vec<String>,
    pub min_sources: Option<MinSources>,
    pub deadline: Option<Deadline>,
    #[serde(default)]
    pub max_chars: MaxChars,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only its schema is used")]
enum Queries {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindCall {
    /// The job's name, as `fetch` or `search` returned it. The default is the latest job.
    pub job: Option<String>,
    /// The words to look for, in any order and case.
    #[serde(alias = "words")]
    query: String,
    /// The most passages to return. The default is 5.
    #[schemars(range(min = 1, max = MAX_PASSAGES))]
    limit: Option<usize>,
    #[serde(default)]
    pub max_chars: MaxChars,
}

/// A claim or a query is supported once this many different sites are usable. No more are then fetched for it.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct MinSources(pub u32);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetryCall {
    /// The job's name, as `fetch` or `search` returned it. The default is the latest job.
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
    /// The job's name, as `fetch` or `search` returned it. The default is the latest job.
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
    /// The job's name, as `fetch` or `search` returned it. The default is the latest job.
    pub job: Option<String>,
    /// The source's id, or its URL.
    pub id: String,
    /// The default is `markdown`, with the screenshot beside its first part if the source has one.
    pub form: Option<TextForm>,
    /// Read only the section under this heading. `offset` still counts from the start of the document.
    pub heading: Option<String>,
    /// The character to begin at: a `next_offset`, or a passage's `text_offset` with the form `text`.
    #[serde(default)]
    pub offset: usize,
    #[serde(default)]
    pub max_chars: MaxChars,
}

/// The whole page as Markdown, its main content as Markdown, its plain text, or its screenshot as an image.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum TextForm {
    #[default]
    Markdown,
    Article,
    Text,
    Screenshot,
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
        let mut names =
            self.sources.iter().flat_map(|GivenSource(source)| source.id.iter().chain(&source.claims));
        if names.any(|name| name.chars().count() > MAX_NAME_CHARS) {
            bail!("an id or a claim may have at most {MAX_NAME_CHARS} characters");
        }
        let mut rows = Vec::new();
        let mut rows_by_id = HashMap::new();
        for GivenSource(source) in &self.sources {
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

impl SearchCall {
    /// `default_results` is the server's own setting.
    pub fn check(&self, default_results: u32) -> Result<()> {
        if !(1..=MAX_QUERIES).contains(&self.query.len())
            || self.query.iter().any(|it| it.chars().count() > MAX_QUERY_CHARS)
        {
            bail!(
                "`query` takes from 1 to {MAX_QUERIES} queries, of at most {MAX_QUERY_CHARS} characters each"
            );
        }
        if self.results.map_or(default_results, u32::from) as usize * self.query.len() > MAX_SOURCES {
            bail!("a call may have at most {MAX_SOURCES} results, for all of its queries together");
        }
        Ok(())
    }
}

impl FindCall {
    /// The different words of the query, as `split` finds them.
    pub fn terms(&self, split: fn(&str) -> Vec<String>) -> Result<Vec<String>> {
        let mut terms =
            if self.query.chars().count() <= MAX_QUERY_CHARS { split(&self.query) } else { Vec::new() };
        if terms.is_empty() {
            bail!("`query` needs a word, and may have at most {MAX_QUERY_CHARS} characters");
        }
        terms.sort();
        terms.dedup();
        Ok(terms)
    }

    pub fn limit(&self) -> Result<usize> {
        match self.limit.unwrap_or(DEFAULT_PASSAGES) {
            limit @ 1..=MAX_PASSAGES => Ok(limit),
            _ => bail!("`limit` must be from 1 to {MAX_PASSAGES}"),
        }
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
