//! Keeps a library caller's items in a temporary file, so that memory does not limit their number.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::sync::Arc;

use aws_lc_rs::digest::{Context as Hash, SHA256};
use forbear_common::digest;
use forbear_common::error::{Context, Result};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::fields::Fields;
use super::list::{List, ListEntry};
use crate::model::Layout;

/// An item's `meta`. It is written apart from the item's fields, so that none of its keys is read as a field.
type SpooledMeta = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct ItemSpool {
    file: Arc<File>,
    pub(super) fingerprint: String,
}

impl ItemSpool {
    pub fn write(rows: impl Iterator<Item = (Map<String, Value>, SpooledMeta)>) -> Result<ItemSpool> {
        let write = || {
            let mut file = BufWriter::new(tempfile::tempfile()?);
            let mut hash = Hash::new(&SHA256);
            for row in rows {
                let line = serde_json::to_string(&row)? + "\n";
                hash.update(line.as_bytes());
                file.write_all(line.as_bytes())?;
            }
            let fingerprint = digest::hex(hash.finish().as_ref());
            io::Result::Ok(ItemSpool { file: Arc::new(file.into_inner()?), fingerprint })
        };
        write().context(|| "cannot write the items to a temporary file")
    }

    /// Readers share the position in the file, so there can be only one at a time.
    pub(super) fn open(&self) -> io::Result<Box<dyn List>> {
        let mut file = self.file.clone();
        file.rewind()?;
        Ok(Box::new(SpoolReader { lines: BufReader::new(file).lines(), number: 0 }))
    }
}

struct SpoolReader {
    lines: io::Lines<BufReader<Arc<File>>>,
    number: u64,
}

impl List for SpoolReader {
    fn next_entry(&mut self) -> io::Result<Option<ListEntry>> {
        let Some(line) = self.lines.next().transpose()? else { return Ok(None) };
        let (fields, meta): (&RawValue, SpooledMeta) = serde_json::from_str(&line)?;
        let mut fields = Fields::of_object(fields.get(), &Layout::default()).map_err(io::Error::other)?;
        for (name, value) in &meta {
            fields.set_meta(name, value);
        }
        self.number += 1;
        Ok(Some(ListEntry::Fields(self.number, fields)))
    }

    fn would_wait(&self) -> bool {
        false
    }
}
