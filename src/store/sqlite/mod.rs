//! A job in one SQLite file, worked by one process and read by any number.

mod bodies;
mod chains;
mod columns;
mod commit;
mod found;
mod import;
mod open;
mod queue;
mod read;
mod runs;
mod verdicts;

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use forbear_core::{Outcome, Time};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::Mutex;

pub use self::open::Access;
use super::{
    Change, Claim, Input, InputId, Item, LaneName, Query, ResponseId, Row, Run, RunPlan, Store, Tally, Totals,
};
use crate::body::Chunks;
use crate::error::{Context, Result};
use crate::settings::Memory;

#[derive(Debug)]
pub struct SqliteStore {
    /// Fair, so that a long import cannot keep results from being committed.
    database: Arc<Mutex<Database>>,
    spill_dir: Arc<Path>,
}

#[derive(Debug)]
struct Database {
    connection: Connection,
    /// After the connection, so that it is given up last.
    _lock: Option<open::Lock>,
}

impl SqliteStore {
    pub fn open(path: &Path, access: Access) -> Result<SqliteStore> {
        let (connection, lock) = open::file(path, access)?;
        // The temporary folder may be in memory, and the job's has room for bodies in any case.
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Ok(SqliteStore::new(connection, lock, folder))
    }

    pub fn temporary() -> Result<SqliteStore> {
        Ok(SqliteStore::new(open::temporary()?, None, &std::env::temp_dir()))
    }

    fn new(connection: Connection, lock: Option<open::Lock>, spill_dir: &Path) -> SqliteStore {
        let database = Database { connection, _lock: lock };
        SqliteStore { database: Arc::new(Mutex::new(database)), spill_dir: spill_dir.into() }
    }

    /// Where large bodies wait.
    pub fn spill_dir(&self) -> Arc<Path> {
        self.spill_dir.clone()
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, work).await
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, work).await
    }

    async fn transact<T: Send + 'static>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut database = self.database.clone().lock_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let transaction = database.connection.transaction_with_behavior(behavior)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        });
        task.await.context(|| "the job's writer stopped")?
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn memory(&self) -> Result<Memory> {
        self.read(runs::memory).await
    }

    async fn inputs(&self) -> Result<Vec<Input>> {
        self.read(import::inputs).await
    }

    async fn begin_run(&self, plan: RunPlan) -> Result<Run> {
        self.write(move |db| runs::begin(db, &plan)).await
    }

    async fn open_inputs(&self, inputs: Vec<Input>) -> Result<Vec<InputId>> {
        self.write(move |db| import::open(db, &inputs)).await
    }

    async fn import(&self, run: Run, input: InputId, rows: Vec<Row>) -> Result<Vec<LaneName>> {
        self.write(move |db| import::rows(db, run, input, &rows)).await
    }

    async fn close_inputs(&self, run: Run, inputs: Vec<InputId>) -> Result<Vec<LaneName>> {
        let (mut gained, mut seen) = (Vec::new(), HashSet::new());
        loop {
            let inputs = inputs.clone();
            let step = self.write(move |db| match import::place_some(db, run, &inputs)? {
                None => import::close(db, run, &inputs).map(ControlFlow::Break),
                Some(lanes) => Ok(ControlFlow::Continue(lanes)),
            });
            let step = step.await?;
            let (ControlFlow::Continue(lanes) | ControlFlow::Break(lanes)) = &step;
            gained.extend(lanes.iter().filter(|&lane| seen.insert(lane.clone())).cloned());
            if step.is_break() {
                return Ok(gained);
            }
        }
    }

    async fn lanes(&self) -> Result<Vec<LaneName>> {
        self.read(queue::lanes).await
    }

    async fn claim(&self, run: Run, wants: Vec<(LaneName, u32)>) -> Result<Vec<Vec<Claim>>> {
        self.write(move |db| wants.iter().map(|(lane, most)| queue::claim(db, run, lane, *most)).collect())
            .await
    }

    async fn commit(&self, run: Run, changes: Vec<Change>) -> Result<Vec<LaneName>> {
        self.write(move |db| commit::apply(db, run, changes)).await
    }

    async fn end_run(&self, run: Run, now: Time, stop: Option<Outcome>) -> Result<()> {
        self.write(move |db| runs::end(db, run, now, stop)).await
    }

    async fn totals(&self) -> Result<Totals> {
        self.read(read::totals).await
    }

    async fn overdue(&self, checked_before: Time) -> Result<Vec<Tally>> {
        self.read(move |db| read::overdue(db, checked_before)).await
    }

    async fn items(&self, query: Query) -> Result<Vec<Item>> {
        self.read(move |db| read::items(db, &query)).await
    }

    async fn missing_sources(&self, checked_before: Time, most_each: u32) -> Result<Vec<(String, String)>> {
        self.read(move |db| read::missing_sources(db, checked_before, most_each)).await
    }

    async fn body(&self, response: ResponseId, most: u64) -> Result<Chunks> {
        let chunks = Chunks::new(self.spill_dir());
        self.read(move |db| bodies::read(db, response, most, chunks)).await
    }

    async fn picture(&self, response: ResponseId) -> Result<Option<Vec<u8>>> {
        self.read(move |db| bodies::picture(db, response)).await
    }
}
