//! The facts about a page on which a diagnosis rests, gathered in one bounded reading.

use std::io::{self, Read};
use std::ops::ControlFlow;

use html5gum::State;

use super::{MAX_READ, challenge};
use crate::fold::{Folder, fold};
use crate::markup::{self, Syntax, Tag, Visitor};
use crate::media::Kind;
use crate::source::BodySource;
use crate::visible::{self, Context};

/// The reading stops after this much visible text.
const MAX_TEXT: usize = 256 * 1024;

/// The title and the first `h1`.
const MAX_HEADINGS: usize = 2;

/// The ids of the elements that front-end frameworks fill.
const MOUNTS: &[&str] = &["root", "app", "__next", "__nuxt", "___gatsby", "svelte", "react-root", "q-app"];

#[derive(Default)]
pub(super) struct Survey {
    pub(super) is_html: bool,
    /// The visible text, folded.
    pub(super) text: String,
    /// Characters other than white space that a browser would draw before any script ran.
    pub(super) chars: usize,
    pub(super) headings: Vec<String>,
    pub(super) has_scripts: bool,
    pub(super) has_empty_mount: bool,
    pub(super) has_password: bool,
    /// The vendor whose mark the page bears.
    pub(super) challenge: Option<&'static str>,
}

impl Survey {
    pub(super) fn of(source: &BodySource<'_>) -> io::Result<Self> {
        let (kind, mut text) = source.decode()?;
        let mut surveyor = Surveyor::default();
        match kind {
            Kind::Markup(Syntax::Xml) => {
                visible::text(text.take(MAX_READ), Syntax::Xml, |text| surveyor.keep(text))?
            }
            Kind::Markup(syntax) => {
                surveyor.page.is_html = true;
                markup::scan(text.take(MAX_READ), syntax, &mut surveyor)?;
            }
            Kind::Json | Kind::Text => {
                while text.next_block()?.is_some_and(|block| surveyor.keep(block).is_continue()) {}
            }
            Kind::Other => {}
        }
        let Surveyor { mut page, mut folder, .. } = surveyor;
        folder.finish(&mut page.text);
        // Only a page that was seen whole can be said to hold little.
        if !page.is_html || source.len > MAX_READ {
            page.chars = usize::MAX;
        }
        Ok(page)
    }
}

#[derive(Default)]
struct Surveyor {
    page: Survey,
    context: Context,
    folder: Folder,
    /// The text so far of the open title or `h1`.
    heading: Option<String>,
    in_title: bool,
    in_noscript: bool,
    /// The code so far of the open script.
    script: Option<String>,
    /// A mount point has just opened.
    in_mount: bool,
}

impl Surveyor {
    fn keep(&mut self, text: &str) -> ControlFlow<()> {
        self.folder.push(text, &mut self.page.text);
        if self.page.text.len() > MAX_TEXT { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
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
            b"title" | b"h1" if self.page.headings.len() < MAX_HEADINGS && !self.context.is_foreign() => {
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
            self.page.headings.extend(self.heading.take().as_deref().map(fold));
        }
    }
}

impl Visitor for Surveyor {
    fn tag(&mut self, tag: &Tag) -> ControlFlow<(), Option<State>> {
        let state = self.context.advance(tag);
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
            self.keep(" ")?;
        }
        ControlFlow::Continue(state)
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        if let Some(code) = &mut self.script {
            code.push_str(text);
        }
        if self.context.is_hidden() {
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
        self.keep(text)
    }

    fn wants_attributes(&self, _: &[u8]) -> bool {
        true
    }

    fn in_foreign_content(&self) -> bool {
        self.context.is_foreign()
    }
}
