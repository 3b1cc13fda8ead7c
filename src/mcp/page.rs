//! The result of `read`: one part of a document.

use std::ops::Range;
use std::sync::LazyLock;

use forbear_common::error::{Result, bail};
use forbear_content::{Conversion, LinkStyle};
use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::UNTRUSTED;
use super::calls::{MAX_NAME_CHARS, ReadCall, TextForm};
use super::document::{Document, Heading, markdown_headings, text_of};
use crate::model::text::clip;
use crate::model::{ItemQuery, StoredDocument, StoredItem, Timestamp};
use crate::output::JobView;
use crate::output::content::{ContentForm, LoadedDocument};

/// In Base64 this is 5 MB, which is the most that some models take.
const MAX_IMAGE_BYTES: usize = 3_750_000;

/// The address of a link in Markdown.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\]\([^)]*\)").expect("a constant pattern"));

#[derive(Serialize, JsonSchema)]
pub struct DocumentPart {
    job: String,
    id: String,
    form: TextForm,
    fetched_at: Timestamp,
    offset: usize,
    /// Where the next part begins, or null at the end.
    next_offset: Option<usize>,
    total_chars: usize,
    notice: &'static str,
    untrusted: PartText,
    /// The screenshot, which goes beside this as an image.
    #[serde(skip)]
    pub png: Option<Vec<u8>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Part")]
struct PartText {
    text: String,
}

impl DocumentPart {
    pub async fn of(job: &str, view: &JobView<'_>, call: ReadCall) -> Result<DocumentPart> {
        let ReadCall { id, form, heading, offset, max_chars, .. } = call;
        let max_chars = max_chars.checked()?;
        let named = ItemQuery::Named { id: id.clone(), urls: vec![id.clone()] };
        let Some(item) = view.store.items(named).await?.pop() else {
            bail!("{job} has no source with the id {}", clip(&id, MAX_NAME_CHARS));
        };
        if view.is_too_stale(&item) {
            bail!("the document of {id} is too old; `fetch` it again");
        }
        let Some(document) = &item.document else {
            bail!("{id} has no accepted document: its state is {}", item.outcome.state);
        };
        let is_first_look = form.is_none() && heading.is_none() && offset == 0;
        let form = form.unwrap_or_default();
        let wants_image = is_first_look || form == TextForm::Screenshot;
        let png = if wants_image { view.store.screenshot(document.id).await? } else { None };
        match png.as_ref().map(Vec::len) {
            None if form == TextForm::Screenshot => {
                bail!("{id} has no screenshot; `fetch` it with the mode `screenshot`")
            }
            Some(MAX_IMAGE_BYTES..) if form == TextForm::Screenshot => {
                bail!("the screenshot of {id} is too large to return")
            }
            _ => {}
        }
        let (whole, mut headings) = match read_text(&item, document, form, view).await? {
            Ok(read) => read,
            Err(why) => bail!("{id} cannot be read as text: {why}"),
        };
        if form == TextForm::Article
            && heading.is_some()
            && let Ok(page) = Document::of(&item, document, view).await?
        {
            restore_headline(&mut headings, page);
        }
        let total_chars = whole.chars().count();
        let section = heading.map_or(Ok(0..total_chars), |heading| section(&whole, &headings, &heading))?;
        let offset = offset.max(section.start);
        let end = offset.saturating_add(max_chars).min(section.end);
        Ok(DocumentPart {
            job: job.to_owned(),
            id,
            form,
            fetched_at: Timestamp(document.head.fetched_at),
            offset,
            next_offset: (end < section.end).then_some(end),
            total_chars,
            notice: UNTRUSTED,
            untrusted: PartText { text: whole.chars().take(end).skip(offset).collect() },
            png: png.filter(|png| png.len() < MAX_IMAGE_BYTES),
        })
    }
}

/// The inner error says why the document has no text.
async fn read_text(
    item: &StoredItem,
    document: &StoredDocument,
    form: TextForm,
    view: &JobView<'_>,
) -> Result<Result<(String, Vec<Heading>), String>> {
    let form = match form {
        TextForm::Screenshot => return Ok(Ok(Default::default())),
        TextForm::Text => {
            return Ok(Document::of(item, document, view).await?.map(|it| (it.text, it.headings)));
        }
        TextForm::Markdown => ContentForm::Markdown,
        TextForm::Article => ContentForm::Article,
    };
    let loaded = LoadedDocument::of(document.clone(), form, view.store).await?;
    let selection = &view.reading(item).selection;
    let (converted, _) = loaded.convert_with(Conversion {
        selection,
        links: LinkStyle::Absolute,
        evidence: &item.findings.evidence,
    })?;
    Ok(text_of(converted).map(|text| view.secrets.mask(&text)).map(|text| {
        let headings = markdown_headings(&text);
        (text, headings)
    }))
}

/// An article leaves out the headline that repeats the title, but a passage may name it. Its section begins
/// where the article does.
fn restore_headline(headings: &mut Vec<Heading>, page: Document) {
    let title = letters(&page.title.unwrap_or_default());
    let mut named = page.headings.into_iter().map(|heading| (letters(&heading.text), heading));
    if let Some((name, headline)) = named.find(|(name, _)| !name.is_empty() && title.contains(name.as_str()))
        && headings.iter().all(|heading| letters(&heading.text) != name)
    {
        headings.insert(0, Heading { start: 0, ..headline });
    }
}

/// What is compared of a heading, so that its case, its Markdown and its links' addresses do not matter.
fn letters(heading: &str) -> String {
    ADDRESS.replace_all(heading, "").to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

/// The characters from a heading to the next of its level or above. An exact name outranks a part of one.
fn section(text: &str, headings: &[Heading], wanted: &str) -> Result<Range<usize>> {
    let name = letters(wanted);
    let exact = headings.iter().position(|heading| letters(&heading.text) == name);
    let partial =
        || headings.iter().position(|heading| !name.is_empty() && letters(&heading.text).contains(&name));
    let Some(index) = exact.or_else(partial) else {
        let names: Vec<_> = headings.iter().map(|heading| ADDRESS.replace_all(&heading.text, "]")).collect();
        bail!("there is no such heading. The page's own words for its headings are: {}", json!(names));
    };
    let next = headings[index + 1..].iter().find(|next| next.level <= headings[index].level);
    let [start, end] = [headings[index].start, next.map_or(text.len(), |next| next.start)]
        .map(|at| text[..at].chars().count());
    Ok(start..end)
}
