//! The result of `read`: one part of a document.

use forbear_common::error::{Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use super::UNTRUSTED;
use super::calls::{MAX_NAME_CHARS, ReadCall, TextForm};
use crate::model::ItemQuery;
use crate::model::text::clip;
use crate::output::JobView;
use crate::output::content::{ConvertedBody, LoadedDocument};

#[derive(Serialize, JsonSchema)]
pub struct DocumentPart {
    job: String,
    id: String,
    form: TextForm,
    offset: usize,
    /// Where the next part begins, or null at the end.
    next_offset: Option<usize>,
    total_chars: usize,
    notice: &'static str,
    untrusted: PartText,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Part")]
struct PartText {
    text: String,
}

impl DocumentPart {
    pub async fn of(job: &str, view: &JobView<'_>, call: ReadCall) -> Result<DocumentPart> {
        let ReadCall { id, form, offset, max_chars, .. } = call;
        let max_chars = max_chars.checked()?;
        let named = ItemQuery::Named { id: id.clone(), urls: Vec::new() };
        let Some(item) = view.store.items(named).await?.pop() else {
            bail!("{job} has no source with the id {}", clip(&id, MAX_NAME_CHARS));
        };
        if view.is_too_stale(&item) {
            bail!("the document of {id} is too old; `fetch` it again");
        }
        let Some(document) = item.document else {
            bail!("{id} has no accepted document: its state is {}", item.outcome.state);
        };
        let converted = LoadedDocument::of(document, form.into(), view.store).await?.convert()?;
        let whole = match text_of(converted) {
            Ok(whole) => view.secrets.mask(&whole),
            Err(why) => bail!("{id} cannot be read as text: {why}"),
        };
        let total_chars = whole.chars().count();
        let end = offset.saturating_add(max_chars);
        Ok(DocumentPart {
            job: job.to_owned(),
            id,
            form,
            offset,
            next_offset: (end < total_chars).then_some(end),
            total_chars,
            notice: UNTRUSTED,
            untrusted: PartText { text: whole.chars().skip(offset).take(max_chars).collect() },
        })
    }
}

/// The text of a converted body, or why it has none.
pub fn text_of(converted: ConvertedBody) -> Result<String, String> {
    match converted {
        ConvertedBody::Text(text) | ConvertedBody::PdfText(text) => Ok(text),
        ConvertedBody::Json(json) => Ok(json.get().to_owned()),
        ConvertedBody::Binary(why) | ConvertedBody::Refused(why) => Err(why),
        ConvertedBody::Omitted | ConvertedBody::Raw => Err("no text was asked for".to_owned()),
    }
}
