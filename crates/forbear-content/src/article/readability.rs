//! Asks dom_smoothie, a port of Firefox's reader view, which nodes make up the article.
//!
//! It rewrites the tree that it is given, so it gets a copy, and would even if it used our version of
//! dom_query. The copy is built node by node, so dom_smoothie never parses a page or meets a long attribute.

use dom_query::Attr;
use dom_smoothie::{Config, ParsePolicy, Readability};

use super::outline::{Outline, OutlinePart};

/// The attributes that tell content from its surroundings.
const HINTS: [&str; 10] =
    ["class", "href", "id", "src", "style", "role", "itemprop", "aria-hidden", "aria-modal", "hidden"];

/// Readability searches these attributes for words, so only this much of each is copied.
const MAX_HINT_BYTES: usize = 256;

/// What is stated here, Readability does not look for. Its search for a title or an author can take quadratic time.
const BLANK_PAGE: &str =
    "<html lang=-><meta name=title content=-><meta name=author content=-><meta name=description content=->";

/// Readability tries again under looser rules if it finds fewer characters than this, which is its default.
const ENOUGH_CHARS: usize = 500;

/// Marks the parts that Readability keeps.
pub(super) fn choose(outline: &mut Outline<'_>) -> Option<()> {
    // The whole algorithm clones the tree before each of its attempts, although the first is usually enough.
    if attempt(outline, Some(ParsePolicy::Strict)).is_some() && outline.kept_total().all >= ENOUGH_CHARS {
        return Some(());
    }
    attempt(outline, None)
}

/// Makes one attempt under a `policy`, or else as many as Readability needs.
fn attempt(outline: &mut Outline<'_>, policy: Option<ParsePolicy>) -> Option<()> {
    let config = Config {
        keep_classes: true,
        disable_json_ld: true,
        char_threshold: ENOUGH_CHARS,
        ..Config::default()
    };
    let mut reader = Readability::new(BLANK_PAGE, None, Some(config)).ok()?;
    let tree = &reader.doc.tree;

    // This crate cannot name the type of the copy's attributes, so it clones them from an element that has all.
    let sample = tree.new_element("a");
    HINTS.iter().for_each(|name| sample.set_attr(name, ""));
    let blank_hints = sample.attrs();

    let mut copies = Vec::with_capacity(outline.parts.len());
    copies.push(reader.doc.body()?.id);
    for part in &outline.parts[1..] {
        let copy = if let Some(element) = part.node.element_ref() {
            let hints = element.attrs.iter().filter_map(|attr| {
                let mut hint = blank_hints[hint_index(part, attr)?].clone();
                hint.value = attr.value.subtendril(0, attr.value.floor_char_boundary(MAX_HINT_BYTES) as u32);
                Some(hint)
            });
            let copy = tree.new_element(&part.name);
            copy.update(|node| node.as_element_mut().map(|element| element.attrs.extend(hints)));
            copy
        } else {
            // Readability counts an indent as one character, but reads all of it again for each ancestor.
            let text = part.text();
            tree.new_text(if text.len() > 1 && text.trim_ascii().is_empty() { " ".into() } else { text })
        };
        tree.append_child_of(&copies[part.parent], &copy.id);
        copies.push(copy.id);
    }

    match policy {
        Some(policy) => reader.parse_with_policy(policy).ok()?,
        None => reader.parse().ok()?,
    };
    let article = reader.doc.select_single("#readability-page-1");
    outline.set_kept(0..copies.len(), false);
    // Ids rise in the order of creation, so the copies are sorted.
    for index in
        article.nodes().first()?.descendants_it().filter_map(|node| copies.binary_search(&node.id).ok())
    {
        outline.parts[index].kept = true;
    }
    Some(())
}

/// The attribute's place in [`HINTS`], if Readability should see it.
fn hint_index(part: &OutlinePart<'_>, attribute: &Attr) -> Option<usize> {
    let name = &*attribute.name.local;
    // Some names mislead: the class `comment` in highlighted code, or a manual's section id `menus`.
    let misleads = |id: String| ["comment", "header"].iter().any(|word| id.contains(word));
    let is_anchor = name == "id" && (part.has_anchor_id() || misleads(attribute.value.to_ascii_lowercase()));
    HINTS.iter().position(|hint| *hint == name).filter(|_| !part.in_code && !is_anchor)
}
