//! A job's items, streamed in the order of their inputs into one of several formats.

mod csv;
mod file_name;
mod files;
mod folder;
mod items;
mod json;
mod selection;
mod warc;

use std::path::Path;

use forbear_common::error::{Result, bail};
use forbear_core::State;

use self::folder::Folder;
pub use self::items::Items;
use self::selection::Selection;
use super::JobView;
use super::content::ContentForm;
use super::destination::Destination;

const CANNOT_WRITE: &str = "cannot write the export";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One record a line
    Jsonl,
    /// One object: the verdict, the claims, and the records under `results`
    Json,
    /// A table for spreadsheets, one row an item
    Csv,
    /// A folder with one file a document, and an index
    Files,
    /// A web archive of the bodies as they were received
    Warc,
}

impl Format {
    /// The format that a name asks for.
    pub fn of(path: &Path) -> Result<Format> {
        Ok(match extension(path).as_deref() {
            _ if names_folder(path) => Format::Files,
            Some("jsonl" | "ndjson" | "txt") | None => Format::Jsonl,
            Some("json") => Format::Json,
            Some("csv") => Format::Csv,
            Some("warc") => Format::Warc,
            Some("gz") if extension(&path.with_extension("")).as_deref() == Some("warc") => Format::Warc,
            Some(other) => bail!(
                "cannot write a .{other} file; end the name in .jsonl, .json, .csv or .warc.gz, \
                 or in / for a folder"
            ),
        })
    }
}

fn extension(path: &Path) -> Option<String> {
    path.extension().map(|extension| extension.to_string_lossy().to_ascii_lowercase())
}

fn names_folder(path: &Path) -> bool {
    path != Path::new("-") && (path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator))
}

#[derive(Clone, Debug)]
pub struct Export {
    pub format: Format,
    pub form: ContentForm,
    /// Empty for all.
    pub states: Vec<State>,
    /// Only items that are not a success, or whose document is over `--max-stale`.
    pub is_unresolved: bool,
}

impl Export {
    /// Fails as [`Export::write`] would for want of a place to write, and changes nothing.
    pub fn rehearse(&self, path: &Path) -> Result<()> {
        match self.format {
            Format::Files => Folder::open(path).map(drop),
            // Opening a pipe would wait for its reader, and then give it an early end.
            _ if path.exists() && !path.is_file() => Ok(()),
            _ => Destination::open(path).map(drop),
        }
    }

    pub async fn write(&self, view: &JobView<'_>, path: &Path) -> Result<()> {
        let selection = Selection::new(view, self);
        if self.format != Format::Files && names_folder(path) {
            bail!("{} is a folder; name a file, or use --format files", path.display());
        }
        match self.format {
            Format::Jsonl => json::write_lines(selection, self.form, Destination::open(path)?).await,
            Format::Json => json::write_object(selection, self.form, Destination::open(path)?).await,
            Format::Csv => csv::write(selection, self.form, Destination::open(path)?).await,
            Format::Files => files::write(selection, self.form, Folder::open(path)?).await,
            Format::Warc => {
                let compressed = extension(path).as_deref() != Some("warc");
                warc::write(selection, compressed, Destination::open(path)?).await
            }
        }
    }
}
