//! Inputs going into the job, while it is already being worked.

mod address;
mod array;
mod bytes;
mod fields;
mod lines;
mod list;
mod names;
mod plan;
mod row;
mod rows;
mod spool;
mod table;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use forbear_common::error::{Context, Error, Result};
use tokio::sync::mpsc::UnboundedSender;

pub use self::names::parse_column;
#[cfg(test)]
pub use self::names::{BY_NAME, BY_REQUEST};
use self::plan::Source;
pub use self::plan::{ImportPlan, InputBase, InputSource, files, first_new_list, named};
pub use self::row::of_request;
pub use self::rows::Rows;
pub use self::spool::ItemSpool;
use crate::model::{InputId, InputRow, LaneName};
use crate::settings::Settings;
use crate::store::{RunInfo, Store};

/// The first batch is small, so that the first request goes soon. Later ones grow, up to what can
/// be written without keeping results waiting.
const FIRST_BATCH: usize = 1024;
const LARGEST_BATCH: usize = 8192;

#[derive(Debug)]
pub enum ImportEvent {
    /// These lanes have new work.
    Lanes(Vec<LaneName>),
    /// The job now mirrors its files.
    Files,
}

pub struct Importer {
    pub store: Arc<dyn Store>,
    pub settings: Arc<Settings>,
    pub run: RunInfo,
    pub news: UnboundedSender<ImportEvent>,
}

impl Importer {
    /// Reads arguments, then files, then streams, which may never end.
    pub async fn read_all(self, readings: Vec<(InputId, InputSource)>) -> Result<()> {
        let of_kind = |is_kind: fn(&Source) -> bool| {
            readings.iter().filter(move |(_, reading)| is_kind(&reading.source))
        };
        self.read_together(
            of_kind(|source| matches!(source, Source::Urls(_) | Source::Sitemaps(_))).collect(),
        )
        .await?;
        self.read_together(of_kind(|source| matches!(source, Source::File(_) | Source::Spool(_))).collect())
            .await?;
        let _ = self.news.send(ImportEvent::Files);
        for stream in of_kind(|source| matches!(source, Source::Stream(_))).collect::<Vec<_>>() {
            self.read_together(vec![stream]).await?;
        }
        Ok(())
    }

    async fn read_together(&self, readings: Vec<&(InputId, InputSource)>) -> Result<()> {
        for (id, reading) in &readings {
            let name = reading.input.name.as_deref().unwrap_or("the command line");
            self.read(*id, reading.clone()).await.context(|| format!("cannot take in {name}"))?;
        }
        if !readings.is_empty() {
            let lanes =
                self.store.close_inputs(self.run, readings.iter().map(|(id, _)| *id).collect()).await?;
            let _ = self.news.send(ImportEvent::Lanes(lanes));
        }
        Ok(())
    }

    async fn read(&self, input: InputId, reading: InputSource) -> Result<()> {
        let reader = blocking(move || Rows::open(&reading)).await?;
        let mut size = FIRST_BATCH;
        let (mut reader, mut rows) = self.parse(reader, size).await?;
        while !rows.is_empty() {
            size = (size * 2).min(LARGEST_BATCH);
            ((), (reader, rows)) = tokio::try_join!(self.import(input, rows), self.parse(reader, size))?;
        }
        Ok(())
    }

    async fn parse(&self, mut reader: Rows, most: usize) -> Result<(Rows, Vec<InputRow>)> {
        let settings = self.settings.clone();
        blocking(move || reader.batch(most, &settings).map(|rows| (reader, rows))).await
    }

    async fn import(&self, input: InputId, rows: Vec<InputRow>) -> Result<()> {
        let lanes = self.store.import(self.run, input, rows).await?;
        let _ = self.news.send(ImportEvent::Lanes(lanes));
        Ok(())
    }
}

async fn blocking<T: Send + 'static>(read: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T> {
    let result = tokio::task::spawn_blocking(read).await.unwrap_or_else(|panic| Err(panic.into()));
    result.map_err(|error| Error::new(error.to_string()))
}
