//! What one process keeps about a scope between rounds.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::lane::{LaneId, ScopeId};
use super::trouble::Trouble;
use crate::health::Pace;
use crate::round::{RequestReport, ScopeResult, ScopeSnapshot, ScopeUpdate, WaitCause};
use crate::{Outcome, Scope, Time};

#[derive(Debug)]
pub(super) struct Local {
    pub scope: Scope,
    pub lanes: Vec<LaneId>,
    /// Lanes that wait for room here, the next in turn first.
    pub parked: VecDeque<LaneId>,
    /// The scope's place on the agenda.
    pub due: Option<Time>,
    pub in_flight: u32,
    pub reports: Vec<RequestReport>,
    /// The ledger keeps holds too, but by a clock that someone can set.
    pub held_until: Time,
    pub held_since: Time,
    /// When a wait from an earlier run was stated, and when it ends.
    pub recalled: Option<(Time, Time)>,
    /// The endpoints of this host that we know of, and how many of them the ledger does.
    pub endpoints: Vec<Arc<str>>,
    pub endpoints_shared: usize,
    pub proven: bool,
    /// The weight of the refusals since the last success.
    pub refusals: u32,
    pub trouble: Option<Trouble>,
    /// Set once the scope's work is given up for this run.
    pub stopped: Option<Outcome>,
    pub pace: Option<Pace>,
    pub is_breaker_open: bool,
    /// Where, why and until when its work was last told to wait.
    pub blocked: Option<(ScopeId, WaitCause, Time)>,
    /// How long work will have waited here by `waits_until`.
    pub waited: Duration,
    pub waits_until: Time,
}

impl Local {
    pub fn new(scope: Scope, recalled: Option<(Time, Time)>) -> Local {
        Local {
            scope,
            lanes: Vec::new(),
            parked: VecDeque::new(),
            due: None,
            in_flight: 0,
            reports: Vec::new(),
            held_until: Time::EPOCH,
            recalled,
            held_since: Time::EPOCH,
            endpoints: Vec::new(),
            endpoints_shared: 0,
            proven: false,
            refusals: 0,
            trouble: None,
            stopped: None,
            pace: None,
            is_breaker_open: false,
            blocked: None,
            waited: Duration::ZERO,
            waits_until: Time::EPOCH,
        }
    }

    pub fn visit(&mut self, now: Time, leaving: bool) -> ScopeUpdate {
        ScopeUpdate {
            scope: self.scope.name.clone(),
            ceilings: self.scope.ceilings.clone(),
            in_flight: self.in_flight,
            reports: std::mem::take(&mut self.reports),
            recalled: self.recalled.take().map(|(stated, until)| (now.since(stated), until.since(now))),
            endpoints: self.endpoints[std::mem::replace(&mut self.endpoints_shared, self.endpoints.len())..]
                .to_vec(),
            leaving,
        }
    }

    /// Takes in what the ledger knows, and returns the endpoints that are new to us.
    pub fn hear(&mut self, now: Time, mut news: ScopeSnapshot) -> Vec<Arc<str>> {
        self.proven |= news.proven;
        (self.pace, self.is_breaker_open) = (news.pace, news.is_breaker_open);
        if now - news.released > self.held_since && self.reports.is_empty() {
            self.held_until = Time::EPOCH;
        }
        news.endpoints.retain(|endpoint| !self.endpoints.contains(endpoint));
        self.endpoints.extend(news.endpoints.iter().cloned());
        news.endpoints
    }

    /// Whether we know of a reason not to send that the ledger has yet to hear.
    pub fn has_bad_news(&self) -> bool {
        self.reports.iter().any(|report| {
            report.wait.is_some()
                || !matches!(
                    report.result,
                    ScopeResult::Served | ScopeResult::Unrelated | ScopeResult::Failed { scope_down: false }
                )
        })
    }

    /// What is left of a hold that this process saw stated.
    pub fn hold_left(&self, now: Time) -> Option<Duration> {
        (self.held_until > now).then(|| self.held_until.since(now))
    }
}
