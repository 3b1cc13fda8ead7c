//! Looks for missing text where a reader cannot see it: in scripts, JSON-LD and attributes.

use std::io::{self, Read};
use std::ops::ControlFlow;

use super::MAX_READ_BYTES;
use crate::json::Unescaper;
use crate::markup::{self, AfterTag, MarkupVisitor, Syntax, Tag};
use crate::pattern;
use crate::rules::Rules;
use crate::search::TextSearch;
use crate::source::BodySource;

/// A sentence for each of the `missing` texts and regexes that the page's embedded data holds.
pub(super) fn matches(source: &BodySource<'_>, missing: &Rules) -> io::Result<Vec<String>> {
    if missing.is_empty() {
        return Ok(Vec::new());
    }
    let regexes = missing.expect_regex.iter().filter_map(|text| pattern::regex(text).ok()).collect();
    let search = TextSearch::new(&missing.expect, regexes, 0);
    let mut data = EmbeddedSearch { search, escapes: Unescaper::default(), in_script: false };
    markup::scan(source.decode()?.1.take(MAX_READ_BYTES), Syntax::Html, &mut data)?;
    data.search.end_text();

    let found = data.search.found;
    let texts = missing.expect.iter().map(|text| format!("\"{text}\""));
    let regexes = missing.expect_regex.iter().map(|text| format!("a match for `{text}`"));
    let rules = texts.zip(found.phrases).chain(regexes.zip(found.regexes));
    let describe = |(rule, excerpt): (String, Option<String>)| {
        Some(format!("{rule} is only in embedded data (a script or an attribute): \"{}\"", excerpt?))
    };
    Ok(rules.filter_map(describe).collect())
}

struct EmbeddedSearch {
    search: TextSearch,
    escapes: Unescaper,
    in_script: bool,
}

impl EmbeddedSearch {
    fn push(&mut self, text: &str) -> ControlFlow<()> {
        self.search.push(&self.escapes.unescape(text))
    }
}

impl MarkupVisitor for EmbeddedSearch {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        if tag.is_end {
            if std::mem::take(&mut self.in_script) {
                self.push(" ")?;
            }
            return ControlFlow::Continue(None);
        }
        self.in_script = tag.name == b"script";
        for (_, value) in tag.attributes.iter().filter(|(name, _)| holds_data(name)) {
            self.push(&String::from_utf8_lossy(value))?;
            self.push(" ")?;
        }
        ControlFlow::Continue(markup::content_state(&tag.name))
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        if self.in_script { self.push(text) } else { ControlFlow::Continue(()) }
    }

    fn wants_attributes(&self, _: &[u8]) -> bool {
        true
    }
}

/// Whether an attribute may hold content. Class names and URLs are full of words that no script will show.
fn holds_data(attribute: &[u8]) -> bool {
    !matches!(
        attribute,
        b"class" | b"id" | b"name" | b"style" | b"type" | b"rel" | b"href" | b"src" | b"srcset" | b"d"
    )
}
