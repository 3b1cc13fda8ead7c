//! Gives each language model a scope for its budgets, so that spending one model's delays no other.
//!
//! Models that declare the same limits may share their budgets. They also spend from a pool's scope, until their
//! figures show that they are counted apart. Ledgers and jobs store these names, so their forms never change:
//!
//! | Scope | Name |
//! |---|---|
//! | A model | `OWNER{model:small}` |
//! | A pool, named after its first model | `OWNER{models:small}` |

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use forbear_common::digest;
use forbear_core::schedule::Completion;
use forbear_core::signal::{Allowance, CountedBy, ResponseClass};
use forbear_core::{Route, Scope, ScopeKind, Time};

use super::is_plain_word;

const MODEL_OPENING: &str = "{model:";
const POOL_OPENING: &str = "{models:";
const MAX_NAME_BYTES: usize = 80;
/// These bound what a list or a server can make a process keep.
const MAX_MODELS: usize = 64;
const MAX_READINGS: usize = 48;
/// Requests that start further apart than this arrive in order.
const MAX_OVERTAKING: Duration = Duration::from_millis(250);
/// A budget of tokens may seem to rise by a rounding, and by this share of its limit in refunds.
const ROUNDING: f64 = 1000.0;
const REFUNDS: f64 = 0.02;

/// Adds the scope of the model that a request names.
pub fn with_model(mut route: Route, model: &str) -> Route {
    let word = if model.len() <= MAX_NAME_BYTES && is_plain_word(model) {
        model.to_owned()
    } else {
        format!("{:08x}", digest::key([model]) as u32)
    };
    let name = format!("{}{MODEL_OPENING}{word}}}", route.scopes[route.budget_owner()].name);
    route.name = format!("{} {name}", route.name).into();
    route.scopes.push(Scope::without_ceilings(name, ScopeKind::Model));
    route
}

/// The owner and the model in the name of a model's scope or a pool's, and whether it is a pool's.
pub fn named_model(scope: &str) -> Option<(&str, &str, bool)> {
    [(MODEL_OPENING, false), (POOL_OPENING, true)].into_iter().find_map(|(opening, is_pool)| {
        let (owner, model) = scope.strip_suffix('}')?.rsplit_once(opening)?;
        Some((owner, model, is_pool))
    })
}

/// The scope of a route's model, and the name of that scope's owner.
pub(crate) fn model_of(route: &Route) -> Option<(&Arc<str>, &str)> {
    let scope = route.scopes.iter().find(|scope| scope.kind == ScopeKind::Model)?;
    Some((&scope.name, scope.name.rsplit_once(MODEL_OPENING)?.0))
}

#[derive(Debug)]
struct Reading {
    model: Arc<str>,
    sent: Time,
    allowances: Vec<Allowance>,
}

impl Reading {
    /// Whether `later` has more left of a budget than this one's could have grown to, however it refills.
    fn is_exceeded_by(&self, later: &Reading) -> bool {
        let elapsed = (later.sent.since(self.sent) + MAX_OVERTAKING).as_secs_f64();
        let has_risen = |(before, after): (&Allowance, &Allowance)| {
            let (limit, left) =
                (before.limit.filter(|_| before.limit == after.limit)? as f64, before.remaining? as f64);
            let refilled =
                (limit - left) * elapsed / before.reset?.checked_sub(before.reset_error)?.as_secs_f64();
            let slack = if before.counts_requests { 1.0 } else { ROUNDING + limit * REFUNDS };
            Some(after.remaining? as f64 > left + refilled + slack)
        };
        later.sent > self.sent + MAX_OVERTAKING
            && self.allowances.iter().zip(&later.allowances).any(|pair| has_risen(pair) == Some(true))
    }
}

#[derive(Debug, Default)]
struct Owner {
    /// The limits that each model's scope declares.
    limits: BTreeMap<Arc<str>, Vec<(String, Option<u64>)>>,
    /// Pairs of models that are counted apart, each in both orders.
    apart: BTreeSet<(Arc<str>, Arc<str>)>,
    readings: VecDeque<Reading>,
    /// Set once one model's own figures have risen, as with large refunds. A rise then proves nothing.
    is_unreliable: bool,
    pools: Vec<Vec<Arc<str>>>,
}

impl Owner {
    fn observe(&mut self, reading: Reading) {
        for other in &self.readings {
            let has_risen = other.is_exceeded_by(&reading) || reading.is_exceeded_by(other);
            self.is_unreliable |= has_risen && other.model == reading.model;
            if has_risen && !self.is_unreliable {
                self.apart.insert((other.model.clone(), reading.model.clone()));
                self.apart.insert((reading.model.clone(), other.model.clone()));
            }
        }
        let limits = reading.allowances.iter().map(|allowance| (allowance.name.clone(), allowance.limit));
        self.limits.insert(reading.model.clone(), limits.collect());
        if self.readings.len() == MAX_READINGS {
            self.readings.pop_front();
        }
        self.readings.push_back(reading);
    }

    fn find_pools(&self) -> Vec<Vec<Arc<str>>> {
        let mut pools: Vec<Vec<Arc<str>>> = Vec::new();
        for (model, limits) in &self.limits {
            let may_share = |other: &Arc<str>| {
                self.limits.get(other) == Some(limits)
                    && !self.apart.contains(&(other.clone(), model.clone()))
            };
            match pools.iter_mut().find(|pool| pool.iter().all(may_share)) {
                Some(pool) => pool.push(model.clone()),
                None => pools.push(vec![model.clone()]),
            }
        }
        pools
    }
}

#[derive(Debug, Default)]
pub(crate) struct Models {
    owners: HashMap<String, Owner>,
    /// The scopes whose queued requests may belong in other lanes.
    pub changed: BTreeSet<Arc<str>>,
}

impl Models {
    pub fn forget(&mut self, scope: &str) {
        self.owners.remove(scope);
    }

    /// `route` with the scope of its model's pool if it has one, and otherwise with none.
    pub fn route(&self, route: &Route) -> Option<Route> {
        let (model, owner) = model_of(route)?;
        let pool = self.owners.get(owner)?.pools.iter().find(|pool| pool.len() > 1 && pool.contains(model));
        let mut route = route.clone();
        if let Some(position) = route.scopes.iter().position(|scope| scope.kind == ScopeKind::Bucket) {
            route.name = route.name.replace(&format!(" {}", route.scopes.remove(position).name), "").into();
        }
        if let Some(name) = pool.map(|pool| pool[0].replace(MODEL_OPENING, POOL_OPENING)) {
            route.name = format!("{} {name}", route.name).into();
            route.scopes.push(Scope::without_ceilings(name, ScopeKind::Bucket));
        }
        Some(route)
    }

    /// Learns from a response. If the server counts models apart, marks a rejection as the model's alone.
    pub fn learn(&mut self, route: &Route, completion: &mut Completion, sent: Time) {
        let signal = &mut completion.signal;
        let Some((model, name)) = model_of(route) else { return };
        let owner = self.owners.entry(name.to_owned()).or_default();
        // A rejection may describe another limit than successes do.
        let is_new = !owner.limits.contains_key(model);
        if !signal.allowances.is_empty()
            && if is_new { owner.limits.len() < MAX_MODELS } else { signal.class == ResponseClass::Accept }
        {
            owner.observe(Reading { model: model.clone(), sent, allowances: signal.allowances.clone() });
            let pools = owner.find_pools();
            if pools != owner.pools {
                owner.pools = pools;
                self.changed.extend(owner.limits.keys().cloned());
            }
        }
        let word = model[name.len() + MODEL_OPENING.len()..].trim_end_matches('}');
        let is_named = signal.message.as_deref().is_some_and(|message| {
            message.split(' ').any(|part| part.trim_matches(|c: char| !c.is_alphanumeric()) == word)
        });
        if signal.class == ResponseClass::Throttled
            && (is_named || owner.pools.len() > 1 && !signal.allowances.is_empty())
        {
            signal.counted = signal.counted.or(Some(CountedBy::Endpoint));
        }
    }
}
