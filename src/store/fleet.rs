//! What a store adds when several processes can work its job at once. Each run is then a worker.

use std::time::Duration;

use async_trait::async_trait;
use forbear_common::error::{Error, Result};

use super::{Input, LaneName, RunInfo, RunPlan};

/// How long after its last renewal a worker counts as dead, by the store's clock.
pub const LEASE: Duration = Duration::from_secs(10);

#[async_trait]
pub trait Fleet: Send + Sync {
    /// Begins a run that means to read `inputs`. One worker reads at a time, so `None` says to ask again.
    async fn join(&self, plan: RunPlan, inputs: Vec<Input>, is_edited: bool) -> Result<Option<Joined>>;

    /// Has `warn` hear of it, the first time that a worker must wait to join.
    fn on_wait(&self, warn: Box<dyn FnOnce(Error) + Send>);

    /// Extends a worker's lease. False says that it was taken for dead, and has lost its claims.
    async fn renew(&self, run: RunInfo) -> Result<bool>;

    /// Frees the claims of dead workers, and says what work there is.
    async fn status(&self, run: RunInfo, activity: WorkerActivity) -> Result<FleetStatus>;

    /// The run is ending, and cannot wait long for a store that is away.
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
    /// With nothing in hand. It gives back the claims that it has dropped.
    Idle,
}

#[derive(Debug)]
pub struct FleetStatus {
    /// Those with requests that this worker could claim.
    pub lanes: Vec<LaneName>,
    /// Whether others hold requests or are reading inputs, either of which may bring it work.
    pub are_others_busy: bool,
}
