//! The one loop. It owns the clock, the tasks and cancellation, and decides nothing itself.
//!
//! Each turn starts whatever can start: a round with the ledger, a claim, a commit. Then it waits
//! for any of those, a response, a judgement or a timer, and hands the result on.

mod endpoints;
mod flights;
mod gate;
mod intake;
mod outbox;
mod reading;
mod relay;
mod relaying;
mod rendering;
#[cfg(test)]
mod tests;
mod watching;
mod windows;
mod work;
mod worker;

use std::collections::HashMap;
use std::path::Path;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use forbear_core::round::Answer;
use forbear_core::schedule::{Flight, RunLimits, Scheduler};
use forbear_core::{Outcome, Reason, Route, State, Time};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{Id, JoinSet};

use self::endpoints::Endpoints;
use self::gate::Gate;
use self::intake::Judged;
use self::outbox::Outbox;
use self::relay::Relayed;
use self::rendering::{Backlog, Tab};
use self::windows::Windows;
use self::work::Work;
use self::worker::{Ending, Heard, Worker};
use crate::browser::{OnDemand, Subrequest};
use crate::clock::Clock;
use crate::error::{Context, Result};
use crate::input::{Imported, Importer, Plan};
use crate::ledger::Ledger;
use crate::observe::{Alert, LaneCount, Observer};
use crate::policy::cookies::Jars;
use crate::settings::Settings;
use crate::store::{Aim, Attempt, Change, Claim, Fleet, LaneName, RequestId, Run, RunPlan, Selection, Store};
use crate::transport::{Exchange, Transport};

/// After a deadline or a signal, how long reading input and judging bodies may go on.
const GRACE: Duration = Duration::from_millis(400);

/// Everything that a run works with.
#[derive(Clone)]
pub struct Parts {
    pub store: Arc<dyn Store>,
    /// The same store, if other processes can work it too.
    pub fleet: Option<Arc<dyn Fleet>>,
    pub ledger: Arc<dyn Ledger>,
    pub transport: Arc<dyn Transport>,
    pub browser: Arc<OnDemand>,
    /// Where large bodies wait.
    pub spill_dir: Arc<Path>,
    pub settings: Arc<Settings>,
    pub clock: Clock,
    pub max_in_flight: u32,
    pub seed: u64,
    pub notify: Arc<dyn Fn(Notice<'_>) + Send + Sync>,
}

/// Something that a person who watches the run would want to know.
#[derive(Clone, Copy, Debug)]
pub enum Notice<'a> {
    Held {
        scope: &'a str,
        wait: Duration,
    },
    CrawlDelay {
        scope: &'a str,
        delay: Duration,
    },
    /// The run has met work with this route for the first time.
    Lane {
        route: &'a Route,
    },
    Attempt(&'a Attempt),
    /// The results of these requests are now in the job.
    Settled(&'a [RequestId]),
    Alert(&'a Alert),
    /// The job's figures have changed. It comes about once a second while they do.
    Recorded,
}

/// What a run is to do.
pub enum Task {
    /// Take in inputs, and work all that is unfinished.
    Run(Plan),
    Retry(Selection),
    /// Take in inputs, and revalidate the documents that were last checked this long ago.
    Refresh(Plan, Duration),
    RunAndRefresh(Plan, Duration),
    /// Take in inputs, and judge stored bodies again.
    Check(Plan),
}

/// A call to the ledger or the store that has returned.
enum Done {
    Answered(Answer),
    Counted(Vec<LaneCount>),
    Observed,
    Claimed(Vec<(LaneName, u32)>, Vec<Vec<Claim>>),
    Committed(Vec<LaneName>, Vec<RequestId>),
    Heard(Heard),
}

struct Engine {
    parts: Parts,
    run: Run,
    worker: Option<Worker>,
    has_lost_lease: bool,
    deadline: Option<Time>,
    scheduler: Scheduler<Box<Work>>,
    windows: Windows,
    outbox: Outbox,
    observer: Observer,
    is_reviewing: bool,
    jars: Jars,
    endpoints: Endpoints,
    gate: Gate,
    backlog: Backlog,
    /// The requests of pages in the browser.
    errands: mpsc::UnboundedSender<(Subrequest, Arc<Tab>)>,
    errands_given: mpsc::UnboundedReceiver<(Subrequest, Arc<Tab>)>,
    /// What `--max-pages` still allows.
    pages_left: u64,
    calls: FuturesUnordered<BoxFuture<'static, Result<Done>>>,
    is_claiming: bool,
    /// Set while the queue may hold rows that an edited file has lost.
    awaits_files: bool,
    is_importing: bool,
    /// Writes and billed requests that wait for a commit to begin, and those that wait for it to end.
    unrecorded: Vec<Flight<Box<Work>>>,
    recording: Vec<Flight<Box<Work>>>,
    sending: JoinSet<Result<(Exchange, Option<Relayed>)>>,
    flights: HashMap<Id, Flight<Box<Work>>>,
    judging: JoinSet<Result<Judged>>,
    cores: Arc<Semaphore>,
    /// Why the run was cut short, and when its grace ends.
    halted: Option<(Outcome, Time)>,
}

/// Works a job until nothing more can be done in this run, or until `cancelled` completes.
pub async fn work(parts: Parts, task: Task, cancelled: impl Future<Output = ()>) -> Result<()> {
    let (settings, now, cancelled) = (&parts.settings, parts.clock.now(), pin!(cancelled));
    let (plan, aim) = match task {
        Task::Run(plan) => (plan, Aim::Resume { checked_before: Time::EPOCH }),
        Task::Retry(selection) => (Plan::default(), Aim::Retry(selection)),
        Task::RunAndRefresh(plan, age) => (plan, Aim::Resume { checked_before: now - age }),
        Task::Refresh(plan, age) => (plan, Aim::Refresh { checked_before: now - age }),
        Task::Check(plan) => (plan, Aim::Check),
    };
    let memory = settings.memory();
    let run_plan = RunPlan { now, memory, rules_fingerprint: settings.rules_fingerprint(), aim };
    if let Some(fleet) = parts.fleet.clone() {
        return worker::work(fleet, parts, run_plan, plan, cancelled).await;
    }
    let run = parts.store.begin_run(run_plan).await?;
    work_run(parts, run, plan, now, None, cancelled).await.map(drop)
}

async fn work_run(
    parts: Parts,
    run: Run,
    plan: Plan,
    began: Time,
    worker: Option<Worker>,
    cancelled: Pin<&mut impl Future<Output = ()>>,
) -> Result<Ending> {
    let (store, settings) = (parts.store.clone(), parts.settings.clone());
    let ids = store.open_inputs(plan.readings.iter().map(|reading| reading.input.clone()).collect()).await?;

    let mut engine = Engine::new(parts, run, began, plan.edited, worker);
    for hold in store.totals().await?.holds {
        engine.endpoints.recall(&hold.scope);
        engine.scheduler.recall_hold(hold.scope, hold.stated, hold.until);
    }
    engine.observer.recall(store.observed().await?);
    let lanes = store.lanes().await?;
    lanes.iter().for_each(|lane| engine.endpoints.recall(lane));
    engine.windows.gained(lanes);
    let (news, imported) = mpsc::unbounded_channel();
    let import =
        Importer { store, settings, run, news }.read_all(ids.into_iter().zip(plan.readings).collect());
    let worked = engine.turn_until_done(import, imported, cancelled).await;
    // After an error, a round that nobody awaits any more may still have the ledger.
    engine.calls.clear();
    let left = engine.parts.ledger.settle(engine.scheduler.farewell(engine.parts.clock.now())).await;
    worked.and(left).map(|_| engine.ending())
}

impl Engine {
    fn new(parts: Parts, run: Run, began: Time, awaits_files: bool, worker: Option<Worker>) -> Engine {
        let deadline = parts.settings.deadline().map(|deadline| began + deadline);
        let limits = RunLimits {
            deadline,
            max_requests: parts.settings.max_requests(),
            max_credits: parts.settings.max_credits(),
            max_in_flight: parts.max_in_flight,
        };
        let (errands, errands_given) = mpsc::unbounded_channel();
        Engine {
            backlog: Backlog::default(),
            errands,
            errands_given,
            scheduler: Scheduler::new(limits, parts.seed),
            pages_left: parts.settings.max_pages().unwrap_or(u64::MAX),
            gate: Gate::default(),
            parts,
            run,
            deadline,
            windows: Windows::new(worker.is_some()),
            worker,
            has_lost_lease: false,
            outbox: Outbox::default(),
            observer: Observer::new(began, deadline),
            is_reviewing: false,
            jars: Jars::default(),
            endpoints: Endpoints::default(),
            calls: FuturesUnordered::new(),
            is_claiming: false,
            awaits_files,
            is_importing: true,
            unrecorded: Vec::new(),
            recording: Vec::new(),
            sending: JoinSet::new(),
            flights: HashMap::new(),
            judging: JoinSet::new(),
            cores: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from))),
            halted: None,
        }
    }

    async fn turn_until_done(
        &mut self,
        import: impl Future<Output = Result<()>> + Send + 'static,
        mut imported: mpsc::UnboundedReceiver<Imported>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<()> {
        let (clock, mut cancelled) = (self.parts.clock, pin!(cancelled));
        let mut importing = JoinSet::new();
        importing.spawn(import);
        let mut bad_input = Ok(());
        loop {
            let now = clock.now();
            if self.deadline.is_some_and(|deadline| now >= deadline) {
                self.halt(now, Outcome::new(State::Deferred, Reason::Deadline))?;
            }
            if self.halted.is_some_and(|(_, grace_ends)| now >= grace_ends) {
                importing.abort_all();
                self.judging.abort_all();
                self.judging.detach_all();
            }
            self.advance(now);
            if self.is_idle()
                && !self.awaits_others()
                && importing.is_empty()
                && self.outbox.is_empty()
                && self.calls.is_empty()
            {
                break;
            }
            let wake = self.next_wake(now);
            tokio::select! {
                biased;
                () = &mut cancelled, if self.halted.is_none() => self.halt(clock.now(), Outcome::CANCELLED)?,
                Some(done) = self.calls.next() => self.take(clock.now(), done?)?,
                Some(joined) = self.sending.join_next_with_id() => {
                    self.land(clock.now(), joined)?;
                    while let Some(joined) = self.sending.try_join_next_with_id() {
                        self.land(clock.now(), joined)?;
                    }
                }
                Some(judged) = self.judging.join_next() => self.take_judgement(clock.now(), judged.context(|| "judging stopped")??),
                Some((request, tab)) = self.errands_given.recv() => self.fetch_for_page(clock.now(), request, tab),
                news = imported.recv(), if self.is_importing => match news {
                    Some(Imported::Lanes(lanes)) => {
                        self.observer.fed(clock.now(), &lanes);
                        self.windows.gained(lanes);
                    }
                    Some(Imported::Files) => (self.awaits_files, self.observer.is_streaming) = (false, true),
                    None => self.is_importing = false,
                },
                Some(ended) = importing.join_next() => {
                    bad_input = ended.unwrap_or(Ok(()));
                    if bad_input.is_err() {
                        self.halt(clock.now(), Outcome::CANCELLED)?;
                    }
                }
                () = clock.sleep_until(wake) => {}
            }
        }
        let stop = self.halted.map(|(outcome, _)| outcome).or(self.scheduler.stopped());
        let reviewed = self.last_review(clock.now(), stop).await;
        let ended = self.parts.store.end_run(self.run, clock.now(), stop).await;
        bad_input.and(ended).and(reviewed)
    }

    fn halt(&mut self, now: Time, outcome: Outcome) -> Result<()> {
        if self.halted.is_some() {
            return Ok(());
        }
        self.halted = Some((outcome, now + GRACE));
        self.scheduler.stop(outcome);
        self.cut_off_all(now, outcome)
    }

    /// Starts the calls that are due.
    fn advance(&mut self, now: Time) {
        let (store, run) = (self.parts.store.clone(), self.run);
        if let Some(round) = self.scheduler.poll_round(now, self.holds_lease(now) && !self.outbox.is_full()) {
            let ledger = self.parts.ledger.clone();
            self.calls.push(Box::pin(async move { ledger.settle(round).await.map(Done::Answered) }));
        }
        self.take_events(now);
        if !(self.is_claiming
            || self.awaits_files
            || self.halted.is_some()
            || self.outbox.is_full()
            || self.is_sated())
        {
            let (store, wants) = (store.clone(), self.windows.wants(now, self.scheduler.stopped().is_none()));
            if !wants.is_empty() {
                self.is_claiming = true;
                self.calls.push(Box::pin(async move {
                    Ok(Done::Claimed(wants.clone(), store.claim(run, wants).await?))
                }));
            }
        }
        if self.review_due().is_some_and(|due| due <= now) {
            self.begin_review(now);
        }
        if let Some(changes) = self.outbox.take(now, self.is_idle()) {
            self.observer.committing(now, &changes);
            self.recording = std::mem::take(&mut self.unrecorded);
            let settled = changes.iter().filter_map(Change::settles).collect();
            self.calls.push(Box::pin(async move {
                Ok(Done::Committed(store.commit(run, changes).await?, settled))
            }));
        }
        self.keep_in_touch(now);
    }

    fn take(&mut self, now: Time, done: Done) -> Result<()> {
        match done {
            Done::Heard(heard) => self.hear(now, heard)?,
            Done::Answered(answer) => {
                let flights = self.scheduler.on_answer(now, answer);
                self.take_events(now);
                flights.into_iter().for_each(|flight| self.depart(now, flight));
            }
            Done::Counted(counts) => self.review(now, counts),
            Done::Observed => self.reviewed(),
            Done::Claimed(wants, claims) => {
                self.is_claiming = false;
                for ((lane, wanted), claims) in wants.into_iter().zip(claims) {
                    self.windows.claimed(&lane, wanted, claims.len() as u32);
                    claims.into_iter().for_each(|claim| self.admit(now, &lane, claim));
                }
            }
            Done::Committed(lanes, settled) => {
                if !settled.is_empty() {
                    (self.parts.notify)(Notice::Settled(&settled));
                }
                self.outbox.committed();
                self.windows.gained(lanes);
                for flight in std::mem::take(&mut self.recording) {
                    if self.scheduler.is_held(now, &flight) {
                        let route = flight.route().clone();
                        self.note_billing(now, &flight, false);
                        self.scheduler.put_back(now, flight, &route);
                    } else {
                        self.send(now, flight);
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether no more results are coming, unless a call brings more work.
    fn is_idle(&self) -> bool {
        !self.is_importing
            // With no item left, whatever still waits is the request of a tab that has closed.
 && (self.scheduler.is_empty() || self.windows.is_drained())
            && self.judging.is_empty()
            && (self.halted.is_some() || self.windows.is_drained())
    }

    fn next_wake(&self, now: Time) -> Time {
        let halt =
            self.halted.map_or(self.deadline, |(_, grace_ends)| Some(grace_ends).filter(|end| *end > now));
        [self.scheduler.next_wake(), self.outbox.due(), self.next_contact(), self.review_due(), halt]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(Time::NEVER)
    }
}
