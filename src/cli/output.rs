//! The arguments that say what an export holds, for `export` and for the end of a run.

use std::path::{Path, PathBuf};

use forbear_common::error::{Result, bail};
use forbear_content::JsonPath;

use super::arguments::refuse_overwrite;
use crate::output::JobView;
use crate::output::content::{ContentForm, Links};
use crate::output::export::{Export, ExportFormat, FileChoices, FolderLayout, Keep, NameBy, ObjectChoice};
use crate::runner::{OpenJob, PreparedRun};
use crate::settings::Collections;

#[derive(Clone, Debug, clap::Args)]
pub struct ShapeArgs {
    /// The export's format [default: by the extension of -o, or jsonl]
    #[arg(long)]
    format: Option<ExportFormat>,
    /// The form of each document [default: markdown; raw with --name-by server]
    #[arg(long, value_name = "FORM")]
    content: Option<ContentForm>,
    /// Export the objects in an API's pages, in place of records [default: the site's `paginate.items`, or each
    /// page's only list]
    #[arg(long, value_name = "JSONPATH", conflicts_with = "content")]
    items: Option<Option<JsonPath>>,
    /// Export only one of the objects that share this value, such as $.id [default: the site's `paginate.key`]
    #[arg(long, value_name = "JSONPATH", requires = "items")]
    key: Option<JsonPath>,
    /// Which of the objects that share a key to export [default: first; last for a site with `since`]
    #[arg(long, value_name = "WHICH", requires = "items")]
    keep: Option<Keep>,
    /// Export only this table
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// How the files in a folder are named [default: url]
    #[arg(long, value_name = "HOW")]
    name_by: Option<NameBy>,
    /// How the files in a folder are arranged [default: flat]
    #[arg(long, value_name = "HOW", conflicts_with = "name_by")]
    layout: Option<FolderLayout>,
    /// Begin each text file in a folder with its URL, title, time and hash, as YAML
    #[arg(long)]
    front_matter: bool,
    /// How Markdown has its links [default: absolute]
    #[arg(long, value_name = "HOW")]
    links: Option<Links>,
    /// Export only the items that are new or have changed since the last refresh began
    #[arg(long)]
    changed: bool,
}

impl ShapeArgs {
    pub fn needs_sites(&self) -> bool {
        self.items.is_some() || self.table.is_some()
    }

    /// An export of every item to `path`.
    pub fn export(self, path: &Path, collections: Collections) -> Result<Export> {
        let ShapeArgs {
            format,
            content,
            items,
            key,
            keep,
            table,
            name_by,
            layout,
            front_matter,
            links,
            changed,
        } = self;
        let usual_form =
            if name_by == Some(NameBy::Server) { ContentForm::Raw } else { ContentForm::Markdown };
        Ok(Export {
            format: format.map_or_else(|| ExportFormat::of(path), Ok)?,
            form: content.unwrap_or(usual_form),
            states: Vec::new(),
            is_unresolved: false,
            table,
            objects: items.map(|path| ObjectChoice { path, key, keep }),
            files: FileChoices {
                name_by: name_by.unwrap_or_default(),
                layout: layout.unwrap_or_default(),
                front_matter,
            },
            links: links.unwrap_or_default(),
            is_changed: changed,
            changed_within: None,
            collections,
        })
    }
}

/// The arguments that ask a run for an export.
#[derive(Debug, clap::Args)]
pub struct OutputArgs {
    /// Export when the run ends: FILE.jsonl, .json, .csv, .xlsx, .parquet, .sqlite, .warc.gz, DIR/ for files,
    /// or - for JSON Lines on standard output. --format and --items alone write there too
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Print JSON Lines on standard output as items finish
    #[arg(long)]
    stream: bool,
    #[command(flatten)]
    shape: ShapeArgs,
}

/// What a run writes.
#[derive(Default)]
pub struct PlannedOutput {
    pub stream: Option<Export>,
    pub at_end: Option<(Export, PathBuf)>,
}

impl OutputArgs {
    /// Checks the path before the run, so that a mistake in it does not show only at the end.
    pub async fn plan(self, run: &PreparedRun<'_>) -> Result<PlannedOutput> {
        let (OutputArgs { output, stream, shape }, stdout) = (self, Path::new("-"));
        let collections = run.settings.collections();
        let is_asked = shape.format.is_some()
            || shape.items.is_some()
            || shape.table.is_some()
            || shape.name_by.is_some()
            || shape.layout.is_some()
            || shape.links.is_some()
            || shape.front_matter
            || shape.changed;
        let mut planned = PlannedOutput::default();
        if let Some(path) =
            output.or((is_asked && !stream).then(|| stdout.into())).filter(|path| !(stream && path == stdout))
        {
            refuse_overwrite(&path, &run.files().await?)?;
            let export = shape.clone().export(&path, collections.clone())?;
            export.check_writable(&path)?;
            if export.objects.is_some()
                && export.table.is_none()
                && !export.format.holds_tables()
                && collections.has_children()
            {
                bail!(
                    "children have tables of their own, and this format holds one; choose it with --table, or write .sqlite or .xlsx"
                );
            }
            planned.at_end = Some((export, path));
        } else if shape.format.is_some_and(|format| format != ExportFormat::Jsonl) {
            bail!("--stream prints JSON Lines; for another --format, name a file with -o");
        }
        if stream {
            let export = ShapeArgs { format: Some(ExportFormat::Jsonl), ..shape }
                .export(stdout, collections.clone())?;
            // With -o, a flag that a stream cannot use may be meant for that export.
            if planned.at_end.is_none() {
                export.check_writable(stdout)?;
            }
            planned.stream = Some(export);
        }
        Ok(planned)
    }
}

pub async fn write(export: &Export, job: &OpenJob, view: &JobView<'_>, path: &Path) -> Result<()> {
    let sheet = if export.format == ExportFormat::Sheet { Some(job.sheet().await?) } else { None };
    export.write(view, sheet.as_ref(), path).await
}
