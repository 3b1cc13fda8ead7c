//! A record's excerpt is a few words. An agent needs the sentences around them.

use std::ops::Range;

use forbear_content::Evidence;
use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::text::clip;

/// The most characters on either side of an excerpt.
pub const WIDEST_MARGIN: usize = 400;
/// An excerpt this long means the same wherever it recurs. `$4` does not.
const DISTINCTIVE: usize = 40;
const LONGEST_RULE: usize = 100;
const LONGEST_EXCERPT: usize = 240;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Passage {
    /// The rule that it meets. Null for the opening of a source that has no rules.
    rule: Option<String>,
    text: String,
    /// Where to `read` from, in the form `text`, if that is known.
    text_offset: Option<usize>,
    /// The bytes of `text` that stay when it narrows.
    #[serde(skip)]
    core: Range<usize>,
}

impl Passage {
    /// The excerpt within the document's text, or by itself if it is not to be found there.
    pub fn around(Evidence { rule, excerpt }: &Evidence, whole: Option<&str>) -> Passage {
        let (rule, excerpt) = (Some(clip(rule, LONGEST_RULE)), clip(excerpt, LONGEST_EXCERPT));
        let mut passage = match whole.and_then(|whole| Some((whole, locate(&excerpt, whole)?))) {
            Some((whole, core)) => Passage::cut(whole, core, WIDEST_MARGIN, Some(0)),
            None => Passage { rule: None, core: 0..excerpt.len(), text: excerpt, text_offset: None },
        };
        passage.rule = rule;
        passage
    }

    pub fn opening(whole: &str) -> Passage {
        Passage::cut(whole, 0..0, WIDEST_MARGIN, Some(0))
    }

    pub fn narrow(&mut self, margin: usize) {
        let narrower = Passage::cut(&self.text, self.core.clone(), margin, self.text_offset);
        *self = Passage { rule: self.rule.take(), ..narrower };
    }

    /// `offset` is where `text` itself begins.
    fn cut(text: &str, core: Range<usize>, margin: usize, offset: Option<usize>) -> Passage {
        let before = text[..core.start].chars().rev().take(margin).map(char::len_utf8).sum::<usize>();
        let after = text[core.end..].chars().take(margin).map(char::len_utf8).sum::<usize>();
        let start = core.start - before;
        Passage {
            rule: None,
            text: text[start..core.end + after].to_owned(),
            text_offset: offset.map(|offset| offset + text[..start].chars().count()),
            core: before..before + core.len(),
        }
    }
}

/// Where an excerpt is, if that is sure. It is on one line, where the text may have breaks, and it
/// may begin in the title, which the text lacks.
fn locate(excerpt: &str, whole: &str) -> Option<Range<usize>> {
    let words: Vec<_> = excerpt.trim_matches('…').split_whitespace().map(regex::escape).collect();
    let (first, second) = (0..=words.len() / 2).find_map(|skipped| {
        let pattern = Regex::new(&words[skipped..].join(r"\s+")).ok()?;
        let mut found = pattern.find_iter(whole).map(|found| found.range());
        Some((found.next()?, found.next()))
    })?;
    (!first.is_empty() && (second.is_none() || first.len() >= DISTINCTIVE)).then_some(first)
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
        assert_eq!(passage.text_offset, Some(1001 - WIDEST_MARGIN));

        passage.narrow(2);

        assert_eq!((&*passage.text, passage.text_offset), ("é Price:\n(40) é", Some(999)));
    }

    #[test]
    fn an_excerpt_is_found_past_its_title_and_never_by_a_guess() {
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
