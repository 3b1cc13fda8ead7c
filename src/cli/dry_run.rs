//! `forbear run --dry-run`: what the inputs hold, and the least time that they could take.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use forbear_common::clock::system_time;
use forbear_common::digest;
use forbear_common::error::{Result, bail};
use forbear_core::scope::ScopeView;
use forbear_core::{Scope, ScopeKind, Time};
use forbear_limiter::ledger::SqliteLedgerHandle;

use super::Exit;
use super::console::{note, print};
use crate::input::{ImportPlan, InputSource};
use crate::model::InputRow;
use crate::model::units::{RateSetting, Span};
use crate::output::{Count, Printable};
use crate::runner::{self, JobLocation, OpenJob};
use crate::settings::{GivenSettings, QUOTA_PREFIX, Settings};
use crate::store::Access;

const MAX_LISTED: usize = 10;

pub async fn execute(named: Vec<InputSource>, given: GivenSettings, location: &JobLocation) -> Result<Exit> {
    let job = OpenJob::open(if location.exists()? { location } else { &JobLocation::Nowhere }, Access::Read)?;
    let settings = job.settings(given).await?;
    let mut known = job.store.inputs().await?;
    runner::outdate_files(&mut known);
    let plan = ImportPlan::new(named, &known, &location.base())?;
    plan.warnings.iter().for_each(|warning| note!("warning: {warning}"));

    let mut census = Census::default();
    for reading in &plan.readings {
        let name = reading.input.name.as_deref().unwrap_or("the command line");
        runner::read_rows(reading, &settings, |row| census.count(row, name, &settings))?;
    }
    if census.items.is_empty() {
        bail!("the input holds no URL");
    }
    let learned = learned(&settings).await.unwrap_or_else(|error| {
        note!("warning: cannot read the ledger: {error:#}");
        HashMap::new()
    });
    print(Forecast::of(census, &learned, system_time()))?;
    Ok(Exit::Done)
}

/// What the ledger knows of each scope. One that does not exist is not created.
async fn learned(settings: &Settings) -> Result<HashMap<String, ScopeView>> {
    #[cfg(feature = "postgres")]
    if let crate::settings::LedgerLocation::Postgres(address) = settings.ledger() {
        let (states, now) =
            forbear_limiter::ledger::PostgresLedgerHandle::start(address.clone())?.scopes().await?;
        return Ok(states.into_iter().map(|(name, state)| (name, state.view(now))).collect());
    }
    let Some(path) = settings.ledger().path()?.filter(|path| path.exists()) else {
        return Ok(HashMap::new());
    };
    let states = SqliteLedgerHandle::start(path)?.call(|file| file.scopes()).await?;
    Ok(states.into_iter().map(|(name, state)| (name, state.view(system_time()))).collect())
}

#[derive(Default)]
struct Census {
    items: HashSet<i64>,
    duplicates: u64,
    invalid: u64,
    /// The first few invalid rows, in words.
    faults: Vec<String>,
    reads: HashSet<i64>,
    requests: u64,
    /// The prices of those requests.
    credits: u64,
    scopes: BTreeMap<Arc<str>, (Scope, u64)>,
}

impl Census {
    fn count(&mut self, row: InputRow, file: &str, settings: &Settings) {
        if !self.items.insert(row.fingerprint) {
            return self.duplicates += 1;
        }
        match &row.request.and_then(|request| settings.gateway_refusal(&request.0).map_or(Ok(request), Err)) {
            Err(why) => {
                self.invalid += 1;
                if self.faults.len() < MAX_LISTED {
                    self.faults.push(format!("{file}, line {}: {why}", row.line));
                }
            }
            Ok((spec, _)) if spec.is_write() || self.reads.insert(digest::key(serde_json::to_vec(spec))) => {
                self.requests += 1;
                let route = settings.first_route(spec);
                self.credits += u64::from(route.price);
                for scope in route.scopes {
                    self.scopes.entry(scope.name.clone()).or_insert((scope, 0)).1 += 1;
                }
            }
            Ok(_) => {}
        }
    }
}

/// The requests that one scope is to carry.
struct Load {
    scope: Scope,
    requests: u64,
    /// The least time that they take, and the limit that makes it so.
    least: Option<(Duration, String)>,
}

impl Load {
    fn of(scope: Scope, requests: u64, known: Option<&ScopeView>, now: Time) -> Load {
        let after_first = requests.saturating_sub(1);
        let rates = || scope.ceilings.rates.iter().chain(known.iter().flat_map(|view| &view.rates));
        let shortest = rates().map(|rate| rate.window).min();
        let spaced = requests.saturating_sub(scope.ceilings.burst.map_or(1, |burst| burst.get().into()));
        let mut bounds = Vec::new();
        for rate in rates() {
            let count = u64::from(rate.count.get());
            // The rate with the shortest window spaces the starts, and longer ones only count them.
            let windows = match Some(rate.window) == shortest {
                true => spaced as f64 / count as f64,
                false => (after_first / count) as f64,
            };
            bounds.push((
                windows * rate.window.as_secs_f64(),
                format!("at {}", String::from(RateSetting(Some(*rate)))),
            ));
        }
        if let Some(pace) = known.and_then(|view| view.learned_rate).filter(|pace| *pace > 0.0) {
            bounds.push((after_first as f64 / pace, format!("at a learned {pace:.2}/s")));
        }
        for budget in known.iter().flat_map(|view| &view.declared) {
            let Some(at_once) = budget.remaining.or(budget.limit) else { continue };
            let refills = after_first.checked_sub(at_once).map_or(0.0, |beyond| {
                let windows = budget.limit.and_then(|limit| beyond.checked_div(limit)).unwrap_or(0);
                let first = budget.resets_at.map(|reset| reset.since(now)).unwrap_or_default();
                first.as_secs_f64() + windows as f64 * budget.window.unwrap_or_default().as_secs_f64()
            });
            bounds.push((refills, "under the budget that the server declares".to_owned()));
        }
        let mut least = bounds
            .into_iter()
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(seconds, limit)| (Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX), limit));
        if let Some(wait) = known.and_then(|view| view.held_until).map(|until| until.since(now))
            && least.as_ref().is_none_or(|(time, _)| *time < wait)
        {
            least = Some((wait, "for a wait that the server asked for".to_owned()));
        }
        Load { scope, requests, least }
    }

    fn time(&self) -> Option<Duration> {
        self.least.as_ref().map(|(time, _)| *time)
    }
}

struct Forecast {
    census: Census,
    /// The slowest first.
    loads: Vec<Load>,
}

impl Forecast {
    fn of(mut census: Census, learned: &HashMap<String, ScopeView>, now: Time) -> Forecast {
        let load = |(scope, requests): (Scope, u64)| {
            let known = learned.get(&*scope.name);
            Load::of(scope, requests, known, now)
        };
        let mut loads: Vec<_> = std::mem::take(&mut census.scopes).into_values().map(load).collect();
        loads.sort_by_key(|load| std::cmp::Reverse((load.time(), load.requests)));
        Forecast { census, loads }
    }

    fn list(
        &self,
        f: &mut fmt::Formatter<'_>,
        noun: &'static str,
        is_one: fn(&Scope) -> bool,
    ) -> fmt::Result {
        let loads: Vec<_> = self.loads.iter().filter(|load| is_one(&load.scope)).collect();
        if !loads.is_empty() {
            writeln!(f, "{}:", Count(loads.len() as u64, noun))?;
        }
        for Load { scope, requests, least } in loads.iter().take(MAX_LISTED) {
            let least = least.as_ref().map(|(time, limit)| format!(", {} {limit}", Span(*time)));
            let least = least.unwrap_or_default();
            writeln!(f, "  {}: {}{least}", Printable(&scope.name), Count(*requests, "request"))?;
        }
        more(f, loads.len() as u64)
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Census { items, duplicates, invalid, faults, requests, credits, .. } = &self.census;
        writeln!(
            f,
            "{} ({invalid} invalid) and {} make {}. Nothing was sent.",
            Count(items.len() as u64, "item"),
            Count(*duplicates, "duplicate"),
            Count(*requests, "request"),
        )?;
        faults.iter().try_for_each(|fault| writeln!(f, "  {}", Printable(fault)))?;
        more(f, *invalid)?;
        self.list(f, "host", |scope| scope.kind == ScopeKind::Host)?;
        self.list(f, "gateway target", |scope| scope.kind == ScopeKind::Target && !is_quota(scope))?;
        self.list(f, "limited path", |scope| scope.kind == ScopeKind::Endpoint && !is_quota(scope))?;
        self.list(f, "quota", is_quota)?;
        if *credits > 0 {
            writeln!(f, "They reserve {}; retries and later steps cost more.", Count(*credits, "credit"))?;
        }
        match self.loads.first().and_then(|slowest| Some((slowest.time()?, &slowest.scope.name))) {
            Some((time, scope)) => writeln!(f, "At least {}, set by {}.", Span(time), Printable(scope)),
            None => writeln!(f, "No known limit sets a least time."),
        }
    }
}

fn is_quota(scope: &Scope) -> bool {
    scope.name.starts_with(QUOTA_PREFIX)
}

fn more(f: &mut fmt::Formatter<'_>, all: u64) -> fmt::Result {
    match all.saturating_sub(MAX_LISTED as u64) {
        0 => Ok(()),
        unlisted => writeln!(f, "  and {unlisted} more"),
    }
}
