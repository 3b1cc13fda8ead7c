//! The state of a whole job and its verdict, as `status --json` prints them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use forbear_common::error::Result;
use forbear_core::{Outcome, Reason, State};
use serde::Serialize;

use super::advice::Advice;
pub use super::claims::ClaimStatus;
use super::{JobView, claims};
use crate::model::search::SearchStatus;
use crate::model::{ChangeCounts, Credits, ItemCount, JobUsage, Notice, Refreshed, Timestamp, Warnings};
use crate::observe::{self, Bounds, Figures, ScopeFigures};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema), schemars(rename = "Verdict"))]
#[serde(rename_all = "snake_case")]
pub enum JobVerdict {
    Complete,
    /// Only optional sources are missing.
    Partial,
    Insufficient,
}

/// Whether the required items succeeded. The exit code follows from this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobResult {
    Done,
    /// Another run can get further.
    Unfinished,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct JobStatus {
    pub verdict: JobVerdict,
    pub complete: bool,
    pub items: u64,
    pub usable: u64,
    /// Items that keep an earlier document, since their refresh has failed or is unfinished.
    pub stale: u64,
    /// Items whose document would be usable but for `--max-stale`.
    pub too_stale: u64,
    pub oldest_checked_at: Option<Timestamp>,
    /// What the last run found when it compared the bytes of the documents that it refreshed.
    pub refreshed: Refreshed,
    pub changes: ChangeCounts,
    pub counts: BTreeMap<State, u64>,
    pub requests: u64,
    #[serde(skip)]
    pub requests_in_last_run: u64,
    pub throttled: u64,
    pub credits: Credits,
    pub usage: JobUsage,
    pub duplicates: u64,
    /// Discovered items that have left the job. No other count includes them.
    pub unlisted: u64,
    /// Inputs that were not read to their end.
    pub unread_inputs: Vec<String>,
    pub warnings: Warnings,
    /// The settings and the fields of rows that had no effect.
    pub notices: Vec<Notice>,
    pub claims: Vec<ClaimStatus>,
    pub searches: Vec<SearchStatus>,
    pub unresolved: Vec<Cause>,
    pub holds: Vec<ActiveHold>,
    pub figures: Figures,
    /// The least healthy come first.
    pub scopes: Vec<ScopeFigures>,
    #[serde(skip)]
    pub result: JobResult,
}

/// The unresolved items that have the same state and reason.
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

/// A wait that a server asked for, and that has not ended yet.
#[derive(Debug, Serialize)]
pub struct ActiveHold {
    pub scope: String,
    pub until: Timestamp,
}

impl JobStatus {
    pub async fn of(view: &JobView<'_>) -> Result<JobStatus> {
        let totals = view.store.totals().await?;
        let too_stale = view.store.overdue(view.fresh_from).await?;
        let observed = view.store.observed().await?;

        let mut groups = mark_unusable(totals.item_counts, &too_stale);
        let claims = claims::of(view, &groups, &totals.searches).await?;
        let counts_sources = view.settings.min_sources.is_some();
        if counts_sources {
            excuse_spare_sources(&mut groups, &claims);
        }
        let lacks_sources = counts_sources && claims.iter().any(|claim| !claim.supported);
        let may_get_sources = |group: &ItemCount| {
            !group.claims.is_empty()
                && group.outcome.state.resumes()
                && group.outcome.reason != Some(Reason::EnoughSources)
        };
        let count = |matches: &dyn Fn(&ItemCount) -> bool| -> u64 {
            groups.iter().filter(|group| matches(group)).map(|group| group.items).sum()
        };
        let any_required =
            |matches: fn(&ItemCount) -> bool| count(&|group| group.required && matches(group)) > 0;
        let (items, usable) = (count(&|_| true), count(&|group| group.usable));
        let has_unread = !totals.unread_inputs.is_empty();
        let verdict = if has_unread || items == 0 || lacks_sources || any_required(|group| !group.usable) {
            JobVerdict::Insufficient
        } else if usable < items {
            JobVerdict::Partial
        } else {
            JobVerdict::Complete
        };
        let result = if has_unread
            || any_required(|group| group.outcome.state.resumes())
            || lacks_sources && groups.iter().any(may_get_sources)
        {
            JobResult::Unfinished
        } else if lacks_sources
            || any_required(|group| !group.usable || group.outcome.state != State::Success)
        {
            JobResult::Failed
        } else {
            JobResult::Done
        };
        let counts = State::ALL.iter().map(|&state| (state, count(&|group| group.outcome.state == state)));
        let (figures, scopes) = observe::figures(&observed, &groups, view.now);
        let holds = totals.holds.into_iter().filter(|hold| hold.until > view.now);
        Ok(JobStatus {
            verdict,
            complete: verdict == JobVerdict::Complete,
            items,
            usable,
            stale: count(&|group| group.usable && group.outcome.state != State::Success),
            too_stale: too_stale.iter().map(|group| group.items).sum(),
            oldest_checked_at: totals.oldest_checked_at.map(Timestamp),
            refreshed: totals.refreshed,
            changes: totals.changes,
            credits: totals.credits,
            usage: totals.usage,
            counts: counts.collect(),
            requests: totals.requests,
            requests_in_last_run: totals.requests_in_last_run,
            throttled: totals.throttled,
            duplicates: totals.duplicates,
            unlisted: totals.unlisted,
            unread_inputs: totals.unread_inputs,
            warnings: totals.warnings,
            notices: totals.notices,
            claims,
            searches: totals.searches,
            unresolved: causes(&groups, &view.advice, &observe::bounds(&observed)),
            holds: holds.map(|hold| ActiveHold { scope: hold.scope, until: Timestamp(hold.until) }).collect(),
            figures,
            scopes,
            result,
        })
    }
}

/// Moves the items that `too_stale` counts out of their usable groups, into groups that are not usable.
fn mark_unusable(mut groups: Vec<ItemCount>, too_stale: &[ItemCount]) -> Vec<ItemCount> {
    let key = |group: &ItemCount| {
        (group.lane.clone(), group.outcome.state, group.outcome.reason, group.required, group.claims.clone())
    };
    let mut to_move = BTreeMap::<_, u64>::new();
    for group in too_stale {
        *to_move.entry(key(group)).or_default() += group.items;
    }
    let mut moved = Vec::new();
    for group in groups.iter_mut().filter(|group| group.usable && !too_stale.is_empty()) {
        let Some(left) = to_move.get_mut(&key(group)) else { continue };
        let items = group.items.min(*left);
        group.items -= items;
        *left -= items;
        moved.push(ItemCount { usable: false, items, ..group.clone() });
    }
    groups.into_iter().chain(moved).filter(|group| group.items > 0).collect()
}

/// Under `--min-sources`, no one source is required of claims that are supported.
fn excuse_spare_sources(groups: &mut [ItemCount], claims: &[ClaimStatus]) {
    let is_supported = |name: &String| {
        claims.binary_search_by_key(&name, |claim| &claim.name).is_ok_and(|index| claims[index].supported)
    };
    for group in groups.iter_mut().filter(|group| !group.claims.is_empty() && !group.usable) {
        group.required &= !group.claims.iter().all(is_supported);
    }
}

/// The causes with the most required items come first.
fn causes(groups: &[ItemCount], advice: &Advice, bounds: &Bounds) -> Vec<Cause> {
    let mut causes = BTreeMap::new();
    for group in groups.iter().filter(|group| group.outcome.state != State::Success) {
        let Outcome { state, reason, not_before } = group.outcome;
        let cause = causes.entry((state, reason)).or_insert_with(|| Cause {
            state,
            reason,
            items: 0,
            required: 0,
            not_before: None,
            next_action: None,
            hosts: BTreeMap::new(),
        });
        cause.items += group.items;
        cause.required += if group.required { group.items } else { 0 };
        cause.not_before = cause.not_before.max(not_before.map(Timestamp));
        // A lane's name begins with its host.
        if let Some(host) = group.lane.split_whitespace().next() {
            *cause.hosts.entry(host.to_owned()).or_default() += group.items;
        }
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    for cause in &mut causes {
        cause.next_action = advice.next_action(cause.outcome(), bounds);
    }
    causes.sort_by_key(|cause| Reverse((cause.required, cause.items)));
    causes
}

impl Cause {
    pub fn outcome(&self) -> Outcome {
        Outcome { state: self.state, reason: self.reason, not_before: self.not_before.map(|stamp| stamp.0) }
    }

    /// Each host with its number of items, the largest first.
    pub fn hosts_by_count(&self) -> impl ExactSizeIterator<Item = (&String, &u64)> {
        let mut hosts: Vec<_> = self.hosts.iter().collect();
        hosts.sort_by_key(|(_, items)| Reverse(**items));
        hosts.into_iter()
    }
}
