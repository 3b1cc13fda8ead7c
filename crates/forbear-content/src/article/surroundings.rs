//! Takes away what a site puts around the content of every page: menus, banners, sidebars and footers.

use super::kind::PageKind;
use super::outline::{LetterCount, Outline, OutlinePart, is_data_table};

#[rustfmt::skip]
const FRAME_ROLES: &[&str] = &[
    "alertdialog", "banner", "complementary", "contentinfo", "dialog", "menu", "menubar", "navigation", "search",
    "toolbar",
];
/// Words in a class or an id that name a part of the site's frame.
#[rustfmt::skip]
const FRAME_WORDS: &[&str] = &[
    "footer", "masthead", "megamenu", "navbar", "sidebar", "sidenav", "submenu", "subnav", "topbar",
    "breadcrumb", "breadcrumbs", "facet", "facets", "minicart", "pager", "pagination", "toolbar",
    "consent", "drawer", "gdpr", "modal", "offcanvas", "popup", "tooltip",
    "ad", "ads", "advert", "advertisement", "newsletter", "recommendations", "signup", "subscribe", "upsell",
];
/// These also have other meanings, as on a restaurant's menu, so they count only for a part that has many links.
#[rustfmt::skip]
const LINK_WORDS: &[&str] = &[
    "actions", "buttons", "cart", "cookie", "cookies", "dropdown", "filter", "filters", "login", "menu", "nav",
    "navigation", "recommended", "related", "share", "sharing", "social", "toc",
];
/// Words in the class or the role of an `aside` that is a part of the content.
#[rustfmt::skip]
const CONTENT_ASIDE_WORDS: &[&str] = &[
    "admonition", "alert", "callout", "footnote", "footnotes", "note", "notice", "quote", "topic", "user", "warning",
];
/// The classes of text that is only for screen readers.
const UNSEEN_CLASSES: [&str; 4] = ["screen-reader-text", "skip-link", "sr-only", "visually-hidden"];

/// A `main` with fewer letters may be a placeholder, such as "Loading".
const MIN_MAIN_LETTERS: usize = 20;

/// An element that may be dropped.
struct Candidate<'a, 'p> {
    part: &'a OutlinePart<'p>,
    /// The element and its descendants.
    inside: &'a [OutlinePart<'p>],
    own: LetterCount,
    /// The text of all the content.
    whole: LetterCount,
}

impl Candidate<'_, '_> {
    fn holds(&self, name: &str) -> bool {
        self.inside.iter().any(|part| &*part.name == name)
    }

    /// Whether the content would keep half of its prose, and some text, without it.
    fn is_minor(&self) -> bool {
        self.own.prose * 2 <= self.whole.prose && self.own.all < self.whole.all
    }

    /// Whether it is one entry of a list, whose class may name its subject.
    fn is_entry(&self) -> bool {
        matches!(&*self.part.name, "article" | "li") && ["h2", "h3", "h4"].iter().any(|name| self.holds(name))
    }

    fn is_named(&self, words: &[&str]) -> bool {
        self.part.is_named(&["class"], words)
            || self.part.is_named(&["id"], words) && !self.part.has_anchor_id()
    }
}

/// Marks the content as kept. Returns whether the page says where that is.
pub(super) fn remove(outline: &mut Outline<'_>, kind: PageKind) -> bool {
    outline.set_kept(0..outline.parts.len(), true);
    drop_where(outline, 0, |candidate| is_frame(candidate, kind));
    let main = find_main(outline, kind);
    let root = main.unwrap_or(0);
    keep_only(outline, root);
    // A manual's classes and ids name its subjects, and its generator has marked its content exactly.
    if kind != PageKind::Manual || main.is_none() {
        drop_where(outline, root, is_named_frame);
        drop_where(outline, root, |it| {
            it.is_named(kind.additions()) && it.own.all * 10 < it.whole.all * 9 && !it.holds("h1")
        });
        narrow(outline, root);
    }
    main.is_some()
}

/// Drops the elements under `root` that are unwanted. Code and tables of data are dropped whole or not at all.
fn drop_where(outline: &mut Outline<'_>, root: usize, is_unwanted: impl Fn(&Candidate<'_, '_>) -> bool) {
    let amounts = outline.kept_text();
    let mut index = root + 1;
    while index < outline.parts[root].end {
        let subtree = outline.subtree(index);
        let (part, inside) = (&outline.parts[index], &outline.parts[subtree.clone()]);
        let candidate = Candidate { part, inside, own: amounts[index], whole: amounts[root] };
        if part.name.is_empty() || !part.kept || matches!(&*part.name, "pre" | "code") {
            index = subtree.end;
        } else if is_unwanted(&candidate) && !inside.iter().any(is_main) && !outline.is_in_sentence(index) {
            index = subtree.end;
            outline.set_kept(subtree, false);
        } else {
            index = if is_data_table(inside) { subtree.end } else { index + 1 };
        }
    }
}

fn keep_only(outline: &mut Outline<'_>, root: usize) {
    outline.set_kept(0..root, false);
    outline.set_kept(outline.parts[root].end..outline.parts.len(), false);
}

/// Whether an element's name or role says that it is no content.
fn is_frame(candidate: &Candidate<'_, '_>, kind: PageKind) -> bool {
    let Candidate { part, own, whole, .. } = candidate;
    let is_within = |names: &[&str]| {
        part.node.ancestors_it(None).any(|outer| {
            let role = outer.attr("role");
            names.iter().any(|name| outer.has_name(name) || role.as_deref() == Some(name))
        })
    };
    let is_styled_away = |style: &str| style.replace(' ', "").contains("display:none");
    let is_marked = match &*part.name {
        "dialog" | "select" | "svg" | "template" | "textarea" => return true,
        "nav" | "noscript" => true,
        // These name the source of a quotation or a picture.
        "footer" if is_within(&["blockquote", "figure"]) => false,
        // An article's own footer has its price or a correction, unless it is a row of links.
        "footer" => !is_within(&["article"]) || own.linked * 5 > own.all,
        "header" => !is_within(&["article", "main", "region", "section"]),
        // A button that opens a panel is that panel's heading, and one that is disabled tells why.
        "button" => !part.node.has_attr("aria-expanded") && !part.node.has_attr("disabled"),
        // Manuals put their notes and footnotes in these.
        "aside" => kind != PageKind::Manual && !part.is_named(&["class", "role"], CONTENT_ASIDE_WORDS),
        _ => match part.node.attr("role") {
            Some(role) => FRAME_ROLES.contains(&&*role),
            None => {
                part.node.has_attr("hidden") || part.node.attr("style").is_some_and(|it| is_styled_away(&it))
            }
        },
    };
    // Some sites put all of their content in a `header` or a hidden element.
    is_marked
        && (candidate.is_minor()
            || matches!(&*part.name, "aside" | "footer" | "nav") && whole.prose > own.prose)
}

fn is_named_frame(candidate: &Candidate<'_, '_>) -> bool {
    let Candidate { part, own, whole, .. } = candidate;
    let is_named = candidate.is_named(FRAME_WORDS)
        || own.linked * 3 >= own.all && candidate.is_named(LINK_WORDS) && !candidate.is_entry()
        || part
            .node
            .class()
            .is_some_and(|classes| classes.split_ascii_whitespace().any(|it| UNSEEN_CLASSES.contains(&it)));
    is_named
        && own.all * 2 < whole.all
        && candidate.is_minor()
        && !candidate.holds("h1")
        && !candidate.holds("pre")
}

fn is_main(part: &OutlinePart<'_>) -> bool {
    &*part.name == "main"
        || !part.name.is_empty() && part.node.attr("role").is_some_and(|role| &*role == "main")
}

/// The innermost `main` that has most of the text of any. One with next to no text is for scripts to fill.
fn find_main(outline: &Outline<'_>, kind: PageKind) -> Option<usize> {
    let mains: Vec<_> = (1..outline.parts.len()).filter(|&index| is_main(&outline.parts[index])).collect();
    if mains.is_empty() {
        return None;
    }
    let amounts = outline.kept_text();
    let most = mains.iter().map(|&index| amounts[index].all).max()?;
    let main = mains.into_iter().rfind(|&index| amounts[index].all * 2 > most)?;
    (amounts[main].all >= MIN_MAIN_LETTERS
        || amounts[main].all * 10 >= amounts[0].prose
        || kind == PageKind::Manual)
        .then_some(main)
}

/// Keeps the smallest container that has half of the text, and nearly all of that outside links.
fn narrow(outline: &mut Outline<'_>, root: usize) {
    let amounts = outline.kept_text();
    let whole = amounts[root];
    let holds_most = |&index: &usize| {
        let own = amounts[index];
        matches!(&*outline.parts[index].name, "article" | "div" | "form" | "section" | "td")
            && own.all * 2 > whole.all
            && own.prose * 10 > whole.prose * 9
            && own.unlinked() * 100 > whole.unlinked() * 85
    };
    if let Some(inner) = outline.subtree(root).rfind(holds_most) {
        keep_only(outline, inner);
    }
}
