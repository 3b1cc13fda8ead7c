//! Writes the rows of a run's inputs to the store in batches, and tells the engine of the new work.

use std::io;
use std::sync::Arc;

use forbear_common::error::{Context, Error, Result};
use tokio::sync::mpsc::UnboundedSender;

use super::remarks::Writes;
use super::rows::Rows;
use super::source::{InputLocation, InputSource};
use crate::model::{InputId, InputRow, LaneName, Position};
use crate::settings::Settings;
use crate::store::{RunInfo, Store};

/// The first batch is small, so that the first request goes soon. Later ones double in size.
const FIRST_BATCH_ROWS: usize = 1024;
/// Results wait while the store writes a batch, so this bounds their wait.
const MAX_BATCH_ROWS: usize = 8192;

#[derive(Debug)]
pub enum ImportEvent {
    /// These lanes have new work.
    Lanes(Vec<LaneName>),
    /// Every file has been imported. Only streams may remain.
    Files,
    /// A sentence that counts an input's writes. The first comes before any of them can be sent.
    Writes(String),
    /// A stream has been imported through this row, whose line is 0 as it begins.
    Streamed(Position),
}

pub struct Importer {
    pub store: Arc<dyn Store>,
    pub settings: Arc<Settings>,
    pub run: RunInfo,
    pub events: UnboundedSender<ImportEvent>,
}

impl Importer {
    /// Imports arguments, then files, and last streams, because those may never end.
    pub async fn import_all(self, inputs: Vec<(InputId, InputSource)>) -> Result<()> {
        let (streams, others): (Vec<_>, _) = inputs.into_iter().partition(|(_, source)| source.is_stream());
        let (arguments, files) = others
            .into_iter()
            .partition(|(_, source)| matches!(source.location, InputLocation::Arguments { .. }));
        self.import_group(arguments).await?;
        self.import_group(files).await?;
        let _ = self.events.send(ImportEvent::Files);
        for stream in streams {
            self.import_group(vec![stream]).await?;
        }
        Ok(())
    }

    /// Imports some inputs and then closes them together, because a row may have moved between them.
    async fn import_group(&self, inputs: Vec<(InputId, InputSource)>) -> Result<()> {
        for (id, source) in &inputs {
            let name = source.name();
            self.import(*id, source.clone()).await.context(|| format!("cannot import {name}"))?;
        }
        let is_cut = |source: &InputSource| matches!(&source.location, InputLocation::SpoolFeed(feed) if feed.is_cut());
        let ids: Vec<_> = inputs.iter().filter(|(_, source)| !is_cut(source)).map(|(id, _)| *id).collect();
        if !ids.is_empty() {
            let lanes = self.store.close_inputs(self.run, ids).await?;
            let _ = self.events.send(ImportEvent::Lanes(lanes));
        }
        Ok(())
    }

    /// Parses each batch while the store writes the one before it.
    async fn import(&self, input: InputId, source: InputSource) -> Result<()> {
        let stream_events = source.is_stream().then_some(&self.events);
        let settings = self.settings.clone();
        let reader = blocking(move || Rows::open(&source, &settings)).await?;
        let mut size = FIRST_BATCH_ROWS;
        let tell_progress = |line| {
            stream_events
                .map(|events| events.send(ImportEvent::Streamed(Position { input, pass: self.run.id, line })))
        };
        tell_progress(0);
        let (mut reader, mut rows) = self.parse(reader, size).await?;
        let (mut noted, mut told) = (0, Writes::default());
        loop {
            let remarks = &reader.remarks;
            if remarks.writes != told && (told.is_empty() || remarks.has_ended) {
                told = remarks.writes.clone();
                let _ = self.events.send(ImportEvent::Writes(remarks.describe_writes()));
            }
            if remarks.notices.len() > noted {
                noted = remarks.notices.len();
                self.store.note_input(input, remarks.notices.clone()).await?;
            }
            let Some(line) = rows.last().map(|row| row.line) else { return Ok(()) };
            size = (size * 2).min(MAX_BATCH_ROWS);
            let write = async { self.write(input, rows).await.map(|()| tell_progress(line)) };
            let (_, parsed) = tokio::try_join!(write, self.parse(reader, size))?;
            (reader, rows) = parsed;
        }
    }

    async fn parse(&self, mut reader: Rows, max_rows: usize) -> Result<(Rows, Vec<InputRow>)> {
        let settings = self.settings.clone();
        blocking(move || reader.batch(max_rows, &settings).map(|rows| (reader, rows))).await
    }

    async fn write(&self, input: InputId, rows: Vec<InputRow>) -> Result<()> {
        let lanes = self.store.import(self.run, input, rows).await?;
        let _ = self.events.send(ImportEvent::Lanes(lanes));
        Ok(())
    }
}

async fn blocking<T: Send + 'static>(read: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T> {
    let result = tokio::task::spawn_blocking(read).await.unwrap_or_else(|panic| Err(panic.into()));
    result.map_err(|error| Error::new(error.to_string()))
}
