//! A JSONPath, and an estimate of the most work that its query can take.
//!
//! A query cannot be interrupted, and a short path can take quadratic or exponential time. So the worst case
//! is worked out beforehand, from the path's text and the document's size.

use std::fmt;
use std::rc::Rc;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::pattern;

/// The most visits to values that one query may make. It is a few seconds' work.
const MAX_STEPS: f64 = 2e8;

/// What one call of `match` or `search` costs. They compile their regex anew for each value.
const STEPS_PER_REGEX: f64 = 500.0;

/// The same for a regex that comes from the document, which may have been made to compile slowly.
const STEPS_PER_DOCUMENT_REGEX: f64 = 200_000.0;

/// An array or an object counts as this many values, because a tree gives it room for several.
const VALUES_PER_CONTAINER: usize = 3;

/// A valid JSONPath, with the text that it was parsed from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct JsonPath {
    text: String,
    pub(crate) compiled: serde_json_path::JsonPath,
}

impl JsonPath {
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(text: &str) -> Result<JsonPath, String> {
        Ok(JsonPath { compiled: Rc::unwrap_or_clone(pattern::json_path(text)?), text: text.to_owned() })
    }
}

impl TryFrom<String> for JsonPath {
    type Error = String;

    fn try_from(text: String) -> Result<JsonPath, String> {
        text.parse()
    }
}

impl From<JsonPath> for String {
    fn from(path: JsonPath) -> String {
        path.text
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// How large a document is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct JsonSize {
    pub(crate) values: usize,
    pub(crate) depth: usize,
}

impl JsonSize {
    /// Measures without parsing: every value but the root either follows a comma or is first in a container.
    pub(crate) fn of(json: &str) -> Self {
        let mut size = JsonSize { values: 0, depth: 0 };
        let (mut in_string, mut escaped, mut depth) = (false, false, 0_usize);
        for byte in json.bytes() {
            in_string ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            match byte {
                _ if in_string => {}
                b',' => size.values += 1,
                b'[' | b'{' => {
                    depth += 1;
                    size.values += VALUES_PER_CONTAINER;
                    size.depth = size.depth.max(depth);
                }
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        size
    }

    /// Fails if querying `root`, which is of this size, with the valid `path` could take too long.
    pub(crate) fn check_cost(self, path: &str, root: &Value) -> Result<(), String> {
        if !is_plain(path) && self.worst_case_steps(path, root) > MAX_STEPS {
            return Err(format!("the JSONPath `{path}` could take too long to search JSON of this size"));
        }
        Ok(())
    }

    fn worst_case_steps(self, path: &str, root: &Value) -> f64 {
        let (skeleton, values, depth) = (skeleton(path), self.values as f64, self.depth as f64);
        let count = |part: &str| skeleton.matches(part).count() as i32;
        // Each `..` after the first meets a value once for each of its ancestors.
        let descents = depth.powi((count("..") - 1).max(0));
        let tested = (count("?") == 1).then(|| candidates(path, root)).flatten().unwrap_or(values);
        // A filter may go through the whole document for each value that it tests.
        let restarts = values.powi(count("$") - 1);
        let (regexes, literal) = (count("match(") + count("search("), count(",')"));
        let steps_per_test = 1.0
            + f64::from(literal) * STEPS_PER_REGEX
            + f64::from((regexes - literal).max(0)) * STEPS_PER_DOCUMENT_REGEX;
        descents * unions(&skeleton) * (values + tested * restarts * steps_per_test)
    }
}

/// Whether a path meets no value twice, and tests none.
fn is_plain(path: &str) -> bool {
    !path.contains(['?', ',']) && !path.contains("..")
}

/// How many values the first filter tests, if the path up to it is plain.
fn candidates(path: &str, root: &Value) -> Option<f64> {
    let (prefix, _) = path.split_once("[?").filter(|(prefix, _)| is_plain(prefix))?;
    let children = |parent: &&Value| match parent {
        Value::Array(elements) => elements.len(),
        Value::Object(members) => members.len(),
        _ => 0,
    };
    Some(pattern::json_path(prefix).ok()?.query(root).iter().map(children).sum::<usize>() as f64)
}

/// Reduces `path` to the parts that decide its cost. White space goes, and each string becomes `'`. A query
/// for one value, such as `$.id`, costs no more than one from `@`, so it loses its `$`. Two such queries that
/// are compared keep one, because both values may be large.
fn skeleton(path: &str) -> String {
    static REWRITES: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
        let steps = r"(?:\.[^*.\[\]()&|,<>=!]+|\[(?:'|-?[0-9]+)\])*";
        [
            (r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"#.to_owned(), "'"),
            (r"[ \t\r\n]".to_owned(), ""),
            (format!(r"\${steps}[<>=!]=?\$"), "$$.*==@"),
            (format!(r"\$({steps}[\])&|,<>=!])"), "@$1"),
        ]
        .map(|(from, to)| (Regex::new(&from).expect("these regexes are valid"), to))
    });
    REWRITES.iter().fold(path.to_owned(), |path, (from, to)| from.replace_all(&path, *to).into_owned())
}

/// How many times lists of selectors, such as `[*,*]`, can select one value.
fn unions(skeleton: &str) -> f64 {
    let (mut product, mut open) = (1.0, Vec::new());
    for byte in skeleton.bytes() {
        match (byte, open.last_mut()) {
            (b'[' | b'(', _) => open.push(1.0),
            (b',', Some(width)) => *width += 1.0,
            (b']', _) => product *= open.pop().unwrap_or(1.0),
            (b')', _) => drop(open.pop()),
            _ => {}
        }
    }
    product
}
