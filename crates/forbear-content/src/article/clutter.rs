//! What publishers set inside an article that is not part of it.

use dom_query::Document;

use super::outline::{Amount, Outline, Part, is_data_table};

/// Room for a kicker, a byline and a date, in letters.
const MAX_BEFORE_HEADLINE: usize = 300;

/// A headline is sought in this many letters of the title.
const MAX_TITLE: usize = 500;

/// Words in a class that name something other than the text.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    // About the article or its pictures
    "author", "bio", "breadcrumb", "breadcrumbs", "byline", "caption", "credit", "credits", "date",
    "dateline", "gallery", "meta", "slideshow", "tags", "timestamp",
    // Asking something of the reader
    "ad", "ads", "advert", "advertisement", "cta", "newsletter", "promo", "share", "sharing", "signup",
    "social", "subscribe", "subscription",
    // Leading elsewhere
    "comments", "popular", "recommended", "related", "teaser", "trending",
];

pub(super) fn drop(outline: &mut Outline<'_>, document: &Document) {
    drop_marked(outline);
    drop_headline(outline, document);
    drop_trailing_headings(outline);
}

/// Nothing that holds a third of the article is clutter, whatever it is called.
fn is_minor(letters: usize, article: Amount) -> bool {
    letters * 3 < article.all
}

/// Drops the text of captions, promotions and the like. Pictures stay.
fn drop_marked(outline: &mut Outline<'_>) {
    let amounts = outline.kept_text();
    let mut index = 1;
    while let Some(part) = outline.parts.get(index) {
        let (amount, subtree) = (amounts[index], outline.subtree(index));
        let is_suspect = amount.all > 0 && is_minor(amount.all, amounts[0]);
        let inside = &outline.parts[subtree.clone()];
        if matches!(&*part.name, "pre" | "code") || is_data_table(inside) {
            // Here `date` and `author` name the content.
            index = subtree.end;
        } else if is_suspect
            && (is_named_clutter(part) || is_teaser(inside, amount))
            && !is_in_sentence(outline, index)
            && !inside.iter().any(|part| matches!(&*part.name, "blockquote" | "pre" | "table"))
        {
            index = subtree.end;
            outline.parts[subtree].iter_mut().for_each(|part| part.kept &= &*part.name == "img");
        } else {
            index += 1;
        }
    }
}

fn is_named_clutter(part: &Part<'_>) -> bool {
    // Ids are no guide: manuals make them from the words of each heading.
    let is_clutter = |word: &str| NAMES.iter().any(|name| word.eq_ignore_ascii_case(name));
    matches!(&*part.name, "figcaption" | "nav")
        || ["class", "itemprop"]
            .iter()
            .filter_map(|name| part.node.attr(name))
            .any(|v| words(&v).any(is_clutter))
}

/// Another article's headline in a list, or a link behind a label such as "Read more:".
fn is_teaser(subtree: &[Part<'_>], amount: Amount) -> bool {
    match &*subtree[0].name {
        "li" => amount.linked == amount.all && subtree.iter().any(Part::is_heading),
        "p" if amount.linked * 4 > amount.all * 3 => {
            let mut texts = subtree.iter().filter(|part| part.letters > 0).map(|part| part.node.text());
            let has_label = texts.next().is_some_and(|text| text.trim_end().ends_with(':'));
            has_label && texts.next().is_some_and(|text| text.trim().contains(' '))
        }
        _ => false,
    }
}

/// Whether the part is inline and has words right beside it.
fn is_in_sentence(outline: &Outline<'_>, index: usize) -> bool {
    let part = &outline.parts[index];
    let is_words = |other: &Part<'_>| other.letters > 0 && other.parent == part.parent;
    matches!(&*part.name, "a" | "b" | "cite" | "em" | "i" | "span" | "strong" | "time")
        && (is_words(&outline.parts[index - 1]) || outline.parts.get(part.end).is_some_and(is_words))
}

/// The words of `photo-credit`, `photo_credit` or `photoCredit`.
fn words(names: &str) -> impl Iterator<Item = &str> {
    let mut rest = names;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
        let continues =
            |a: &u8, b: &u8| b.is_ascii_lowercase() || (a.is_ascii_uppercase() && b.is_ascii_uppercase());
        let word;
        (word, rest) = rest.split_at(rest.as_bytes().chunk_by(continues).next()?.len());
        Some(word)
    })
}

/// The title is reported apart from the content. What comes before it is the page's, not the article's.
fn drop_headline(outline: &mut Outline<'_>, document: &Document) {
    let amounts = outline.kept_text();
    let title = letters(&document.select_single("title").text());
    let mut before = 0;
    for (index, part) in outline.parts.iter().enumerate() {
        if before > MAX_BEFORE_HEADLINE || !is_minor(before, amounts[0]) {
            return;
        }
        if part.is_heading() && amounts[index].all > 0 && title.contains(&letters(&part.node.text())) {
            return outline.set_kept(0..part.end, false);
        }
        before += if part.kept { part.letters } else { 0 };
    }
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).take(MAX_TITLE).collect()
}

/// A heading with nothing under it introduced something that was dropped.
fn drop_trailing_headings(outline: &mut Outline<'_>) {
    let mut last_content = None;
    let mut index = 0;
    while let Some(part) = outline.parts.get(index) {
        if part.is_kept_text() || (part.kept && &*part.name == "img") {
            last_content = Some(index);
        }
        index = if part.is_heading() { part.end } else { index + 1 };
    }
    let Some(last_content) = last_content else { return };
    if let Some(heading) = outline.parts[last_content..].iter().position(Part::is_heading) {
        outline.set_kept(last_content + heading..outline.parts.len(), false);
    }
}
