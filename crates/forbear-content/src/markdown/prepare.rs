//! One walk over the tree that removes what no reader sees, and restates what Markdown has no
//! syntax for in terms that it has.

use dom_query::{Document, NodeData, NodeRef, TreeNode};

use super::link::Links;
use super::table;
use crate::dom::{Allowance, Excess};
use crate::visible;

/// The writer escapes every underscore, though one inside a word is never emphasis. Those travel
/// through it as NUL, which a parsed page cannot contain.
pub(super) const PLAIN_UNDERSCORE: &str = "\0";

/// The widest indent that a list item or a quotation gives to each line inside it.
const INDENT: usize = "999999999. ".len();

/// What a node inherits from its ancestors.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    indent: usize,
    in_term: bool,
    link: Option<NodeRef<'a>>,
}

pub(super) fn prepare(document: &Document, url: &str, mut allowance: Allowance) -> Result<(), Excess> {
    let links = Links::new(document, url);
    let mut stack = vec![(document.html_root(), Place::default())];
    while let Some((node, mut place)) = stack.pop() {
        stack.extend(node.next_sibling().map(|next| (next, place)));
        // Indents are repeated on every line, so they can make the output far larger than the page.
        allowance.spend(place.indent.saturating_mul(node.query_or(0, most_lines)))?;

        let Some(name) = node.qual_name_ref().map(|name| name.local.clone()) else {
            node.update(spare_underscores);
            continue;
        };
        node.update(drop_long_languages);
        match &*name {
            "head" | "title" | "template" | "datalist" => node.remove_children(),
            name if visible::is_unseen(name.as_bytes()) => node.remove_children(),
            "a" => {
                allowance.spend(links.anchor(node))?;
                place.link = Some(node);
            }
            "img" => allowance.spend(links.image(node))?,
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => move_link_inside(node, place.link),
            "table" => table::prepare(node, &mut allowance)?,
            "pre" | "listing" | "plaintext" | "xmp" => {
                node.rename("pre");
                label_language(node);
            }
            "kbd" | "samp" | "tt" => node.rename("code"),
            "dt" if !place.in_term => {
                wrap_children(node, "strong");
                place.in_term = true;
                // Step over the wrapper, which would be taken for emphasis inside the term.
                stack.extend(node.first_child().and_then(|bold| bold.first_child()).map(|n| (n, place)));
                continue;
            }
            "b" | "em" | "i" | "strong" if place.in_term => node.rename("span"),
            "center" | "dialog" | "fieldset" | "form" | "search" => node.rename("div"),
            "dir" | "menu" => node.rename("ul"),
            "blockquote" | "li" => place.indent += INDENT,
            _ => {}
        }
        stack.extend(node.first_child().map(|child| (child, place)));
    }
    Ok(())
}

fn most_lines(node: &TreeNode) -> usize {
    match &node.data {
        NodeData::Text { contents } => contents.matches('\n').count(),
        _ => 1,
    }
}

fn spare_underscores(node: &mut TreeNode) {
    let NodeData::Text { contents } = &mut node.data else { return };
    if !contents.contains('_') {
        return;
    }
    let mut spared = String::with_capacity(contents.len());
    let mut pieces = contents.split('_');
    spared.extend(pieces.next());
    for piece in pieces {
        let in_word = spared.ends_with(char::is_alphanumeric) && piece.starts_with(char::is_alphanumeric);
        spared.extend([if in_word { PLAIN_UNDERSCORE } else { "_" }, piece]);
    }
    *contents = spared.into();
}

/// The writer reads a wrapper's `data-lang` or `data-language` again for each code block inside it.
fn drop_long_languages(node: &mut TreeNode) {
    if let NodeData::Element(element) = &mut node.data {
        element.attrs.retain(|attr| attr.value.len() <= 64 || !attr.name.local.starts_with("data-lang"));
    }
}

/// A Markdown link cannot hold a heading, but a heading can hold a link.
fn move_link_inside(heading: NodeRef<'_>, link: Option<NodeRef<'_>>) {
    if let Some(link) = link
        && let Some(href) = link.attr("href")
    {
        link.remove_attr("href");
        wrap_children(heading, "a").set_attr("href", &href);
    }
}

fn wrap_children<'a>(node: NodeRef<'a>, name: &str) -> NodeRef<'a> {
    let wrapper = node.tree.new_element(name);
    node.tree.reparent_children_of(&node.id, Some(wrapper.id));
    node.append_child(&wrapper);
    wrapper
}

/// Highlighters name the language in a class, on the block or on a wrapper just outside it.
fn label_language(pre: NodeRef<'_>) {
    let language = std::iter::successors(Some(pre), NodeRef::parent).take(3).find_map(|node| {
        // A wrapper is searched again for each block inside it, so only the start of its classes is.
        let classes = node.class()?;
        classes[..classes.floor_char_boundary(256)].split_ascii_whitespace().find_map(|class| {
            let name = ["language-", "highlight-source-", "highlight-"]
                .iter()
                .find_map(|prefix| class.strip_prefix(prefix))?;
            (!matches!(name, "default" | "none")).then(|| name.to_owned())
        })
    });
    if let Some(language) = language {
        pre.set_attr("data-lang", &language);
    }
}
