//! The rules about what a reader sees, applied together in one reading.

use std::io;

use super::{Fault, Findings};
use crate::json::Unescaper;
use crate::media::Kind;
use crate::rules::Rules;
use crate::search::{MAX_HELD, Search};
use crate::source::BodySource;
use crate::{pattern, visible};

pub(super) fn apply(source: &BodySource<'_>, rules: &Rules, findings: &mut Findings) -> io::Result<()> {
    let mut regexes = Vec::new();
    for text in &rules.expect_regex {
        match pattern::regex(text) {
            Ok(regex) => regexes.push((text, regex)),
            Err(why) => findings.failed(Fault::ExpectedContentMissing, why),
        }
    }
    if rules.expect.is_empty() && rules.reject.is_empty() && regexes.is_empty() && rules.min_chars.is_none() {
        return Ok(());
    }
    let (regex_texts, regexes): (Vec<_>, Vec<_>) = regexes.into_iter().unzip();
    let mut search =
        Search::new(rules.expect.iter().chain(&rules.reject), regexes, rules.min_chars.unwrap_or(0));
    let place = place(read(&mut search, source)?, source);
    let mut found = search.into_found();
    let rejected = found.phrases.split_off(rules.expect.len());

    for (text, excerpt) in rules.reject.iter().zip(rejected) {
        if let Some(excerpt) = excerpt {
            findings.failed(
                Fault::RejectedContent,
                format!("the rejected text \"{text}\" is in {place}: \"{excerpt}\""),
            );
        }
    }
    for (text, excerpt) in rules.expect.iter().zip(found.phrases) {
        match excerpt {
            Some(excerpt) => findings.met("expect", text, excerpt),
            None => findings.missing.expect.push(text.clone()),
        }
    }
    if let Some(subject) = name_missing(&findings.missing.expect) {
        findings.failed(Fault::ExpectedContentMissing, format!("{subject} not in {place}"));
    }
    for (text, excerpt) in regex_texts.into_iter().zip(found.regexes) {
        match excerpt {
            Some(excerpt) => findings.met("expect_regex", text, excerpt),
            None if found.overflowed => findings.failed(
                Fault::TooLarge,
                format!("the regex `{text}` cannot be applied to over {} MiB of text", MAX_HELD >> 20),
            ),
            None => {
                findings.failed(
                    Fault::ExpectedContentMissing,
                    format!("the regex `{text}` matches nothing in {place}"),
                );
                findings.missing.expect_regex.push(text.clone());
            }
        }
    }
    match rules.min_chars {
        Some(min) if found.chars < min => findings.failed(
            Fault::ExpectedContentMissing,
            format!("min_chars asks for {min} characters, and there are {} in {place}", found.chars),
        ),
        Some(min) => findings.met("min_chars", min, format!("at least {min} characters")),
        None => {}
    }
    Ok(())
}

/// Shows `search` each reading of the body that a rule may match, and returns the body's kind.
fn read(search: &mut Search, source: &BodySource<'_>) -> io::Result<Kind> {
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

fn name_missing(texts: &[String]) -> Option<String> {
    Some(match texts.split_last()? {
        (only, []) => format!("the expected text \"{only}\" is"),
        (last, others) => format!("the expected texts \"{}\" and \"{last}\" are", others.join("\", \"")),
    })
}

fn place(kind: Kind, source: &BodySource<'_>) -> &'static str {
    match kind {
        _ if source.len == 0 => "the body, which is empty",
        Kind::Markup(_) => "the page's visible text",
        Kind::Json => "the JSON",
        Kind::Text => "the body",
        Kind::Other => "the body, which is binary and has no text to search",
    }
}
