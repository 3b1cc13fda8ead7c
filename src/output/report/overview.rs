//! A job's status, with every list cut to what a page can show.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use forbear_core::{Reason, State};
use serde::Serialize;

use super::sample::LOOKED_THROUGH;
use super::{Few, brief};
use crate::model::Timestamp;
use crate::output::advice::meaning;
use crate::output::status::{self, JobStatus, Verdict};
use crate::output::{Count, JobView};

const MAX_CLAIMS: usize = 20;
/// How many hosts, ids or inputs stand for a longer list.
const NAMED: usize = 3;

#[derive(Serialize)]
pub struct Overview<'a> {
    made: Timestamp,
    verdict: Verdict,
    totals: Totals,
    counts: &'a BTreeMap<State, u64>,
    claims: Few<Claim>,
    caveats: Vec<Caveat>,
    causes: Vec<Cause<'a>>,
    /// Those that give what the page leaves out.
    commands: BTreeMap<&'static str, Option<String>>,
}

#[derive(Serialize)]
struct Totals {
    items: u64,
    usable: u64,
    too_stale: u64,
    requests: u64,
    throttled: u64,
    credits: Option<f64>,
    oldest_checked_at: Option<Timestamp>,
    looked_through: u64,
}

#[derive(Serialize)]
struct Claim {
    name: String,
    supported: bool,
    missing: Few<String>,
}

/// Something that bears on the verdict, and is no item's outcome.
#[derive(Serialize)]
struct Caveat {
    text: String,
    next_action: Option<String>,
}

#[derive(Serialize)]
struct Cause<'a> {
    state: State,
    reason: Option<Reason>,
    meaning: &'static str,
    items: u64,
    required: u64,
    hosts: Few<(String, u64)>,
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
            totals: Totals {
                items: status.items,
                usable: status.usable,
                too_stale: status.too_stale,
                requests: status.requests,
                throttled: status.throttled,
                credits: status.credits.known,
                oldest_checked_at: status.oldest_checked_at,
                looked_through: status.items.min(LOOKED_THROUGH.into()),
            },
            counts: &status.counts,
            claims: claims(status),
            caveats: caveats(status, view),
            causes: status.unresolved.iter().map(Cause::of).collect(),
            commands: commands.map(|(name, words)| (name, view.advice.command(words))).into(),
        }
    }
}

/// The unsupported come first.
fn claims(status: &JobStatus) -> Few<Claim> {
    let mut claims: Vec<_> = status.claims.iter().collect();
    claims.sort_by_key(|claim| claim.supported);
    let claims = claims.into_iter().map(|claim| Claim {
        name: brief(&claim.name),
        supported: claim.supported,
        missing: Few::of(claim.missing.iter().map(|id| brief(id)), NAMED),
    });
    Few::of(claims, MAX_CLAIMS)
}

fn caveats(status: &JobStatus, view: &JobView<'_>) -> Vec<Caveat> {
    let unread = status.unread_inputs.iter().take(NAMED).map(|input| {
        let name = if input == "-" { "Standard input" } else { input };
        let again = view.advice.read_again(input == "-");
        Caveat {
            text: format!("{name} has not been read to its end, so more items may be missing."),
            next_action: Some(format!("wait if a run is under way; otherwise {again}")),
        }
    });
    let too_stale = (status.too_stale > 0).then(|| Caveat {
        text: format!("Over --max-stale, and not usable: {}.", Count(status.too_stale, "document")),
        next_action: Some(view.advice.refresh()),
    });
    let stale = (status.stale > 0).then(|| Caveat {
        text: format!("Not refreshed, and kept as stale: {}.", Count(status.stale, "document")),
        next_action: None,
    });
    unread.chain(too_stale).chain(stale).collect()
}

impl Cause<'_> {
    fn of(cause: &status::Cause) -> Cause<'_> {
        let mut hosts: Vec<_> = cause.hosts.iter().collect();
        hosts.sort_by_key(|(_, items)| Reverse(**items));
        Cause {
            state: cause.state,
            reason: cause.reason,
            meaning: meaning(cause.outcome()),
            items: cause.items,
            required: cause.required,
            hosts: Few::of(hosts.into_iter().map(|(host, items)| (brief(host), *items)), NAMED),
            next_action: cause.next_action.as_deref(),
        }
    }
}
