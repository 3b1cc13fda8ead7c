//! What every ledger must do. Only a scheduler can make a round or read an answer, so these drive some.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use forbear_common::clock::{Clock, system_time};
use forbear_core::retry::RetryPolicy;
use forbear_core::round::Round;
use forbear_core::schedule::{Completion, InFlight, RunLimits, Scheduler};
use forbear_core::signal::ResponseClass;
use forbear_core::{Ceilings, Rate, Route, Scope, ScopeKind};

use super::Ledger;

pub const HOUR: Duration = Duration::from_secs(3600);

/// Gives one more process its way to the same ledger.
type Join<'a> = &'a dyn Fn() -> Arc<dyn Ledger>;

macro_rules! conformance {
    ($($test:ident),+ $(,)?) => {
        mod memory {$(
            #[tokio::test]
            async fn $test() {
                let ledger = super::Arc::new(crate::ledger::MemoryLedger::new(super::Clock::start()));
                super::$test(&|| ledger.clone()).await;
            }
        )+}
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&|| crate::ledger::tests::sound(&folder.path().join("ledger.db"))).await;
            }
        )+}
        #[cfg(all(feature = "postgres", unix))]
        mod postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                let cluster = forbear_testkit::Postgres::start();
                let url = cluster.database();
                super::$test(&|| crate::ledger::postgres::tests::join(&url)).await;
            }
        )+}
    };
}

conformance! {
    a_start_spends_from_everyones_rate,
    a_slot_is_taken_until_its_request_lands,
    a_ceiling_binds_others_until_its_process_leaves,
    a_hold_outlives_its_process_and_spares_other_scopes,
    room_is_taken_from_all_scopes_or_none,
    of_many_that_ask_at_once_one_gets_the_only_start,
}

pub fn scope(name: &str) -> Scope {
    Scope { name: name.into(), kind: ScopeKind::Host, ceilings: Ceilings::default() }
}

/// Allows one start an hour.
pub fn hourly(name: &str) -> Scope {
    let rates = vec![Rate { count: NonZeroU32::MIN, window: HOUR }];
    Scope { ceilings: Ceilings { rates, ..Ceilings::default() }, ..scope(name) }
}

fn one_slot(name: &str) -> Scope {
    Scope { ceilings: Ceilings { concurrency: Some(NonZeroU32::MIN), ..Ceilings::default() }, ..scope(name) }
}

/// A process with one request to send.
pub struct Process {
    ledger: Arc<dyn Ledger>,
    scheduler: Scheduler<()>,
}

impl Process {
    pub fn new(ledger: Arc<dyn Ledger>, scopes: &[Scope]) -> Process {
        let limits = RunLimits { deadline: None, max_requests: None, max_credits: None, max_in_flight: 8 };
        let mut scheduler = Scheduler::new(limits, seed());
        let route = Route {
            name: "route".into(),
            scopes: scopes.to_vec(),
            patience: HOUR,
            price: 0,
            longest_hold: HOUR,
        };
        let policy = RetryPolicy {
            attempts: 1,
            budget: HOUR,
            backoff: HOUR,
            max_backoff: HOUR,
            repeatable: true,
            is_suspect: false,
            is_internal: false,
        };
        scheduler.push(system_time(), &Arc::new(route), policy, ());
        Process { ledger, scheduler }
    }

    /// Asks for long enough that a scope's own pace is no obstacle.
    pub async fn start(&mut self) -> Option<InFlight<()>> {
        const PAUSE: Duration = Duration::from_millis(20);
        for pauses_left in (0..60).rev() {
            if let Some(flight) = self.ask().await {
                return Some(flight);
            }
            if self.scheduler.next_wake().is_some_and(|wake| wake > system_time() + PAUSE * pauses_left) {
                break;
            }
            tokio::time::sleep(PAUSE).await;
        }
        None
    }

    pub fn round(&mut self) -> Option<Round> {
        self.scheduler.poll_round(system_time(), true)
    }

    /// Takes a round to the ledger, if one is due.
    pub async fn ask(&mut self) -> Option<InFlight<()>> {
        let round = self.round()?;
        let answer = self.ledger.apply(round).await.unwrap();
        self.scheduler.on_reply(system_time(), answer).pop()
    }

    /// Reports a success, or a throttle if there is a wait, and leaves.
    pub async fn finish(mut self, flight: InFlight<()>, wait: Option<Duration>) {
        let class = if wait.is_some() { ResponseClass::Throttled } else { ResponseClass::Accept };
        let mut landing = Completion::without_response(class, Duration::from_millis(1), true);
        landing.signal.wait = wait;
        self.scheduler.on_completion(system_time(), flight, &landing);
        self.ledger.apply(self.scheduler.release_all(system_time())).await.unwrap();
    }

    /// Sends the request and finishes.
    pub async fn run(mut self, wait: Option<Duration>) {
        let flight = self.start().await.unwrap();
        self.finish(flight, wait).await;
    }
}

fn seed() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

async fn a_start_spends_from_everyones_rate(join: Join<'_>) {
    Process::new(join(), &[hourly("a")]).run(None).await;

    assert!(Process::new(join(), &[hourly("a")]).start().await.is_none());
    assert!(Process::new(join(), &[hourly("b")]).start().await.is_some());
}

async fn a_slot_is_taken_until_its_request_lands(join: Join<'_>) {
    let [mut first, mut second] = [(); 2].map(|()| Process::new(join(), &[one_slot("a")]));
    let flight = first.start().await.unwrap();
    assert!(second.start().await.is_none());

    first.finish(flight, None).await;

    assert!(second.start().await.is_some());
}

async fn a_ceiling_binds_others_until_its_process_leaves(join: Join<'_>) {
    let (mut strict, mut lax) = (Process::new(join(), &[one_slot("a")]), Process::new(join(), &[scope("a")]));
    let flight = strict.start().await.unwrap();
    assert!(lax.start().await.is_none());

    strict.finish(flight, None).await;

    assert!(lax.start().await.is_some());
    assert!(Process::new(join(), &[scope("a")]).start().await.is_some());
}

async fn a_hold_outlives_its_process_and_spares_other_scopes(join: Join<'_>) {
    Process::new(join(), &[scope("a")]).run(Some(HOUR)).await;

    assert!(Process::new(join(), &[scope("a")]).start().await.is_none());
    assert!(Process::new(join(), &[scope("b")]).start().await.is_some());
}

async fn room_is_taken_from_all_scopes_or_none(join: Join<'_>) {
    Process::new(join(), &[hourly("spent")]).run(None).await;

    assert!(Process::new(join(), &[hourly("a"), hourly("spent")]).ask().await.is_none());
    assert!(Process::new(join(), &[hourly("a")]).start().await.is_some());
}

async fn of_many_that_ask_at_once_one_gets_the_only_start(join: Join<'_>) {
    let mut processes: Vec<_> = (0..10).map(|_| Process::new(join(), &[hourly("a")])).collect();

    let flights = futures_util::future::join_all(processes.iter_mut().map(Process::ask)).await;

    assert_eq!(flights.into_iter().flatten().count(), 1);
}
