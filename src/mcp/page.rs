//! The answer of `read`: a part of one document.

use forbear_common::error::{Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use super::UNTRUSTED;
use super::calls::{Read, TextForm};
use crate::model::ItemQuery;
use crate::model::text::clip;
use crate::output::JobView;
use crate::output::content::{ConvertedBody, LoadedDocument};

#[derive(Serialize, JsonSchema)]
pub struct Page {
    job: String,
    id: String,
    form: TextForm,
    offset: usize,
    /// Where the next part begins, or null at the end.
    next_offset: Option<usize>,
    total_chars: usize,
    notice: &'static str,
    untrusted: Part,
}

#[derive(Serialize, JsonSchema)]
struct Part {
    text: String,
}

impl Page {
    pub async fn of(job: &str, view: &JobView<'_>, call: Read) -> Result<Page> {
        let Read { id, form, offset, max_chars, .. } = call;
        let max_chars = max_chars.checked()?;
        let named = ItemQuery::Named { id: id.clone(), urls: Vec::new() };
        let Some(item) = view.store.items(named).await?.pop() else {
            bail!("{job} has no source with the id {}", clip(&id, 100));
        };
        if view.is_too_stale(&item) {
            bail!("the document of {id} is too old; `fetch` it again");
        }
        let Some(document) = item.document else {
            bail!("{id} has no accepted document: its state is {}", item.outcome.state);
        };
        let rendering = LoadedDocument::of(document, form.into(), view.store).await?.render()?;
        let whole = match text_of(rendering) {
            Ok(whole) => view.secrets.mask(&whole),
            Err(why) => bail!("{id} cannot be read as text: {why}"),
        };
        let (total_chars, end) = (whole.chars().count(), offset.saturating_add(max_chars));
        Ok(Page {
            job: job.to_owned(),
            id,
            form,
            offset,
            next_offset: (end < total_chars).then_some(end),
            total_chars,
            notice: UNTRUSTED,
            untrusted: Part { text: whole.chars().skip(offset).take(max_chars).collect() },
        })
    }
}

/// A rendering's text, or why it has none.
pub fn text_of(rendering: ConvertedBody) -> Result<String, String> {
    match rendering {
        ConvertedBody::Text(text) | ConvertedBody::PdfText(text) => Ok(text),
        ConvertedBody::Json(json) => Ok(json.get().to_owned()),
        ConvertedBody::Binary(why) | ConvertedBody::Refused(why) => Err(why),
        ConvertedBody::Omitted | ConvertedBody::Raw => Err("no text was asked for".to_owned()),
    }
}
