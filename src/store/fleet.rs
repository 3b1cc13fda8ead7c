//! What a store adds when several processes can work its job at once. Each run is then a worker.

use std::time::Duration;

use async_trait::async_trait;
use forbear_common::error::{Error, Result};

use super::{RunInfo, RunPlan};
use crate::model::{Input, LaneName};

/// How long after its last renewal a worker counts as dead, by the store's clock.
pub const LEASE: Duration = Duration::from_secs(10);

#[async_trait]
pub trait Fleet: Send + Sync {
    /// Begins a run that will read `inputs`. Returns `None` while another worker is reading.
    async fn join(&self, plan: RunPlan, inputs: Vec<Input>, is_edited: bool) -> Result<Option<Joined>>;

    /// Sets a callback for the first time that this worker must wait to join.
    fn on_wait(&self, warn: Box<dyn FnOnce(Error) + Send>);

    /// Extends a worker's lease. Returns false if it was removed as dead and has lost its claims.
    async fn renew(&self, run: RunInfo) -> Result<bool>;

    /// Frees the claims of dead workers, and says what work there is.
    async fn status(&self, run: RunInfo, activity: WorkerActivity) -> Result<FleetStatus>;

    /// Tells the store that the run is ending, so that no call waits long for an unreachable database.
    fn begin_shutdown(&self);
}

#[derive(Clone, Copy, Debug)]
pub struct Joined {
    pub run: RunInfo,
    /// False if another worker has read the same files, or is reading them.
    pub reads_files: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkerActivity {
    Importing,
    Working,
    /// The worker has no requests in progress, so any claims that it still has are freed.
    Idle,
}

#[derive(Debug)]
pub struct FleetStatus {
    /// The lanes with requests that this worker could claim.
    pub lanes: Vec<LaneName>,
    /// Whether other workers have claims or are reading inputs. Either may lead to more work.
    pub are_others_busy: bool,
}
