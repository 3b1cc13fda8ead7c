//! Parses a page into a tree, within limits, so that no other code meets one that is too deep or too big.
//!
//! The HTML parser repairs markup by searching and copying its open elements, so a small page can cost
//! quadratic time or memory. That cannot be predicted from the source. Instead the parser is measured after
//! each token, and stopped when it exceeds a limit.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;
use std::io::{self, Read};
use std::ops::ControlFlow;

use dom_query::{Document, NodeId, TreeNode};
use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{self, TagKind, Token, TokenSink, TokenSinkResult};
use html5ever::tree_builder::{Tracer, TreeBuilder, TreeBuilderOpts};
use html5ever::{Attribute, LocalName, QualName, ns};

use crate::detail::Detail;
use crate::markup::{self, AfterTag, MarkupVisitor, State, Syntax, Tag};
use crate::reading::{self, Reading};

/// The most elements that may be open at once. Browsers stop nesting here too.
const MAX_DEPTH: usize = 512;

/// The open elements are counted at least once in this many tokens. Counting for each would be slow.
const MAX_UNCOUNTED_TOKENS: usize = 16;

/// The most memory that a tree may take. A densely marked-up page takes about ten times its source.
const MAX_BYTES: usize = 256 * 1024 * 1024;

/// The most visits to open elements, summed over all tokens. It is a few seconds' work.
const MAX_STEPS: usize = 200_000_000;

/// The most distinct names of elements and attributes. The parser interns them in a table of fixed size,
/// which gets slower as it fills.
const MAX_NAMES: usize = 50_000;

/// A name of up to this many bytes is stored in place, and is not interned.
const MAX_INLINE_NAME_BYTES: usize = 7;

/// Each repeated `html` or `body` tag merges its attributes into the first, in quadratic time. After this
/// many such tags, their attributes are ignored.
const MAX_ROOT_TAGS: usize = 8;

/// The limit that a page exceeded.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TreeLimit {
    Depth,
    Size,
    Work,
}

impl fmt::Display for TreeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Depth => write!(f, "the page's elements are nested too deeply (the limit is {MAX_DEPTH})"),
            Self::Size => write!(f, "the page would take more than {} MiB of memory", MAX_BYTES >> 20),
            Self::Work => f.write_str("the page's markup would take too long to parse"),
        }
    }
}

/// What is left of the memory that a page may take.
pub(crate) struct MemoryBudget(usize);

impl MemoryBudget {
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), TreeLimit> {
        self.0 = self.0.checked_sub(bytes).ok_or(TreeLimit::Size)?;
        Ok(())
    }
}

pub(crate) struct ParsedPage {
    /// The tree, without comments.
    pub(crate) document: Document,
    /// Code that adds to the tree must spend from this.
    pub(crate) memory: MemoryBudget,
}

/// Parses as a browser that runs no scripts would. `len` is the length of the source. A `reading` adds its
/// marks to the tree's text.
pub(crate) fn parse(
    reader: impl Read,
    syntax: Syntax,
    len: u64,
    reading: Option<Reading>,
    detail: Detail,
) -> io::Result<Result<ParsedPage, TreeLimit>> {
    // One attribute can be as long as the source, and is held whole before it can be measured.
    if len > MAX_BYTES as u64 {
        return Ok(Err(TreeLimit::Size));
    }
    // The scan drops doctypes. `iframe_srcdoc` keeps the parser from taking that as a sign of quirks mode.
    let options = TreeBuilderOpts { scripting_enabled: false, iframe_srcdoc: true, ..Default::default() };
    let mut parser = MeteredParser {
        builder: TreeBuilder::new(Document::default(), options),
        detail,
        skips_text: false,
        memory: MemoryBudget(MAX_BYTES),
        measured_nodes: 0,
        open: 0,
        uncounted_tokens: 0,
        newest: None,
        markers: 0,
        steps: 0,
        names: HashSet::new(),
        root_tags: 0,
        exceeded: None,
    };
    match reading {
        Some(reading) => reading::scan(reader, syntax, reading, &mut parser).map(drop)?,
        None => markup::scan(reader, syntax, &mut parser)?,
    }
    if parser.exceeded.is_none() {
        let _ = parser.feed(Token::EOFToken, 1);
    }
    Ok(match parser.exceeded {
        Some(exceeded) => Err(exceeded),
        None => Ok(ParsedPage { document: parser.builder.sink, memory: parser.memory }),
    })
}

/// Feeds the scan's tokens to html5ever's tree builder, and measures what each one costs.
struct MeteredParser {
    builder: TreeBuilder<NodeId, Document>,
    detail: Detail,
    /// Whether the scan is in raw text that the tree leaves out.
    skips_text: bool,
    memory: MemoryBudget,
    measured_nodes: usize,
    /// How many elements the parser held when they were last counted.
    open: usize,
    uncounted_tokens: usize,
    /// The newest element that has been counted. Ids rise in the order of creation.
    newest: Option<NodeId>,
    /// How many elements may have left a marker in the parser's list of formatting elements. The parser has
    /// to step over markers, but does not show them to a tracer.
    markers: usize,
    steps: usize,
    /// The names that were interned.
    names: HashSet<LocalName>,
    /// How many `html` and `body` tags have been seen.
    root_tags: usize,
    exceeded: Option<TreeLimit>,
}

impl MeteredParser {
    /// `weight` is the relative cost of comparing `token` with one open element.
    fn feed(&mut self, token: Token, weight: usize) -> AfterTag {
        let payload = match &token {
            Token::CharacterTokens(text) => text.len(),
            Token::TagToken(tag) => size_in_memory(&tag.attrs),
            _ => 0,
        };
        let result = self.builder.process_token(token, 0);
        self.builder.sink.errors.get_mut().clear();
        self.exceeded = self.measure(payload, weight).err();
        if self.exceeded.is_some() {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(match result {
            TokenSinkResult::Plaintext => Some(State::PlainText),
            TokenSinkResult::RawData(RawKind::Rcdata) => Some(State::RcData),
            TokenSinkResult::RawData(RawKind::Rawtext) => Some(State::RawText),
            TokenSinkResult::RawData(_) => Some(State::ScriptData),
            _ => None,
        })
    }

    fn measure(&mut self, payload: usize, weight: usize) -> Result<(), TreeLimit> {
        let nodes = self.builder.sink.tree.len();
        let new_nodes = nodes - std::mem::replace(&mut self.measured_nodes, nodes);
        let copied = if new_nodes > 1 { self.reopened_attributes() } else { 0 };
        self.uncounted_tokens += 1;
        // The parser holds a new element at most twice, so no page passes the limit without being counted.
        let may_be_too_deep = self.open + 2 * self.uncounted_tokens > MAX_DEPTH;
        if new_nodes > 1 || may_be_too_deep || self.uncounted_tokens == MAX_UNCOUNTED_TOKENS {
            self.count_open();
        }
        if self.open > MAX_DEPTH {
            return Err(TreeLimit::Depth);
        }
        self.steps += self.open * weight + self.markers;
        if self.steps > MAX_STEPS || self.names.len() > MAX_NAMES {
            return Err(TreeLimit::Work);
        }
        self.memory.spend(new_nodes * size_of::<TreeNode>() + payload + copied)
    }

    fn count_open(&mut self) {
        let (open, newest) = (Cell::new(0), Cell::new(self.newest));
        self.builder.trace_handles(&NodeTracer(|id| {
            open.update(|count| count + 1);
            newest.update(|newest| newest.max(Some(id)));
        }));
        (self.open, self.newest, self.uncounted_tokens) = (open.get(), newest.get(), 0);
    }

    /// The bytes of the attributes of the elements that are new since the last count. The parser reopens an
    /// unclosed `<a>` or `<font>` in each later block, with a copy of all its attributes.
    fn reopened_attributes(&self) -> usize {
        let bytes = Cell::new(0);
        self.builder.trace_handles(&NodeTracer(|id: NodeId| {
            if Some(id) > self.newest
                && let Some(element) = self.builder.sink.tree.get_unchecked(&id).element_ref()
            {
                bytes.update(|bytes| bytes + size_in_memory(&element.attrs));
            }
        }));
        bytes.get()
    }
}

impl MarkupVisitor for MeteredParser {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        match &*tag.name {
            _ if tag.is_end => {}
            b"applet" | b"marquee" | b"object" | b"template" => self.markers += 1,
            b"html" | b"body" => self.root_tags += 1,
            _ => {}
        }
        let attrs = if tag.is_end { Vec::new() } else { attributes(tag, self.detail) };
        let name = local_name(&tag.name);
        let names = attrs.iter().map(|attr| &attr.name.local).chain([&name]);
        self.names.extend(names.filter(|name| name.len() > MAX_INLINE_NAME_BYTES).cloned());
        let weight = 1 + attrs.len();
        let token = Token::TagToken(tokenizer::Tag {
            kind: if tag.is_end { TagKind::EndTag } else { TagKind::StartTag },
            name,
            self_closing: tag.self_closing,
            attrs,
            had_duplicate_attributes: false,
        });
        let state = self.feed(token, weight)?;
        self.skips_text = state.is_some() && !self.detail.has_raw_text_of(tag);
        ControlFlow::Continue(state)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        if self.skips_text {
            return ControlFlow::Continue(());
        }
        self.feed(Token::CharacterTokens(text.into()), 1).map_continue(drop)
    }

    fn wants_attributes(&self, tag: &[u8]) -> bool {
        self.detail.has_attributes_of(tag, self.in_foreign_content())
            && (self.root_tags < MAX_ROOT_TAGS || !matches!(tag, b"html" | b"body"))
    }

    fn in_foreign_content(&self) -> bool {
        self.builder.adjusted_current_node_present_but_not_in_html_namespace()
    }
}

/// Converts a tag's attributes. Of several with one name, the first counts.
fn attributes(tag: &Tag, detail: Detail) -> Vec<Attribute> {
    let wanted = || tag.attributes.iter().filter(|(name, _)| detail.has_attribute(name));
    let mut attributes: Vec<Attribute> = Vec::with_capacity(wanted().count());
    for (name, value) in wanted() {
        let name = QualName::new(None, ns!(), local_name(name));
        if attributes.iter().all(|earlier| earlier.name != name) {
            attributes.push(Attribute { name, value: String::from_utf8_lossy(value).as_ref().into() });
        }
    }
    attributes
}

fn local_name(name: &[u8]) -> LocalName {
    String::from_utf8_lossy(name).into()
}

fn size_in_memory(attributes: &[Attribute]) -> usize {
    size_of_val(attributes) + attributes.iter().map(|attribute| attribute.value.len()).sum::<usize>()
}

/// Calls a function for each node that the parser holds: open elements, and those that it may reopen.
struct NodeTracer<F>(F);

impl<F: Fn(NodeId)> Tracer for NodeTracer<F> {
    type Handle = NodeId;

    fn trace_handle(&self, id: &NodeId) {
        self.0(*id);
    }
}
