//! Converts a body to a text form, after a selection has cut it down.

use std::fmt;
use std::io::{self, Read};

use crate::article::{self, MainText};
use crate::markdown::{self, Converted, LinkStyle};
use crate::selection::Selection;
use crate::source::BodySource;
use crate::text;
use crate::validate::Evidence;

/// The forms in which a page can be read. In each, JSON comes as JSON if it parses, and other text as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextForm {
    /// Plain text, with a blank line between paragraphs, a line for each list item or table row, and tabs between
    /// cells. XML comes as its text, with a line for each field.
    Text,
    /// The whole page as Markdown.
    Markdown,
    /// The main content as Markdown, without a headline that repeats the title. A page in which none is found, or
    /// that is too large to search, is converted whole.
    Article,
}

/// A warning about what a body's text was made from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConversionWarning {
    /// A selector did not have its effect, as this sentence says. That is likely to hold for many pages.
    Selector(String),
    /// The whole page stands in for its article, for this reason.
    WholePage(&'static str),
}

impl ConversionWarning {
    /// The sentence, if it is about a selector.
    pub fn of_selector(self) -> Option<String> {
        match self {
            Self::Selector(sentence) => Some(sentence),
            Self::WholePage(_) => None,
        }
    }
}

impl fmt::Display for ConversionWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Selector(sentence) => f.write_str(sentence),
            Self::WholePage(why) => {
                write!(f, "this is the whole page, because {why}; --select chooses a part of it")
            }
        }
    }
}

/// The choices that a conversion follows.
#[derive(Clone, Copy)]
pub struct Conversion<'a> {
    /// The parts of a page to convert.
    pub selection: &'a Selection,
    /// How Markdown has its links.
    pub links: LinkStyle<'a>,
    /// What the body was accepted for. An article that lacks any of it is replaced by the whole page.
    pub evidence: &'a [Evidence],
}

impl Conversion<'_> {
    /// The body in this form, and warnings about what it was made from.
    pub fn convert(
        self,
        source: &BodySource<'_>,
        form: TextForm,
    ) -> io::Result<(Converted, Vec<ConversionWarning>)> {
        let selected = self.selection.apply(source)?;
        let (converted, doubt) = with_html(source, selected.html.as_deref(), |page| {
            let writer = markdown::Writer { links: self.links, encoding: source.encoding()? };
            match form {
                TextForm::Text => text::text(page).map(|text| (text, None)),
                TextForm::Article if !selected.is_chosen => article::convert(page, writer, self.evidence),
                TextForm::Markdown | TextForm::Article => Ok((writer.convert(page)?, None)),
            }
        })?;
        let warnings = selected.warnings.into_iter().map(ConversionWarning::Selector);
        Ok((converted, warnings.chain(doubt.map(ConversionWarning::WholePage)).collect()))
    }

    /// The main content of an HTML page, as a part of its form [`TextForm::Text`].
    pub fn main_text(self, source: &BodySource<'_>) -> io::Result<Option<MainText>> {
        let selected = self.selection.apply(source)?;
        with_html(source, selected.html.as_deref(), |page| article::main_text(page, selected.is_chosen))
    }
}

/// Lends `read` a body with this HTML in place of its own, if there is any.
pub(crate) fn with_html<T>(
    source: &BodySource<'_>,
    html: Option<&str>,
    read: impl FnOnce(&BodySource<'_>) -> T,
) -> T {
    let Some(html) = html else { return read(source) };
    read(&BodySource {
        content_type: Some("text/html; charset=utf-8"),
        url: source.url,
        requested_url: source.requested_url,
        len: html.len() as u64,
        open: &|| Box::new(html.as_bytes()) as Box<dyn Read>,
    })
}
