//! Compiles regexes, CSS selectors and JSONPaths within limits, and caches them for the next page.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::thread::LocalKey;

use dom_query::Matcher;
use regex::{Regex, RegexBuilder};
use serde_json_path::JsonPath;

use crate::normalize::normalize_regex;

/// How many patterns of one kind a thread keeps. A full cache is emptied.
const MAX_CACHED: usize = 32;

/// The largest compiled regex. Unicode classes are large: this is room for about `\w{80}`.
const MAX_REGEX_BYTES: usize = 4 * 1024 * 1024;

/// Selectors and JSONPaths are parsed and matched by recursion. These two limits bound its depth.
const MAX_PATTERN_BYTES: usize = 1024;
const MAX_NESTING: usize = 8;

type PatternCache<T> = RefCell<HashMap<String, Rc<T>>>;

thread_local! {
    static REGEXES: PatternCache<Regex> = RefCell::default();
    static SELECTORS: PatternCache<Matcher> = RefCell::default();
    static JSON_PATHS: PatternCache<JsonPath> = RefCell::default();
}

pub(crate) fn regex(text: &str) -> Result<Rc<Regex>, String> {
    cached(&REGEXES, "regex", text, || {
        RegexBuilder::new(&normalize_regex(text)).size_limit(MAX_REGEX_BYTES).build().map_err(|error| {
            // Only the last line gives the reason. The others repeat the pattern.
            let message = error.to_string();
            message.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
        })
    })
}

pub(crate) fn selector(text: &str) -> Result<Rc<Matcher>, String> {
    cached(&SELECTORS, "CSS selector", text, || {
        check_size(text)?;
        Matcher::new(text).map_err(|error| in_words(&format!("{:?}", error.kind)))
    })
}

pub(crate) fn json_path(text: &str) -> Result<Rc<JsonPath>, String> {
    cached(&JSON_PATHS, "JSONPath", text, || {
        check_size(text)?;
        if !text.starts_with('$') {
            return Err("it must start with $, as in $.items".to_owned());
        }
        JsonPath::parse(text).map_err(|error| error.to_string())
    })
}

fn cached<T>(
    cache: &'static LocalKey<PatternCache<T>>,
    kind: &str,
    text: &str,
    compile: impl FnOnce() -> Result<T, String>,
) -> Result<Rc<T>, String> {
    cache.with_borrow_mut(|cache| {
        if let Some(pattern) = cache.get(text) {
            return Ok(Rc::clone(pattern));
        }
        let pattern = compile().map_err(|why| format!("the {kind} `{text}` is not valid: {why}"))?;
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        Ok(Rc::clone(cache.entry(text.to_owned()).or_insert(Rc::new(pattern))))
    })
}

/// The selector parser's errors have only names: `Basic(EndOfInput)` becomes `end of input`.
fn in_words(error: &str) -> String {
    let name = error.split(['(', ')']).nth(1).unwrap_or(error);
    let spaced = name.chars().flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain([c]));
    spaced.collect::<String>().trim_start().to_lowercase()
}

fn check_size(text: &str) -> Result<(), String> {
    if text.len() > MAX_PATTERN_BYTES {
        return Err(format!("it is longer than {MAX_PATTERN_BYTES} bytes"));
    }
    let (mut depth, mut quote, mut escaped) = (0_usize, None, false);
    for c in text.chars() {
        match (c, quote) {
            _ if escaped => {}
            ('"' | '\'', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            ('(' | '[', None) => depth += 1,
            (')' | ']', None) => depth = depth.saturating_sub(1),
            _ => {}
        }
        escaped = c == '\\' && !escaped;
        if depth > MAX_NESTING {
            return Err(format!("its brackets are nested more than {MAX_NESTING} deep"));
        }
    }
    Ok(())
}
