//! Records as JSON Lines, or as one object under the verdict.

use std::io::{self, Write};

use forbear_common::error::{Context, Result};
use serde::Serialize;
use serde_json::json;

use super::{CANNOT_WRITE, Selection};
use crate::output::content::ContentForm;
use crate::output::destination::Destination;
use crate::output::status::JobStatus;

pub async fn write_lines(
    mut selection: Selection<'_>,
    form: ContentForm,
    mut out: Destination,
) -> Result<()> {
    while let Some(entry) = selection.next_entry(form).await? {
        write_line(out.writer(), &entry.with_content()?).context(|| CANNOT_WRITE)?;
    }
    out.finish()
}

pub async fn write_object(
    mut selection: Selection<'_>,
    form: ContentForm,
    mut out: Destination,
) -> Result<()> {
    let JobStatus { complete, verdict, claims, .. } = JobStatus::of(selection.view).await?;
    let (verdict, claims) = (json!(verdict), json!(claims));
    write!(out.writer(), r#"{{"complete":{complete},"verdict":{verdict},"claims":{claims},"results":["#)
        .context(|| CANNOT_WRITE)?;
    let mut separator = "\n";
    while let Some(entry) = selection.next_entry(form).await? {
        write_after(separator, out.writer(), &entry.with_content()?).context(|| CANNOT_WRITE)?;
        separator = ",\n";
    }
    out.writer().write_all(b"\n]}\n").context(|| CANNOT_WRITE)?;
    out.finish()
}

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

fn write_after(separator: &str, out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    out.write_all(separator.as_bytes())?;
    Ok(serde_json::to_writer(out, value)?)
}
