//! A run of a job. The engine owns the clock, the tasks and cancellation, and decides nothing itself.

mod flights;
mod gate;
mod intake;
mod judging;
mod outbox;
mod reading;
mod relay;
mod relaying;
mod rendering;
mod tab;
#[cfg(test)]
mod tests;
mod turn;
mod watching;
mod windows;
mod work;
mod worker;

use std::collections::HashMap;
use std::path::Path;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use forbear_common::clock::Clock;
use forbear_common::error::Result;
use forbear_core::schedule::{InFlight, RunLimits, Scheduler};
use forbear_core::{Outcome, Route, Time};
use forbear_limiter::ledger::Ledger;
use forbear_limiter::route::Endpoints;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{Id, JoinSet};

use self::gate::Gate;
use self::judging::Judged;
use self::outbox::Outbox;
use self::relay::Relayed;
use self::rendering::Backlog;
use self::tab::Tab;
use self::turn::Done;
use self::windows::Windows;
use self::work::Work;
use self::worker::{Ending, Worker};
use crate::fetch::browser::{LazyBrowser, Subrequest};
use crate::fetch::cookies::CookieJars;
use crate::fetch::http::{Exchange, Transport};
use crate::input::{ImportPlan, Importer};
use crate::model::{HistoryEntry, RequestId};
use crate::observe::{Alert, Observer};
use crate::settings::Settings;
use crate::store::{Fleet, RunGoal, RunInfo, RunPlan, Selection, Store};

/// Everything that a run works with.
#[derive(Clone)]
pub struct Services {
    pub store: Arc<dyn Store>,
    /// The same store, if other processes can work it too.
    pub fleet: Option<Arc<dyn Fleet>>,
    pub ledger: Arc<dyn Ledger>,
    pub transport: Arc<dyn Transport>,
    pub browser: Arc<LazyBrowser>,
    /// Where large bodies wait.
    pub spill_dir: Arc<Path>,
    pub settings: Arc<Settings>,
    pub clock: Clock,
    pub max_in_flight: u32,
    pub seed: u64,
    pub notify: Arc<dyn Fn(RunEvent<'_>) + Send + Sync>,
}

/// Something that a person who watches the run would want to know.
#[derive(Clone, Copy, Debug)]
pub enum RunEvent<'a> {
    Held {
        scope: &'a str,
        wait: Duration,
    },
    CrawlDelay {
        scope: &'a str,
        delay: Duration,
    },
    /// The run has met work with this route for the first time.
    NewLane {
        route: &'a Route,
    },
    Attempt(&'a HistoryEntry),
    /// The results of these requests are now in the job.
    Committed(&'a [RequestId]),
    Alert(&'a Alert),
    /// The job's figures have changed. It comes about once a second while they do.
    FiguresUpdated,
}

/// What a run is to do.
pub enum RunTask {
    /// Take in inputs, and work all that is unfinished.
    Run(ImportPlan),
    Retry(Selection),
    /// Take in inputs, and revalidate the documents that were last checked this long ago.
    Refresh(ImportPlan, Duration),
    RunAndRefresh(ImportPlan, Duration),
    /// Take in inputs, and judge stored bodies again.
    Check(ImportPlan),
}

struct Engine {
    parts: Services,
    run: RunInfo,
    worker: Option<Worker>,
    has_lost_lease: bool,
    deadline: Option<Time>,
    scheduler: Scheduler<Box<Work>>,
    windows: Windows,
    outbox: Outbox,
    observer: Observer,
    is_reviewing: bool,
    jars: CookieJars,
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
    unrecorded: Vec<InFlight<Box<Work>>>,
    recording: Vec<InFlight<Box<Work>>>,
    sending: JoinSet<Result<(Exchange, Option<Relayed>)>>,
    flights: HashMap<Id, InFlight<Box<Work>>>,
    judging: JoinSet<Result<Judged>>,
    cores: Arc<Semaphore>,
    /// Why the run was cut short, and when its grace ends.
    halted: Option<(Outcome, Time)>,
}

/// Works a job until nothing more can be done in this run, or until `cancelled` completes.
pub async fn work(parts: Services, task: RunTask, cancelled: impl Future<Output = ()>) -> Result<()> {
    let (settings, now, cancelled) = (&parts.settings, parts.clock.now(), pin!(cancelled));
    let (plan, aim) = match task {
        RunTask::Run(plan) => (plan, RunGoal::Resume { checked_before: Time::EPOCH }),
        RunTask::Retry(selection) => (ImportPlan::default(), RunGoal::Retry(selection)),
        RunTask::RunAndRefresh(plan, age) => (plan, RunGoal::Resume { checked_before: now - age }),
        RunTask::Refresh(plan, age) => (plan, RunGoal::Refresh { checked_before: now - age }),
        RunTask::Check(plan) => (plan, RunGoal::Check),
    };
    let memory = settings.to_saved();
    let run_plan =
        RunPlan { now, settings: memory, rules_fingerprint: settings.rules_fingerprint(), goal: aim };
    if let Some(fleet) = parts.fleet.clone() {
        return worker::work(fleet, parts, run_plan, plan, cancelled).await;
    }
    let run = parts.store.begin_run(run_plan).await?;
    work_run(parts, run, plan, now, None, cancelled).await.map(drop)
}

async fn work_run(
    parts: Services,
    run: RunInfo,
    plan: ImportPlan,
    began: Time,
    worker: Option<Worker>,
    cancelled: Pin<&mut impl Future<Output = ()>>,
) -> Result<Ending> {
    let (store, settings) = (parts.store.clone(), parts.settings.clone());
    let ids = store.open_inputs(plan.readings.iter().map(|reading| reading.input.clone()).collect()).await?;

    let mut engine = Engine::new(parts, run, began, plan.edited, worker);
    for hold in store.totals().await?.holds {
        engine.endpoints.restore(&hold.scope);
        engine.scheduler.restore_hold(hold.scope, hold.stated, hold.until);
    }
    engine.observer.restore(store.observed().await?);
    let lanes = store.lanes().await?;
    lanes.iter().for_each(|lane| engine.endpoints.restore(lane));
    engine.windows.gained(lanes);
    let (news, imported) = mpsc::unbounded_channel();
    let import =
        Importer { store, settings, run, news }.read_all(ids.into_iter().zip(plan.readings).collect());
    let worked = engine.turn_until_done(import, imported, cancelled).await;
    // After an error, a round that nobody awaits any more may still have the ledger.
    engine.calls.clear();
    let left = engine.parts.ledger.apply(engine.scheduler.release_all(engine.parts.clock.now())).await;
    worked.and(left).map(|_| engine.ending())
}

impl Engine {
    fn new(parts: Services, run: RunInfo, began: Time, awaits_files: bool, worker: Option<Worker>) -> Engine {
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
            jars: CookieJars::default(),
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
}
