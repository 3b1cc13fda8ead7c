//! Applies the rules about visible text, all in one pass: `expect`, `reject`, `expect_regex` and `min_chars`.

use std::io;

use super::RuleResults;
use crate::json::Unescaper;
use crate::media::BodyKind;
use crate::reading::Reading;
use crate::rules::{Rules, ValidationFault};
use crate::search::{MAX_HELD_BYTES, TextSearch};
use crate::source::BodySource;
use crate::{pattern, visible};

pub(super) fn apply(source: &BodySource<'_>, rules: &Rules, results: &mut RuleResults) -> io::Result<()> {
    let missing = |why| (ValidationFault::ExpectedContentMissing, why);
    let mut regexes = Vec::new();
    for text in &rules.expect_regex {
        match pattern::regex(text) {
            Ok(regex) => regexes.push((text, regex)),
            Err(why) => results.failures.push(missing(why)),
        }
    }
    if rules.expect.is_empty() && rules.reject.is_empty() && regexes.is_empty() && rules.min_chars.is_none() {
        return Ok(());
    }
    let (regex_texts, regexes): (Vec<_>, Vec<_>) = regexes.into_iter().unzip();
    let mut search =
        TextSearch::new(rules.expect.iter().chain(&rules.reject), regexes, rules.min_chars.unwrap_or(0));
    let place = place(read(&mut search, source)?, source);
    let mut found = search.found;
    let rejected = found.phrases.split_off(rules.expect.len());

    for (text, excerpt) in rules.reject.iter().zip(rejected) {
        if let Some(excerpt) = excerpt {
            let why = format!("the rejected text \"{text}\" is in {place}: \"{excerpt}\"");
            results.failures.push((ValidationFault::RejectedContent, why));
        }
    }
    for (text, excerpt) in rules.expect.iter().zip(found.phrases) {
        match excerpt {
            Some(excerpt) => results.record("expect", text, Ok(excerpt)),
            None => results.missing.expect.push(text.clone()),
        }
    }
    if let Some(subject) = name_missing(&results.missing.expect) {
        results.failures.push(missing(format!("{subject} not in {place}")));
    }
    for (text, excerpt) in regex_texts.into_iter().zip(found.regexes) {
        let result = match excerpt {
            Some(excerpt) => Ok(excerpt),
            None if found.overflowed => {
                let max = MAX_HELD_BYTES >> 20;
                Err((
                    ValidationFault::TooLarge,
                    format!("the regex `{text}` cannot be applied to over {max} MiB of text"),
                ))
            }
            None => {
                results.missing.expect_regex.push(text.clone());
                Err(missing(format!("the regex `{text}` matches nothing in {place}")))
            }
        };
        results.record("expect_regex", text, result);
    }
    if let Some(min) = rules.min_chars {
        let chars = found.chars;
        let result = if chars >= min {
            Ok(format!("at least {min} characters"))
        } else {
            Err(missing(format!("min_chars asks for {min} characters, and there are {chars} in {place}")))
        };
        results.record("min_chars", min, result);
    }
    Ok(())
}

/// Searches the body's text, and returns its kind. JSON is searched as written, and then unescaped. A page is
/// searched as people type it, and then with the marks that exports have.
fn read(search: &mut TextSearch, source: &BodySource<'_>) -> io::Result<BodyKind> {
    let (kind, text) = source.decode()?;
    let mut reads_twice = kind == BodyKind::Json;
    match kind {
        BodyKind::Markup(syntax) => {
            reads_twice = visible::text(text, syntax, Reading::Typed, |text| search.push(text))?;
        }
        BodyKind::Json | BodyKind::Text => text.for_each_block(|block| search.push(block))?,
        BodyKind::Binary => {}
    }
    search.end_text();

    if reads_twice && !search.is_done() {
        let text = source.decode()?.1;
        if let BodyKind::Markup(syntax) = kind {
            visible::text(text, syntax, Reading::Text, |text| search.push(text))?;
        } else {
            let mut escapes = Unescaper::default();
            text.for_each_block(|block| search.push(&escapes.unescape(block)))?;
        }
        search.end_text();
    }
    Ok(kind)
}

fn name_missing(texts: &[String]) -> Option<String> {
    Some(match texts.split_last()? {
        (only, []) => format!("the expected text \"{only}\" is"),
        (last, others) => format!("the expected texts \"{}\" and \"{last}\" are", others.join("\", \"")),
    })
}

/// How a message names the text that was searched.
fn place(kind: BodyKind, source: &BodySource<'_>) -> &'static str {
    match kind {
        _ if source.len == 0 => "the body, which is empty",
        BodyKind::Markup(_) => "the page's visible text",
        BodyKind::Json => "the JSON",
        BodyKind::Text => "the body",
        BodyKind::Binary => "the body, which is binary and has no text to search",
    }
}
