//! The rows of one input, whatever its kind.

use std::fs::File;
use std::iter::Zip;
use std::ops::RangeFrom;
use std::{io, vec};

use super::bytes::Bytes;
use super::list::{self, Entry, List};
use super::plan::{InputSource, Source};
use super::row;
use crate::model::{InputRow, Layout};
use crate::settings::Settings;

const BATCH_BYTES: usize = 4 << 20;

/// Reads an input in bounded memory. It needs no store, and its calls block.
pub struct Rows(Kind);

enum Kind {
    Arguments { urls: Zip<RangeFrom<u64>, vec::IntoIter<String>>, are_sitemaps: bool },
    List(Box<dyn List>, Layout),
}

impl Rows {
    /// Reads enough to tell what kind of list it is, so it waits for a pipe's writer.
    pub fn open(reading: &InputSource) -> io::Result<Rows> {
        let (bytes, may_stall): (Bytes, _) = match &reading.source {
            Source::Urls(urls) | Source::Sitemaps(urls) => {
                let are_sitemaps = matches!(reading.source, Source::Sitemaps(_));
                return Ok(Rows(Kind::Arguments { urls: (1..).zip(urls.clone()), are_sitemaps }));
            }
            Source::Spool(spool) => return Ok(Rows(Kind::List(spool.open()?, Layout::default()))),
            Source::Stream(None) => (Box::new(io::stdin()), true),
            Source::Stream(Some(path)) => (Box::new(File::open(path)?), true),
            Source::File(path) => (Box::new(File::open(path)?), false),
        };
        let name = reading.input.name.as_deref().unwrap_or_default();
        Rows::of_list(bytes, name, &reading.input.layout, may_stall)
    }

    pub(super) fn of_list(bytes: Bytes, name: &str, layout: &Layout, may_stall: bool) -> io::Result<Rows> {
        Ok(Rows(Kind::List(list::open(bytes, name, layout, may_stall)?, layout.clone())))
    }

    /// Up to `most` rows, or fewer if more would mean waiting. None at all means the end.
    pub fn batch(&mut self, most: usize, settings: &Settings) -> io::Result<Vec<InputRow>> {
        let (list, layout) = match &mut self.0 {
            Kind::Arguments { urls, are_sitemaps } => {
                let rows = urls.map(|(line, url)| row::of_argument(line, &url, *are_sitemaps, settings));
                return Ok(rows.take(most).collect());
            }
            Kind::List(list, layout) => (list, &*layout),
        };
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while rows.is_empty() || (rows.len() < most && bytes < BATCH_BYTES && !list.would_wait()) {
            match list.next_entry()? {
                None => break,
                Some(Entry::Blank) => {}
                Some(Entry::Line(line)) => {
                    bytes += line.text.len();
                    rows.extend(row::of_line(line, layout, settings));
                }
                Some(Entry::Fields(line, fields)) => {
                    bytes += fields.size();
                    rows.push(row::of_fields(line, fields, settings));
                }
            }
        }
        Ok(rows)
    }
}
