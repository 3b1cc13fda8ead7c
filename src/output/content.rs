//! A stored body, and the forms in which it is handed over.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use forbear_common::error::{Context, Result};
use forbear_content::{Content, Source};
use serde_json::value::RawValue;

use crate::model::Document;
use crate::model::body::Chunks;
use crate::pdf;
use crate::store::Store;
use crate::validate::with_source;

/// How far into a page its title is looked for, when nothing else of it is wanted.
const TITLE_WITHIN: u64 = 1 << 20;

/// The form in which a body is handed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Form {
    /// No content
    None,
    /// The body as it was sent, decompressed
    Raw,
    /// What a reader sees, without markup
    Text,
    /// The whole page as Markdown
    Markdown,
    /// The page's main content as Markdown
    Article,
}

/// What a body comes to in some form.
#[derive(Debug)]
pub enum Rendering {
    /// No content was asked for.
    Omitted,
    /// The stored bytes as they are.
    Raw,
    Text(String),
    PdfText(String),
    Json(Box<RawValue>),
    /// Bytes in which there is no text, and why.
    Binary(String),
    /// Text that could not be converted, and why.
    Refused(String),
}

/// A document with its body at hand.
#[derive(Debug)]
pub struct Opened {
    pub document: Document,
    /// Only their start, in [`Form::None`].
    pub chunks: Chunks,
    pub form: Form,
}

impl Opened {
    pub async fn of(document: Document, form: Form, store: &dyn Store) -> Result<Opened> {
        let most = if form == Form::None { TITLE_WITHIN } else { u64::MAX };
        Ok(Opened { chunks: store.body(document.id, most).await?, document, form })
    }

    pub fn title(&self) -> Result<Option<String>> {
        Ok(self.parse(forbear_content::title)?.flatten())
    }

    pub fn render(&self) -> Result<Rendering> {
        let convert = match self.form {
            Form::None => return Ok(Rendering::Omitted),
            Form::Raw => return Ok(Rendering::Raw),
            Form::Text => forbear_content::text,
            Form::Markdown => forbear_content::markdown,
            Form::Article => forbear_content::article,
        };
        if self.parse(forbear_content::is_pdf)? == Some(true) {
            let text = pdf::text(&self.chunks).context(|| DAMAGED)?;
            return Ok(text.map_or_else(Rendering::Binary, Rendering::PdfText));
        }
        Ok(match self.parse(convert)? {
            Some(Content::Text(text)) => Rendering::Text(text),
            Some(Content::Json(json)) => Rendering::Json(json),
            Some(Content::Binary) => Rendering::Binary("the body is not text".to_owned()),
            Some(Content::Refused(why)) => Rendering::Refused(why),
            None => Rendering::Refused("the conversion failed".to_owned()),
        })
    }

    /// The warning for a body that lacks the form that was asked for.
    pub fn lack(&self, why: &str) -> String {
        let form = match self.form {
            Form::Markdown => "Markdown",
            Form::Article => "article",
            Form::None | Form::Raw | Form::Text => "text",
        };
        format!("no {form}: {why}; --content raw gives the body")
    }

    /// Reads the body with a parser whose panic must cost only this item.
    fn parse<T>(&self, parser: impl FnOnce(&Source<'_>) -> io::Result<T>) -> Result<Option<T>> {
        let read = || with_source(&self.document.head, self.document.bytes, &self.chunks, parser);
        catch_unwind(AssertUnwindSafe(read)).ok().transpose().context(|| DAMAGED)
    }
}

pub const DAMAGED: &str = "a stored body is damaged";
