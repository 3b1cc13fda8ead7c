//! Tells what kind of page this is, from what it declares of itself.

use dom_query::Document;

use super::outline::Outline;

/// The programs that write manuals, as they name themselves in a page.
const MANUAL_GENERATORS: [&str; 8] =
    ["docutils", "docusaurus", "mkdocs", "sphinx", "starlight", "vitepress", "rustdoc", "zensical"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PageKind {
    Manual,
    Discussion,
    Product,
    /// One run of prose, such as a news item or a blog's post.
    Story,
    Other,
}

impl PageKind {
    pub(super) fn of(document: &Document, outline: &Outline<'_>) -> PageKind {
        let declared = Declarations::of(document);
        let has_type = |name: &str| declared.types.contains(&format!("{name}\""));
        if MANUAL_GENERATORS.iter().any(|name| declared.generator.contains(name))
            || outline.parts.iter().any(|part| &*part.name == "a" && part.node.has_class("headerlink"))
        {
            PageKind::Manual
        } else if has_type("DiscussionForumPosting") || has_type("QAPage") {
            PageKind::Discussion
        } else if has_type("TechArticle") {
            PageKind::Other
        } else if has_type("Article")
            || has_type("BlogPosting")
            || declared.is_dated && declared.open_graph.contains("article")
        {
            PageKind::Story
        } else if has_type("Product") || declared.open_graph.contains("product") {
            PageKind::Product
        } else {
            PageKind::Other
        }
    }

    /// The words that name what others have added to the content of such a page.
    pub(super) fn additions(self) -> &'static [&'static str] {
        match self {
            PageKind::Story => &["comment", "comments"],
            PageKind::Product => &["related", "review", "reviews"],
            PageKind::Discussion => &["signature"],
            PageKind::Manual | PageKind::Other => &[],
        }
    }
}

#[derive(Default)]
struct Declarations {
    generator: String,
    open_graph: String,
    is_dated: bool,
    /// The page's JSON-LD and its microdata types, in which each type's name ends in a quote.
    types: String,
}

impl Declarations {
    fn of(document: &Document) -> Declarations {
        let mut found = Declarations::default();
        for node in document.root().descendants_it() {
            let Some(element) = node.element_ref() else { continue };
            let value = |name| element.attr(name).unwrap_or_default();
            match &*element.name.local {
                "meta" => match (&*value("name"), &*value("property")) {
                    ("generator", _) => found.generator += &value("content").to_ascii_lowercase(),
                    (_, "og:type") => found.open_graph = value("content").to_ascii_lowercase(),
                    (_, "article:published_time") => found.is_dated = true,
                    _ => {}
                },
                "script" if &*value("type") == "application/ld+json" => found.types += &node.text(),
                _ => found.types.extend(element.attr("itemtype").iter().flat_map(|name| [&**name, "\""])),
            }
        }
        found
    }
}
