//! What the ledger knows of each scope, as JSON and for people.

use std::cmp::Reverse;
use std::fmt;
use std::path::PathBuf;

use forbear_core::Time;
use forbear_core::scope::{DeclaredView, ScopeState, ScopeView};
use serde_json::{Value, json};

use super::{Count, Printable};
use crate::model::Timestamp;
use crate::model::units::{RateSetting, Span};

/// A crawl leaves thousands of scopes about which there is nothing to say.
const MAX_IDLE: usize = 10;

pub struct Limits {
    ledger: Option<PathBuf>,
    /// Those that matter most first.
    scopes: Vec<(String, ScopeView)>,
    now: Time,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Condition {
    Held,
    Open,
    Limited,
    InUse,
    Idle,
}

impl Condition {
    fn of(view: &ScopeView) -> Condition {
        let is_limited = !(view.rates.is_empty() && view.declared.is_empty())
            || view.learned_rate.is_some()
            || view.learned_concurrency.is_some();
        match view {
            ScopeView { held_until: Some(_), .. } => Condition::Held,
            ScopeView { probe_at: Some(_), .. } => Condition::Open,
            _ if is_limited => Condition::Limited,
            ScopeView { processes: 1.., .. } => Condition::InUse,
            _ => Condition::Idle,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Condition::Held => "held",
            Condition::Open => "open",
            Condition::Limited => "limited",
            Condition::InUse => "in_use",
            Condition::Idle => "idle",
        }
    }
}

impl Limits {
    pub fn new(ledger: Option<PathBuf>, states: Vec<(String, ScopeState)>, now: Time) -> Limits {
        let mut scopes: Vec<_> = states.into_iter().map(|(name, state)| (name, state.view(now))).collect();
        scopes.sort_by_key(|(_, view)| (Condition::of(view), Reverse(view.used)));
        Limits { ledger, scopes, now }
    }

    pub fn json(&self) -> Value {
        let declared = |budget: &DeclaredView| {
            json!({
                "name": Some(&budget.name).filter(|name| !name.is_empty()),
                "limit": budget.limit,
                "window_ms": budget.window.map(|window| window.as_millis() as u64),
                "remaining": budget.remaining,
                "resets_at": budget.resets_at.map(Timestamp),
            })
        };
        let scopes = self.scopes.iter().map(|(name, view)| {
            json!({
                "scope": name,
                "state": Condition::of(view).name(),
                "used_at": Some(view.used).filter(|used| *used > Time::EPOCH).map(Timestamp),
                "held_until": view.held_until.map(Timestamp),
                "probe_at": view.probe_at.map(Timestamp),
                "processes": view.processes,
                "in_flight": view.in_flight,
                "rates": rates(view),
                "concurrency": view.concurrency,
                "learned_rate": view.learned_rate,
                "learned_concurrency": view.learned_concurrency,
                "declared": view.declared.iter().map(declared).collect::<Vec<_>>(),
            })
        });
        let ledger = self.ledger.as_ref().map(|path| path.to_string_lossy());
        json!({"ledger": ledger, "scopes": scopes.collect::<Vec<_>>()})
    }

    /// The lines under a scope's name, each with its label.
    fn facts(&self, view: &ScopeView) -> Vec<(&'static str, String)> {
        let from_now = |time: Time| Span(time.since(self.now));
        let held =
            view.held_until.map(|end| format!("for another {}, until {}", from_now(end), Timestamp(end)));
        let open = view.probe_at.map(|at| match at > self.now {
            true => format!("after failures; the next probe may go in {}", from_now(at)),
            false => "after failures; the next request is a probe".to_owned(),
        });
        let users = (view.processes > 0).then(|| {
            let noun = if view.processes == 1 { "process" } else { "processes" };
            format!("by {} {noun}, with {} in flight", view.processes, view.in_flight)
        });
        let at_once = |most: Option<u32>| most.map(|most| format!("{most} at once"));
        let ceilings = list(rates(view).into_iter().chain(at_once(view.concurrency)));
        let learned = list(view.learned_rate.map(pace).into_iter().chain(at_once(view.learned_concurrency)));
        let declared = view.declared.iter().map(|budget| ("declared", self.budget(budget)));
        [("held", held), ("open", open), ("in use", users), ("ceiling", ceilings), ("learned", learned)]
            .into_iter()
            .chain(declared)
            .filter_map(|(label, fact)| Some((label, fact?)))
            .collect()
    }

    fn budget(&self, budget: &DeclaredView) -> Option<String> {
        let window = budget.window.map(|window| format!(" in {}", Span(window))).unwrap_or_default();
        let parts = [
            Some(Printable(&budget.name).to_string()).filter(|name| !name.is_empty()),
            budget.limit.map(|limit| format!("{limit}{window}")),
            budget.remaining.map(|remaining| format!("{remaining} left")),
            budget
                .resets_at
                .filter(|at| *at > self.now)
                .map(|at| format!("resets in {}", Span(at.since(self.now)))),
        ];
        list(parts.into_iter().flatten())
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(ledger) = &self.ledger else {
            return writeln!(f, "The ledger is `none`, so each process keeps its limits to itself.");
        };
        writeln!(f, "{} knows {}.", ledger.display(), Count(self.scopes.len() as u64, "scope"))?;
        let notable = self.scopes.partition_point(|(_, view)| Condition::of(view) != Condition::Idle);
        let (notable, idle) = self.scopes.split_at(notable);
        for (name, view) in notable {
            writeln!(f, "\n{}", Printable(name))?;
            self.facts(view).iter().try_for_each(|(label, fact)| writeln!(f, "  {label:<9} {fact}"))?;
        }
        if !idle.is_empty() {
            writeln!(f, "\nIdle, with no limit known:")?;
        }
        for (name, view) in idle.iter().take(MAX_IDLE) {
            let ago = Span(self.now.since(view.used));
            writeln!(f, "  {}, last used {ago} ago", Printable(name))?;
        }
        if idle.len() > MAX_IDLE {
            writeln!(f, "  and {} more, which --json lists", idle.len() - MAX_IDLE)?;
        }
        Ok(())
    }
}

fn rates(view: &ScopeView) -> Vec<String> {
    view.rates.iter().map(|rate| RateSetting(Some(*rate)).into()).collect()
}

/// A measured rate, in the shortest unit that gives it a whole digit.
fn pace(per_second: f64) -> String {
    let units = [(per_second, "s"), (per_second * 60.0, "min")];
    let (count, unit) =
        units.into_iter().find(|(count, _)| *count >= 1.0).unwrap_or((per_second * 3600.0, "h"));
    format!("about {}/{unit}", (count * 10.0).round() / 10.0)
}

fn list(parts: impl Iterator<Item = String>) -> Option<String> {
    parts.reduce(|list, part| format!("{list}, {part}"))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_held_scope_comes_first_and_idle_ones_are_cut_short() {
        let now = Time::from_micros(1_000_000);
        let held = serde_json::from_value(json!({"held_until": now + Duration::from_secs(60)})).unwrap();
        let idle = (0..50).map(|n| (format!("https://{n}.test"), ScopeState::default()));
        let limits =
            Limits::new(Some("ledger.db".into()), idle.chain([("quota:q".into(), held)]).collect(), now);

        let text = limits.to_string();

        assert_eq!(text.lines().nth(2), Some("quota:q"));
        assert!(text.contains("for another 60 s") && text.contains("and 40 more"), "{text}");
        assert_eq!(limits.json()["scopes"].as_array().unwrap().len(), 51);
    }
}
