//! A folder with one file for each document, and an index of every item.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::path::Path;

use forbear_common::error::{Context, Result};
use serde::Serialize;

use super::folder::{Folder, INDEX};
use super::{CANNOT_WRITE, Selection, file_name, json};
use crate::model::request::FetchMode;
use crate::output::content::{ContentForm, ConvertedBody};
use crate::output::record::{ExportRecord, PendingRecord};

/// Enough of a body to tell its type by.
const SIGNATURE_LEN: u64 = 256;

#[derive(Serialize)]
struct IndexLine<'a> {
    file: Option<String>,
    screenshot: Option<String>,
    #[serde(flatten)]
    record: &'a ExportRecord,
}

pub async fn write(mut selection: Selection<'_>, form: ContentForm, folder: Folder) -> Result<()> {
    let mut index = BufWriter::new(File::create_new(folder.draft().join(INDEX)).context(|| CANNOT_WRITE)?);
    while let Some(mut entry) = selection.next_entry(form).await? {
        let file = write_document(&entry, folder.draft()).context(|| CANNOT_WRITE)?;
        let screenshot = match &entry.body {
            Some((opened, _)) if opened.document.head.mode == FetchMode::Screenshot => {
                let png = selection.view.store.screenshot(opened.document.id).await?;
                png.map(|png| write_new(&entry.record, "png", &mut &png[..], folder.draft()))
                    .transpose()
                    .context(|| CANNOT_WRITE)?
            }
            _ => None,
        };
        match &entry.body {
            Some((_, ConvertedBody::Binary(why))) => {
                entry.record.warnings.push(format!("the file holds the raw body: {why}"))
            }
            Some((opened, ConvertedBody::Refused(why))) => entry.record.warnings.push(opened.lack(why)),
            _ => {}
        }
        json::write_line(&mut index, &IndexLine { file, screenshot, record: &entry.record })
            .context(|| CANNOT_WRITE)?;
    }
    index
        .into_inner()
        .map_err(io::Error::from)
        .and_then(|index| index.sync_all())
        .context(|| CANNOT_WRITE)?;
    folder.finish()
}

/// Returns the name of the file, if the item has content for one.
fn write_document(
    PendingRecord { record, body }: &PendingRecord,
    folder: &Path,
) -> io::Result<Option<String>> {
    let Some((opened, rendering)) = body else { return Ok(None) };
    let label = forbear_content::media_type(opened.document.head.content_type.as_deref());
    let (extension, mut content): (_, Box<dyn Read>) = match rendering {
        ConvertedBody::Omitted | ConvertedBody::Refused(_) => return Ok(None),
        ConvertedBody::Raw | ConvertedBody::Binary(_) => {
            let mut start = Vec::new();
            opened.chunks.reader().take(SIGNATURE_LEN).read_to_end(&mut start)?;
            (file_name::raw_extension(label.as_deref(), &start), Box::new(opened.chunks.reader()))
        }
        ConvertedBody::Text(text) => {
            (file_name::text_extension(label.as_deref(), opened.form), Box::new(text.as_bytes()))
        }
        ConvertedBody::PdfText(text) => ("txt", Box::new(text.as_bytes())),
        ConvertedBody::Json(json) => ("json", Box::new(json.get().as_bytes())),
    };
    write_new(record, extension, &mut content, folder).map(Some)
}

fn write_new(
    record: &ExportRecord,
    extension: &str,
    content: &mut dyn Read,
    folder: &Path,
) -> io::Result<String> {
    let stem = file_name::stem(&record.url, &record.id);
    let (mut name, mut copy) = (format!("{stem}.{extension}"), 1);
    loop {
        match File::create_new(folder.join(&name)) {
            Ok(mut file) => return io::copy(content, &mut file).map(|_| name),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                copy += 1;
                name = format!("{stem}-{copy}.{extension}");
            }
            Err(error) => return Err(error),
        }
    }
}
