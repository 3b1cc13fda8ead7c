//! The `match` of a `[[site]]` or a `[[quota]]`: a URL pattern that may refer to variables.

use forbear_common::error::{Error, Result};
use forbear_limiter::route::UrlPattern;
use serde::{Deserialize, Serialize};
use url::Url;

use super::variables::{Environment, expand, has_reference};

/// A [`UrlPattern`] with the text that the user wrote, which is what a job stores and shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    /// A pattern with a `${VARIABLE}` has none, and matches nothing, until it is expanded.
    parsed: Option<UrlPattern>,
}

impl TryFrom<String> for Pattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Pattern> {
        let parsed = if has_reference(&text) { None } else { Some(text.parse()?) };
        Ok(Pattern { text, parsed })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.text
    }
}

impl Pattern {
    /// Fills in each `${VARIABLE}` for matching. The names of scopes keep the reference, not its value.
    pub(super) fn expand(&mut self, environment: Environment<'_>) -> Result<()> {
        let expanded = expand("match", &self.text, environment)?;
        self.parsed = Pattern::try_from(expanded.text)?.parsed;
        if let Some(parsed) = &mut self.parsed {
            for (name, value) in expanded.variables {
                parsed.mask(&value, &format!("${{{name}}}"));
            }
        }
        Ok(())
    }

    pub(super) fn parsed(&self) -> Option<&UrlPattern> {
        self.parsed.as_ref()
    }

    pub fn matches(&self, url: &Url) -> bool {
        self.parsed().is_some_and(|parsed| parsed.matches(url))
    }

    /// See [`UrlPattern::narrowness`].
    pub fn narrowness(&self) -> (usize, bool, usize) {
        self.parsed().map(UrlPattern::narrowness).unwrap_or_default()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}
