//! A run as one worker among several: joining, keeping its lease, and waiting for the others.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use forbear_common::error::{Error, Result};
use forbear_core::{Outcome, Time};

use super::{Done, Engine, Services, work_run};
use crate::input::{ImportPlan, InputSource};
use crate::store::{Fleet, FleetStatus, Joined, LEASE, RunGoal, RunPlan, WorkerActivity};

const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How long before its lease could end a worker stops sending.
const MARGIN: Duration = Duration::from_secs(3);
const SURVEY_EVERY: Duration = Duration::from_secs(1);
/// A worker with nothing to do asks again this soon at first, and then less and less often.
const SOONEST: Duration = Duration::from_millis(50);
const ASK_TO_READ_EVERY: Duration = Duration::from_millis(250);

pub struct Worker {
    fleet: Arc<dyn Fleet>,
    /// When the last renewal that succeeded was asked for.
    renewed: Time,
    is_renewing: bool,
    /// When the last survey came back, or `None` while one is under way.
    surveyed: Option<Time>,
    pause: Duration,
    /// Whether a survey has found the others done, and this worker has been idle since before it.
    is_last_word: bool,
}

/// How a run came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    Stopped,
    LeaseLost,
}

pub enum Heard {
    Renewal { asked: Time, is_held: bool },
    Survey(WorkerActivity, FleetStatus),
}

/// Works a job beside any others. It joins anew if it loses its lease,
/// or if another leaves its files half read.
pub async fn work(
    fleet: Arc<dyn Fleet>,
    mut parts: Services,
    run_plan: RunPlan,
    mut plan: ImportPlan,
    mut cancelled: Pin<&mut impl Future<Output = ()>>,
) -> Result<()> {
    let (clock, began) = (parts.clock, run_plan.now);
    let deadline = parts.settings.deadline().map_or(Time::NEVER, |deadline| began + deadline);
    // A new run would select its items afresh, and count from zero towards any cap.
    let may_rejoin = matches!(run_plan.goal, RunGoal::Resume { .. }) && !parts.settings.has_cap();
    let is_file = |reading: &InputSource| reading.input.fingerprint.is_some();
    loop {
        let (asked, inputs) =
            (clock.now(), plan.readings.iter().map(|reading| reading.input.clone()).collect());
        let Some(Joined { run, reads_files }) = fleet.join(run_plan.clone(), inputs, plan.edited).await?
        else {
            tokio::select! {
                () = &mut cancelled => return Err(not_taken_in(&plan)),
                () = clock.sleep_until(deadline) => return Err(not_taken_in(&plan)),
                () = clock.sleep_until(asked + ASK_TO_READ_EVERY) => continue,
            }
        };
        let readings =
            plan.readings.iter().filter(|reading| reads_files || !is_file(reading)).cloned().collect();
        let share = ImportPlan { readings, edited: plan.edited && reads_files, warnings: Vec::new() };
        let worker = Worker::new(fleet.clone(), asked);
        let ending = work_run(parts.clone(), run, share, began, Some(worker), cancelled.as_mut()).await?;
        if ending == Ending::Stopped || !may_rejoin {
            return Ok(());
        }
        let known = parts.store.inputs().await?;
        let is_unread = |reading: &InputSource| {
            known.iter().any(|input| input.key == reading.input.key && !input.complete)
        };
        // A copy that another worker has since replaced must not come back.
        let is_replaced = |InputSource { input: own, .. }: &InputSource| {
            known.iter().any(|input| input.key == own.key && input.opened_as != own.fingerprint)
        };
        plan.readings.retain(|reading| !reading.is_stream() && !is_replaced(reading));
        if !plan.readings.iter().any(is_unread) {
            if ending == Ending::Finished {
                return Ok(());
            }
            plan = ImportPlan::default();
        }
        parts.seed = parts.seed.wrapping_add(1);
    }
}

fn not_taken_in(plan: &ImportPlan) -> Error {
    let names: Vec<_> = plan
        .readings
        .iter()
        .map(|reading| reading.input.name.as_deref().unwrap_or("the command line"))
        .collect();
    Error::new(format!(
        "did not take in {}, since another worker was still reading an input; run this again when it is done",
        names.join(", ")
    ))
}

impl Worker {
    fn new(fleet: Arc<dyn Fleet>, joined: Time) -> Worker {
        Worker {
            fleet,
            renewed: joined,
            is_renewing: false,
            surveyed: Some(joined),
            pause: Duration::ZERO,
            is_last_word: false,
        }
    }

    fn renewal_due(&self) -> Option<Time> {
        (!self.is_renewing).then(|| self.renewed + RENEW_EVERY)
    }
}

impl Engine {
    /// Whether its claims are surely still its own, which a worker that was frozen or cut off cannot know.
    pub(super) fn holds_lease(&self, now: Time) -> bool {
        self.worker.as_ref().is_none_or(|worker| now < worker.renewed + (LEASE - MARGIN))
    }

    /// Whether it has all the work that it can use, and should leave the rest to others.
    pub(super) fn is_sated(&self) -> bool {
        let most = self.parts.max_in_flight;
        self.worker.is_some() && self.flights.len() >= most as usize && self.windows.fresh() >= most
    }

    pub(super) fn awaits_others(&self) -> bool {
        self.scheduler.stopped().is_none() && self.worker.as_ref().is_some_and(|worker| !worker.is_last_word)
    }

    pub(super) fn next_contact(&self) -> Option<Time> {
        [self.renewal_due(), self.survey_due()].into_iter().flatten().min()
    }

    fn renewal_due(&self) -> Option<Time> {
        self.worker.as_ref().filter(|_| !self.has_lost_lease)?.renewal_due()
    }

    fn survey_due(&self) -> Option<Time> {
        let worker = self.worker.as_ref().filter(|_| self.awaits_others())?;
        Some(
            worker.surveyed?
                + if self.activity() == WorkerActivity::Idle { worker.pause } else { SURVEY_EVERY },
        )
    }

    fn activity(&self) -> WorkerActivity {
        match () {
            () if self.is_importing => WorkerActivity::Importing,
            () if self.is_idle() && !self.is_claiming && self.outbox.is_empty() => WorkerActivity::Idle,
            () => WorkerActivity::Working,
        }
    }

    /// Starts the renewal and the survey, if they are due.
    pub(super) fn keep_in_touch(&mut self, now: Time) {
        let (run, activity) = (self.run, self.activity());
        let [renews, surveys] =
            [self.renewal_due(), self.survey_due()].map(|due| due.is_some_and(|due| due <= now));
        let Some(worker) = &mut self.worker else { return };
        if renews {
            worker.is_renewing = true;
            let fleet = worker.fleet.clone();
            self.calls.push(Box::pin(async move {
                Ok(Done::Heard(Heard::Renewal { asked: now, is_held: fleet.renew(run).await? }))
            }));
        }
        if surveys {
            worker.surveyed = None;
            let fleet = worker.fleet.clone();
            self.calls.push(Box::pin(async move {
                Ok(Done::Heard(Heard::Survey(activity, fleet.status(run, activity).await?)))
            }));
        }
    }

    pub(super) fn hear(&mut self, now: Time, heard: Heard) -> Result<()> {
        let Some(worker) = &mut self.worker else { return Ok(()) };
        match heard {
            Heard::Renewal { asked, is_held: true } => (worker.renewed, worker.is_renewing) = (asked, false),
            Heard::Renewal { is_held: false, .. } if self.scheduler.stopped().is_some() => {}
            Heard::Renewal { is_held: false, .. } => {
                self.has_lost_lease = true;
                self.halt(now, Outcome::CANCELLED)?;
            }
            Heard::Survey(activity, FleetStatus { lanes, are_others_busy }) => {
                self.windows.gained(lanes);
                let is_waiting = activity == WorkerActivity::Idle && self.windows.is_drained();
                worker.is_last_word = is_waiting && !are_others_busy;
                worker.pause =
                    if is_waiting { (worker.pause * 2).clamp(SOONEST, SURVEY_EVERY) } else { SOONEST };
                worker.surveyed = Some(now);
            }
        }
        Ok(())
    }

    pub(super) fn ending(&self) -> Ending {
        match self.scheduler.stopped() {
            _ if self.has_lost_lease => Ending::LeaseLost,
            Some(_) => Ending::Stopped,
            None => Ending::Finished,
        }
    }
}
