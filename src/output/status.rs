//! The state of a whole job, and its verdict.

use std::collections::BTreeMap;

use forbear_common::error::Result;
use forbear_core::{Outcome, Reason, State, Time};
use serde::Serialize;

use super::JobView;
use super::advice::Advice;
use crate::model::{Credits, ItemCount, Refreshed, Timestamp, Totals};
use crate::observe::{self, Figures, Observed, ScopeFigures};

/// How many of a claim's missing sources are named.
const MISSING_NAMED: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Complete,
    /// Only optional sources are missing.
    Partial,
    Insufficient,
}

/// How a job stands for whoever started the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobResult {
    Done,
    /// Another run can get further.
    Unfinished,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct JobStatus {
    pub verdict: Verdict,
    pub complete: bool,
    pub items: u64,
    pub usable: u64,
    /// Items that keep an earlier document, since their refresh has failed or is unfinished.
    pub stale: u64,
    /// Items whose document would be usable but for `--max-stale`.
    pub too_stale: u64,
    pub oldest_checked_at: Option<Timestamp>,
    /// Of the documents that the last run refreshed.
    pub refreshed: Refreshed,
    pub counts: BTreeMap<State, u64>,
    pub requests: u64,
    #[serde(skip)]
    pub requests_in_last_run: u64,
    pub throttled: u64,
    pub credits: Credits,
    pub duplicates: u64,
    /// Inputs that were not read to their end.
    pub unread_inputs: Vec<String>,
    pub claims: Vec<Claim>,
    pub unresolved: Vec<Cause>,
    pub holds: Vec<Hold>,
    pub figures: Figures,
    /// Those that matter most come first.
    pub scopes: Vec<ScopeFigures>,
    #[serde(skip)]
    pub result: JobResult,
}

#[derive(Debug, Serialize)]
pub struct Claim {
    pub name: String,
    pub supported: bool,
    /// The ids of sources that have no usable document.
    pub missing: Vec<String>,
}

/// The items that ended in one way.
#[derive(Debug, Serialize)]
pub struct Cause {
    pub state: State,
    pub reason: Option<Reason>,
    pub items: u64,
    pub required: u64,
    pub not_before: Option<Timestamp>,
    pub next_action: Option<String>,
    #[serde(skip)]
    pub hosts: BTreeMap<String, u64>,
}

#[derive(Debug, Serialize)]
pub struct Hold {
    pub scope: String,
    pub until: Timestamp,
}

impl JobStatus {
    pub async fn of(view: &JobView<'_>) -> Result<JobStatus> {
        let (mut totals, overdue) = (view.store.totals().await?, view.store.overdue(view.fresh_from).await?);
        let too_stale = overdue.iter().map(|tally| tally.items).sum();
        disqualify(&mut totals.tallies, overdue);
        let missing = view.store.missing_sources(view.fresh_from, MISSING_NAMED).await?;
        let observed = view.store.observed().await?;
        Ok(JobStatus { too_stale, ..JobStatus::new(totals, &observed, &missing, &view.advice, view.now) })
    }

    fn new(
        totals: Totals,
        observed: &[Observed],
        missing: &[(String, String)],
        advice: &Advice,
        now: Time,
    ) -> JobStatus {
        let Totals { tallies, requests, requests_in_last_run, throttled, duplicates, unread, holds, .. } =
            totals;
        let count = |keep: &dyn Fn(&ItemCount) -> bool| {
            tallies.iter().filter(|tally| keep(tally)).map(|tally| tally.items).sum::<u64>()
        };
        let (items, usable) = (count(&|_| true), count(&|tally| tally.usable));
        let verdict =
            if !unread.is_empty() || items == 0 || count(&|tally| tally.required && !tally.usable) > 0 {
                Verdict::Insufficient
            } else if usable < items {
                Verdict::Partial
            } else {
                Verdict::Complete
            };
        let standing = if !unread.is_empty()
            || count(&|tally| tally.required && tally.outcome.state.resumes()) > 0
        {
            JobResult::Unfinished
        } else if count(&|tally| tally.required && !(tally.usable && tally.outcome.state == State::Success))
            > 0
        {
            JobResult::Failed
        } else {
            JobResult::Done
        };
        let (figures, scopes) = observe::figures(observed, &tallies, now);
        let holds = holds.into_iter().filter(|hold| hold.until > now);
        JobStatus {
            verdict,
            complete: verdict == Verdict::Complete,
            items,
            usable,
            stale: count(&|tally| tally.usable && tally.outcome.state != State::Success),
            too_stale: 0,
            oldest_checked_at: totals.oldest_check.map(Timestamp),
            refreshed: totals.refreshed,
            credits: totals.credits,
            counts: State::ALL
                .iter()
                .map(|&state| (state, count(&|tally| tally.outcome.state == state)))
                .collect(),
            requests,
            requests_in_last_run,
            throttled,
            duplicates,
            unread_inputs: unread,
            claims: claims(&tallies, missing),
            unresolved: causes(&tallies, advice),
            holds: holds.map(|hold| Hold { scope: hold.scope, until: Timestamp(hold.until) }).collect(),
            figures,
            scopes,
            result: standing,
        }
    }
}

/// Counts as unusable the items that `overdue` counts.
fn disqualify(tallies: &mut Vec<ItemCount>, overdue: Vec<ItemCount>) {
    let key = |tally: &ItemCount| {
        (tally.lane.clone(), tally.outcome.state, tally.outcome.reason, tally.required, tally.claims.clone())
    };
    let mut left = BTreeMap::<_, u64>::new();
    overdue.iter().for_each(|tally| *left.entry(key(tally)).or_default() += tally.items);
    let mut moved = Vec::new();
    for tally in tallies.iter_mut().filter(|tally| tally.usable && !overdue.is_empty()) {
        let Some(left) = left.get_mut(&key(tally)) else { continue };
        let items = tally.items.min(*left);
        (tally.items, *left) = (tally.items - items, *left - items);
        moved.push(ItemCount { usable: false, items, ..tally.clone() });
    }
    tallies.extend(moved);
    tallies.retain(|tally| tally.items > 0);
}

/// A claim stands when all its required sources, and at least one source, are usable.
fn claims(tallies: &[ItemCount], missing: &[(String, String)]) -> Vec<Claim> {
    let mut by_name = BTreeMap::<&str, (bool, bool, Vec<String>)>::new();
    for (tally, name) in tallies.iter().flat_map(|tally| tally.claims.iter().map(move |name| (tally, name))) {
        let (has_source, lacks_required, _) = by_name.entry(name).or_default();
        *has_source |= tally.usable;
        *lacks_required |= tally.required && !tally.usable;
    }
    for (name, id) in missing {
        by_name.entry(name).or_default().2.push(id.clone());
    }
    let claims = by_name.into_iter().map(|(name, (has_source, lacks_required, missing))| Claim {
        name: name.to_owned(),
        supported: has_source && !lacks_required,
        missing,
    });
    claims.collect()
}

/// Those that hit required items come first, the largest first.
fn causes(tallies: &[ItemCount], advice: &Advice) -> Vec<Cause> {
    let mut causes = BTreeMap::new();
    for tally in tallies.iter().filter(|tally| tally.outcome.state != State::Success) {
        let Outcome { state, reason, not_before } = tally.outcome;
        let cause = causes.entry((state, reason)).or_insert_with(|| Cause {
            state,
            reason,
            items: 0,
            required: 0,
            not_before: None,
            next_action: None,
            hosts: BTreeMap::new(),
        });
        cause.items += tally.items;
        cause.required += if tally.required { tally.items } else { 0 };
        cause.not_before = cause.not_before.max(not_before.map(Timestamp));
        if let Some(host) = tally.lane.split_whitespace().next() {
            *cause.hosts.entry(host.to_owned()).or_default() += tally.items;
        }
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    causes.iter_mut().for_each(|cause| cause.next_action = advice.next_action(cause.outcome()));
    causes.sort_by_key(|cause| std::cmp::Reverse((cause.required, cause.items)));
    causes
}

impl Cause {
    pub fn outcome(&self) -> Outcome {
        Outcome { state: self.state, reason: self.reason, not_before: self.not_before.map(|stamp| stamp.0) }
    }
}
