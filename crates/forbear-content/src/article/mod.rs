//! Extracts the main content of a page.
//!
//! `surroundings` takes away what a site puts around every page, which suits documentation, forums, products and
//! listings. For a story, the Readability algorithm chooses more narrowly, and `structure` and `clutter` correct it.
//! The page's tree is only pruned, so what remains is written just as in the whole page's Markdown.

mod clutter;
mod kind;
mod outline;
mod readability;
mod structure;
mod surroundings;

use std::io;

use dom_query::Document;

use self::kind::PageKind;
use self::outline::Outline;
use crate::convert::with_html;
use crate::detail::Detail;
use crate::markdown::{Converted, Writer};
use crate::markup::Syntax;
use crate::media::BodyKind;
use crate::rules::Rules;
use crate::source::BodySource;
use crate::validate::{Evidence, Validation, validate};
use crate::{dom, text};

/// An article has at least this many letters, which is about a sentence, unless the page marks it as `main`.
const MIN_LETTERS: usize = 60;

/// The main content of a page as plain text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MainText {
    /// Its lines are lines of the whole page's plain text.
    pub text: String,
    /// The level and the text of each heading in it.
    pub headings: Vec<(u8, String)>,
}

/// The article, or else the whole page and the reason for that.
pub(crate) fn convert(
    source: &BodySource<'_>,
    writer: Writer<'_>,
    evidence: &[Evidence],
) -> io::Result<(Converted, Option<&'static str>)> {
    let (mut doubt, mut lacks_evidence) = (None, false);
    let rules = rules_of(evidence);
    let detail = if rules.expect_css.is_empty() { Detail::ForMarkdown } else { Detail::Whole };
    let article = writer.convert_part(source, detail, |document| {
        doubt = keep_main_content(document, Headline::Dropped).err();
        lacks_evidence = doubt.is_none() && !holds(source, document, &rules);
    })?;
    if lacks_evidence {
        let why = "its main content lacks the evidence that it was accepted for";
        return Ok((writer.convert(source)?, Some(why)));
    }
    Ok((article, doubt))
}

/// `None` if the body is no HTML page. With `is_whole`, all of it counts as main content.
pub(crate) fn main_text(source: &BodySource<'_>, is_whole: bool) -> io::Result<Option<MainText>> {
    let (BodyKind::Markup(syntax @ (Syntax::Html | Syntax::Xhtml)), html) = source.decode()? else {
        return Ok(None);
    };
    let Ok(dom::ParsedPage { document, .. }) = dom::parse(html, syntax, source.len, None, Detail::Whole)?
    else {
        return Ok(None);
    };
    if !is_whole {
        let _ = keep_main_content(&document, Headline::Kept);
    }
    let text_of = |html: &str| match with_html(source, Some(html), text::text)? {
        Converted::Text(text) => io::Result::Ok(text),
        _ => Ok(String::new()),
    };
    let mut headings = Vec::new();
    for heading in document.select("h1, h2, h3, h4, h5, h6").nodes() {
        let level = heading.node_name().and_then(|name| name[1..].parse().ok()).unwrap_or(1);
        headings.push((level, text_of(&heading.html())?));
    }
    Ok(Some(MainText { text: text_of(&document.html())?, headings }))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Headline {
    Kept,
    Dropped,
}

/// Prunes the page, or leaves it whole and says why.
fn keep_main_content(document: &Document, headline: Headline) -> Result<(), &'static str> {
    let mut outline = Outline::new(document).ok_or("it is too large to search for its main content")?;
    let kind = PageKind::of(document, &outline);
    let is_marked = surroundings::remove(&mut outline, kind);
    if let Some(story) = story(&outline, kind) {
        outline = story;
    }
    if headline == Headline::Dropped {
        clutter::drop_headline(&mut outline, document);
    }
    let found = outline.kept_total();
    if found.all == 0 || !is_marked && found.unlinked() < MIN_LETTERS {
        return Err("no main content stands out in it");
    }
    outline.prune();
    Ok(())
}

/// The part of the content that Readability chooses, if the page is a story and that part is enough of it.
fn story<'a>(content: &Outline<'a>, kind: PageKind) -> Option<Outline<'a>> {
    let amounts = content.kept_text();
    let whole = amounts[0];
    let is_one_article = || {
        let articles = content.parts.iter().zip(&amounts).filter(|(part, _)| &*part.name == "article");
        articles.map(|(_, amount)| amount.prose).max().is_some_and(|most| most * 10 > whole.prose * 9)
    };
    if kind != PageKind::Story && !(kind == PageKind::Other && is_one_article()) {
        return None;
    }
    let mut story = content.clone();
    readability::choose(&mut story)?;
    structure::restore(&mut story);
    clutter::remove(&mut story);
    story.parts.iter_mut().zip(&content.parts).for_each(|(part, outer)| part.kept &= outer.kept);
    let found = story.kept_total();
    // A page that calls itself a story often has others after it. Any other page must lose little.
    let is_enough = if kind == PageKind::Story {
        found.prose * 10 > whole.prose * 3
    } else {
        found.all * 10 > whole.all * 7 && found.prose * 10 > whole.prose * 9
    };
    is_enough.then_some(story)
}

/// The rules behind this evidence that ask for a text or an element.
fn rules_of(evidence: &[Evidence]) -> Rules {
    let of_kind =
        |kind| evidence.iter().filter_map(|found| Some(found.rule.strip_prefix(kind)?.to_owned())).collect();
    Rules {
        expect: of_kind("expect: "),
        expect_regex: of_kind("expect_regex: "),
        expect_css: of_kind("expect_css: "),
        ..Rules::default()
    }
}

/// Whether what is left of a page still meets the rules.
fn holds(source: &BodySource<'_>, document: &Document, rules: &Rules) -> bool {
    rules.is_empty()
        || matches!(
            with_html(source, Some(&document.html()), |page| validate(page, rules)),
            Ok(Validation::Accepted { .. })
        )
}
