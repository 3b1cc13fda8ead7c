//! Restores headings, code, quotations and tables. Readability was made for prose, and mistakes them for
//! clutter when they have a misleading class or many links.

use super::outline::{Outline, OutlinePart, is_data_table};

/// Puts back the structure that lies inside the article.
pub(super) fn restore(outline: &mut Outline<'_>) {
    let extent = outline.extent();
    // The loop runs backwards, so that it knows at each heading whether the text under it is kept.
    let mut next_text_is_kept = vec![false; outline.parts.len() + 1];
    for index in extent.rev() {
        let (part, subtree) = (&outline.parts[index], outline.subtree(index));
        let is_wanted = match &*part.name {
            "blockquote" | "pre" => true,
            "table" => is_data_table(&outline.parts[subtree.clone()]),
            _ => part.is_heading() && next_text_is_kept[part.end],
        };
        next_text_is_kept[index] = if part.letters > 0 { part.kept } else { next_text_is_kept[index + 1] };
        if is_wanted && !outline.parts[subtree.clone()].iter().any(OutlinePart::is_kept_text) {
            outline.set_kept(subtree, true);
            next_text_is_kept[index] = true;
        }
    }
}
