//! Passages: the text around an excerpt. A record keeps only a few words, and an agent needs their context.

use std::ops::Range;

use forbear_content::Evidence;
use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::text::clip;

/// The most characters on either side of an excerpt. A result that is too long gets narrower margins.
pub const MAX_MARGIN_CHARS: usize = 400;
/// For an excerpt this long, any occurrence will do. A short one, such as `$4`, may occur by chance.
const MIN_DISTINCTIVE_BYTES: usize = 40;
/// These two bound the part of a passage that narrowing cannot remove.
const MAX_RULE_CHARS: usize = 100;
const MAX_EXCERPT_CHARS: usize = 240;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Passage {
    /// The rule that it meets. If the source has no rules, this is null and the passage is its opening.
    rule: Option<String>,
    text: String,
    /// The `offset` at which `read` finds it in the form `text`, if that is known.
    text_offset: Option<usize>,
    /// The bytes of `text` that are the excerpt itself, which narrowing keeps.
    #[serde(skip)]
    excerpt: Range<usize>,
}

impl Passage {
    /// The excerpt with its context in `whole`. If it cannot be found there, the excerpt alone.
    pub fn around(evidence: &Evidence, whole: Option<&str>) -> Passage {
        let rule = Some(clip(&evidence.rule, MAX_RULE_CHARS));
        let text = clip(&evidence.excerpt, MAX_EXCERPT_CHARS);
        if let Some(whole) = whole
            && let Some(excerpt) = locate(&text, whole)
        {
            return Passage { rule, ..Passage::cut(whole, excerpt, MAX_MARGIN_CHARS, Some(0)) };
        }
        Passage { rule, excerpt: 0..text.len(), text, text_offset: None }
    }

    pub fn opening(whole: &str) -> Passage {
        Passage::cut(whole, 0..0, MAX_MARGIN_CHARS, Some(0))
    }

    pub fn narrow(&mut self, margin: usize) {
        let narrower = Passage::cut(&self.text, self.excerpt.clone(), margin, self.text_offset);
        *self = Passage { rule: self.rule.take(), ..narrower };
    }

    /// Keeps `margin` characters on each side of `excerpt`. `text` begins at `offset` in the document.
    fn cut(text: &str, excerpt: Range<usize>, margin: usize, offset: Option<usize>) -> Passage {
        let before = text[..excerpt.start].chars().rev().take(margin).map(char::len_utf8).sum::<usize>();
        let after = text[excerpt.end..].chars().take(margin).map(char::len_utf8).sum::<usize>();
        let start = excerpt.start - before;
        Passage {
            rule: None,
            text: text[start..excerpt.end + after].to_owned(),
            text_offset: offset.map(|offset| offset + text[..start].chars().count()),
            excerpt: before..before + excerpt.len(),
        }
    }
}

/// Finds an excerpt in the text, unless its place is ambiguous. White space may differ between the two.
/// The excerpt may begin in the title, which the text lacks, so up to half of its words may be skipped.
fn locate(excerpt: &str, whole: &str) -> Option<Range<usize>> {
    let words: Vec<_> = excerpt.trim_matches('…').split_whitespace().map(regex::escape).collect();
    let (first, second) = (0..=words.len() / 2).find_map(|skipped| {
        let pattern = Regex::new(&words[skipped..].join(r"\s+")).ok()?;
        let mut found = pattern.find_iter(whole).map(|found| found.range());
        Some((found.next()?, found.next()))
    })?;
    (!first.is_empty() && (second.is_none() || first.len() >= MIN_DISTINCTIVE_BYTES)).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evidence(excerpt: &str) -> Evidence {
        Evidence { rule: "expect: Price".to_owned(), excerpt: excerpt.to_owned() }
    }

    #[test]
    fn a_passage_narrows_towards_its_evidence() {
        let whole = format!("{0} Price:\n(40) {0}", "é".repeat(1000));
        let mut passage = Passage::around(&evidence("… Price: (40) …"), Some(&whole));
        assert_eq!(passage.text_offset, Some(1001 - MAX_MARGIN_CHARS));

        passage.narrow(2);

        assert_eq!((&*passage.text, passage.text_offset), ("é Price:\n(40) é", Some(999)));
    }

    #[test]
    fn an_excerpt_is_found_without_its_title_unless_it_is_ambiguous() {
        assert_eq!(locate("Shop Lamp Price 40 …", "Lamp\nPrice 40 each"), Some(0..13));
        assert_eq!(locate("$4", "Shipping is $40. The lamp is $4"), None);
    }

    #[test]
    fn an_excerpt_that_is_not_in_the_text_stands_alone() {
        let mut passage = Passage::around(&evidence("<b>40</b>"), Some("40"));
        passage.narrow(0);
        assert_eq!((&*passage.text, passage.text_offset), ("<b>40</b>", None));
    }
}
