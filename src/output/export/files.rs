//! The format `files`: a folder with one file for each document, and an index of every item.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use forbear_common::error::{Context, Result};
use serde::Serialize;

use super::folder::{INDEX, OutputFolder};
use super::{CANNOT_WRITE, ExportCursor, file_name, json};
use crate::model::request::FetchMode;
use crate::output::content::{ConvertedBody, LoadedDocument};
use crate::output::file::draft::name_deletion;
use crate::output::record::{ExportRecord, PendingRecord};

/// A body's type is recognised from this much of its start.
const SNIFF_BYTES: u64 = 256;

#[derive(Serialize)]
struct IndexLine<'a> {
    file: Option<String>,
    screenshot: Option<String>,
    #[serde(flatten)]
    record: &'a ExportRecord,
}

pub async fn write(mut cursor: ExportCursor<'_>, path: &Path) -> Result<()> {
    let folder = OutputFolder::open(path)?;
    let draft = folder.draft();
    let mut index = BufWriter::new(File::create_new(draft.join(INDEX)).context(|| CANNOT_WRITE)?);
    let mut files = 1;
    while let Some(PendingRecord { mut record, body }) = cursor.next_record().await? {
        let (mut file, mut screenshot) = (None, None);
        if let Some((loaded, converted)) = &body {
            file = write_document(&mut record, loaded, converted, &draft).context(|| CANNOT_WRITE)?;
            if loaded.document.head.mode == FetchMode::Screenshot
                && let Some(png) = cursor.view.store.screenshot(loaded.document.id).await?
            {
                screenshot = Some(write_new(&record, "png", &png[..], &draft).context(|| CANNOT_WRITE)?);
            }
        }
        files += file.iter().chain(&screenshot).count();
        json::write_line(&mut index, &IndexLine { file, screenshot, record: &record })
            .context(|| CANNOT_WRITE)?;
    }
    index.flush().and_then(|()| index.get_ref().sync_all()).context(|| CANNOT_WRITE)?;
    // Windows cannot rename a folder in which a file is open.
    drop(index);
    folder.finish(files)
}

/// Returns the name of the file, if there is content for one. A failed conversion adds a warning.
fn write_document(
    record: &mut ExportRecord,
    loaded: &LoadedDocument,
    converted: &ConvertedBody,
    folder: &Path,
) -> io::Result<Option<String>> {
    match converted {
        ConvertedBody::Binary(why) => record.warnings.push(format!("the file holds the raw body: {why}")),
        ConvertedBody::Refused(why) => record.warnings.push(loaded.missing_form_warning(why)),
        _ => {}
    }
    let media_type = forbear_content::media_type(loaded.document.head.content_type.as_deref());
    let (extension, content): (_, Box<dyn Read>) = match converted {
        ConvertedBody::Omitted | ConvertedBody::Refused(_) => return Ok(None),
        ConvertedBody::Raw | ConvertedBody::Binary(_) => {
            let mut start = Vec::new();
            loaded.chunks.reader().take(SNIFF_BYTES).read_to_end(&mut start)?;
            (file_name::raw_extension(media_type.as_deref(), &start), Box::new(loaded.chunks.reader()))
        }
        ConvertedBody::Text(text) => {
            (file_name::text_extension(media_type.as_deref(), loaded.form), Box::new(text.as_bytes()))
        }
        ConvertedBody::PdfText(text) => ("txt", Box::new(text.as_bytes())),
        ConvertedBody::Json(json) => ("json", Box::new(json.get().as_bytes())),
    };
    write_new(record, extension, content, folder).map(Some)
}

/// Writes a file under a name that is still free, and returns the name.
fn write_new(
    record: &ExportRecord,
    extension: &str,
    mut content: impl Read,
    folder: &Path,
) -> io::Result<String> {
    let stem = file_name::stem(&record.url, &record.id);
    let (mut name, mut copy) = (format!("{stem}.{extension}"), 1);
    loop {
        match File::create_new(folder.join(&name)) {
            Ok(mut file) => return io::copy(&mut content, &mut file).map(|_| name),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                copy += 1;
                name = format!("{stem}-{copy}.{extension}");
            }
            Err(error) => return Err(name_deletion(error)),
        }
    }
}
