//! Converts a page to Markdown. dom_query writes the Markdown, after the modules here have reshaped the tree
//! into what it writes well.

mod link;
mod prepare;
mod table;
mod widgets;

use std::io;

use dom_query::Document;
use encoding_rs::Encoding;
use serde_json::value::RawValue;
use url::Url;

use self::link::LinkResolver;
use crate::decode::DecodedText;
use crate::detail::Detail;
use crate::dom::{self, ParsedPage, TreeLimit};
use crate::json;
use crate::markup::Syntax;
use crate::media::BodyKind;
use crate::reading::Reading;
use crate::source::BodySource;

/// A body after conversion.
#[derive(Clone, Debug)]
pub enum Converted {
    /// A page in the form that was asked for, and any other text as it was decoded.
    Text(String),
    /// JSON on one line, with its numbers and the order of its keys untouched.
    Json(Box<RawValue>),
    /// The body has no text form.
    Binary,
    /// Converting the body would cost too much, for the reason given.
    Refused(String),
}

/// How a page's links are written.
#[derive(Clone, Copy, Default)]
pub enum LinkStyle<'a> {
    /// With their whole URLs.
    #[default]
    Absolute,
    /// As their text alone. Images are left out.
    None,
    /// With the address that this gives for a whole URL, if it gives one.
    Mapped(&'a (dyn Fn(&Url) -> Option<String> + Sync)),
}

#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub(crate) links: LinkStyle<'a>,
    /// That of the body as it came, which the queries of its links are written in.
    pub(crate) encoding: &'static Encoding,
}

impl Writer<'_> {
    pub(crate) fn convert(self, source: &BodySource<'_>) -> io::Result<Converted> {
        self.convert_part(source, Detail::ForMarkdown, |_| {})
    }

    /// Converts what `trim` leaves of an HTML page. `detail` is what `trim` needs of the tree.
    pub(crate) fn convert_part(
        self,
        source: &BodySource<'_>,
        detail: Detail,
        trim: impl FnOnce(&Document),
    ) -> io::Result<Converted> {
        match source.decode()? {
            (BodyKind::Markup(syntax @ (Syntax::Html | Syntax::Xhtml)), text) => {
                let markdown = dom::parse(text, syntax, source.len, Some(Reading::Markdown), detail)?
                    .and_then(|page| {
                        widgets::simplify(&page.document);
                        trim(&page.document);
                        self.write(page, source.url)
                    });
                Ok(markdown.map_or_else(|exceeded| Converted::Refused(exceeded.to_string()), Converted::Text))
            }
            (kind, text) => unconverted(kind, text),
        }
    }

    fn write(self, ParsedPage { document, memory }: ParsedPage, url: &str) -> Result<String, TreeLimit> {
        prepare::prepare(&document, &LinkResolver::new(&document, url, self), memory)?;
        let markdown = document.md(None);
        drop(document);
        let stand_ins =
            [(prepare::PLAIN_UNDERSCORE, "_"), (link::PLAIN_AMPERSAND, "&"), widgets::DONE, widgets::TO_DO];
        let markdown = markdown.trim_ascii_end().to_owned();
        Ok(stand_ins.into_iter().fold(markdown, |text, (stand_in, meant)| {
            if text.contains(stand_in) { text.replace(stand_in, meant) } else { text }
        }))
    }
}

/// Returns a body that is not a page, which is the same in every form.
pub(crate) fn unconverted(kind: BodyKind, text: DecodedText<'_>) -> io::Result<Converted> {
    Ok(match kind {
        BodyKind::Json => {
            let text = text.into_string()?;
            json::compact(&text).map_or(Converted::Text(text), Converted::Json)
        }
        BodyKind::Markup(_) | BodyKind::Text => Converted::Text(text.into_string()?),
        BodyKind::Binary => Converted::Binary,
    })
}
