//! The engine's parts, and the one loop that drives them.
//!
//! Each turn starts the calls that are due: a round with the ledger, a claim, a review, a commit. Then it
//! waits for any part to have a result, and passes that to the `pipeline`.

use std::collections::HashSet;
use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use forbear_common::error::Result;
use forbear_core::schedule::RunLimits;
use forbear_core::{Outcome, Reason, State, Time};
use forbear_limiter::Dispatcher;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::intake::{Intake, IntakeEvent, PendingImport};
use super::lease::{Lease, LeaseEvent};
use super::monitor::{EngineState, Monitor};
use super::outbox::Outbox;
use super::pipeline::claims::{ENOUGH_SOURCES, RoutedWork};
use super::prefetch::Prefetch;
use super::renderer::Renderer;
use super::robots::RobotsCache;
use super::sender::Sender;
use super::services::{RunEvent, Services};
use super::sources::Sources;
use super::survey;
use super::tokens::{Grant, Tokens};
use super::validation::ValidationPool;
use super::work::Work;
use crate::input::{ImportEvent, ImportPlan, Importer};
use crate::model::claim::site_of;
use crate::observe::Observer;
use crate::settings::Auth;
use crate::store::{RunInfo, SendFilter};

/// After a deadline or a signal, importing, rendering and validating may go on for this long, so that
/// what is nearly done is kept and the process still ends promptly.
const GRACE: Duration = Duration::from_millis(400);

/// How a run came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    Stopped,
    LeaseLost,
}

/// The parts of a run, in the order in which a request meets them.
pub struct Engine {
    pub(super) services: Services,
    pub(super) run: RunInfo,
    pub(super) intake: Intake,
    /// Set under `--min-sources`.
    pub(super) sources: Option<Sources<RoutedWork>>,
    pub(super) robots: RobotsCache,
    pub(super) tokens: Tokens,
    pub(super) token_commands: JoinSet<(Arc<Auth>, Result<Grant, String>)>,
    pub(super) limiter: Dispatcher<Box<Work>>,
    pub(super) sender: Sender,
    pub(super) renderer: Renderer,
    pub(super) validation: ValidationPool,
    pub(super) outbox: Outbox,
    pub(super) monitor: Monitor,
    /// Set if the run is one worker among several.
    pub(super) lease: Option<Lease>,
    /// The quotas whose `used` has found nothing in some response.
    pub(super) unreported_quotas: HashSet<String>,
    deadline: Option<Time>,
    pub(super) halt: Option<Halt>,
}

/// A run that a deadline, a signal or a lost lease has cut short.
#[derive(Clone, Copy)]
pub(super) struct Halt {
    outcome: Outcome,
    ending: Ending,
    grace_ends: Time,
}

/// Imports `plan` and works on the queue, for a run that the store has begun.
pub async fn run(
    services: Services,
    run: RunInfo,
    plan: ImportPlan,
    began: Time,
    lease: Option<Lease>,
    cancelled: Pin<&mut impl Future<Output = ()>>,
) -> Result<Ending> {
    let (store, settings) = (services.store.clone(), services.settings.clone());
    let ids = store.open_inputs(plan.sources.iter().map(|source| source.input.clone()).collect()).await?;
    let (sender, events) = mpsc::unbounded_channel();
    // Like an edit, a survey may take items out of the job, which must then not be fetched.
    let has_edits = plan.edited || !store.trace(0, 1).await?.is_empty();
    let (importer, surveyed) = (Importer { store, settings, run, events: sender }, services.clone());
    let task = async move {
        survey::run(&surveyed).await?;
        importer.import_all(ids.into_iter().zip(plan.sources).collect()).await
    };
    let import = PendingImport { task, events, has_edits };

    let mut engine = Engine::open(services, run, began, import, lease).await?;
    let ending = engine.run_to_end(cancelled).await;
    if ending.is_err() {
        // The job and the ledger may share a database, whose outage must be waited for only once.
        engine.services.ledger.begin_shutdown();
        engine.services.fleet.iter().for_each(|fleet| fleet.begin_shutdown());
    }
    let closed = engine.limiter.close().await;
    ending.and_then(|ending| closed.map(|()| ending))
}

impl Engine {
    /// Restores what earlier runs have left in the job, and starts the import.
    pub async fn open(
        services: Services,
        run: RunInfo,
        began: Time,
        import: PendingImport<impl Future<Output = Result<()>> + Send + 'static>,
        lease: Option<Lease>,
    ) -> Result<Engine> {
        let Services { store, settings, .. } = &services;
        let deadline = settings.deadline().map(|deadline| began + deadline);
        let limits = RunLimits {
            deadline,
            max_requests: settings.max_requests(),
            max_credits: settings.max_credits(),
            max_in_flight: services.max_in_flight,
        };
        let mut limiter = Dispatcher::new(services.ledger.clone(), services.clock, limits, services.seed);
        settings.cost_caps().for_each(|cap| limiter.scheduler.cap_cost(cap.clone()));
        for hold in store.totals().await?.holds {
            limiter.restore_hold(hold.scope, hold.stated, hold.until);
        }
        let mut observer = Observer::new(began, deadline);
        observer.restore(store.observed().await?);
        let (lanes, mut prefetch) = (store.lanes().await?, Prefetch::new(lease.is_some()));
        lanes.iter().for_each(|lane| limiter.restore_route(lane));
        prefetch.on_work_added(&lanes);
        let mut sources = settings.view().min_sources.map(Sources::new);
        if let Some(sources) = &mut sources {
            let usable = store.claim_sources(settings.view().fresh_from(began), false).await?;
            usable
                .iter()
                .filter(|it| it.supports)
                .for_each(|it| sources.add_usable(&it.claims, &site_of(&it.url)));
        }
        Ok(Engine {
            sources,
            intake: Intake::start(import, prefetch, settings.max_pages()),
            robots: RobotsCache::default(),
            tokens: Tokens::default(),
            token_commands: JoinSet::new(),
            limiter,
            sender: Sender::new(services.clone(), run.sends == SendFilter::Selected),
            renderer: Renderer::new(services.clone()),
            validation: ValidationPool::new(settings.clone(), store.clone()),
            outbox: Outbox::new(),
            monitor: Monitor::new(observer, services.clone(), run),
            services,
            run,
            lease,
            unreported_quotas: HashSet::new(),
            deadline,
            halt: None,
        })
    }

    pub async fn run_to_end(&mut self, cancelled: impl Future<Output = ()>) -> Result<Ending> {
        let (clock, mut cancelled) = (self.services.clock, pin!(cancelled));
        let (mut imported, mut was_stopped) = (Ok(()), false);
        loop {
            let now = clock.now();
            self.enforce_deadlines(now)?;
            if self.has_only_needless_work() {
                self.halt(now, ENOUGH_SOURCES, Ending::Finished)?;
            }
            self.begin_due_calls(now);
            if self.is_stopped() && !std::mem::replace(&mut was_stopped, true) {
                (self.services.notify)(RunEvent::Stopped);
            }
            if self.is_done() {
                break;
            }
            self.tell_if_drained();
            let wake = self.next_wake(now);
            tokio::select! {
                biased;
                () = &mut cancelled, if self.halt.is_none() => {
                    self.halt(clock.now(), Outcome::CANCELLED, Ending::Stopped)?;
                }
                event = next_lease_event(&mut self.lease) => self.on_lease_event(clock.now(), &event?)?,
                committed = self.outbox.committed() => self.on_committed(clock.now(), committed?),
                event = self.intake.next() => {
                    if let Err(error) = self.on_intake_event(clock.now(), event?) {
                        imported = Err(error);
                        self.halt(clock.now(), Outcome::CANCELLED, Ending::Stopped)?;
                    }
                }
                stage = self.monitor.review.result() => {
                    let state = EngineState(&self.limiter.scheduler, &self.intake.prefetch);
                    self.monitor.on_stage(clock.now(), stage?, &state, None);
                }
                starts = self.limiter.next_starts() => self.on_starts(clock.now(), starts?),
                Some(returned) = self.sender.next() => {
                    self.on_returned(clock.now(), returned?);
                    self.take_returned(clock.now())?;
                }
                Some(Ok((auth, grant))) = self.token_commands.join_next() => self.on_token(clock.now(), &auth, grant),
                Some(validated) = self.validation.next() => {
                    validated?.into_iter().for_each(|one| self.on_validated(clock.now(), one));
                }
                Some(event) = self.renderer.next() => self.on_renderer_event(clock.now(), event?),
                () = clock.sleep_until(wake) => {}
            }
        }
        let stop = self.halt.map(|halt| halt.outcome).or(self.limiter.scheduler.stopped());
        let surveyed = match stop {
            Some(_) => Ok(()),
            None => tokio::select! {
                surveyed = survey::run(&self.services) => surveyed,
                () = cancelled => self.halt(clock.now(), Outcome::CANCELLED, Ending::Stopped),
                () = clock.sleep_until(self.deadline.unwrap_or(Time::NEVER)) => Ok(()),
            },
        };
        let state = EngineState(&self.limiter.scheduler, &self.intake.prefetch);
        let reviewed = self.monitor.last_review(clock.now(), &state, stop).await;
        let ended = self.services.store.end_run(self.run, clock.now(), stop).await;
        imported.and(surveyed).and(ended).and(reviewed)?;
        Ok(self.halt.map(|halt| halt.ending).or(stop.map(|_| Ending::Stopped)).unwrap_or(Ending::Finished))
    }

    fn enforce_deadlines(&mut self, now: Time) -> Result<()> {
        if self.deadline.is_some_and(|deadline| now >= deadline) {
            self.halt(now, Outcome::new(State::Deferred, Reason::Deadline), Ending::Stopped)?;
        }
        if self.halt.is_some_and(|halt| now >= halt.grace_ends) {
            self.intake.abort_import();
            self.renderer.abort_all();
            self.validation.abort_all();
        }
        Ok(())
    }

    fn halt(&mut self, now: Time, outcome: Outcome, ending: Ending) -> Result<()> {
        if self.halt.is_some() {
            return Ok(());
        }
        self.halt = Some(Halt { outcome, ending, grace_ends: now + GRACE });
        self.limiter.scheduler.stop(outcome);
        self.take_returned(now)?;
        self.cancel_all(now, outcome);
        Ok(())
    }

    /// Takes every response that has already arrived, so that one round reports them all.
    fn take_returned(&mut self, now: Time) -> Result<()> {
        while let Some(returned) = self.sender.try_next() {
            self.on_returned(now, returned?);
        }
        Ok(())
    }

    /// Fails if an input cannot be imported. The run then ends in good order, and reports that error.
    fn on_intake_event(&mut self, now: Time, event: IntakeEvent) -> Result<()> {
        let observer = &mut self.monitor.observer;
        match event {
            IntakeEvent::Claimed(lanes) => self.on_claimed(now, lanes),
            IntakeEvent::Import(Some(ImportEvent::Lanes(lanes))) => observer.on_imported(now, &lanes),
            IntakeEvent::Import(Some(ImportEvent::Files)) => observer.is_streaming = true,
            IntakeEvent::Import(Some(ImportEvent::Writes(text))) => {
                (self.services.notify)(RunEvent::Writes(&text))
            }
            IntakeEvent::Import(Some(ImportEvent::Streamed(row))) => {
                (self.services.notify)(RunEvent::Imported(row))
            }
            IntakeEvent::Import(None) => {}
            IntakeEvent::ImportEnded(result) => return result,
        }
        Ok(())
    }

    fn on_lease_event(&mut self, now: Time, event: &LeaseEvent) -> Result<()> {
        if let Some(lease) = &mut self.lease {
            lease.on_event(now, event, &mut self.intake.prefetch);
        }
        if matches!(event, LeaseEvent::Lost) && !self.is_stopped() {
            self.halt(now, Outcome::CANCELLED, Ending::LeaseLost)?;
        }
        Ok(())
    }

    fn begin_due_calls(&mut self, now: Time) {
        // This is the back-pressure: while validation or the store is behind, no request starts.
        let is_behind = self.validation.is_full() || self.outbox.is_full(self.validation.bytes());
        self.release_sources(now);
        self.reroute(now);
        self.limiter.begin_round(now, self.holds_lease(now) && !is_behind);
        self.take_scheduler_events(now);
        if self.halt.is_none() && !is_behind && !self.has_enough_work() {
            self.intake.begin_claim(now, &self.services.store, self.run, !self.is_stopped());
        }
        if self.review_due().is_some_and(|due| due <= now) {
            self.monitor.begin_review(now);
        }
        if self.outbox.due().is_some_and(|due| due <= now || self.is_idle()) {
            self.monitor.observer.on_commit(now, self.outbox.changes());
            self.outbox.begin_commit(self.services.store.clone(), self.run);
        }
        let activity = self.activity();
        if let Some(lease) = &mut self.lease {
            lease.begin_due_calls(now, activity);
        }
    }

    fn tell_if_drained(&mut self) {
        let is_drained = self.has_no_work() && self.outbox.is_empty() && !self.intake.is_claiming();
        if let Some(line) = self.intake.streamed_line.take_if(|_| is_drained) {
            (self.services.notify)(RunEvent::Drained { line });
        }
    }

    fn next_wake(&self, now: Time) -> Time {
        let end = self.halt.map_or(self.deadline, |halt| Some(halt.grace_ends).filter(|end| *end > now));
        let lease = self.lease.as_ref().and_then(|lease| lease.due(self.activity()));
        let sources = self.sources.as_ref().and_then(|sources| sources.next_wake(now));
        let timers =
            [self.limiter.scheduler.next_wake(), self.outbox.due(), self.review_due(), lease, sources, end];
        timers.into_iter().flatten().min().unwrap_or(Time::NEVER)
    }

    /// A run that has been cut short makes only its last review.
    fn review_due(&self) -> Option<Time> {
        self.monitor.due().filter(|_| self.halt.is_none())
    }

    pub(super) fn holds_lease(&self, now: Time) -> bool {
        self.lease.as_ref().is_none_or(|lease| lease.is_held(now))
    }
}

async fn next_lease_event(lease: &mut Option<Lease>) -> Result<LeaseEvent> {
    match lease {
        Some(lease) => lease.next().await,
        None => pending().await,
    }
}
