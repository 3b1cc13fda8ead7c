//! A status of 200 is not success: this decides whether a body holds what was asked of it.

use std::io;

use serde::{Deserialize, Serialize};

use crate::json::{self, Unescaper};
use crate::media::{self, Kind};
use crate::rules::Rules;
use crate::search::Search;
use crate::source::Source;
use crate::visible;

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
pub enum Judgement {
    /// Every rule was met.
    Accepted {
        /// One for each rule, in their order.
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

/// False when [`judge`] would accept without reading the body.
pub fn needs_judging(content_type: Option<&str>, _len: u64, rules: &Rules) -> bool {
    !rules.is_empty() || media::is_labelled_json(content_type)
}

/// Judges a body as a stream, without holding it.
///
/// An empty body that is labelled JSON is invalid, so give no content type for a response that is
/// not meant to have a body.
pub fn judge(source: &Source<'_>, rules: &Rules) -> io::Result<Judgement> {
    if let Some(detail) = json_fault(source)? {
        return Ok(Judgement::Rejected { fault: Fault::InvalidJson, detail, needs_javascript: false });
    }
    if rules.is_empty() {
        return Ok(Judgement::Accepted {
            evidence: Vec::new(),
            warnings: Vec::new(),
            needs_javascript: false,
        });
    }

    let mut search = Search::new(&rules.expect);
    let kind = run(&mut search, source)?;
    let (mut evidence, mut missing) = (Vec::new(), Vec::new());
    for (text, excerpt) in rules.expect.iter().zip(search.into_excerpts()) {
        match excerpt {
            Some(excerpt) => evidence.push(Evidence { rule: format!("expect: {text}"), excerpt }),
            None => missing.push(format!("\"{text}\"")),
        }
    }
    Ok(match missing.split_last() {
        None => Judgement::Accepted { evidence, warnings: Vec::new(), needs_javascript: false },
        Some((last, others)) => Judgement::Rejected {
            fault: Fault::ExpectedContentMissing,
            detail: describe_missing(others, last, kind, source),
            needs_javascript: false,
        },
    })
}

fn json_fault(source: &Source<'_>) -> io::Result<Option<String>> {
    if !media::is_labelled_json(source.content_type) {
        return Ok(None);
    }
    if source.len == 0 {
        return Ok(Some("the body is labelled JSON but is empty".to_owned()));
    }
    let error = json::syntax_error(source.decode()?.1)?;
    Ok(error.map(|error| format!("the body is labelled JSON but does not parse: {error}")))
}

/// Shows `search` each reading of the body that a rule may match, and returns the body's kind.
fn run(search: &mut Search, source: &Source<'_>) -> io::Result<Kind> {
    let (kind, mut text) = source.decode()?;
    match kind {
        Kind::Markup(syntax) => visible::text(text, syntax, |text| search.push(text))?,
        Kind::Json | Kind::Text => {
            while text.next_block()?.is_some_and(|block| search.push(block).is_continue()) {}
        }
        Kind::Other => {}
    }
    search.end_text();

    if kind == Kind::Json && !search.is_done() {
        let (_, mut text) = source.decode()?;
        let mut escapes = Unescaper::default();
        while text.next_block()?.is_some_and(|block| search.push(&escapes.unescape(block)).is_continue()) {}
        search.end_text();
    }
    Ok(kind)
}

fn describe_missing(others: &[String], last: &str, kind: Kind, source: &Source<'_>) -> String {
    let subject = match others {
        [] => format!("the expected text {last} is"),
        _ => format!("the expected texts {} and {last} are", others.join(", ")),
    };
    let place = match kind {
        _ if source.len == 0 => "the body, which is empty",
        Kind::Markup(_) => "the page's visible text",
        Kind::Json => "the JSON",
        Kind::Text => "the body",
        Kind::Other => "the body, which is binary and has no text to search",
    };
    format!("{subject} not in {place}")
}
