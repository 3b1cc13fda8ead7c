//! The processes that use a scope: their slots, their ceilings and their turns.
//!
//! A process that is killed sends no more rounds, so its entry expires and its slots become free.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::round::{ProcessId, ScopeUpdate};
use crate::{Ceilings, Time};

/// How often a process with requests in flight shows that it is alive.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long past its expected round a process keeps its slots and its ceilings.
const LEASE: Duration = Duration::from_secs(3);
/// A process that has waited this long goes before one that has not.
const MIN_WAIT_FOR_PRIORITY: Duration = Duration::from_millis(500);
/// How late a waiting process may be before it loses its turn.
const MAX_LATENESS: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Members(Vec<MemberProcess>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct MemberProcess {
    process: ProcessId,
    ceilings: Ceilings,
    in_flight: u32,
    /// When the process last sent a round.
    seen: Time,
    /// When its next round is due.
    expected: Time,
    waiting_since: Option<Time>,
}

impl MemberProcess {
    /// Since when the process has waited for room, unless it is so late that it has lost its turn.
    fn waits(&self, now: Time) -> Option<Time> {
        self.waiting_since.filter(|_| now <= self.expected + MAX_LATENESS)
    }
}

impl Members {
    pub fn update(&mut self, now: Time, process: ProcessId, update: &ScopeUpdate) {
        let waiting_since = self.get(process).and_then(|member| member.waits(now));
        self.0.retain(|member| member.process != process);
        self.drop_expired(now);
        if !update.leaving || update.in_flight > 0 {
            let (ceilings, in_flight) = (update.ceilings.clone(), update.in_flight);
            self.0.push(MemberProcess {
                process,
                ceilings,
                in_flight,
                seen: now,
                expected: now,
                waiting_since,
            });
        }
    }

    pub fn drop_expired(&mut self, now: Time) {
        self.0.retain(|member| now <= member.expected + LEASE);
        for member in self.0.iter_mut().filter(|member| now > member.seen + LEASE) {
            member.in_flight = 0;
        }
    }

    /// Records when a blocked process will ask again, and whether this scope is what blocks it.
    pub fn record_next_round(&mut self, now: Time, process: ProcessId, after: Duration, waits_here: bool) {
        if let Some(member) = self.get(process) {
            member.expected = member.expected.max(now + after);
            member.waiting_since = waits_here.then(|| member.waiting_since.unwrap_or(now));
        }
    }

    pub fn start(&mut self, process: ProcessId) {
        if let Some(member) = self.get(process) {
            member.in_flight = member.in_flight.saturating_add(1);
            member.waiting_since = None;
        }
    }

    fn get(&mut self, process: ProcessId) -> Option<&mut MemberProcess> {
        self.0.iter_mut().find(|member| member.process == process)
    }

    pub fn is_shared(&self) -> bool {
        self.0.len() > 1
    }

    pub fn in_flight(&self) -> u32 {
        self.0.iter().fold(0, |sum, member| sum.saturating_add(member.in_flight))
    }

    pub fn ceilings(&self) -> impl Iterator<Item = &Ceilings> + Clone {
        self.0.iter().map(|member| &member.ceilings)
    }

    /// The strictest ceiling on requests in flight.
    pub fn concurrency(&self) -> Option<u32> {
        self.ceilings().filter_map(|ceilings| ceilings.concurrency).min().map(u32::from)
    }

    /// Whether room that is free now should be left to another process.
    ///
    /// Without this, a busy process would take back each slot in the round that frees it.
    pub fn must_yield(&self, now: Time, process: ProcessId) -> bool {
        let me = self.0.iter().find(|member| member.process == process);
        let since = me.and_then(|me| me.waiting_since).unwrap_or(now).min(now - MIN_WAIT_FOR_PRIORITY);
        self.0.iter().any(|other| {
            other.process != process
                && other.expected <= now + MAX_LATENESS
                && other.waits(now).is_some_and(|theirs| theirs < since)
        })
    }
}
