//! The formats `jsonl` (one record per line) and `json` (one object with the verdict and all records).

use std::io::{self, Write};
use std::path::Path;

use forbear_common::error::{Context, Result};
use serde::Serialize;
use serde_json::json;

use super::{CANNOT_WRITE, ExportCursor, OutputFile};
use crate::output::status::JobStatus;

pub async fn write_lines(mut cursor: ExportCursor<'_>, path: &Path) -> Result<()> {
    let mut out = OutputFile::open(path)?;
    while let Some(record) = cursor.next_record().await? {
        write_line(out.writer(), &record.with_content()?).context(|| CANNOT_WRITE)?;
    }
    out.finish()
}

pub async fn write_object(mut cursor: ExportCursor<'_>, path: &Path) -> Result<()> {
    let mut out = OutputFile::open(path)?;
    let JobStatus { complete, verdict, claims, .. } = JobStatus::of(cursor.view).await?;
    let (verdict, claims) = (json!(verdict), json!(claims));
    write!(out.writer(), r#"{{"complete":{complete},"verdict":{verdict},"claims":{claims},"results":["#)
        .context(|| CANNOT_WRITE)?;
    let mut separator = "\n";
    while let Some(record) = cursor.next_record().await? {
        let record = record.with_content()?;
        out.writer().write_all(separator.as_bytes()).context(|| CANNOT_WRITE)?;
        serde_json::to_writer(out.writer(), &record).map_err(io::Error::from).context(|| CANNOT_WRITE)?;
        separator = ",\n";
    }
    out.writer().write_all(b"\n]}\n").context(|| CANNOT_WRITE)?;
    out.finish()
}

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}
