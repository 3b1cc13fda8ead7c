//! A stored body, and the forms in which it is handed over.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use forbear_common::error::{Context, Result};
use forbear_content::{BodySource, Converted};
use serde_json::value::RawValue;

use crate::model::StoredDocument;
use crate::model::body::Chunks;
use crate::pdf;
use crate::store::Store;
use crate::validate::with_source;

/// How far into a page its title is looked for, when nothing else of it is wanted.
const TITLE_WITHIN: u64 = 1 << 20;

/// The form in which a body is handed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum ContentForm {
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
pub enum ConvertedBody {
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
pub struct LoadedDocument {
    pub document: StoredDocument,
    /// Only their start, in [`Form::None`].
    pub chunks: Chunks,
    pub form: ContentForm,
}

impl LoadedDocument {
    pub async fn of(
        document: StoredDocument,
        form: ContentForm,
        store: &dyn Store,
    ) -> Result<LoadedDocument> {
        let most = if form == ContentForm::None { TITLE_WITHIN } else { u64::MAX };
        Ok(LoadedDocument { chunks: store.body(document.id, most).await?, document, form })
    }

    pub fn title(&self) -> Result<Option<String>> {
        Ok(self.parse(forbear_content::title)?.flatten())
    }

    pub fn render(&self) -> Result<ConvertedBody> {
        let convert = match self.form {
            ContentForm::None => return Ok(ConvertedBody::Omitted),
            ContentForm::Raw => return Ok(ConvertedBody::Raw),
            ContentForm::Text => forbear_content::text,
            ContentForm::Markdown => forbear_content::markdown,
            ContentForm::Article => forbear_content::article,
        };
        if self.parse(forbear_content::is_pdf)? == Some(true) {
            let text = pdf::text(&self.chunks).context(|| DAMAGED)?;
            return Ok(text.map_or_else(ConvertedBody::Binary, ConvertedBody::PdfText));
        }
        Ok(match self.parse(convert)? {
            Some(Converted::Text(text)) => ConvertedBody::Text(text),
            Some(Converted::Json(json)) => ConvertedBody::Json(json),
            Some(Converted::Binary) => ConvertedBody::Binary("the body is not text".to_owned()),
            Some(Converted::Refused(why)) => ConvertedBody::Refused(why),
            None => ConvertedBody::Refused("the conversion failed".to_owned()),
        })
    }

    /// The warning for a body that lacks the form that was asked for.
    pub fn lack(&self, why: &str) -> String {
        let form = match self.form {
            ContentForm::Markdown => "Markdown",
            ContentForm::Article => "article",
            ContentForm::None | ContentForm::Raw | ContentForm::Text => "text",
        };
        format!("no {form}: {why}; --content raw gives the body")
    }

    /// Reads the body with a parser whose panic must cost only this item.
    fn parse<T>(&self, parser: impl FnOnce(&BodySource<'_>) -> io::Result<T>) -> Result<Option<T>> {
        let read = || with_source(&self.document.head, self.document.bytes, &self.chunks, parser);
        catch_unwind(AssertUnwindSafe(read)).ok().transpose().context(|| DAMAGED)
    }
}

pub const DAMAGED: &str = "a stored body is damaged";
