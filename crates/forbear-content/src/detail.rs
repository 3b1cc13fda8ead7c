//! Decides how much of a page's markup its tree holds. Most of a page's bytes are often scripts, styles and
//! attributes that its Markdown does not depend on.

use crate::markup::Tag;
use crate::visible;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Everything but comments, because a selector may ask for any of it.
    Whole,
    /// What `markdown` and `article` read. If they come to read another attribute, add it to [`is_read`].
    ForMarkdown,
}

impl Detail {
    /// A `path` outside SVG is an unknown element, which may hold text.
    pub(crate) fn has_attributes_of(self, element: &[u8], is_foreign: bool) -> bool {
        self == Detail::Whole || !(element == b"link" || element == b"path" && is_foreign)
    }

    pub(crate) fn has_attribute(self, name: &[u8]) -> bool {
        self == Detail::Whole || is_read(name)
    }

    /// Whether the tree has the raw text that follows this tag. JSON-LD tells what kind of page it is.
    pub(crate) fn has_raw_text_of(self, tag: &Tag) -> bool {
        self == Detail::Whole
            || !visible::is_unseen(&tag.name)
            || tag.text("type") == Some("application/ld+json")
    }
}

#[rustfmt::skip]
fn is_read(attribute: &[u8]) -> bool {
    matches!(
        attribute,
        // What an element is for, and whether it is shown
        b"class" | b"id" | b"role" | b"style" | b"hidden" | b"aria-hidden" | b"aria-modal" | b"aria-expanded"
        | b"aria-controls" | b"itemprop"
        // What the page declares of itself
        | b"itemtype" | b"name" | b"property" | b"content"
        // Links and images
        | b"href" | b"xlink:href" | b"src" | b"data-src" | b"srcset" | b"alt"
        // Lists, tasks, tables and code
        | b"start" | b"reversed" | b"value" | b"type" | b"checked" | b"disabled" | b"colspan" | b"rowspan" | b"align"
        | b"data-lang" | b"data-language"
        // What the HTML parser itself reads, on `font`, `annotation-xml` and `template`
        | b"color" | b"face" | b"size" | b"encoding" | b"shadowrootmode"
    )
}
