//! `forbear run --dry-run`: what the inputs hold, and the least time that they could take.

mod least_time;
mod sizes;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use forbear_common::clock::system_time;
use forbear_common::digest;
use forbear_common::error::{Result, bail};
use forbear_core::cost::{Cost, Excess};
use forbear_core::scope::ScopeState;
use forbear_core::{Route, Scope, ScopeKind, Time};
use forbear_limiter::ledger::LedgerAdmin;
use tracing::warn;

use self::least_time::{Demand, ScopeForecast};
use self::sizes::Sizes;
use super::Exit;
use super::console::print;
use crate::input::Writes;
use crate::model::InputRow;
use crate::model::units::Span;
use crate::output::caveat::Caveat;
use crate::output::{Count, Printable};
use crate::runner::{self, JobLocation, RunInputs};
use crate::settings::{GivenSettings, QUOTA_PREFIX, Settings};

/// Each list is cut to this many lines, to keep the output short.
const MAX_LISTED: usize = 10;

pub async fn execute(location: &JobLocation, inputs: RunInputs, given: GivenSettings) -> Result<Exit> {
    let mut counts = RowCounts::default();
    let count = |row, input: &str, settings: &Settings| counts.add(row, input, settings);
    let (settings, notices) = runner::dry_run(location, inputs, given, |text| warn!("{text}"), count).await?;
    if counts.items.is_empty() {
        bail!("the input holds no URL");
    }
    let known = known_limits(&settings).await.unwrap_or_else(|error| {
        warn!("cannot read the ledger: {error:#}");
        None
    });
    let (known, now) = known.unwrap_or_else(|| (HashMap::new(), system_time()));
    counts.add_priced(&known);
    print(Forecast::new(counts, &known, now))?;
    Caveat::of_notices(&notices).iter().try_for_each(|caveat| print(format_args!("\n{caveat}")))?;
    Ok(Exit::Done)
}

/// What the ledger knows of each scope, by name, and the time on its clock.
async fn known_limits(settings: &Settings) -> Result<Option<(HashMap<String, ScopeState>, Time)>> {
    let Some(ledger) = LedgerAdmin::open(settings.ledger())? else { return Ok(None) };
    let (states, now) = ledger.scopes().await?;
    Ok(Some((states.into_iter().collect(), now)))
}

/// The requests of one route that have a cost, each with its input's name and its line.
struct PricedRequests {
    route: Route,
    costs: Vec<(Arc<Cost>, Arc<str>, u64)>,
}

#[derive(Default)]
struct RowCounts {
    /// The fingerprints of the distinct rows.
    items: HashSet<i64>,
    duplicates: u64,
    invalid: u64,
    /// What is wrong with the first few invalid rows.
    errors: Vec<String>,
    /// Hashes of the requests that only read. Items with the same one share a request.
    reads: HashSet<i64>,
    requests: u64,
    writes: Writes,
    /// What gateways charge for the requests.
    credits: u64,
    /// Each scope, and how many requests it counts.
    scopes: BTreeMap<Arc<str>, (Scope, Demand)>,
    /// These are counted in their scopes once the ledger has been read, since some may never fit.
    priced: BTreeMap<Arc<str>, PricedRequests>,
    /// The name of the input that is being read.
    input: Arc<str>,
    sizes: Sizes,
    too_large: u64,
    /// By how much the first few of those are too large.
    excesses: Vec<String>,
}

impl RowCounts {
    fn add(&mut self, row: InputRow, input: &str, settings: &Settings) {
        if !self.items.insert(row.fingerprint) {
            self.duplicates += 1;
            return;
        }
        let meta = row.meta.as_deref();
        let request = row.request.and_then(|(spec, _)| {
            let price = settings.first_price(&spec, meta);
            settings.gateway_refusal(&spec).or(price.fault).map_or(Ok((spec, price.cost)), Err)
        });
        match request {
            Err(why) => {
                self.invalid += 1;
                if self.errors.len() < MAX_LISTED {
                    self.errors.push(format!("{input}, line {}: {why}", row.line));
                }
            }
            Ok((spec, cost))
                if spec.is_write() || self.reads.insert(digest::key(serde_json::to_vec(&spec))) =>
            {
                self.requests += 1;
                self.writes.count(&spec, meta.is_some());
                let route = settings.first_route(&spec, meta);
                self.credits += u64::from(route.price);
                let Some(cost) = cost else {
                    return route.scopes.iter().for_each(|scope| self.demand(scope).add(route.pacing));
                };
                if *self.input != *input {
                    self.input = input.into();
                }
                let lane = self.priced.entry(route.name.clone());
                lane.or_insert(PricedRequests { route, costs: Vec::new() }).costs.push((
                    cost,
                    self.input.clone(),
                    row.line,
                ));
            }
            Ok(_) => {}
        }
    }

    fn demand(&mut self, scope: &Scope) -> &mut Demand {
        &mut self.scopes.entry(scope.name.clone()).or_insert_with(|| (scope.clone(), Demand::default())).1
    }

    fn add_priced(&mut self, known: &HashMap<String, ScopeState>) {
        let unknown = ScopeState::default();
        for PricedRequests { route, costs } in std::mem::take(&mut self.priced).into_values() {
            let states: Vec<_> = route
                .scopes
                .iter()
                .map(|scope| (scope, known.get(&*scope.name).unwrap_or(&unknown)))
                .collect();
            for (cost, input, line) in costs {
                let forecasts =
                    states.iter().map(|(scope, state)| state.forecast(scope, &cost, route.pacing));
                match forecasts.collect::<Result<Vec<_>, _>>() {
                    Ok(forecasts) => {
                        self.sizes.add(&cost);
                        for (scope, forecast) in route.scopes.iter().zip(forecasts) {
                            let demand = self.demand(scope);
                            demand.add(route.pacing);
                            demand.add_cost(route.pacing, &cost, forecast);
                        }
                    }
                    Err(Excess { budget, cost, limit }) => {
                        self.too_large += 1;
                        if self.excesses.len() < MAX_LISTED {
                            let why =
                                format!("about {cost} of the budget `{budget}`, whose limit is {limit}");
                            self.excesses.push(format!("{input}, line {line}: {why}"));
                        }
                    }
                }
            }
        }
    }
}

struct Forecast {
    counts: RowCounts,
    /// The slowest scope comes first.
    scopes: Vec<ScopeForecast>,
}

impl Forecast {
    fn new(mut counts: RowCounts, known: &HashMap<String, ScopeState>, now: Time) -> Forecast {
        let mut scopes = Vec::new();
        for (name, (scope, demand)) in std::mem::take(&mut counts.scopes) {
            let view = known.get(&*name).map(|state| state.view(now));
            scopes.push(ScopeForecast::new(scope, demand, view.as_ref(), now));
        }
        scopes.sort_by_key(|scope| std::cmp::Reverse((scope.min_time, scope.demand.requests)));
        Forecast { counts, scopes }
    }

    fn list(
        &self,
        f: &mut fmt::Formatter<'_>,
        noun: &'static str,
        select: fn(&Scope) -> bool,
    ) -> fmt::Result {
        let selected: Vec<_> = self.scopes.iter().filter(|forecast| select(&forecast.scope)).collect();
        if !selected.is_empty() {
            writeln!(f, "{}:", Count(selected.len() as u64, noun))?;
        }
        for ScopeForecast { scope, demand, has_budget, min_time, limit } in selected.iter().take(MAX_LISTED) {
            let is_model = scope.kind == ScopeKind::Model;
            let parts = [
                Some(Count(demand.requests, "request").to_string()),
                demand.sizes.tokens().filter(|_| is_model),
                scope.ceilings.cost_rates.first().map(|rate| quota_cost(demand, &rate.unit)),
                min_time.map(|time| format!("{} {limit}", Span(time))),
                (is_model && !has_budget).then(|| "no declared budget is known yet".to_owned()),
            ];
            let parts: Vec<_> = parts.into_iter().flatten().collect();
            writeln!(f, "  {}: {}", Printable(&scope.name), Printable(&parts.join(", ")))?;
        }
        write_unlisted(f, selected.len() as u64)
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RowCounts { items, duplicates, invalid, errors, requests, writes, credits, .. } = &self.counts;
        let with_writes = if writes.is_empty() { String::new() } else { format!(", including {writes}") };
        writeln!(
            f,
            "The inputs hold {} ({invalid} invalid) and {}. They need {}{with_writes}. Nothing was sent.{}",
            Count(items.len() as u64, "item"),
            Count(*duplicates, "duplicate"),
            Count(*requests, "request"),
            writes.hint(),
        )?;
        errors.iter().try_for_each(|error| writeln!(f, "  {}", Printable(error)))?;
        write_unlisted(f, *invalid)?;
        if self.counts.too_large > 0 {
            writeln!(
                f,
                "{} can never fit, and would fail as request_too_large:",
                Count(self.counts.too_large, "request")
            )?;
            self.counts.excesses.iter().try_for_each(|excess| writeln!(f, "  {}", Printable(excess)))?;
            write_unlisted(f, self.counts.too_large)?;
        }
        self.list(f, "host", |scope| scope.kind == ScopeKind::Host)?;
        self.list(f, "gateway target", |scope| scope.kind == ScopeKind::Target && !is_quota(scope))?;
        self.list(f, "limited path", |scope| scope.kind == ScopeKind::Endpoint && !is_quota(scope))?;
        self.list(f, "quota", is_quota)?;
        self.list(f, "model", |scope| scope.kind == ScopeKind::Model)?;
        write!(f, "{}", self.counts.sizes)?;
        if *credits > 0 {
            writeln!(
                f,
                "These requests reserve {}; retries and later steps cost more.",
                Count(*credits, "credit")
            )?;
        }
        match self.scopes.first().and_then(|slowest| Some((slowest.min_time?, &slowest.scope.name))) {
            Some((time, scope)) => writeln!(
                f,
                "At least {}, the time for {}, is needed to finish.",
                Span(time),
                Printable(scope)
            ),
            None => writeln!(f, "No limit is known, so the time cannot be estimated."),
        }
    }
}

fn quota_cost(demand: &Demand, unit: &str) -> String {
    let known = demand.in_quota;
    match demand.unpriced {
        0 if demand.is_estimated => format!("about {:.0} {unit}", known.units()),
        0 => format!("{known} {unit}"),
        _ => format!("a cost in {unit} that only the responses can tell"),
    }
}

/// A model's scope is named after the quota that its requests are in.
fn is_quota(scope: &Scope) -> bool {
    scope.name.starts_with(QUOTA_PREFIX) && scope.kind != ScopeKind::Model
}

fn write_unlisted(f: &mut fmt::Formatter<'_>, total: u64) -> fmt::Result {
    match total.saturating_sub(MAX_LISTED as u64) {
        0 => Ok(()),
        unlisted => writeln!(f, "  and {unlisted} more"),
    }
}
