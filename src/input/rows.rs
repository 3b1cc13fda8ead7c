//! Reads the rows of one input in batches, whatever its kind.

use std::fs::File;
use std::iter::Zip;
use std::mem::take;
use std::ops::RangeFrom;
use std::{io, vec};

use super::bytes::ByteStream;
use super::custom_ids::CustomIds;
use super::fields::Fields;
use super::list::{List, ListEntry};
use super::remarks::Remarks;
use super::source::{ArgumentKind, InputLocation, InputSource};
use super::{detect, row};
use crate::model::search::SearchRequest;
use crate::model::text::clip;
use crate::model::{InputRow, Layout};
use crate::settings::{RowTemplate, Settings};

/// Bounds the memory of a batch whose rows are long.
const MAX_BATCH_BYTES: usize = 4 << 20;
/// Keeps the error for an unknown key short.
const MAX_LISTED_CHARS: usize = 600;

/// Reads an input as a stream, and keeps only a hash for each `custom_id`. It needs no store, and its calls block.
pub struct Rows {
    entries: Entries,
    custom_ids: CustomIds,
    /// The placeholders that no row has had a key for. Only the first batch is searched.
    unknown_names: Vec<String>,
    /// What has been noticed in the rows so far.
    pub remarks: Remarks,
}

enum Entries {
    Arguments { urls: Zip<RangeFrom<u64>, vec::IntoIter<String>>, kind: ArgumentKind },
    List(Box<dyn List>, Layout),
}

impl Rows {
    /// Reads enough to tell what kind of list the input is, so it waits for a pipe's writer.
    pub fn open(source: &InputSource, settings: &Settings) -> io::Result<Rows> {
        let placeholders = settings.row_template().map(RowTemplate::names).unwrap_or_default();
        let of_objects = Layout { placeholders: placeholders.clone(), ..Layout::default() };
        let (name, layout) =
            (source.input.name.as_deref(), &Layout { placeholders, ..source.input.layout.clone() });
        let without_list = |entries| Rows::new(entries, Remarks::new(name, layout, false));
        let bytes: ByteStream = match &source.location {
            InputLocation::Arguments { urls, kind } => {
                let urls = (1..).zip(urls.clone());
                return Ok(without_list(Entries::Arguments { urls, kind: *kind }));
            }
            InputLocation::Spool(spool) => {
                return Ok(without_list(Entries::List(spool.open()?, of_objects)));
            }
            InputLocation::SpoolFeed(feed) => {
                return Ok(without_list(Entries::List(feed.open(), of_objects)));
            }
            InputLocation::Stream(None) => Box::new(io::stdin()),
            InputLocation::Stream(Some(path)) | InputLocation::File(path) => Box::new(File::open(path)?),
        };
        Rows::of_list(bytes, name.unwrap_or_default(), layout, source.is_stream())
    }

    pub(super) fn of_list(bytes: ByteStream, name: &str, layout: &Layout, is_pipe: bool) -> io::Result<Rows> {
        let list = detect::open(bytes, name, layout, is_pipe)?;
        let remarks = Remarks::new(Some(name), layout, list.is_workbook());
        Ok(Rows::new(Entries::List(list, layout.clone()), remarks))
    }

    fn new(entries: Entries, remarks: Remarks) -> Rows {
        let unknown_names = match &entries {
            Entries::List(_, layout) => layout.placeholders.clone(),
            Entries::Arguments { .. } => Vec::new(),
        };
        Rows { entries, custom_ids: CustomIds::default(), unknown_names, remarks }
    }

    /// Up to `max_rows` rows, or fewer if more would mean waiting. An empty batch means the end.
    pub fn batch(&mut self, max_rows: usize, settings: &Settings) -> io::Result<Vec<InputRow>> {
        let (remarks, custom_ids) = (&mut self.remarks, &mut self.custom_ids);
        let (list, layout) = match &mut self.entries {
            Entries::Arguments { urls, kind } => {
                let rows = urls.map(|(line, text)| row_of_argument(line, &text, *kind, settings));
                let rows = rows.take(max_rows).map(|row| custom_ids.check(row));
                let rows: Vec<_> = rows.inspect(|row| remarks.see_row(row, false)).collect();
                if rows.len() < max_rows {
                    remarks.end();
                }
                return Ok(rows);
            }
            Entries::List(list, layout) => (list, &*layout),
        };
        let mut rows = Vec::new();
        let (mut bytes, mut first_keys) = (0, None);
        while rows.is_empty() || (rows.len() < max_rows && bytes < MAX_BATCH_BYTES && !list.would_wait()) {
            let Some(entry) = list.next_entry()? else {
                remarks.end();
                break;
            };
            remarks.see_entry(&entry);
            let is_table = matches!(entry, ListEntry::Fields(..));
            let row = match entry {
                ListEntry::Blank => None,
                ListEntry::Line(line) => {
                    bytes += line.text.len();
                    if !self.unknown_names.is_empty()
                        && let Ok(fields) = Fields::of_object(line.text.trim().trim_end_matches(','), layout)
                    {
                        self.unknown_names.retain(|name| fields.filling(name).is_none());
                        first_keys.get_or_insert_with(|| fields.meta_keys().collect::<Vec<_>>().join(", "));
                    }
                    row::of_line(line, layout, settings)
                }
                ListEntry::Fields(line, fields) => {
                    bytes += fields.size();
                    Some(row::of_fields(line, fields, settings))
                }
            };
            rows.extend(row.map(|row| custom_ids.check(row)).inspect(|row| remarks.see_row(row, is_table)));
        }
        match take(&mut self.unknown_names).first().zip(first_keys) {
            Some((name, keys)) => Err(io::Error::other(format!(
                "its rows have no key `{name}`; the first has {}",
                clip(&keys, MAX_LISTED_CHARS)
            ))),
            None => Ok(rows),
        }
    }
}

fn row_of_argument(line: u64, text: &str, kind: ArgumentKind, settings: &Settings) -> InputRow {
    if kind != ArgumentKind::Query {
        return row::of_argument(line, text, kind == ArgumentKind::Sitemap, settings);
    }
    let query = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let search = SearchRequest { query, results: settings.search_results(), ..SearchRequest::default() };
    row::of_search(line, search, settings)
}
