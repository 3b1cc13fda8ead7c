//! Connects the engine to the network, the ledger, the browser and the clock, and runs it.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};

use forbear_common::clock::Clock;
use forbear_common::db::sqlite::beside;
use forbear_common::error::{Error, Result};
use forbear_core::Time;
use futures_util::FutureExt;
use tokio::sync::Notify;

use super::JobLocation;
use super::compare::{COMPARE_INTERVAL, compare_versions, keep_comparing};
use super::prepare::PreparedRun;
use super::review::review;
use super::scan::require_one_origin;
use crate::engine::{self, RunEvent, RunTask, Services};
use crate::fetch::browser::LazyBrowser;
use crate::fetch::http::{DescriptorBudget, HttpTransport};
use crate::observe::Alert;
use crate::output::JobView;
use crate::output::advice::Advice;
use crate::settings::Usage;

impl PreparedRun<'_> {
    /// Runs until nothing more can be done, or until `cancelled` completes. `on_event` must not block.
    pub async fn execute(
        self,
        on_event: impl Fn(RunEvent<'_>) + Send + Sync + 'static,
        cancelled: impl Future<Output = ()>,
    ) -> Result<()> {
        if self.settings.has_job_wide_credential() {
            require_one_origin(&self.reader(), self.sources(), &self.settings).await?;
        }
        let PreparedRun { job, settings, task, warn } = self;
        let settings = Arc::new(settings);
        let warn = move |error: Error| warn(&format!("{error:#}"));

        let browser = Arc::new(LazyBrowser::new(settings.browser()));
        if settings.needs_browser() && !matches!(task, RunTask::Check(_)) {
            // A missing browser fails the run now, before anything is sent.
            browser.get()?;
        }
        let (fleet, shared_clock) = job.fleet.clone().unzip();
        if let Some(fleet) = &fleet {
            fleet.on_wait(Box::new(warn.clone()));
        }
        let clock = shared_clock.unwrap_or_else(Clock::start);
        let descriptors = DescriptorBudget::reserve(settings.max_in_flight());
        let ledger = settings.ledger().open(clock, warn)?;
        let deadline = settings.deadline().map_or(Time::NEVER, |deadline| clock.now() + deadline);
        // The job keeps no record of the requests that a page makes in the browser, so they are noted here.
        let usage = Arc::new(Mutex::new(Usage::new(settings.clone())));
        let commits = Arc::new(Notify::new());
        let (watched, committed) = (usage.clone(), commits.clone());
        let on_event = move |event: RunEvent<'_>| {
            match event {
                RunEvent::Attempt(attempt) => {
                    watched.lock().unwrap_or_else(PoisonError::into_inner).see_request(&attempt.url)
                }
                RunEvent::Committed(_) => committed.notify_one(),
                _ => {}
            }
            on_event(event);
        };
        let mut transport = HttpTransport::new(descriptors, job.spill_dir.clone(), settings.clone());
        if let JobLocation::File(path) = &job.location {
            transport = transport.keeping_parts_in(beside(path, "-parts"));
        }
        let (notify, changes_before) = (Arc::new(on_event), job.store.changes().await?);
        let services = Services {
            store: job.store.clone(),
            fleet: fleet.clone(),
            ledger: ledger.clone(),
            transport: Arc::new(transport),
            browser: browser.clone(),
            spill_dir: job.spill_dir.clone(),
            settings: settings.clone(),
            clock,
            max_in_flight: descriptors.in_flight,
            // It must differ between processes: it names them in the ledger and spreads their retries.
            seed: RandomState::new().hash_one(std::process::id()),
            notify: notify.clone(),
        };

        let cancelled = async {
            tokio::select! {
                () = cancelled => {}
                () = job.until_files_are_gone() => {}
            }
        };
        // The engine waits for its last calls to the ledger and the store. Once the run is cancelled or its
        // deadline has passed, those must give up soon, even if a database is locked or unreachable.
        let cancelled = cancelled.shared();
        let must_stop = || async {
            tokio::select! {
                () = cancelled.clone() => {}
                () = clock.sleep_until(deadline) => {}
            }
        };
        let shut_down_when_due = async {
            must_stop().await;
            ledger.begin_shutdown();
            if let Some(fleet) = &fleet {
                fleet.begin_shutdown();
            }
            std::future::pending().await
        };
        let view = JobView::new(&job.store, Advice::NoJob, settings.view().clone());
        let result = tokio::select! {
            result = engine::work(services, task, cancelled.clone()) => result,
            never = shut_down_when_due => never,
            never = keep_comparing(&view, settings.keep_versions(), clock, &commits) => never,
        };
        browser.close().await;
        // If the job is gone, that is the cause of any other error.
        job.check_files().and(result)?;
        tokio::select! {
            compared = compare_versions(&view, settings.keep_versions()) => compared?,
            () = must_stop().then(|()| clock.sleep_until(clock.now() + COMPARE_INTERVAL)) => {}
        }
        let is_cancelled = cancelled.clone().now_or_never().is_some();
        let changes = job.store.recount_changes(clock.now(), !is_cancelled).await?;
        if !changes.is_empty() && changes != changes_before {
            notify(RunEvent::Alert(&Alert::of_changes(clock.now(), changes)));
        }
        let usage = usage.lock().unwrap_or_else(PoisonError::into_inner).clone();
        review(&*job.store, &settings, usage).await?;
        settings.check_admissions()
    }
}
