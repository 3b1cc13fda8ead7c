//! A status of 200 is not success: this decides whether a body holds what was asked of it.

mod css;
mod json_path;
mod text;

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

use crate::diagnosis::{self, Diagnosis};
use crate::rules::Rules;
use crate::source::BodySource;
use crate::{json, media};

/// Where a body met a rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// The rule, such as `expect: Price`.
    pub rule: String,
    /// Its first match in context, such as `… Price: 40 …`.
    pub excerpt: String,
}

/// Why a body cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A rule was not met.
    ExpectedContentMissing,
    /// It is labelled JSON and does not parse.
    InvalidJson,
    /// It holds text that a `reject` rule names.
    RejectedContent,
    /// A JSONPath matches nothing but `null`, or the body is not JSON.
    InvalidShape,
    /// It is marked as a bot challenge, which stands in for the page.
    Challenge,
    /// It is too deep or too large for a rule to be applied to it.
    TooLarge,
}

/// What [`judge`] decided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Validation {
    /// Every rule was met.
    Accepted {
        /// One for each rule but `reject`: texts, regexes, length, selectors, then JSONPaths.
        evidence: Vec<Evidence>,
        /// Signs that this is not the page that was wanted, where no rule could settle it.
        warnings: Vec<String>,
        /// Whether it looks like a shell that only a browser would fill.
        needs_javascript: bool,
    },
    /// The body cannot be used.
    Rejected {
        /// The cause.
        fault: Fault,
        /// The rules that failed and the likely reason, in plain words.
        detail: String,
        /// Whether running the page's scripts might bring out what is missing.
        needs_javascript: bool,
    },
}

/// False when [`judge`] would accept, with no warning, without reading the body.
pub fn needs_validation(content_type: Option<&str>, len: u64, rules: &Rules) -> bool {
    !rules.is_empty()
        || media::is_labelled_json(content_type)
        || diagnosis::is_worth_a_look(content_type, len)
}

/// Judges a body. Only a regex, a selector or a JSONPath makes it hold much of the body in memory.
///
/// An empty body that is labelled JSON is invalid, so give no content type for a response that is
/// not meant to have a body. A pattern that [`Rules::check`] would refuse is a rule that is not met.
pub fn validate(source: &BodySource<'_>, rules: &Rules) -> io::Result<Validation> {
    if let Some(detail) = json_fault(source)? {
        return Ok(Validation::Rejected { fault: Fault::InvalidJson, detail, needs_javascript: false });
    }
    let mut findings = Findings::default();
    text::apply(source, rules, &mut findings)?;
    css::apply(source, &rules.expect_css, &mut findings)?;
    json_path::apply(source, &rules.expect_json, &mut findings)?;

    if let Some(fault) = findings.gravest_fault() {
        let diagnosis = diagnosis::explain(source, &findings.missing)?;
        return Ok(rejection(fault, findings.failures.into_iter().map(|(_, why)| why).collect(), diagnosis));
    }
    // Evidence outranks any guess. A `reject` rule that is met is no evidence.
    let diagnosis =
        if findings.evidence.is_empty() { diagnosis::suspect(source)? } else { Diagnosis::default() };
    if diagnosis.is_challenge && rules.is_empty() {
        return Ok(rejection(Fault::Challenge, Vec::new(), diagnosis));
    }
    Ok(Validation::Accepted {
        evidence: findings.evidence,
        warnings: diagnosis.causes,
        needs_javascript: diagnosis.needs_javascript,
    })
}

fn rejection(fault: Fault, failures: Vec<String>, diagnosis: Diagnosis) -> Validation {
    Validation::Rejected {
        fault: if diagnosis.is_challenge { Fault::Challenge } else { fault },
        detail: [failures, diagnosis.causes].concat().join("; "),
        needs_javascript: diagnosis.needs_javascript && fault != Fault::TooLarge,
    }
}

fn json_fault(source: &BodySource<'_>) -> io::Result<Option<String>> {
    if !media::is_labelled_json(source.content_type) {
        return Ok(None);
    }
    if source.len == 0 {
        return Ok(Some("the body is labelled JSON but is empty".to_owned()));
    }
    let error = json::syntax_error(source.decode()?.1)?;
    Ok(error.map(|error| format!("the body is labelled JSON but does not parse: {error}")))
}

/// How the rules have fared so far.
#[derive(Default)]
struct Findings {
    evidence: Vec<Evidence>,
    failures: Vec<(Fault, String)>,
    /// The texts and regexes that were not seen, for the diagnosis to look for elsewhere.
    missing: Rules,
}

impl Findings {
    fn met(&mut self, key: &str, rule: impl Display, excerpt: String) {
        self.evidence.push(Evidence { rule: format!("{key}: {rule}"), excerpt });
    }

    fn failed(&mut self, fault: Fault, why: String) {
        self.failures.push((fault, why));
    }

    /// A rule that could not be applied says the least about the body.
    fn gravest_fault(&self) -> Option<Fault> {
        [Fault::RejectedContent, Fault::InvalidShape, Fault::ExpectedContentMissing, Fault::TooLarge]
            .into_iter()
            .find(|fault| self.failures.iter().any(|(found, _)| found == fault))
    }
}
