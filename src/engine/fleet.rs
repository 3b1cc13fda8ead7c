//! Joins a job that several workers share, and joins it again if the lease is lost.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use forbear_common::error::{Error, Result};
use forbear_core::Time;

use super::event_loop::{self, Ending};
use super::lease::Lease;
use super::services::Services;
use crate::input::{ImportPlan, InputSource};
use crate::store::{Fleet, Joined, RunGoal, RunPlan};

/// One worker imports at a time. Another that has inputs asks for its turn this often.
const JOIN_INTERVAL: Duration = Duration::from_millis(250);

/// Works on a job beside any other workers. It also joins again if another worker leaves a file half read.
pub async fn work(
    fleet: Arc<dyn Fleet>,
    mut services: Services,
    plan: RunPlan,
    mut import: ImportPlan,
    mut cancelled: Pin<&mut impl Future<Output = ()>>,
) -> Result<()> {
    let (clock, began) = (services.clock, plan.now);
    let deadline = services.settings.deadline().map_or(Time::NEVER, |deadline| began + deadline);
    // A new run would select its items afresh, and count from zero towards any cap.
    let may_rejoin = matches!(plan.goal, RunGoal::Resume { .. }) && !services.settings.has_cap();
    loop {
        let asked = clock.now();
        let inputs = import.sources.iter().map(|source| source.input.clone()).collect();
        let Some(Joined { run, reads_files }) = fleet.join(plan.clone(), inputs, import.edited).await? else {
            tokio::select! {
                () = &mut cancelled => return Err(not_imported(&import)),
                () = clock.sleep_until(deadline) => return Err(not_imported(&import)),
                () = clock.sleep_until(asked + JOIN_INTERVAL) => continue,
            }
        };
        let is_ours = |source: &&InputSource| reads_files || source.input.fingerprint.is_none();
        let sources = import.sources.iter().filter(is_ours).cloned().collect();
        let ours = ImportPlan { sources, edited: import.edited && reads_files, ..ImportPlan::default() };
        let lease = Lease::new(fleet.clone(), run, asked);
        let ending =
            event_loop::run(services.clone(), run, ours, began, Some(lease), cancelled.as_mut()).await?;
        if ending == Ending::Stopped || !may_rejoin {
            return Ok(());
        }

        let known = services.store.inputs().await?;
        let stored = |source: &InputSource| known.iter().find(|input| input.key == source.input.key);
        // A stream cannot be read twice, and a copy that another worker has replaced must not come back.
        import.sources.retain(|source| {
            !source.is_stream()
                && stored(source).is_none_or(|input| input.last_fingerprint == source.input.fingerprint)
        });
        if !import.sources.iter().filter_map(stored).any(|input| !input.complete) {
            if ending == Ending::Finished {
                return Ok(());
            }
            import = ImportPlan::default();
        }
        // The seed names this process to the ledger, where the old name has been given up.
        services.seed = services.seed.wrapping_add(1);
    }
}

fn not_imported(import: &ImportPlan) -> Error {
    let names: Vec<_> = import.sources.iter().map(InputSource::name).collect();
    Error::new(format!(
        "did not take in {}, since another worker was still reading an input; run this again when it is done",
        names.join(", ")
    ))
}
