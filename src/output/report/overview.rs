//! The top of the report: a job's status, with every list cut to what a page can show.

use std::collections::BTreeMap;

use forbear_core::{Reason, State};
use serde::Serialize;

use super::sample::MAX_SCANNED;
use super::{ShortList, brief};
use crate::model::{Timestamp, Used};
use crate::output::JobView;
use crate::output::advice::meaning;
use crate::output::caveat::Caveat;
use crate::output::status::{Cause, JobStatus, JobVerdict};
use crate::output::summary::MAX_NAMED;

/// A longer list of claims would push the causes far down the page.
const MAX_CLAIMS: usize = 20;

#[derive(Serialize)]
pub struct Overview<'a> {
    made: Timestamp,
    verdict: JobVerdict,
    totals: ReportTotals,
    counts: &'a BTreeMap<State, u64>,
    claims: ShortList<ReportClaim>,
    caveats: Vec<Caveat>,
    causes: Vec<ReportCause<'a>>,
    /// The command lines that print what the page leaves out.
    commands: BTreeMap<&'static str, Option<String>>,
}

#[derive(Serialize)]
struct ReportTotals {
    items: u64,
    usable: u64,
    too_stale: u64,
    requests: u64,
    throttled: u64,
    credits: Option<f64>,
    usage: Used,
    oldest_checked_at: Option<Timestamp>,
    looked_through: u64,
}

#[derive(Serialize)]
struct ReportClaim {
    name: String,
    supported: bool,
    missing: ShortList<String>,
}

#[derive(Serialize)]
struct ReportCause<'a> {
    state: State,
    reason: Option<Reason>,
    meaning: &'static str,
    items: u64,
    required: u64,
    hosts: ShortList<(String, u64)>,
    next_action: Option<&'a str>,
}

impl<'a> Overview<'a> {
    pub fn of(status: &'a JobStatus, view: &JobView<'_>) -> Overview<'a> {
        let commands = [
            ("status", "status --json"),
            ("export", "export --content none"),
            ("unresolved", "export --unresolved"),
            ("explain", "explain ID"),
        ];
        Overview {
            made: Timestamp(view.now),
            verdict: status.verdict,
            totals: ReportTotals {
                items: status.items,
                usable: status.usable,
                too_stale: status.too_stale,
                requests: status.requests,
                throttled: status.throttled,
                credits: status.credits.known,
                usage: status.usage.total,
                oldest_checked_at: status.oldest_checked_at,
                looked_through: status.items.min(MAX_SCANNED.into()),
            },
            counts: &status.counts,
            claims: claims(status),
            caveats: caveats(status, view),
            causes: status.unresolved.iter().map(ReportCause::of).collect(),
            commands: commands.map(|(name, words)| (name, view.advice.command(words))).into(),
        }
    }
}

/// Unsupported claims come first.
fn claims(status: &JobStatus) -> ShortList<ReportClaim> {
    let mut claims: Vec<_> = status.claims.iter().collect();
    claims.sort_by_key(|claim| claim.supported);
    let claims = claims.into_iter().map(|claim| ReportClaim {
        name: brief(&claim.name),
        supported: claim.supported,
        missing: ShortList::of(claim.missing.iter().map(|id| brief(id)), MAX_NAMED),
    });
    ShortList::of(claims, MAX_CLAIMS)
}

fn caveats(status: &JobStatus, view: &JobView<'_>) -> Vec<Caveat> {
    let unread = status.unread_inputs.iter().map(|input| Caveat::unread(input, &view.advice, true));
    unread
        .take(MAX_NAMED)
        .chain(Caveat::changes(status, &view.advice))
        .chain(Caveat::too_stale(status, &view.advice))
        .chain(Caveat::stale(status))
        .chain(Caveat::of_notices(&status.notices))
        .chain(Caveat::warned(status, &view.advice))
        .collect()
}

impl ReportCause<'_> {
    fn of(cause: &Cause) -> ReportCause<'_> {
        ReportCause {
            state: cause.state,
            reason: cause.reason,
            meaning: meaning(cause.outcome()),
            items: cause.items,
            required: cause.required,
            hosts: ShortList::of(
                cause.hosts_by_count().map(|(host, items)| (brief(host), *items)),
                MAX_NAMED,
            ),
            next_action: cause.next_action.as_deref(),
        }
    }
}
