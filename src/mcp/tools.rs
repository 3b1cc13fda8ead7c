//! What each tool does, apart from the protocol.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use forbear_common::error::{Context, Result, bail};
use forbear_core::State;
use tempfile::TempDir;
use tokio::sync::{RwLock, watch};
use tokio_util::sync::CancellationToken;

use super::calls::{self, Deadline};
use super::jobs::{Jobs, Kept};
use super::page::Page;
use super::report::Report;
use crate::engine::RunTask;
use crate::model::units::Span;
use crate::output::JobView;
use crate::output::advice::Advice;
use crate::settings::{GivenSettings, LedgerLocation, SavedSettings, Settings};
use crate::store::Selection;

const PROGRESS_EVERY: Duration = Duration::from_millis(250);
/// The states in which trying again, with nothing changed, can help.
const WORTH_A_RETRY: [State; 4] =
    [State::Deferred, State::Cancelled, State::RetryExhausted, State::BudgetExhausted];

pub struct Tools {
    given: GivenSettings,
    /// What `given` comes to, before any call.
    settings: Settings,
    allow_private: bool,
    jobs: Mutex<Jobs>,
    closing: CancellationToken,
    /// Read by each call that is sending.
    at_work: RwLock<()>,
    own_ledger: Option<TempDir>,
}

/// A call's line to whoever made it.
pub struct Caller {
    pub cancelled: CancellationToken,
    pub progress: watch::Sender<Progress>,
}

#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub settled: u64,
    pub sources: u64,
}

impl Tools {
    pub fn new(mut given: GivenSettings, allow_private: bool) -> Result<Tools> {
        let settings =
            Settings::resolve(given.clone(), SavedSettings::default(), &|name| std::env::var(name).ok())?;
        // Either would go to whatever host a caller names.
        if settings.has_loose_credential() {
            bail!("callers choose the hosts, so a credential needs a [[site]] in the configuration file");
        }
        if settings.reshapes_rows() {
            bail!("callers only read, so `forbear mcp` takes no --request or --data");
        }
        (given.flags.follow, given.flags.paginate) = (Some(0), Some(false));

        // Calls are runs of their own,
        // so they need a ledger even if other processes are to have no part in it.
        let own_ledger = (*settings.ledger() == LedgerLocation::Nowhere).then(TempDir::new).transpose();
        let own_ledger = own_ledger.context(|| "cannot make a folder for the session's ledger")?;
        if let Some(folder) = &own_ledger {
            given.flags.ledger = Some(folder.path().join("ledger.db").to_string_lossy().into_owned());
        }
        let (jobs, closing, at_work) = Default::default();
        Ok(Tools { given, settings, allow_private, jobs, closing, at_work, own_ledger })
    }

    pub async fn fetch(&self, call: calls::Fetch, caller: &Caller) -> Result<Report> {
        let (deadline, max_chars) = (self.deadline(call.deadline)?, call.max_chars.checked()?);
        let kept = self.jobs().add(call.rows()?)?;
        self.work(&kept, kept.intake(), deadline, caller).await?;
        Report::of(&kept.name, &self.view(&kept), 0, max_chars).await
    }

    pub async fn retry(&self, call: calls::Retry, caller: &Caller) -> Result<Report> {
        let calls::Retry { job, mut states, reasons, deadline, max_chars } = call;
        let (deadline, max_chars) = (self.deadline(deadline)?, max_chars.checked()?);
        if states.is_empty() && reasons.is_empty() {
            states = WORTH_A_RETRY.to_vec();
        }
        let kept = self.jobs().get(job.as_deref())?;
        let totals = kept.job.store.totals().await?;
        let has_its_sources = totals.unread.is_empty() && !totals.tallies.is_empty();
        let task =
            if has_its_sources { RunTask::Retry(Selection { states, reasons }) } else { kept.intake() };
        self.work(&kept, task, deadline, caller).await?;
        Report::of(&kept.name, &self.view(&kept), 0, max_chars).await
    }

    pub async fn status(&self, call: calls::Status) -> Result<Report> {
        let kept = self.jobs().get(call.job.as_deref())?;
        Report::of(&kept.name, &self.view(&kept), call.offset, call.max_chars.checked()?).await
    }

    pub async fn read(&self, call: calls::Read) -> Result<Page> {
        let kept = self.jobs().get(call.job.as_deref())?;
        Page::of(&kept.name, &self.view(&kept), call).await
    }

    /// Stops every call, and waits until each has given back its browser and its slots in the ledger.
    pub async fn close(&self) {
        self.closing.cancel();
        drop(self.at_work.write().await);
        // The process ends without dropping what the protocol's tasks still hold.
        if let Some(folder) = &self.own_ledger {
            let _ = std::fs::remove_dir_all(folder);
        }
    }

    async fn work(&self, kept: &Kept, task: RunTask, deadline: Duration, caller: &Caller) -> Result<()> {
        let _at_work = self.at_work.read().await;
        let Ok(_turn) = kept.turn.try_lock() else { bail!("another call is working {}", kept.name) };
        let mut given = self.given.clone();
        given.flags.deadline = Some(Span(deadline));
        let settings = kept.job.settings(given).await?;
        let settings = if self.allow_private { settings } else { settings.for_public_addresses() };
        let cancelled = async {
            tokio::select! {
                () = caller.cancelled.cancelled() => {}
                () = self.closing.cancelled() => {}
            }
        };
        let unshared = |why| tracing::warn!("{why:#}");
        tokio::select! {
            worked = kept.job.work(task, settings, |_| {}, unshared, cancelled) => worked,
            () = watch_progress(kept, &caller.progress) => Ok(()),
        }
    }

    /// The server's own `--deadline` is the longest that a caller gets.
    fn deadline(&self, asked: Option<Deadline>) -> Result<Duration> {
        let asked = asked.unwrap_or(Deadline::USUAL).checked()?;
        Ok(self.settings.deadline().map_or(asked, |longest| asked.min(longest)))
    }

    fn view<'a>(&self, kept: &'a Kept) -> JobView<'a> {
        let mut view = JobView::new(&*kept.job.store, Advice::NoJob, self.settings.max_stale());
        self.settings.secrets().for_each(|secret| view.secrets.add(secret));
        view
    }

    fn jobs(&self) -> MutexGuard<'_, Jobs> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Tells whenever more sources have settled. It never returns.
async fn watch_progress(kept: &Kept, progress: &watch::Sender<Progress>) {
    let mut told = None;
    loop {
        tokio::time::sleep(PROGRESS_EVERY).await;
        let Ok(totals) = kept.job.store.totals().await else { continue };
        let mut now = Progress::default();
        for tally in &totals.tallies {
            now.sources += tally.items;
            now.settled += if tally.outcome.state.resumes() { 0 } else { tally.items };
        }
        if now.sources > 0 && Some(now.settled) > told {
            told = Some(now.settled);
            progress.send_replace(now);
        }
    }
}
