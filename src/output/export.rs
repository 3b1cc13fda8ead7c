//! Records, streamed in the order of their inputs.

use std::io::{self, Write};
use std::path::Path;

use forbear_core::State;
use serde_json::json;

use super::advice::Advice;
use super::record::{Form, Record};
use super::status::Status;
use crate::clock::system_time;
use crate::error::{Context, Result, bail};
use crate::store::{Position, Query, Store};

const PAGE: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One record a line
    Jsonl,
    /// One object: the verdict, the claims, and the records under `results`
    Json,
}

impl Format {
    /// The format that a file's name asks for.
    pub fn of(path: &Path) -> Result<Format> {
        match path.extension().map(|extension| extension.to_string_lossy().to_ascii_lowercase()).as_deref() {
            Some("json") => Ok(Format::Json),
            Some("jsonl" | "ndjson" | "txt") | None => Ok(Format::Jsonl),
            Some(other) => bail!("cannot write a .{other} file; end the name in .jsonl or .json"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Export {
    pub format: Format,
    pub form: Form,
    /// Empty for all.
    pub states: Vec<State>,
}

impl Export {
    pub async fn write(&self, store: &dyn Store, advice: &Advice, out: &mut impl Write) -> Result<()> {
        let failed = || "cannot write the export";
        if self.format == Format::Json {
            let Status { complete, verdict, claims, .. } = Status::of(store, advice, system_time()).await?;
            write!(
                out,
                r#"{{"complete":{complete},"verdict":{},"claims":{},"results":["#,
                json!(verdict),
                json!(claims)
            )
            .context(failed)?;
        }
        let mut after = None;
        loop {
            let page = Query::Page {
                after: after.unwrap_or(Position::default()),
                states: self.states.clone(),
                limit: PAGE,
            };
            let items = store.items(page).await?;
            if items.is_empty() {
                break;
            }
            for item in items {
                let is_first = after.replace(item.position).is_none();
                self.write_record(out, &Record::of(item, self.form, store, advice).await?, is_first)
                    .context(failed)?;
            }
        }
        if self.format == Format::Json {
            out.write_all(b"\n]}\n").context(failed)?;
        }
        Ok(())
    }

    fn write_record(&self, out: &mut impl Write, record: &Record, is_first: bool) -> io::Result<()> {
        let (before, after) = match self.format {
            Format::Jsonl => ("", "\n"),
            Format::Json => (if is_first { "\n" } else { ",\n" }, ""),
        };
        out.write_all(before.as_bytes())?;
        serde_json::to_writer(&mut *out, record)?;
        out.write_all(after.as_bytes())
    }
}
