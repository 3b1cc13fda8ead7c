//! Converts the records of an export on all cores, and gives them back in their order.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::vec;

use forbear_common::cores;
use forbear_common::error::{Context, Result};
use forbear_content::LinkStyle;
use tokio::task::JoinHandle;

use super::cursor::ExportCursor;
use crate::model::body::NOT_INTACT;
use crate::output::Printable;
use crate::output::content::ContentForm;
use crate::output::record::{LoadedRecord, PendingRecord};

/// A thread gets this many records at a time, or fewer if their bodies reach this size.
const GROUP_RECORDS: usize = 256;
const GROUP_BYTES: u64 = 1 << 20;
/// No more is read ahead while the bodies under way have this size, so very large ones go one at a time.
const MAX_BYTES_AHEAD: u64 = 16 << 20;

type Convert<T> = dyn Fn(LoadedRecord, &Converter) -> Result<T> + Send + Sync;

pub struct Records<'a, T> {
    cursor: ExportCursor<'a>,
    form: ContentForm,
    convert: Arc<Convert<T>>,
    converter: Arc<Converter>,
    max_groups: usize,
    /// Each group that is under way, with the size of its bodies.
    groups: VecDeque<(JoinHandle<Vec<Result<T>>>, u64)>,
    ready: vec::IntoIter<Result<T>>,
    has_read_all: bool,
}

/// Converts bodies, and tells of the warnings for which not every format has a place.
#[derive(Default)]
pub struct Converter {
    told: Mutex<HashSet<String>>,
}

impl<'a> ExportCursor<'a> {
    pub fn records(self, form: ContentForm) -> Records<'a, PendingRecord> {
        let links = self.export.link_style();
        self.map_records(form, move |loaded, converter| converter.convert(loaded, links))
    }

    /// `convert` runs on other threads.
    pub fn map_records<T>(
        self,
        form: ContentForm,
        convert: impl Fn(LoadedRecord, &Converter) -> Result<T> + Send + Sync + 'static,
    ) -> Records<'a, T> {
        Records {
            cursor: self,
            form,
            convert: Arc::new(convert),
            converter: Arc::default(),
            max_groups: 2 * cores(),
            groups: VecDeque::new(),
            ready: vec::IntoIter::default(),
            has_read_all: false,
        }
    }
}

impl<T: Send + 'static> Records<'_, T> {
    pub async fn next(&mut self) -> Result<Option<T>> {
        while self.ready.as_slice().is_empty() {
            while !self.has_read_all
                && self.groups.len() < self.max_groups
                && self.groups.iter().map(|(_, bytes)| bytes).sum::<u64>() < MAX_BYTES_AHEAD
            {
                self.begin_group().await?;
            }
            let Some((group, _)) = self.groups.pop_front() else { return Ok(None) };
            self.ready = group.await.context(|| "a conversion stopped")?.into_iter();
        }
        self.ready.next().transpose()
    }

    async fn begin_group(&mut self) -> Result<()> {
        let (mut group, mut bytes) = (Vec::with_capacity(GROUP_RECORDS), 0);
        while group.len() < GROUP_RECORDS && bytes < GROUP_BYTES && !self.has_read_all {
            let loaded = self.cursor.next_loaded(self.form).await?;
            self.has_read_all = loaded.is_none();
            bytes += loaded.as_ref().and_then(|it| it.record.document.as_ref()).map_or(0, |it| it.bytes);
            group.extend(loaded);
        }
        let (convert, converter) = (self.convert.clone(), self.converter.clone());
        let work = move || group.into_iter().map(|loaded| convert(loaded, &converter)).collect();
        self.groups.push_back((tokio::task::spawn_blocking(work), bytes));
        Ok(())
    }
}

impl Converter {
    pub fn convert(&self, loaded: LoadedRecord, links: LinkStyle<'_>) -> Result<PendingRecord> {
        let known = loaded.record.warnings.len();
        let pending = loaded.convert(links)?;
        let is_first = |warning: &str| {
            self.told.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.to_owned())
        };
        let damage = pending.record.warnings[known..].iter().filter(|warning| *warning == NOT_INTACT);
        // A selector's warning is likely to hold for many pages, so it is told once.
        for warning in damage.chain(pending.selector_warnings.iter().filter(|warning| is_first(warning))) {
            tracing::warn!("{}: {}", Printable(&pending.record.url), Printable(warning));
        }
        Ok(pending)
    }
}
