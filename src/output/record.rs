//! An item as exports print it. Every key is always present.

use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use base64::Engine;
use forbear_content::{Content, Evidence};
use forbear_core::{Reason, State};
use serde::Serialize;
use serde_json::value::RawValue;

use super::advice::Advice;
use crate::body::Chunks;
use crate::clock::Stamp;
use crate::digest;
use crate::error::{Context, Result};
use crate::judge::with_source;
use crate::store::{Attempt, Document, Item, Store};

/// How far into a page its title is looked for, when nothing else of it is wanted.
const TITLE_WITHIN: u64 = 1 << 20;

/// The form in which a body is handed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Form {
    /// No content
    None,
    /// The body as it was sent, decompressed
    Raw,
    /// HTML as Markdown, JSON parsed, other text as it is
    Markdown,
}

#[derive(Debug, Serialize)]
pub struct Record {
    id: String,
    url: String,
    source: Origin,
    parent: Option<String>,
    required: bool,
    claims: Vec<String>,
    meta: Box<RawValue>,
    state: State,
    reason: Option<Reason>,
    detail: Option<String>,
    next_action: Option<String>,
    not_before: Option<Stamp>,
    warnings: Vec<String>,
    document: Option<Accepted>,
    history: Vec<Attempt>,
}

#[derive(Debug, Serialize)]
struct Origin {
    file: Option<String>,
    line: Option<u64>,
}

#[derive(Debug, Serialize)]
struct Accepted {
    final_url: String,
    title: Option<String>,
    content_type: Option<String>,
    bytes: u64,
    sha256: String,
    mode: &'static str,
    fetched_at: Stamp,
    checked_at: Stamp,
    cached_at: Option<Stamp>,
    stale: bool,
    evidence: Vec<Evidence>,
    #[serde(flatten)]
    content: Rendered,
}

/// At most one of these is set.
#[derive(Debug, Default, Serialize)]
pub struct Rendered {
    pub content: Option<String>,
    pub content_base64: Option<String>,
    pub json: Option<Box<RawValue>>,
}

impl Record {
    pub async fn of(item: Item, form: Form, store: &dyn Store, advice: &Advice) -> Result<Record> {
        let mut warnings = Vec::new();
        let document = match item.document {
            None => None,
            Some(document) => {
                let chunks =
                    store.body(document.id, if form == Form::None { TITLE_WITHIN } else { u64::MAX }).await?;
                let title =
                    guarded(|| with_source(&document.head, document.bytes, &chunks, forbear_content::title))?
                        .flatten();
                let content = render(&document, &chunks, form)?.unwrap_or_else(|why| {
                    warnings.push(why);
                    Rendered::default()
                });
                Some(Accepted {
                    content_type: forbear_content::media_type(document.head.content_type.as_deref()),
                    final_url: document.head.final_url,
                    title,
                    bytes: document.bytes,
                    sha256: digest::hex(&document.sha256),
                    mode: "fetch",
                    fetched_at: Stamp(document.head.fetched_at),
                    checked_at: Stamp(document.checked_at),
                    cached_at: None,
                    stale: item.outcome.state != State::Success,
                    evidence: item.evidence,
                    content,
                })
            }
        };
        Ok(Record {
            id: item.id,
            url: item.url,
            source: Origin { line: item.file.is_some().then_some(item.position.line), file: item.file },
            parent: None,
            required: item.required,
            claims: item.claims,
            meta: item
                .meta
                .map_or_else(|| RawValue::from_string("{}".to_owned()), Ok)
                .context(|| "cannot write `meta`")?,
            state: item.outcome.state,
            reason: item.outcome.reason,
            detail: item.detail,
            next_action: advice.next_action(item.outcome),
            not_before: item.outcome.not_before.map(Stamp),
            warnings,
            document,
            history: item.history,
        })
    }
}

/// A body in some form, or why it has no such form.
pub fn render(document: &Document, chunks: &Chunks, form: Form) -> Result<Result<Rendered, String>> {
    let text = |text| Rendered { content: Some(text), ..Rendered::default() };
    let refused = |why: &str| Err(format!("no Markdown: {why}; --content raw gives the body"));
    Ok(match form {
        Form::None => Ok(Rendered::default()),
        Form::Raw => {
            let mut bytes = Vec::with_capacity(document.bytes as usize);
            chunks.reader().read_to_end(&mut bytes).context(|| "a stored body is damaged")?;
            Ok(String::from_utf8(bytes).map_or_else(
                |error| Rendered {
                    content_base64: Some(base64::prelude::BASE64_STANDARD.encode(error.as_bytes())),
                    ..Rendered::default()
                },
                text,
            ))
        }
        Form::Markdown => {
            match guarded(|| with_source(&document.head, document.bytes, chunks, forbear_content::markdown))?
            {
                Some(Content::Text(markdown)) => Ok(text(markdown)),
                Some(Content::Json(json)) => Ok(Rendered { json: Some(json), ..Rendered::default() }),
                Some(Content::Binary) => refused("the body is not text"),
                Some(Content::Refused(why)) => refused(&why),
                None => refused("the conversion failed"),
            }
        }
    })
}

/// Reads a body with a parser whose panic must cost only that item.
fn guarded<T>(read: impl FnOnce() -> io::Result<T>) -> Result<Option<T>> {
    catch_unwind(AssertUnwindSafe(read)).ok().transpose().context(|| "a stored body is damaged")
}
