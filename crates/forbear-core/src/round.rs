//! One exchange between a process and the ledger.
//!
//! A process tells what it saw and asks to start requests; [`settle`] updates the shared state of
//! the scopes concerned and answers. A ledger only has to apply that function atomically, on its
//! own clock. Spans cross this boundary, and times only as opaque tickets, so the clocks may differ.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::health::Pace;
use crate::scope::ScopeState;
use crate::signal::Allowance;
use crate::{Ceilings, Time};

/// Tells apart the processes that share a ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId(pub u64);

#[derive(Clone, Debug)]
pub struct Round {
    pub process: ProcessId,
    pub updates: Vec<ScopeUpdate>,
    pub(crate) requests: Vec<PermitRequest>,
    /// The most starts that the process can take, over all asks.
    pub(crate) room: u32,
}

/// What a process has to say of one scope.
#[derive(Clone, Debug)]
pub struct ScopeUpdate {
    pub scope: Arc<str>,
    pub(crate) ceilings: Ceilings,
    pub(crate) in_flight: u32,
    pub(crate) reports: Vec<RequestReport>,
    /// A stated wait that the job remembers: how long ago it was stated, and what is left of it.
    pub(crate) recalled: Option<(Duration, Duration)>,
    /// Parts of a host that its server has just said are limited by themselves.
    pub(crate) endpoints: Vec<Arc<str>>,
    /// The process will send no more, so its ceilings cease to bind others.
    pub(crate) leaving: bool,
}

/// One lane's wish to start requests.
#[derive(Clone, Debug)]
pub(crate) struct PermitRequest {
    /// Positions in [`Round::visits`].
    pub scopes: Vec<usize>,
    pub want: u32,
}

/// One scope's leave for one start. It comes back with the request's [`Report`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grant {
    pub at: Time,
    /// Requests in flight in the scope, this one included.
    pub crowd: u32,
    /// Whether the learned pace is what the request last waited for.
    pub paced: bool,
    /// Whether the pace is unproven or is being pushed, so that a rejection would be no surprise.
    pub risky: bool,
    /// Whether the scope was closed, and this request tests it.
    pub probe: bool,
    /// About how long the scope's limiter takes to empty, or zero if no limit has been found.
    pub window: Duration,
}

/// How one request went, as far as one scope is concerned.
#[derive(Clone, Debug)]
pub(crate) struct RequestReport {
    pub ticket: Grant,
    pub took: Duration,
    pub result: ScopeResult,
    /// Whether the URL has failed before.
    pub repeat: bool,
    pub wait: Option<Duration>,
    pub allowances: Vec<Allowance>,
    pub max_in_flight: Option<u32>,
    /// The scope's own pause ends within this, so that a last probe falls inside the patience.
    pub longest_pause: Duration,
}

impl RequestReport {
    pub fn bare(ticket: Grant, took: Duration, result: ScopeResult) -> RequestReport {
        let (wait, allowances, max_in_flight) = Default::default();
        RequestReport {
            ticket,
            took,
            result,
            repeat: false,
            wait,
            allowances,
            max_in_flight,
            longest_pause: Duration::MAX,
        }
    }

    /// Whether the response itself says that a budget is used up.
    pub fn spends_budget(&self) -> bool {
        self.allowances.iter().any(Allowance::is_spent)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScopeResult {
    /// The server took the request and dealt with it.
    Served,
    Throttled,
    Crowded,
    /// A bare 503: a limit, an outage or a blip.
    Doubtful {
        scope_down: bool,
    },
    Failed {
        scope_down: bool,
    },
    /// The request ended in a way that says nothing of this scope.
    Unrelated,
}

#[derive(Clone, Debug)]
pub struct RoundReply {
    /// One for each ask.
    pub(crate) replies: Vec<PermitReply>,
    /// One for each visit.
    pub(crate) snapshots: Vec<ScopeSnapshot>,
}

/// What a process may not know of a scope.
#[derive(Clone, Debug)]
pub(crate) struct ScopeSnapshot {
    /// Whether it has ever served a request.
    pub proven: bool,
    /// How long ago a person last lifted its hold.
    pub released: Duration,
    pub pace: Option<Pace>,
    pub is_breaker_open: bool,
    pub endpoints: Vec<Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PermitReply {
    /// For each start, a ticket from each of the ask's scopes.
    pub grants: Vec<Vec<Grant>>,
    /// Which of the ask's scopes keeps the rest waiting, and why.
    pub blocked: Option<(usize, Wait)>,
}

/// Why a scope has no room now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    pub cause: WaitCause,
    /// How long that is certain to last.
    pub lasts: Duration,
    /// When to ask again.
    pub recheck: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitCause {
    /// The server stated a wait.
    Hold,
    /// The scope's own pause after a failure.
    Pause,
    Pace,
    /// A response must come first: to free a slot, or to answer a probe.
    Response,
}

/// Applies a round to `states`, which holds the state of each visited scope in the same order.
pub fn apply(round: &Round, states: &mut [ScopeState], now: Time) -> RoundReply {
    let process = round.process;
    for (state, visit) in states.iter_mut().zip(&round.updates) {
        state.receive(now, process, visit);
    }
    let mut room = round.room;
    let mut replies = Vec::with_capacity(round.requests.len());
    for ask in &round.requests {
        let mut reply = PermitReply::default();
        while room > 0 && reply.grants.len() < ask.want as usize {
            // Room is taken from all of the scopes or from none.
            let waits = ask.scopes.iter().enumerate().filter_map(|(position, &visit)| {
                states[visit].wait(now, process).map(|wait| (position, wait))
            });
            reply.blocked = waits.max_by_key(|(_, wait)| wait.lasts);
            if let Some((position, wait)) = reply.blocked {
                for (other, &visit) in ask.scopes.iter().enumerate() {
                    states[visit].expect_back(now, process, wait.recheck, other == position);
                }
                break;
            }
            reply.grants.push(ask.scopes.iter().map(|&visit| states[visit].start(now, process)).collect());
            room -= 1;
        }
        replies.push(reply);
    }
    RoundReply { replies, snapshots: states.iter().map(|state| state.news(now)).collect() }
}
