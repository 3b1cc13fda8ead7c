//! Tells from its first lines what kind of list an input is, and opens the reader for that kind.

use std::io;

use super::address;
use super::bytes::{self, ByteStream, Unpacked};
use super::json::JsonValues;
use super::lines::{Lines, MAX_LINE_BYTES};
use super::list::{List, has_url, skipped_lines};
use super::table::{self, MAX_HEAD_ROWS};
use crate::model::Layout;

/// Bounds the memory of the lines that are held while the kind is unknown.
const MAX_HEAD_BYTES: usize = 4 * MAX_LINE_BYTES;

pub fn open(bytes: ByteStream, name: &str, layout: &Layout, is_pipe: bool) -> io::Result<Box<dyn List>> {
    let mut lines = match bytes::unpack(bytes)? {
        Unpacked::Workbook(bytes) => return table::of_workbook(bytes, layout),
        Unpacked::Text(bytes) => Lines::new(bytes, is_pipe),
    };
    let mut head = Vec::new();
    let mut head_bytes = 0;
    let mut has_content = false;
    let mut found_url = false;
    // A pipe's first URL is fetched without waiting to see what follows it.
    while head.len() < MAX_HEAD_ROWS && head_bytes < MAX_HEAD_BYTES && !(found_url && lines.would_wait()) {
        if !has_content && JsonValues::begins(lines.upcoming()?, layout.is_templated()) {
            return Ok(Box::new(JsonValues::new(lines, layout.is_templated())));
        }
        let Some(line) = lines.next()? else { break };
        let text = address::trim(&line.text);
        if !has_content {
            if skipped_lines(layout)(text) {
                continue;
            }
            if address::starts_with_any(text, &["<?xml", "<!doctype", "<html", "{\\rtf"]) {
                return Err(io::Error::other(
                    "it is HTML, XML or rich text, not a list; to read a sitemap, give its URL with --sitemap",
                ));
            }
            // JSON Lines.
            if text.starts_with('{') {
                lines.put_back(vec![line]);
                return Ok(Box::new(lines));
            }
        }
        has_content |= !text.starts_with('#');
        found_url |= has_url(text) || text.starts_with('/') || layout.is_templated();
        head_bytes += text.len();
        head.push(line);
    }
    let name = name.to_ascii_lowercase();
    let is_named_csv = [".csv", ".tsv"].iter().any(|end| name.trim_end_matches(".gz").ends_with(end));
    table::of_text(lines, head, is_named_csv, layout)
}
