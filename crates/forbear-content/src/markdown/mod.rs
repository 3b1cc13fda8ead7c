//! A body in the form that reads best. dom_query writes the Markdown; the modules here first
//! reshape the tree into what it writes well.

mod link;
mod prepare;
mod table;

use std::io;

use serde_json::value::RawValue;

use crate::dom::{self, Excess, Page};
use crate::json;
use crate::markup::Syntax;
use crate::media::Kind;
use crate::source::Source;

/// A body as it is handed over.
#[derive(Clone, Debug)]
pub enum Content {
    /// Markdown for a page, and any other text as it was decoded.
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
pub fn markdown(source: &Source<'_>) -> io::Result<Content> {
    let (kind, text) = source.decode()?;
    Ok(match kind {
        Kind::Markup(syntax @ (Syntax::Html | Syntax::Xhtml)) => {
            match dom::parse(text, syntax, source.len)?.and_then(|page| convert(page, source.url)) {
                Ok(markdown) => Content::Text(markdown),
                Err(excess) => Content::Refused(excess.to_string()),
            }
        }
        Kind::Json => {
            let text = text.into_string()?;
            json::compact(&text).map_or(Content::Text(text), Content::Json)
        }
        Kind::Markup(Syntax::Xml) | Kind::Text => Content::Text(text.into_string()?),
        Kind::Other => Content::Binary,
    })
}

fn convert(Page { document, allowance }: Page, url: &str) -> Result<String, Excess> {
    prepare::prepare(&document, url, allowance)?;
    let markdown = document.md(None);
    drop(document);
    Ok(markdown.trim_ascii_end().replace(prepare::PLAIN_UNDERSCORE, "_"))
}
