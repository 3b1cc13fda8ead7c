//! A read-only summary of a scope's state, as `forbear limits` shows it.

use super::ScopeState;
use crate::health::BudgetUse;
use crate::{LearnedLimit, Rate, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct ScopeView {
    /// When a process last used the scope.
    pub used: Time,
    pub processes: usize,
    pub in_flight: u32,
    /// The end of a wait that the server stated.
    pub held_until: Option<Time>,
    /// While the breaker is open, when the next probe may be sent.
    pub probe_at: Option<Time>,
    /// The ceilings of the processes that are alive.
    pub rates: Vec<Rate>,
    pub concurrency: Option<u32>,
    /// The limit that rejections have shown.
    pub learned: Option<LearnedLimit>,
    /// The same in requests a second.
    pub learned_rate: Option<f64>,
    pub learned_concurrency: Option<u32>,
    /// The budgets as pacing takes them, with a window that may be too short.
    pub declared: Vec<DeclaredView>,
    /// The budgets as they are shown, with the one that binds first.
    pub budgets: Vec<BudgetUse>,
}

/// A budget that the server declares, or a quota in tokens or points that a user has set.
#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredView {
    /// May be empty.
    pub name: String,
    pub limit: Option<u64>,
    pub window: Option<std::time::Duration>,
    pub remaining: Option<u64>,
    pub resets_at: Option<Time>,
    /// Whether it refills evenly. It then takes a `window` to fill, and is full at `resets_at`.
    pub is_bucket: bool,
}

impl ScopeState {
    pub fn view(&self, now: Time) -> ScopeView {
        let mut members = self.members.clone();
        members.drop_expired(now);
        let mut rates: Vec<_> = members.ceilings().flat_map(|ceilings| ceilings.rates.clone()).collect();
        rates.sort_by_key(|rate| (rate.window, rate.count));
        rates.dedup_by_key(|rate| rate.window);
        let learned = self.learner.conclusion();
        ScopeView {
            used: self.used,
            processes: members.ceilings().count(),
            in_flight: members.in_flight(),
            held_until: self.held_until(now),
            probe_at: self.streak.as_ref().map(|streak| streak.next_start().0),
            rates,
            concurrency: members.concurrency(),
            learned,
            learned_rate: learned.map(|limit| limit.per_second()),
            learned_concurrency: self.concurrency.slots(),
            declared: self.declared_views(now),
            budgets: self.budget_uses(now),
        }
    }

    /// Where both have a budget, the balance has the better figures. Only the count knows the length of a window.
    fn declared_views(&self, now: Time) -> Vec<DeclaredView> {
        let (mut counted, mut views) = (self.declared.view(now), self.cost_views(now));
        for view in views.iter_mut().filter(|view| view.window.is_none()) {
            view.window = counted.iter().find(|it| it.name == view.name).and_then(|it| it.window);
        }
        counted.retain(|view| !self.balances.governs(&view.name));
        [counted, views].concat()
    }
}
