//! Compiles the rules that are patterns, within limits, and once for many pages.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use dom_query::Matcher;
use regex::{Regex, RegexBuilder};
use serde_json_path::JsonPath;

use crate::fold::fold_regex;

/// Patterns of one kind that a thread keeps.
const CACHED: usize = 32;

/// A compiled regex, in bytes. Unicode classes are large: this is room for about `\w{80}`.
const MAX_REGEX: usize = 4 * 1024 * 1024;

/// Selectors and JSONPaths are parsed and matched by recursion, which their length and nesting bound.
const MAX_LENGTH: usize = 1024;
const MAX_NESTING: usize = 8;

pub(crate) fn regex(text: &str) -> Result<Rc<Regex>, String> {
    thread_local!(static CACHE: Cache<Regex> = Cache::new("regex"));
    let compile = || {
        RegexBuilder::new(&fold_regex(text)).size_limit(MAX_REGEX).build().map_err(|error| {
            // The lines before the last draw the pattern again.
            let message = error.to_string();
            message.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
        })
    };
    CACHE.with(|cache| cache.get(text, compile))
}

pub(crate) fn selector(text: &str) -> Result<Rc<Matcher>, String> {
    thread_local!(static CACHE: Cache<Matcher> = Cache::new("CSS selector"));
    let compile = || {
        check_size(text)?;
        Matcher::new(text).map_err(|error| in_words(&format!("{:?}", error.kind)))
    };
    CACHE.with(|cache| cache.get(text, compile))
}

pub(crate) fn json_path(text: &str) -> Result<Rc<JsonPath>, String> {
    thread_local!(static CACHE: Cache<JsonPath> = Cache::new("JSONPath"));
    let compile = || {
        check_size(text)?;
        if !text.starts_with('$') {
            return Err("it must start with $, as in $.items".to_owned());
        }
        JsonPath::parse(text).map_err(|error| error.to_string())
    };
    CACHE.with(|cache| cache.get(text, compile))
}

/// The selector parser's errors have only names: `Basic(EndOfInput)` becomes `end of input`.
fn in_words(error: &str) -> String {
    let name = error.split(['(', ')']).nth(1).unwrap_or(error);
    let spaced = name.chars().flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain([c]));
    spaced.collect::<String>().trim_start().to_lowercase()
}

fn check_size(text: &str) -> Result<(), String> {
    if text.len() > MAX_LENGTH {
        return Err(format!("it is longer than {MAX_LENGTH} bytes"));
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

struct Cache<T> {
    noun: &'static str,
    compiled: RefCell<HashMap<String, Rc<T>>>,
}

impl<T> Cache<T> {
    fn new(noun: &'static str) -> Self {
        Self { noun, compiled: RefCell::default() }
    }

    fn get(&self, text: &str, compile: impl FnOnce() -> Result<T, String>) -> Result<Rc<T>, String> {
        let mut compiled = self.compiled.borrow_mut();
        if let Some(pattern) = compiled.get(text) {
            return Ok(Rc::clone(pattern));
        }
        let pattern = compile().map_err(|why| format!("the {} `{text}` is not valid: {why}", self.noun))?;
        if compiled.len() == CACHED {
            compiled.clear();
        }
        Ok(Rc::clone(compiled.entry(text.to_owned()).or_insert(Rc::new(pattern))))
    }
}
