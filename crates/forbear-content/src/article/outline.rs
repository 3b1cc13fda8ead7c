//! A page's body as a flat list of nodes in reading order, so that each question about it takes one pass.

use std::ops::Range;

use dom_query::{Document, NodeData, NodeRef};
use html5ever::LocalName;
use html5ever::tendril::StrTendril;

use crate::visible;

/// These two bound memory, because Readability holds three copies of the page.
const MAX_NODES: usize = 300_000;
const MAX_TEXT_BYTES: usize = 8 * 1024 * 1024;

/// Readability rereads each element's content for every ancestor, and in nested lists for every
/// pair of them. This bounds nodes times the square of their depth to a few seconds' work.
const MAX_STEPS: usize = 200_000_000;

/// Reading this much text costs about as much as visiting a node.
const BYTES_PER_STEP: usize = 64;

/// A heading is compared with this many letters of a title or an id.
const MAX_COMPARED_LETTERS: usize = 500;

/// A block with this many letters outside links is prose.
const MIN_PROSE_LETTERS: usize = 50;

/// An element or a run of text.
#[derive(Clone)]
pub(super) struct OutlinePart<'a> {
    pub(super) node: NodeRef<'a>,
    /// Empty for text.
    pub(super) name: LocalName,
    /// The index of its parent. The body is its own parent.
    pub(super) parent: usize,
    /// The index after its last descendant.
    pub(super) end: usize,
    /// The letters and digits in a run of text.
    pub(super) letters: usize,
    pub(super) in_link: bool,
    pub(super) in_code: bool,
    /// Whether it is text in a block that is long enough to be a sentence.
    is_prose: bool,
    /// Whether it belongs to the article.
    pub(super) kept: bool,
}

impl OutlinePart<'_> {
    /// The content of a run of text, which is shared and not copied.
    pub(super) fn text(&self) -> StrTendril {
        self.node.query_or(StrTendril::new(), |node| match &node.data {
            NodeData::Text { contents } => contents.clone(),
            _ => StrTendril::new(),
        })
    }

    pub(super) fn is_heading(&self) -> bool {
        matches!(&*self.name, "h1" | "h2" | "h3" | "h4" | "h5" | "h6")
    }

    /// Whether one of these attributes has one of these words.
    pub(super) fn is_named(&self, attributes: &[&str], names: &[&str]) -> bool {
        let is_listed = |word: &str| names.iter().any(|name| word.eq_ignore_ascii_case(name));
        self.node.element_ref().is_some_and(|element| {
            let mut chosen = element.attrs.iter().filter(|attr| attributes.contains(&&*attr.name.local));
            chosen.any(|attr| words(&attr.value).any(is_listed))
        })
    }

    /// Whether its id is a target for links, made from the words of a heading, and so says nothing of its purpose.
    pub(super) fn has_anchor_id(&self) -> bool {
        let is_heading =
            |node: NodeRef<'_>| ["h1", "h2", "h3", "h4", "h5", "h6"].iter().any(|name| node.has_name(name));
        let repeats_id = |heading: NodeRef<'_>| {
            self.node.attr("id").is_some_and(|id| letters(&id) == letters(&heading.text()))
        };
        self.is_heading()
            || matches!(&*self.name, "a" | "dt" | "section" | "span")
            || self.node.has_attr("id")
                && self.node.first_element_child().is_some_and(|it| is_heading(it) && repeats_id(it))
    }

    pub(super) fn is_kept_text(&self) -> bool {
        self.kept && self.letters > 0
    }

    /// How much of the article it is, without its descendants.
    fn kept_letters(&self) -> LetterCount {
        let count = |holds: bool| if self.kept && holds { self.letters } else { 0 };
        LetterCount { all: count(true), linked: count(self.in_link), prose: count(self.is_prose) }
    }
}

/// Whether the root of `subtree` is a table with header cells.
pub(super) fn is_data_table(subtree: &[OutlinePart<'_>]) -> bool {
    &*subtree[0].name == "table" && subtree.iter().any(|part| &*part.name == "th")
}

/// An amount of text, in letters and digits.
#[derive(Clone, Copy, Default)]
pub(super) struct LetterCount {
    pub(super) all: usize,
    pub(super) linked: usize,
    /// Those outside links, in blocks that are long enough to be sentences.
    pub(super) prose: usize,
}

impl LetterCount {
    pub(super) fn unlinked(self) -> usize {
        self.all - self.linked
    }

    fn plus(self, other: LetterCount) -> LetterCount {
        LetterCount {
            all: self.all + other.all,
            linked: self.linked + other.linked,
            prose: self.prose + other.prose,
        }
    }
}

#[derive(Clone)]
pub(super) struct Outline<'a> {
    /// The body comes first.
    pub(super) parts: Vec<OutlinePart<'a>>,
}

impl<'a> Outline<'a> {
    /// `None` if the page has no body, or one that would cost too much to search.
    pub(super) fn new(document: &'a Document) -> Option<Self> {
        let mut parts: Vec<OutlinePart<'a>> = Vec::with_capacity(document.tree.len().min(MAX_NODES));
        let (mut text, mut work) = (0, 0_usize);
        let mut stack = vec![(document.body()?, 0, 0_usize)];
        while let Some((node, parent, depth)) = stack.pop() {
            let (name, bytes, letters) = node.query(|node| match &node.data {
                NodeData::Element(element) => (element.name.local.clone(), 0, 0),
                NodeData::Text { contents } => ("".into(), contents.len(), count_letters(contents)),
                _ => ("".into(), 0, 0),
            })?;
            text += bytes;
            work = work.saturating_add(depth.pow(2).saturating_mul(1 + bytes / BYTES_PER_STEP));
            if parts.len() >= MAX_NODES || text > MAX_TEXT_BYTES || work > MAX_STEPS {
                return None;
            }

            let index = parts.len();
            stack.extend(node.next_sibling().filter(|_| index > 0).map(|next| (next, parent, depth)));
            if !visible::is_unseen(name.as_bytes()) {
                stack.extend(node.first_child().map(|child| (child, index, depth + 1)));
            }
            let above = parts.get(parent);
            let in_link = above.is_some_and(|part| part.in_link) || (&*name == "a" && node.has_attr("href"));
            let in_code = above.is_some_and(|part| part.in_code || matches!(&*part.name, "pre" | "code"));
            parts.push(OutlinePart {
                node,
                name,
                parent,
                end: index + 1,
                letters,
                in_link,
                in_code,
                is_prose: false,
                kept: false,
            });
        }
        for index in (1..parts.len()).rev() {
            let OutlinePart { parent, end, .. } = parts[index];
            parts[parent].end = parts[parent].end.max(end);
        }
        mark_prose(&mut parts);
        Some(Self { parts })
    }

    /// The part at `index` and its descendants.
    pub(super) fn subtree(&self, index: usize) -> Range<usize> {
        index..self.parts[index].end
    }

    pub(super) fn set_kept(&mut self, range: Range<usize>, kept: bool) {
        for part in &mut self.parts[range] {
            part.kept = kept;
        }
    }

    /// Whether the part is inline and has words right beside it.
    pub(super) fn is_in_sentence(&self, index: usize) -> bool {
        let part = &self.parts[index];
        let is_words = |other: &OutlinePart<'_>| other.letters > 0 && other.parent == part.parent;
        matches!(&*part.name, "a" | "b" | "cite" | "em" | "i" | "span" | "strong" | "time")
            && (is_words(&self.parts[index - 1]) || self.parts.get(part.end).is_some_and(is_words))
    }

    /// The range from the article's first text to its last.
    pub(super) fn extent(&self) -> Range<usize> {
        let first = self.parts.iter().position(OutlinePart::is_kept_text);
        let last = self.parts.iter().rposition(OutlinePart::is_kept_text);
        first.zip(last).map_or(0..0, |(first, last)| first..last + 1)
    }

    /// For each part, how much of the article it holds.
    pub(super) fn kept_text(&self) -> Vec<LetterCount> {
        let mut amounts: Vec<_> = self.parts.iter().map(OutlinePart::kept_letters).collect();
        for (index, part) in self.parts.iter().enumerate().skip(1).rev() {
            if amounts[index].all > 0 {
                amounts[part.parent] = amounts[part.parent].plus(amounts[index]);
            }
        }
        amounts
    }

    /// How much text the article has.
    pub(super) fn kept_total(&self) -> LetterCount {
        self.parts.iter().map(OutlinePart::kept_letters).fold(LetterCount::default(), LetterCount::plus)
    }

    /// Removes from the page whatever is not kept and holds nothing that is.
    pub(super) fn prune(mut self) {
        for index in (1..self.parts.len()).rev() {
            let OutlinePart { parent, kept, .. } = self.parts[index];
            self.parts[parent].kept |= kept;
        }
        let mut index = 1;
        while let Some(part) = self.parts.get(index) {
            index = if part.kept { index + 1 } else { part.end };
            match &*part.name {
                _ if part.kept => {}
                "base" => {}
                // Readability replaces line breaks with its own paragraphs, so it never keeps one.
                "br" => {}
                "" if part.node.is_ascii_empty() => {}
                // An empty cell stays, so that its neighbours keep their columns.
                "td" | "th" => part.node.remove_children(),
                _ => part.node.remove_from_parent(),
            }
        }
    }
}

/// The words of `photo-credit`, `photo_credit` or `photoCredit`.
fn words(names: &str) -> impl Iterator<Item = &str> {
    let mut rest = names;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
        let continues =
            |a: &u8, b: &u8| b.is_ascii_lowercase() || (a.is_ascii_uppercase() && b.is_ascii_uppercase());
        let (word, after) = rest.split_at(rest.as_bytes().chunk_by(continues).next()?.len());
        rest = after;
        Some(word)
    })
}

fn count_letters(text: &str) -> usize {
    if text.is_ascii() {
        text.bytes().filter(u8::is_ascii_alphanumeric).count()
    } else {
        text.chars().filter(|c| c.is_alphanumeric()).count()
    }
}

fn mark_prose(parts: &mut [OutlinePart<'_>]) {
    // The nearest block around each part, and the letters that each block has outside links and inner blocks.
    let (mut blocks, mut letters) = (vec![0; parts.len()], vec![0; parts.len()]);
    for (index, part) in parts.iter().enumerate().skip(1) {
        blocks[index] = if visible::breaks_text(part.name.as_bytes()) { index } else { blocks[part.parent] };
        letters[blocks[index]] += if part.in_link { 0 } else { part.letters };
    }
    for (part, block) in parts.iter_mut().zip(blocks) {
        part.is_prose = !part.in_link && letters[block] >= MIN_PROSE_LETTERS;
    }
}

/// The start of a text, without its case and punctuation.
pub(super) fn letters(text: &str) -> String {
    text.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .take(MAX_COMPARED_LETTERS)
        .collect()
}
