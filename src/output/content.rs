//! Loads a stored body and converts it to the form that `--content` asks for.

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

/// When only the title is wanted, no more of a body than this is loaded.
const MAX_TITLE_SEARCH_BYTES: u64 = 1 << 20;
pub const DAMAGED: &str = "a stored body is damaged";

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

/// The result of converting a body to a [`ContentForm`].
#[derive(Debug)]
pub enum ConvertedBody {
    /// No content was asked for.
    Omitted,
    /// The caller reads the stored bytes from [`LoadedDocument::chunks`].
    Raw,
    Text(String),
    PdfText(String),
    Json(Box<RawValue>),
    /// The body holds no text, for this reason.
    Binary(String),
    /// The body is text but could not be converted, for this reason.
    Refused(String),
}

/// A document with its body read from the store.
#[derive(Debug)]
pub struct LoadedDocument {
    pub document: StoredDocument,
    /// With [`ContentForm::None`], this may be only the start of the body.
    pub chunks: Chunks,
    pub form: ContentForm,
}

impl LoadedDocument {
    pub async fn of(document: StoredDocument, form: ContentForm, store: &dyn Store) -> Result<Self> {
        let max_bytes = if form == ContentForm::None { MAX_TITLE_SEARCH_BYTES } else { u64::MAX };
        Ok(LoadedDocument { chunks: store.body(document.id, max_bytes).await?, document, form })
    }

    /// Whether the body was loaded whole, and is not the one that was stored.
    pub fn is_damaged(&self) -> bool {
        let is_whole = self.form != ContentForm::None || self.document.bytes <= MAX_TITLE_SEARCH_BYTES;
        is_whole && !self.chunks.is_intact(&self.document.sha256)
    }

    pub fn title(&self) -> Result<Option<String>> {
        Ok(self.parse(forbear_content::title)?.flatten())
    }

    pub fn convert(&self) -> Result<ConvertedBody> {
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

    /// The warning for a body that could not be converted.
    pub fn missing_form_warning(&self, why: &str) -> String {
        let form = match self.form {
            ContentForm::Markdown => "Markdown",
            ContentForm::Article => "article",
            ContentForm::None | ContentForm::Raw | ContentForm::Text => "text",
        };
        format!("there is no {form}: {why}. Use --content raw to get the body")
    }

    /// Runs a parser on the body. A panic in the parser gives `None`, so that it affects only this item.
    fn parse<T>(&self, parser: impl FnOnce(&BodySource<'_>) -> io::Result<T>) -> Result<Option<T>> {
        let read = || with_source(&self.document.head, self.document.bytes, &self.chunks, parser);
        catch_unwind(AssertUnwindSafe(read)).ok().transpose().context(|| DAMAGED)
    }
}
