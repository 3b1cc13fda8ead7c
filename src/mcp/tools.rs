//! What each tool does, apart from the protocol.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use forbear_common::error::{Context, Result, bail};
use forbear_core::State;
use tempfile::TempDir;
use tokio::sync::{RwLock, watch};
use tokio_util::sync::CancellationToken;

use super::calls::{Deadline, FetchCall, FindCall, ReadCall, RetryCall, SearchCall, StatusCall};
use super::find::Findings;
use super::jobs::{NamedJob, Order, RecentJobs};
use super::page::DocumentPart;
use super::report::JobReport;
use crate::model::units::Span;
use crate::output::JobView;
use crate::output::advice::Advice;
use crate::runner::{RunKind, RunRequest};
use crate::settings::{GivenSettings, Layer, LedgerLocation, SavedSettings, Settings, ViewSettings};

/// Each check for progress is a query, so this trades prompt notifications against work for the store.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// The states in which trying again, with nothing changed, can help. An agent has no other way to resume.
const RETRIED_BY_DEFAULT: [State; 4] =
    [State::Deferred, State::Cancelled, State::RetryExhausted, State::BudgetExhausted];

pub struct Tools {
    given: GivenSettings,
    /// `given`, resolved once at the start.
    settings: Settings,
    allow_private: bool,
    jobs: Mutex<RecentJobs>,
    closing: CancellationToken,
    /// Each run holds a read lock, so that `close` can wait for them all.
    runs: RwLock<()>,
    /// The folder of the session's own ledger, under `--ledger none`.
    own_ledger: Option<TempDir>,
}

/// How one call is cancelled, and where it reports its progress.
pub struct CallContext {
    pub cancelled: CancellationToken,
    pub progress: watch::Sender<CallProgress>,
}

#[derive(Clone, Copy, Default)]
pub struct CallProgress {
    pub finished: u64,
    pub total: u64,
}

impl Tools {
    pub fn new(mut given: GivenSettings, allow_private: bool) -> Result<Tools> {
        given.file.iter_mut().flat_map(|file| &mut file.sites).for_each(|site| site.stand_alone());
        let settings =
            Settings::resolve(given.clone(), SavedSettings::default(), &|name| std::env::var(name).ok())?;
        // Such a credential or body would go to any host that a caller names.
        if settings.has_job_wide_credential() {
            bail!("callers choose the hosts, so a credential needs a [[site]] in the configuration file");
        }
        if settings.reshapes_rows() {
            bail!("callers may only read, so `forbear mcp` takes no --request, --data or --url");
        }
        given.flags.follow = Some(0);
        given.flags.paginate = Some(false);

        // Each call is a separate run, so even under `--ledger none` they need a file to share limits.
        let own_ledger = (*settings.ledger() == LedgerLocation::Nowhere).then(TempDir::new).transpose();
        let own_ledger = own_ledger.context(|| "cannot make a folder for the session's ledger")?;
        if let Some(folder) = &own_ledger {
            given.flags.ledger = Some(folder.path().join("ledger.db").to_string_lossy().into_owned());
        }
        let jobs = Mutex::default();
        let closing = CancellationToken::new();
        Ok(Tools { given, settings, allow_private, jobs, closing, runs: RwLock::new(()), own_ledger })
    }

    pub async fn fetch(&self, call: FetchCall, context: &CallContext) -> Result<JobReport> {
        let deadline = self.deadline(call.deadline)?;
        let max_chars = call.max_chars.checked()?;
        let flags = Layer { min_sources: call.min_sources.map(|it| it.0), ..Layer::default() };
        self.begin(Order { rows: call.rows()?, flags, ..Order::default() }, deadline, max_chars, context)
            .await
    }

    pub async fn search(&self, call: SearchCall, context: &CallContext) -> Result<JobReport> {
        let deadline = self.deadline(call.deadline)?;
        let max_chars = call.max_chars.checked()?;
        self.settings
            .search_service()
            .context(|| "this server cannot search until its user starts it differently")?;
        call.check(self.settings.search_results())?;
        let SearchCall { query: queries, results, min_sources, expect, .. } = call;
        // The caller's rules add to the user's.
        let own = self.given.flags.clone().over(self.given.file.clone().unwrap_or_default()).expect;
        let flags = Layer {
            results,
            min_sources: min_sources.map(|it| it.0),
            expect: [own, expect].concat(),
            ..Layer::default()
        };
        self.begin(Order { queries, flags, ..Order::default() }, deadline, max_chars, context).await
    }

    async fn begin(
        &self,
        order: Order,
        deadline: Duration,
        max_chars: usize,
        context: &CallContext,
    ) -> Result<JobReport> {
        let named = self.jobs().add(order)?;
        self.run(&named, named.first_run()?, deadline, context).await?;
        JobReport::of(&named.name, &self.view(&named), 0, max_chars).await
    }

    pub async fn find(&self, call: FindCall) -> Result<Findings> {
        let named = self.jobs().get(call.job.as_deref())?;
        Findings::of(&named.name, &self.view(&named), &call).await
    }

    pub async fn retry(&self, call: RetryCall, context: &CallContext) -> Result<JobReport> {
        let deadline = self.deadline(call.deadline)?;
        let max_chars = call.max_chars.checked()?;
        let named = self.jobs().get(call.job.as_deref())?;
        let totals = named.job.store.totals().await?;
        let kind = if totals.item_counts.is_empty() || !totals.unread_inputs.is_empty() {
            // The first run ended before it had imported all the sources.
            named.first_run()?
        } else if call.states.is_empty() && call.reasons.is_empty() {
            RunKind::Retry { states: RETRIED_BY_DEFAULT.to_vec(), reasons: Vec::new() }
        } else {
            RunKind::Retry { states: call.states, reasons: call.reasons }
        };
        self.run(&named, kind, deadline, context).await?;
        JobReport::of(&named.name, &self.view(&named), 0, max_chars).await
    }

    pub async fn status(&self, call: StatusCall) -> Result<JobReport> {
        let named = self.jobs().get(call.job.as_deref())?;
        JobReport::of(&named.name, &self.view(&named), call.offset, call.max_chars.checked()?).await
    }

    pub async fn read(&self, call: ReadCall) -> Result<DocumentPart> {
        let named = self.jobs().get(call.job.as_deref())?;
        DocumentPart::of(&named.name, &self.view(&named), call).await
    }

    /// Stops every call, and waits until each has closed its browser and released its slots in the ledger.
    pub async fn close(&self) {
        self.closing.cancel();
        drop(self.runs.write().await);
        // The protocol's tasks may still hold `self` when the process ends, so the folder is removed here.
        if let Some(folder) = &self.own_ledger {
            let _ = std::fs::remove_dir_all(folder);
        }
    }

    async fn run(
        &self,
        named: &NamedJob,
        kind: RunKind,
        deadline: Duration,
        context: &CallContext,
    ) -> Result<()> {
        let _blocks_close = self.runs.read().await;
        let Ok(_running) = named.running.try_lock() else { bail!("another call is running {}", named.name) };
        let mut request = RunRequest::new(kind, self.given.clone(), |text| tracing::warn!("{text}"));
        request.settings.flags = named.order.flags.clone().over(request.settings.flags);
        request.settings.flags.deadline = Some(Span(deadline));
        request.public_only = !self.allow_private;
        let run = named.job.prepare(request).await?;
        let cancelled = async {
            tokio::select! {
                () = context.cancelled.cancelled() => {}
                () = self.closing.cancelled() => {}
            }
        };
        tokio::select! {
            result = run.execute(|_| {}, cancelled) => result,
            () = report_progress(named, &context.progress) => Ok(()),
        }
    }

    /// A caller's deadline is capped by the server's own `--deadline`.
    fn deadline(&self, asked: Option<Deadline>) -> Result<Duration> {
        let asked = asked.unwrap_or(Deadline::DEFAULT).checked()?;
        Ok(self.settings.deadline().map_or(asked, |longest| asked.min(longest)))
    }

    /// A view that masks the user's credentials, in case a page echoes one.
    fn view<'a>(&self, named: &'a NamedJob) -> JobView<'a> {
        let settings =
            ViewSettings::clone(self.settings.view()).with_min_sources(named.order.flags.min_sources);
        let mut view = JobView::new(&named.job.store, Advice::NoJob, Arc::new(settings));
        for secret in self.settings.secrets() {
            view.secrets.add(secret);
        }
        view
    }

    fn jobs(&self) -> MutexGuard<'_, RecentJobs> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Updates `progress` whenever more sources have finished. It never returns.
async fn report_progress(named: &NamedJob, progress: &watch::Sender<CallProgress>) {
    let mut reported = None;
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        let Ok(totals) = named.job.store.totals().await else { continue };
        let mut now = CallProgress::default();
        for count in &totals.item_counts {
            now.total += count.items;
            now.finished += if count.outcome.state.resumes() { 0 } else { count.items };
        }
        if now.total > 0 && Some(now.finished) > reported {
            reported = Some(now.finished);
            progress.send_replace(now);
        }
    }
}
