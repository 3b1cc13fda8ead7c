//! Collects the facts about a page on which a diagnosis rests, in one bounded pass.

use std::io::{self, Read};
use std::ops::ControlFlow;

use super::{MAX_READ_BYTES, challenge};
use crate::markup::{AfterTag, MarkupVisitor, Syntax, Tag};
use crate::media::BodyKind;
use crate::normalize::{Normalizer, normalize};
use crate::reading::{self, Reading};
use crate::source::BodySource;
use crate::visible::{self, OpenElements};

/// The pass stops after this much visible text.
const MAX_TEXT_BYTES: usize = 256 * 1024;

/// The title and the first `h1`.
const MAX_HEADINGS: usize = 2;

/// The ids of the elements that front-end frameworks fill.
const MOUNTS: &[&str] = &["root", "app", "__next", "__nuxt", "___gatsby", "svelte", "react-root", "q-app"];

#[derive(Default)]
pub(super) struct PageFacts {
    pub(super) is_html: bool,
    /// The visible text, normalised.
    pub(super) text: String,
    /// Characters other than white space that a browser would draw before any script ran.
    pub(super) chars: usize,
    pub(super) headings: Vec<String>,
    pub(super) has_scripts: bool,
    pub(super) has_empty_mount: bool,
    pub(super) has_password: bool,
    /// The vendor whose challenge marker is on the page.
    pub(super) challenge: Option<&'static str>,
}

impl PageFacts {
    pub(super) fn of(source: &BodySource<'_>) -> io::Result<Self> {
        let (kind, text) = source.decode()?;
        let mut collector = FactCollector::default();
        match kind {
            BodyKind::Markup(Syntax::Xml) => {
                visible::text(text.take(MAX_READ_BYTES), Syntax::Xml, Reading::Typed, |text| {
                    collector.add_text(text)
                })?;
            }
            BodyKind::Markup(syntax) => {
                collector.page.is_html = true;
                reading::scan(text.take(MAX_READ_BYTES), syntax, Reading::Typed, &mut collector)?;
            }
            BodyKind::Json | BodyKind::Text => text.for_each_block(|block| collector.add_text(block))?,
            BodyKind::Binary => {}
        }
        let FactCollector { mut page, mut normalizer, .. } = collector;
        normalizer.finish(&mut page.text);
        // Only a page that was seen whole can be said to hold little.
        if !page.is_html || source.len > MAX_READ_BYTES {
            page.chars = usize::MAX;
        }
        Ok(page)
    }
}

#[derive(Default)]
struct FactCollector {
    page: PageFacts,
    elements: OpenElements,
    normalizer: Normalizer,
    /// The text so far of the open title or `h1`.
    heading: Option<String>,
    in_title: bool,
    in_noscript: bool,
    /// The code so far of the open script.
    script: Option<String>,
    /// Whether a mount point has opened and has no content so far.
    in_mount: bool,
}

impl FactCollector {
    fn add_text(&mut self, text: &str) -> ControlFlow<()> {
        self.normalizer.push(text, &mut self.page.text);
        if self.page.text.len() > MAX_TEXT_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn open(&mut self, tag: &Tag) {
        let is = |name, value: &str| {
            tag.attribute(name).is_some_and(|found| found.eq_ignore_ascii_case(value.as_bytes()))
        };
        self.page.challenge = self.page.challenge.or_else(|| challenge::in_tag(tag));
        self.in_mount = tag.name == b"app-root" || MOUNTS.iter().any(|id| is("id", id));
        match &*tag.name {
            b"script" if !is("type", "application/ld+json") => {
                self.page.has_scripts = true;
                self.script = Some(String::new());
            }
            b"input" => self.page.has_password |= is("type", "password"),
            b"title" | b"h1" if self.page.headings.len() < MAX_HEADINGS && !self.elements.is_foreign() => {
                self.heading = Some(String::new());
            }
            _ => {}
        }
    }

    fn close(&mut self, name: &[u8]) {
        self.page.has_empty_mount |= std::mem::take(&mut self.in_mount);
        if let Some(code) = self.script.take() {
            self.page.challenge = self.page.challenge.or_else(|| challenge::in_script(&code));
        }
        if matches!(name, b"title" | b"h1") {
            self.page.headings.extend(self.heading.take().as_deref().map(normalize));
        }
    }
}

impl MarkupVisitor for FactCollector {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        let state = self.elements.advance(tag);
        match &*tag.name {
            b"title" => self.in_title = !tag.is_end,
            b"noscript" => self.in_noscript = !tag.is_end,
            _ => {}
        }
        if tag.is_end {
            self.close(&tag.name);
        } else {
            self.open(tag);
        }
        if visible::breaks_text(&tag.name) {
            self.add_text(" ")?;
        }
        ControlFlow::Continue(state)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        if let Some(code) = &mut self.script {
            code.push_str(text);
        }
        if self.elements.is_hidden() {
            return ControlFlow::Continue(());
        }
        if let Some(heading) = &mut self.heading {
            heading.push_str(text);
        }
        if !self.in_title && !self.in_noscript {
            let chars = text.chars().filter(|c| !c.is_whitespace()).count();
            self.page.chars += chars;
            self.in_mount &= chars == 0;
        }
        self.add_text(text)
    }

    fn wants_attributes(&self, _: &[u8]) -> bool {
        true
    }

    fn in_foreign_content(&self) -> bool {
        self.elements.is_foreign()
    }
}
