//! Reads the rows of one input in batches, whatever its kind.

use std::fs::File;
use std::iter::Zip;
use std::ops::RangeFrom;
use std::{io, vec};

use super::bytes::ByteStream;
use super::list::{List, ListEntry};
use super::source::{InputLocation, InputSource};
use super::{detect, row};
use crate::model::{InputRow, Layout};
use crate::settings::Settings;

/// Bounds the memory of a batch whose rows are long.
const MAX_BATCH_BYTES: usize = 4 << 20;

/// Reads an input in bounded memory. It needs no store, and its calls block.
pub enum Rows {
    Arguments { urls: Zip<RangeFrom<u64>, vec::IntoIter<String>>, are_sitemaps: bool },
    List(Box<dyn List>, Layout),
}

impl Rows {
    /// Reads enough to tell what kind of list the input is, so it waits for a pipe's writer.
    pub fn open(source: &InputSource) -> io::Result<Rows> {
        let bytes: ByteStream = match &source.location {
            InputLocation::Arguments { urls, are_sitemaps } => {
                return Ok(Rows::Arguments { urls: (1..).zip(urls.clone()), are_sitemaps: *are_sitemaps });
            }
            InputLocation::Spool(spool) => return Ok(Rows::List(spool.open()?, Layout::default())),
            InputLocation::Stream(None) => Box::new(io::stdin()),
            InputLocation::Stream(Some(path)) | InputLocation::File(path) => Box::new(File::open(path)?),
        };
        let name = source.input.name.as_deref().unwrap_or_default();
        Rows::of_list(bytes, name, &source.input.layout, source.is_stream())
    }

    pub(super) fn of_list(bytes: ByteStream, name: &str, layout: &Layout, is_pipe: bool) -> io::Result<Rows> {
        Ok(Rows::List(detect::open(bytes, name, layout, is_pipe)?, layout.clone()))
    }

    /// Up to `max_rows` rows, or fewer if more would mean waiting. An empty batch means the end.
    pub fn batch(&mut self, max_rows: usize, settings: &Settings) -> io::Result<Vec<InputRow>> {
        let (list, layout) = match self {
            Rows::Arguments { urls, are_sitemaps } => {
                let rows = urls.map(|(line, url)| row::of_argument(line, &url, *are_sitemaps, settings));
                return Ok(rows.take(max_rows).collect());
            }
            Rows::List(list, layout) => (list, &*layout),
        };
        let mut rows = Vec::new();
        let mut bytes = 0;
        while rows.is_empty() || (rows.len() < max_rows && bytes < MAX_BATCH_BYTES && !list.would_wait()) {
            match list.next_entry()? {
                None => break,
                Some(ListEntry::Blank) => {}
                Some(ListEntry::Line(line)) => {
                    bytes += line.text.len();
                    rows.extend(row::of_line(line, layout, settings));
                }
                Some(ListEntry::Fields(line, fields)) => {
                    bytes += fields.size();
                    rows.push(row::of_fields(line, fields, settings));
                }
            }
        }
        Ok(rows)
    }
}
