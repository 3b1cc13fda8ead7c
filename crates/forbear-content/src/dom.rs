//! The one place where a tree is built, so that no other code meets a page that is too deep or too big.
//!
//! HTML's parser repairs markup by searching and copying its open elements, so a small page can
//! cost quadratic time or memory. No look at the source predicts that. Instead the parser is
//! measured after each token, and stopped when it passes a limit.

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
use html5gum::State;

use crate::markup::{self, Syntax, Tag, Visitor};

/// Open elements. Browsers stop nesting here too.
const MAX_DEPTH: usize = 512;

/// The tree's size in memory. A densely marked-up page takes about ten times its source.
const MAX_BYTES: usize = 256 * 1024 * 1024;

/// Open elements that the parser may have had to visit, summed over all tokens: a few seconds' work.
const MAX_STEPS: usize = 200_000_000;

/// Distinct names of elements and attributes. The parser interns them in a table that never grows.
const MAX_NAMES: usize = 50_000;

/// A name of up to this many bytes is stored in place.
const INLINE_NAME: usize = 7;

/// The limit that a page passed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Excess {
    Depth,
    Size,
    Work,
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Depth => write!(f, "the page's elements are nested too deeply (the limit is {MAX_DEPTH})"),
            Self::Size => write!(f, "the page would take more than {} MiB of memory", MAX_BYTES >> 20),
            Self::Work => f.write_str("the page's markup would take too long to parse"),
        }
    }
}

/// What is left of the memory that a page may take.
pub(crate) struct Allowance(usize);

impl Allowance {
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), Excess> {
        self.0 = self.0.checked_sub(bytes).ok_or(Excess::Size)?;
        Ok(())
    }
}

pub(crate) struct Page {
    /// Without comments.
    pub(crate) document: Document,
    /// For whoever makes the page grow.
    pub(crate) allowance: Allowance,
}

/// Parses as a browser that runs no scripts would. `len` is the length of the source.
pub(crate) fn parse(reader: impl Read, syntax: Syntax, len: u64) -> io::Result<Result<Page, Excess>> {
    // One attribute can be as long as the source, and is gathered before it can be measured.
    if len > MAX_BYTES as u64 {
        return Ok(Err(Excess::Size));
    }
    // Doctypes are not passed on, and `iframe_srcdoc` keeps their absence from meaning quirks mode.
    let options = TreeBuilderOpts { scripting_enabled: false, iframe_srcdoc: true, ..Default::default() };
    let mut parser = Parser {
        builder: TreeBuilder::new(Document::default(), options),
        allowance: Allowance(MAX_BYTES),
        measured_nodes: 0,
        newest: None,
        markers: 0,
        steps: 0,
        names: HashSet::new(),
        root_tags: 0,
        excess: None,
    };
    markup::scan(reader, syntax, &mut parser)?;
    if parser.excess.is_none() {
        let _ = parser.feed(Token::EOFToken, 1);
    }
    Ok(match parser.excess {
        Some(excess) => Err(excess),
        None => Ok(Page { document: parser.builder.sink, allowance: parser.allowance }),
    })
}

struct Parser {
    builder: TreeBuilder<NodeId, Document>,
    allowance: Allowance,
    measured_nodes: usize,
    /// The last made of the elements measured so far. Ids rise in the order of creation.
    newest: Option<NodeId>,
    /// Elements that may have left an entry in the parser's lists, where we cannot count it.
    markers: usize,
    steps: usize,
    /// The names that were interned.
    names: HashSet<LocalName>,
    /// `html` and `body` tags so far.
    root_tags: usize,
    excess: Option<Excess>,
}

impl Parser {
    /// `weight` is the relative cost of comparing `token` with one open element.
    fn feed(&mut self, token: Token, weight: usize) -> ControlFlow<(), Option<State>> {
        let payload = match &token {
            Token::CharacterTokens(text) => text.len(),
            Token::TagToken(tag) => footprint(&tag.attrs),
            _ => 0,
        };
        let result = self.builder.process_token(token, 0);
        self.builder.sink.errors.get_mut().clear();
        self.excess = self.measure(payload, weight).err();
        if self.excess.is_some() {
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

    fn measure(&mut self, payload: usize, weight: usize) -> Result<(), Excess> {
        let (open, newest) = (Cell::new(0), Cell::new(self.newest));
        self.builder.trace_handles(&Each(|id| {
            open.update(|count| count + 1);
            newest.update(|newest| newest.max(Some(id)));
        }));
        if open.get() > MAX_DEPTH {
            return Err(Excess::Depth);
        }
        self.steps += open.get() * weight + self.markers;
        if self.steps > MAX_STEPS || self.names.len() > MAX_NAMES {
            return Err(Excess::Work);
        }

        let nodes = self.builder.sink.tree.len();
        let new_nodes = nodes - self.measured_nodes;
        let copied = if new_nodes > 1 { self.reopened_attributes() } else { 0 };
        (self.measured_nodes, self.newest) = (nodes, newest.get());
        self.allowance.spend(new_nodes * size_of::<TreeNode>() + payload + copied)
    }

    /// The parser reopens an unclosed `<a>` or `<font>` in each later block, attributes and all.
    fn reopened_attributes(&self) -> usize {
        let bytes = Cell::new(0);
        self.builder.trace_handles(&Each(|id: NodeId| {
            if Some(id) > self.newest
                && let Some(element) = self.builder.sink.tree.get_unchecked(&id).element_ref()
            {
                bytes.update(|bytes| bytes + footprint(&element.attrs));
            }
        }));
        bytes.get()
    }
}

impl Visitor for Parser {
    fn tag(&mut self, tag: &Tag) -> ControlFlow<(), Option<State>> {
        match &*tag.name {
            _ if tag.is_end => {}
            b"applet" | b"marquee" | b"object" | b"template" => self.markers += 1,
            b"html" | b"body" => self.root_tags += 1,
            _ => {}
        }
        let attrs = if tag.is_end { Vec::new() } else { attributes(tag) };
        let name = local_name(&tag.name);
        let names = attrs.iter().map(|attr| &attr.name.local).chain([&name]);
        self.names.extend(names.filter(|name| name.len() > INLINE_NAME).cloned());
        let weight = 1 + attrs.len();
        let token = Token::TagToken(tokenizer::Tag {
            kind: if tag.is_end { TagKind::EndTag } else { TagKind::StartTag },
            name,
            self_closing: tag.self_closing,
            attrs,
            had_duplicate_attributes: false,
        });
        self.feed(token, weight)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        self.feed(Token::CharacterTokens(text.into()), 1).map_continue(drop)
    }

    fn wants_attributes(&self, tag: &[u8]) -> bool {
        // Each repeat of these merges its attributes into the first, in quadratic time.
        self.root_tags < 8 || !matches!(tag, b"html" | b"body")
    }

    fn in_foreign_content(&self) -> bool {
        self.builder.adjusted_current_node_present_but_not_in_html_namespace()
    }
}

/// Of attributes with one name, the first counts.
fn attributes(tag: &Tag) -> Vec<Attribute> {
    let mut attributes: Vec<Attribute> = Vec::with_capacity(tag.attributes.len());
    for (name, value) in &tag.attributes {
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

fn footprint(attributes: &[Attribute]) -> usize {
    size_of_val(attributes) + attributes.iter().map(|attribute| attribute.value.len()).sum::<usize>()
}

/// Visits what the parser holds on to: open elements, and those that it may reopen.
struct Each<F>(F);

impl<F: Fn(NodeId)> Tracer for Each<F> {
    type Handle = NodeId;

    fn trace_handle(&self, id: &NodeId) {
        self.0(*id);
    }
}
