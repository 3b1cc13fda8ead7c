//! Finds text that a rule was probably meant to match: the same but for case, punctuation or a typo.

use crate::fold::fold;
use crate::search::shorten;

/// A rule with fewer letters is near to anything, and one with more is costly to compare.
const LETTERS: std::ops::RangeInclusive<usize> = 3..=128;

/// Beyond this many missing texts, the trouble is not a typo.
const MAX_RULES: usize = 8;

/// A letter or digit in lower case, and where it was.
struct Letter {
    lower: char,
    start: usize,
    end: usize,
}

/// A sentence for each of the `missing` texts that is nearly in `text`, which is folded.
pub(super) fn matches(text: &str, missing: &[String]) -> Vec<String> {
    if missing.is_empty() {
        return Vec::new();
    }
    let page = letters(text);
    let describe = |rule: &String| {
        let folded = fold(rule);
        let (found, typos) = nearest(text, &page, &folded)?;
        let difference = match typos {
            0 if found == folded => return None,
            0 if found.to_lowercase() == folded.to_lowercase() => "case",
            0 => "punctuation or spacing",
            _ => "spelling",
        };
        Some(format!("a near match for \"{rule}\" is \"{}\", which differs in {difference}", shorten(found)))
    };
    missing.iter().take(MAX_RULES).filter_map(describe).collect()
}

fn letters(text: &str) -> Vec<Letter> {
    let letter = |(start, c): (usize, char)| Letter {
        lower: c.to_lowercase().next().unwrap_or(c),
        start,
        end: start + c.len_utf8(),
    };
    text.char_indices().filter(|(_, c)| c.is_alphanumeric()).map(letter).collect()
}

/// The first of the stretches with the fewest typos, and their number.
fn nearest<'a>(text: &'a str, page: &[Letter], rule: &str) -> Option<(&'a str, usize)> {
    let wanted = letters(rule);
    if !LETTERS.contains(&wanted.len()) {
        return None;
    }
    // Some scripts put no spaces between words.
    let starts_word =
        |&at: &usize| at == 0 || page[at - 1].end < page[at].start || !page[at].lower.is_ascii();
    let most_typos = (wanted.len() / 5).min(2);
    (0..=most_typos).find_map(|typos| {
        (0..page.len()).filter(starts_word).find_map(|at| {
            let last = page[at..][..matched_len(&wanted, &page[at..], typos)?].last()?;
            Some((&text[page[at].start..last.end], typos))
        })
    })
}

/// How many letters at the start of `page` spell `wanted`, with at most this many typos.
fn matched_len(wanted: &[Letter], page: &[Letter], typos: usize) -> Option<usize> {
    let same = wanted.iter().zip(page).take_while(|(a, b)| a.lower == b.lower).count();
    let (wanted, page) = (&wanted[same..], &page[same..]);
    if wanted.is_empty() {
        return Some(same);
    }
    let typos = typos.checked_sub(1)?;
    let swapped =
        matches!((wanted, page), ([a, b, ..], [c, d, ..]) if a.lower == d.lower && b.lower == c.lower);
    // The letters that a typo takes from each side: swapped, changed, dropped and added.
    let mut slips = swapped.then_some((2, 2)).into_iter().chain([(1, 1), (1, 0), (0, 1)]);
    slips.find_map(|(ours, theirs)| {
        Some(same + theirs + matched_len(&wanted[ours..], page.get(theirs..)?, typos)?)
    })
}
