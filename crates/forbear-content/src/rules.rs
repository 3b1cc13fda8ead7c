//! The rules that a body must meet, and the ways in which it can fail them. Rules are stored with each item,
//! so empty fields are not serialised.

use serde::{Deserialize, Serialize};

use crate::pattern;

/// The evidence required of a body. Every rule must be met.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    /// Text that a reader must be able to see. Case matters; white space and Unicode forms do not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expect: Vec<String>,
    /// Regular expressions that must match the visible text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expect_regex: Vec<String>,
    /// CSS selectors that must match an element.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expect_css: Vec<String>,
    /// JSONPath queries that must match a value other than `null`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expect_json: Vec<String>,
    /// Text that a reader must not be able to see, compared as for `expect`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reject: Vec<String>,
    /// The fewest characters of visible text, where a run of white space counts as one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_chars: Option<u64>,
}

impl Rules {
    /// Whether nothing is required.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These rules, followed by those of `other` that they do not have already.
    #[must_use]
    pub fn and(&self, other: &Rules) -> Rules {
        Rules {
            expect: union(&self.expect, &other.expect),
            expect_regex: union(&self.expect_regex, &other.expect_regex),
            expect_css: union(&self.expect_css, &other.expect_css),
            expect_json: union(&self.expect_json, &other.expect_json),
            reject: union(&self.reject, &other.reject),
            min_chars: self.min_chars.max(other.min_chars),
        }
    }

    /// Names the first regex, selector or JSONPath that cannot be used, and says why.
    pub fn check(&self) -> Result<(), String> {
        self.expect_regex.iter().try_for_each(|text| pattern::regex(text).map(drop))?;
        self.expect_css.iter().try_for_each(|text| pattern::selector(text).map(drop))?;
        self.expect_json.iter().try_for_each(|text| pattern::json_path(text).map(drop))
    }
}

/// Why a body cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValidationFault {
    /// A rule was not met.
    ExpectedContentMissing,
    /// It is labelled JSON and does not parse.
    InvalidJson,
    /// It holds text that a `reject` rule names.
    RejectedContent,
    /// A JSONPath matches nothing but `null`, or the body is not JSON.
    InvalidShape,
    /// It has a vendor's marker of a bot challenge, which was served in place of the page.
    Challenge,
    /// It is too deep or too large for a rule to be applied to it.
    TooLarge,
}

/// A fault, with the sentence that explains it to the user.
pub(crate) type RuleFailure = (ValidationFault, String);

fn union<T: Clone + PartialEq>(first: &[T], second: &[T]) -> Vec<T> {
    first.iter().chain(second.iter().filter(|rule| !first.contains(rule))).cloned().collect()
}
