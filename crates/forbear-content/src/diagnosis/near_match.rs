//! Finds text that a rule was probably meant to match: the same but for case, punctuation or a typo.

use crate::normalize::normalize;
use crate::search::shorten;

/// A rule with fewer letters nearly matches anything, and one with more is costly to compare.
const RULE_LETTERS: std::ops::RangeInclusive<usize> = 3..=128;

/// Beyond this many missing texts, the trouble is not a typo.
const MAX_RULES: usize = 8;

/// A near match may have one typo for this many letters, up to [`MAX_TYPOS`]. Each multiplies the work.
const LETTERS_PER_TYPO: usize = 5;
const MAX_TYPOS: usize = 2;

/// A letter or digit in lower case, with its byte range in the text.
struct IndexedChar {
    lower: char,
    start: usize,
    end: usize,
}

/// A sentence for each of the `missing` texts that is nearly in `text`, which is normalised.
pub(super) fn matches(text: &str, missing: &[String]) -> Vec<String> {
    if missing.is_empty() {
        return Vec::new();
    }
    let page = letters(text);
    let describe = |rule: &String| {
        let normalized = normalize(rule);
        let (found, typos) = nearest(text, &page, &normalized)?;
        let difference = match typos {
            0 if found == normalized => return None,
            0 if found.to_lowercase() == normalized.to_lowercase() => "case",
            0 => "punctuation or spacing",
            _ => "spelling",
        };
        Some(format!("a near match for \"{rule}\" is \"{}\", which differs in {difference}", shorten(found)))
    };
    missing.iter().take(MAX_RULES).filter_map(describe).collect()
}

fn letters(text: &str) -> Vec<IndexedChar> {
    let letter = |(start, c): (usize, char)| IndexedChar {
        lower: c.to_lowercase().next().unwrap_or(c),
        start,
        end: start + c.len_utf8(),
    };
    text.char_indices().filter(|(_, c)| c.is_alphanumeric()).map(letter).collect()
}

/// The part of `text` that matches `rule` with the fewest typos, and their number. Of equals, the first.
fn nearest<'a>(text: &'a str, page: &[IndexedChar], rule: &str) -> Option<(&'a str, usize)> {
    let wanted = letters(rule);
    if !RULE_LETTERS.contains(&wanted.len()) {
        return None;
    }
    // Some scripts put no spaces between words.
    let starts_word =
        |&at: &usize| at == 0 || page[at - 1].end < page[at].start || !page[at].lower.is_ascii();
    let max_typos = (wanted.len() / LETTERS_PER_TYPO).min(MAX_TYPOS);
    (0..=max_typos).find_map(|typos| {
        (0..page.len()).filter(starts_word).find_map(|at| {
            let last = page[at..][..matched_len(&wanted, &page[at..], typos)?].last()?;
            Some((&text[page[at].start..last.end], typos))
        })
    })
}

/// How many letters at the start of `page` spell `wanted`, with at most this many typos.
fn matched_len(wanted: &[IndexedChar], page: &[IndexedChar], typos: usize) -> Option<usize> {
    let same = wanted.iter().zip(page).take_while(|(a, b)| a.lower == b.lower).count();
    let (wanted, page) = (&wanted[same..], &page[same..]);
    if wanted.is_empty() {
        return Some(same);
    }
    let typos = typos.checked_sub(1)?;
    let swapped =
        matches!((wanted, page), ([a, b, ..], [c, d, ..]) if a.lower == d.lower && b.lower == c.lower);
    // The letters that each typo uses up in the rule and in the page: swapped, changed, dropped, added.
    let mut edits = swapped.then_some((2, 2)).into_iter().chain([(1, 1), (1, 0), (0, 1)]);
    edits.find_map(|(in_rule, in_page)| {
        Some(same + in_page + matched_len(&wanted[in_rule..], page.get(in_page..)?, typos)?)
    })
}
