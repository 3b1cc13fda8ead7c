//! Loads a stored body and converts it to the form that `--content` asks for.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use forbear_common::error::{Context, Result};
use forbear_content::{BodySource, Conversion, ConversionWarning, Converted, LinkStyle, Selection, TextForm};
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

/// How Markdown has its links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Links {
    /// With their whole URLs
    #[default]
    Absolute,
    /// To the files of the same folder, where it has the page; otherwise absolute
    Relative,
    /// As their text alone, and without images
    None,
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
    pub async fn of(document: StoredDocument, form: ContentForm, store: &Arc<dyn Store>) -> Result<Self> {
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

    /// The body in its form, with its links absolute.
    pub fn convert(&self, selection: &Selection) -> Result<ConvertedBody> {
        Ok(self.convert_with(Conversion { selection, links: LinkStyle::Absolute, evidence: &[] })?.0)
    }

    /// The body in its form, and warnings about what that was made from.
    pub fn convert_with(
        &self,
        conversion: Conversion<'_>,
    ) -> Result<(ConvertedBody, Vec<ConversionWarning>)> {
        let form = match self.form {
            ContentForm::None => return Ok((ConvertedBody::Omitted, Vec::new())),
            ContentForm::Raw => return Ok((ConvertedBody::Raw, Vec::new())),
            ContentForm::Text => TextForm::Text,
            ContentForm::Markdown => TextForm::Markdown,
            ContentForm::Article => TextForm::Article,
        };
        if self.parse(forbear_content::is_pdf)? == Some(true) {
            let text = pdf::text(&self.chunks).context(|| DAMAGED)?;
            return Ok((text.map_or_else(ConvertedBody::Binary, ConvertedBody::PdfText), Vec::new()));
        }
        let (converted, warnings) = self.parse(|source| conversion.convert(source, form))?.unzip();
        let converted = match converted {
            Some(Converted::Text(text)) => ConvertedBody::Text(text),
            Some(Converted::Json(json)) => ConvertedBody::Json(json),
            Some(Converted::Binary) => ConvertedBody::Binary("the body is not text".to_owned()),
            Some(Converted::Refused(why)) => ConvertedBody::Refused(why),
            None => ConvertedBody::Refused("the conversion failed".to_owned()),
        };
        Ok((converted, warnings.unwrap_or_default()))
    }

    /// The markup of a body that is XML. Its text alone would lack what its attributes hold.
    pub fn xml_source(&self) -> Result<Option<String>> {
        Ok(self.parse(forbear_content::xml_source)?.flatten())
    }

    /// The main content, if the body is an HTML page.
    #[cfg(feature = "cli")]
    pub fn main_text(&self, selection: &Selection) -> Result<Option<forbear_content::MainText>> {
        let conversion = Conversion { selection, links: LinkStyle::Absolute, evidence: &[] };
        Ok(self.parse(|source| conversion.main_text(source))?.flatten())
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
