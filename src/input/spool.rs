//! A library caller's items, in a file with no name, so that any number of them fit.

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
use super::list::{Entry, List};
use crate::model::Layout;

/// It is kept apart from a row's fields, so that no name in it is taken for one.
type Meta = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct ItemSpool {
    file: Arc<File>,
    pub(super) fingerprint: String,
}

impl ItemSpool {
    pub fn write(rows: impl Iterator<Item = (Map<String, Value>, Meta)>) -> Result<ItemSpool> {
        let write = || {
            let (mut file, mut hash) = (BufWriter::new(tempfile::tempfile()?), Hash::new(&SHA256));
            for row in rows {
                let line = serde_json::to_string(&row)? + "\n";
                hash.update(line.as_bytes());
                file.write_all(line.as_bytes())?;
            }
            let (file, fingerprint) = (Arc::new(file.into_inner()?), digest::hex(hash.finish().as_ref()));
            io::Result::Ok(ItemSpool { file, fingerprint })
        };
        write().context(|| "cannot write the items to a temporary file")
    }

    /// Readers share a position, so there can be only one at a time.
    pub(super) fn open(&self) -> io::Result<Box<dyn List>> {
        let mut file = self.file.clone();
        file.rewind()?;
        Ok(Box::new(Reader { lines: BufReader::new(file).lines(), number: 0 }))
    }
}

struct Reader {
    lines: io::Lines<BufReader<Arc<File>>>,
    number: u64,
}

impl List for Reader {
    fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        let Some(line) = self.lines.next().transpose()? else { return Ok(None) };
        let (fields, meta): (&RawValue, Meta) = serde_json::from_str(&line)?;
        let mut fields = Fields::of_object(fields.get(), &Layout::default()).map_err(io::Error::other)?;
        meta.iter().for_each(|(name, value)| fields.set_meta(name, value));
        self.number += 1;
        Ok(Some(Entry::Fields(self.number, fields)))
    }

    fn would_wait(&self) -> bool {
        false
    }
}
