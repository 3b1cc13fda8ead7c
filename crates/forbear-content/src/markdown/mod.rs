//! A body in the form that reads best. dom_query writes the Markdown; the modules here first
//! reshape the tree into what it writes well.

mod link;
mod prepare;
mod table;

use std::io;

use dom_query::Document;
use serde_json::value::RawValue;

use crate::decode::Decoded;
use crate::dom::{self, Excess, Page};
use crate::json;
use crate::markup::Syntax;
use crate::media::Kind;
use crate::source::BodySource;

/// A body as it is handed over.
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

/// Converts a whole HTML page to Markdown with absolute links. JSON comes as JSON if it parses,
/// and other text as it is.
pub fn markdown(source: &BodySource<'_>) -> io::Result<Converted> {
    of_part(source, |_| {})
}

/// Converts what `trim` leaves of an HTML page.
pub(crate) fn of_part(source: &BodySource<'_>, trim: impl FnOnce(&Document)) -> io::Result<Converted> {
    match source.decode()? {
        (Kind::Markup(syntax @ (Syntax::Html | Syntax::Xhtml)), text) => {
            let markdown = dom::parse(text, syntax, source.len)?.and_then(|page| {
                trim(&page.document);
                convert(page, source.url)
            });
            Ok(markdown.map_or_else(|excess| Converted::Refused(excess.to_string()), Converted::Text))
        }
        (kind, text) => unconverted(kind, text),
    }
}

/// A body that is not a page, and so reads the same in every form.
pub(crate) fn unconverted(kind: Kind, text: Decoded<'_>) -> io::Result<Converted> {
    Ok(match kind {
        Kind::Json => {
            let text = text.into_string()?;
            json::compact(&text).map_or(Converted::Text(text), Converted::Json)
        }
        Kind::Markup(_) | Kind::Text => Converted::Text(text.into_string()?),
        Kind::Other => Converted::Binary,
    })
}

fn convert(Page { document, allowance }: Page, url: &str) -> Result<String, Excess> {
    prepare::prepare(&document, url, allowance)?;
    let markdown = document.md(None);
    drop(document);
    Ok(markdown.trim_ascii_end().replace(prepare::PLAIN_UNDERSCORE, "_"))
}
