//! Writes a job's items in a file format, in the order of their inputs, without holding them in memory.
//!
//! # Adding a format
//!
//! 1. Write a file beside this one with a function like `json::write_lines`. It opens an [`OutputFile`],
//!    writes each record of [`ExportCursor::records`], and calls `finish`.
//! 2. Add a variant to [`ExportFormat`]. Its doc comment is its help for `--format`. The compiler then asks for
//!    its file extensions in [`ExportFormat::extensions`], and for the call in [`Export::write`].
//! 3. Add it to the two other lists of formats: the help for `-o` in `cli/output.rs`, and docs/commands.md.

mod batch;
mod columns;
mod csv;
mod cursor;
mod file_name;
mod files;
mod folder;
mod items;
mod json;
mod names;
mod records;
mod server_name;
mod sheet;
mod stream;
mod table;
mod tables;
mod warc;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;
use forbear_common::error::{Context, Result, bail};
use forbear_content::LinkStyle;
use forbear_core::State;

use self::cursor::ExportCursor;
pub use self::files::FileChoices;
use self::folder::OutputFolder;
pub use self::items::{Keep, ObjectChoice};
pub use self::names::{FolderLayout, NameBy};
pub use self::stream::Stream;
use super::JobView;
use super::content::{ContentForm, Links};
pub use super::file::draft::exit_without_drafts;
use super::file::{CANNOT_WRITE, OutputFile};
use crate::input::Sheet;
use crate::model::{Ancestry, ItemQuery, Position, StoredItem};
use crate::settings::Collections;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ExportFormat {
    /// One JSON record per line
    Jsonl,
    /// One object: the verdict, the claims, and the records under `results`
    Json,
    /// A table for spreadsheets, with one row per item
    Csv,
    /// A workbook, with a sheet for each table
    Xlsx,
    /// A Parquet file of one table
    Parquet,
    /// A SQLite database, with every table
    Sqlite,
    /// Your own table, row for row, with the fields and the outcome as new columns
    Sheet,
    /// A folder with one file per document, and an index
    Files,
    /// A web archive of the bodies as they were received
    Warc,
    /// The output lines of OpenAI's batch format, failures included
    Batch,
}

impl ExportFormat {
    /// The extensions of `-o FILE` that select this format. Messages suggest the first.
    fn extensions(self) -> &'static [&'static str] {
        match self {
            ExportFormat::Jsonl => &["jsonl", "ndjson", "txt"],
            ExportFormat::Json => &["json"],
            ExportFormat::Csv => &["csv"],
            ExportFormat::Xlsx => &["xlsx"],
            ExportFormat::Parquet => &["parquet"],
            ExportFormat::Sqlite => &["sqlite", "sqlite3"],
            ExportFormat::Files | ExportFormat::Batch | ExportFormat::Sheet => &[],
            ExportFormat::Warc => &["warc.gz", "warc"],
        }
    }

    pub fn holds_tables(self) -> bool {
        matches!(self, ExportFormat::Xlsx | ExportFormat::Sqlite)
    }

    /// The format that a path asks for.
    pub fn of(path: &Path) -> Result<ExportFormat> {
        if names_folder(path) {
            return Ok(ExportFormat::Files);
        }
        let Some(last) = extension(path) else { return Ok(ExportFormat::Jsonl) };
        let last_two = format!("{}.{last}", extension(&path.with_extension("")).unwrap_or_default());
        let formats = ExportFormat::value_variants().iter();
        let matches =
            |format: &&ExportFormat| format.extensions().iter().any(|it| *it == last || *it == last_two);
        if let Some(format) = formats.clone().find(matches) {
            return Ok(*format);
        }
        let known: Vec<_> = formats.filter_map(|format| format.extensions().first().copied()).collect();
        bail!("cannot write a .{last} file; end the name in .{}, or in / for a folder", known.join(", ."))
    }
}

fn extension(path: &Path) -> Option<String> {
    path.extension().map(|extension| extension.to_string_lossy().to_ascii_lowercase())
}

fn names_folder(path: &Path) -> bool {
    path != Path::new("-") && (path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator))
}

/// Which items to export, and in what form.
pub struct Export {
    pub format: ExportFormat,
    pub form: ContentForm,
    /// Only items in these states are exported. An empty list means all.
    pub states: Vec<State>,
    /// Whether to export only the items that are not a success, or whose document is over `--max-stale`.
    pub is_unresolved: bool,
    /// Only the items of this table are exported.
    pub table: Option<String>,
    /// Set if the objects in the documents are exported, in place of records.
    pub objects: Option<ObjectChoice>,
    /// Whether to export only what is new or changed: within this time, or else since the last refresh began.
    pub is_changed: bool,
    pub changed_within: Option<Duration>,
    pub links: Links,
    pub files: FileChoices,
    pub collections: Collections,
}

impl Export {
    /// Checks that the export can be written to `path`, and changes nothing. A run calls this before it starts to fetch.
    pub fn check_writable(&self, path: &Path) -> Result<()> {
        self.check_choices(path)?;
        match self.format {
            ExportFormat::Files => OutputFolder::open(path).map(drop),
            // Opening a pipe would wait for its reader, and closing it would end the reader's input early.
            _ if path.exists() && !path.is_file() => Ok(()),
            ExportFormat::Sqlite => table::sqlite::open(path).map(drop),
            _ => OutputFile::open(path).map(drop),
        }
    }

    fn check_choices(&self, path: &Path) -> Result<()> {
        use ExportFormat::*;
        let file_format =
            if self.format == Sheet { ExportFormat::of(path).unwrap_or(Csv) } else { self.format };
        if file_format == Xlsx && !cfg!(feature = "xlsx")
            || file_format == Parquet && !cfg!(feature = "parquet")
        {
            bail!("this forbear was built without the feature `{}`", file_format.extensions()[0]);
        }
        if self.format == Sheet
            && (!matches!(file_format, Csv | Xlsx | Jsonl)
                || self.table.is_some()
                || self.is_unresolved
                || self.is_changed
                || !self.states.is_empty())
        {
            bail!("--format sheet writes every row of your table, to a .csv, .tsv or .xlsx file");
        }
        if self.objects.is_some() && !matches!(self.format, Jsonl | Csv | Xlsx | Parquet | Sqlite) {
            bail!(
                "--items writes JSON Lines or tables; end the name in .jsonl, .csv, .xlsx, .parquet or .sqlite"
            );
        }
        if self.format != Files && (self.files != FileChoices::default() || self.links == Links::Relative) {
            bail!(
                "--name-by, --layout, --front-matter and --links relative are for the files of a folder; give -o DIR/"
            );
        }
        if self.format == Files && self.is_changed && path.join(folder::INDEX).exists() {
            bail!(
                "{} holds an export, and --changed would replace it with only what has changed; name a new folder, \
                 or leave out --changed to bring this one up to date",
                path.display()
            );
        }
        if self.links != Links::Absolute && !matches!(self.form, ContentForm::Markdown | ContentForm::Article)
        {
            bail!("--links applies to Markdown; give --content markdown or --content article");
        }
        if self.files.front_matter && matches!(self.form, ContentForm::Raw | ContentForm::None) {
            bail!("--front-matter applies to text; give --content markdown, article or text");
        }
        self.refuse_folder(path)
    }

    /// The table that an item's site or its list gives it.
    fn table_of(&self, url: &str, ancestry: &Ancestry) -> Option<String> {
        let url = ancestry.first_url.clone().or_else(|| url.parse().ok());
        let of_url = url
            .and_then(|url| self.collections.at(&url, ancestry.lineage.as_ref()).table().map(str::to_owned));
        of_url.or_else(|| Some(ancestry.lineage.as_ref()?.table.clone()))
    }

    fn table_name(&self, item: &StoredItem) -> String {
        let default = if self.objects.is_some() { items::ITEMS } else { tables::RECORDS };
        self.table_of(&item.url, &item.ancestry).unwrap_or_else(|| default.to_owned())
    }

    fn is_in_table(&self, item: &StoredItem) -> bool {
        self.table.as_ref().is_none_or(|wanted| wanted.to_lowercase() == self.table_name(item).to_lowercase())
    }

    async fn is_changed_enough(&self, item: &StoredItem, view: &JobView<'_>) -> Result<bool> {
        if !self.is_changed {
            return Ok(true);
        }
        let Some(since) = view.changes_from(self.changed_within).await? else { return Ok(false) };
        view.is_new_or_changed(item, since).await
    }

    fn link_style(&self) -> LinkStyle<'static> {
        if self.links == Links::None { LinkStyle::None } else { LinkStyle::Absolute }
    }

    /// Refuses a `--table` that no item belongs to.
    async fn check_table(&self, view: &JobView<'_>) -> Result<()> {
        let Some(wanted) = &self.table else { return Ok(()) };
        let (mut after, mut names) = (Position::default(), BTreeSet::new());
        loop {
            let items = view
                .store
                .items(ItemQuery::Page { after, states: Vec::new(), limit: cursor::PAGE_ITEMS })
                .await?;
            if items.iter().any(|item| self.is_in_table(item)) {
                return Ok(());
            }
            names.extend(items.iter().map(|item| self.table_name(item)));
            match items.last() {
                Some(last) => after = last.position,
                None => bail!("the job has no table `{wanted}`, only {}", Vec::from_iter(names).join(", ")),
            }
        }
    }

    fn refuse_folder(&self, path: &Path) -> Result<()> {
        if self.format != ExportFormat::Files && names_folder(path) {
            bail!("{} is a folder; name a file, or use --format files", path.display());
        }
        Ok(())
    }

    /// `sheet` is the job's table, which only the format `sheet` needs.
    pub async fn write(&self, view: &JobView<'_>, sheet: Option<&Sheet>, path: &Path) -> Result<()> {
        self.check_choices(path)?;
        self.check_table(view).await?;
        let cursor = ExportCursor::new(view, self);
        if let Some(choice) = &self.objects {
            return items::write(cursor, choice, path).await;
        }
        match self.format {
            ExportFormat::Jsonl => json::write_lines(cursor, path).await,
            ExportFormat::Json => json::write_object(cursor, path).await,
            ExportFormat::Csv => csv::write_records(cursor, path).await,
            ExportFormat::Xlsx | ExportFormat::Parquet | ExportFormat::Sqlite => {
                tables::write_records(cursor, path).await
            }
            ExportFormat::Sheet => {
                sheet::write(cursor, sheet.ok_or("the job has no table").context(|| CANNOT_WRITE)?, path)
                    .await
            }
            ExportFormat::Files => files::write(cursor, path).await,
            ExportFormat::Warc => warc::write(cursor, path).await,
            ExportFormat::Batch => batch::write(cursor, path).await,
        }
    }
}
