//! The summary that `run` and `status` print: the verdict, then each cause of unresolved items with advice.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use forbear_common::error::Result;
use forbear_core::State;
use forbear_core::health::Health;

use super::advice::{meaning, repeat_hint};
use super::budget::{BudgetWords, amounts, short_name};
use super::caveat::Caveat;
use super::progress::describe_health;
use super::status::{Cause, JobStatus, JobVerdict};
use super::{Count, JobView, Printable};
use crate::model::search::SearchOutcome;
use crate::model::units::Span;
use crate::model::{Credits, ItemQuery, JobUsage, StoredItem};
use crate::observe::ScopeFigures;

/// A longer list of items, hosts or ids is cut to this many, so that the summary stays short.
pub const MAX_NAMED: usize = 3;
/// Credits are rounded to six decimal places, which hides the error that a sum of floats gathers.
const CREDIT_ROUNDING: f64 = 1e6;
/// Budgets that were read longer ago than this are shown with their age.
const MIN_BUDGET_AGE: Duration = Duration::from_secs(2);

pub struct Summary<'a> {
    status: &'a JobStatus,
    view: &'a JobView<'a>,
    /// A few items for each of `status.unresolved`.
    examples: Vec<Vec<StoredItem>>,
    ends_a_run: bool,
}

impl<'a> Summary<'a> {
    pub async fn of(status: &'a JobStatus, view: &'a JobView<'_>) -> Result<Summary<'a>> {
        let mut examples = Vec::new();
        for cause in &status.unresolved {
            // Items that the next run resumes have not failed themselves, so only their hosts are named.
            let limit = if cause.state.resumes() { 0 } else { MAX_NAMED as u32 };
            examples.push(view.store.items(ItemQuery::Examples { outcome: cause.outcome(), limit }).await?);
        }
        Ok(Summary { status, view, examples, ends_a_run: false })
    }

    /// Adds what the run that has just ended sent and refreshed.
    pub fn ending_a_run(self) -> Summary<'a> {
        Summary { ends_a_run: true, ..self }
    }

    fn write_verdict(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.status;
        // These come first, so that a thousand successes do not hide one missing source.
        for claim in status.claims.iter().filter(|claim| !claim.supported) {
            let name = Printable(&claim.name);
            let search = status.searches.iter().find(|search| search.query == claim.name);
            let why = match (
                search.map(|search| search.outcome),
                claim.sites.zip(self.view.settings.min_sources),
            ) {
                (Some(SearchOutcome::NoResults), _) => "the search has no results".to_owned(),
                (Some(SearchOutcome::Failed), _) => "the search failed".to_owned(),
                (Some(SearchOutcome::Unfinished), _) => "the search is unfinished".to_owned(),
                (_, Some((sites, min))) => {
                    format!("it has usable sources on {}, and needs {min}", Count(sites as u64, "site"))
                }
                _ if claim.missing.is_empty() => "it has no source".to_owned(),
                _ if search.is_some() => "none of its results is usable".to_owned(),
                _ => format!("it lacks {}", some_of(&claim.missing)),
            };
            writeln!(
                f,
                "Unsupported {} \"{name}\": {why}.",
                if search.is_some() { "query" } else { "claim" }
            )?;
        }
        let verdict = match status.verdict {
            JobVerdict::Complete => "Complete",
            JobVerdict::Partial => "Partial (only optional items are missing)",
            JobVerdict::Insufficient => "Insufficient",
        };
        let (items, requests) = (Count(status.items, "item"), Count(status.requests, "request"));
        write!(f, "{verdict}: {} of {items} accepted, in {requests}", status.usable)?;
        if status.throttled > 0 {
            write!(f, " ({} throttled)", status.throttled)?;
        }
        if self.ends_a_run && status.requests_in_last_run < status.requests {
            write!(f, "; this run sent {}", status.requests_in_last_run)?;
        }
        writeln!(f, ".")
    }

    fn write_notes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (status, JobView { advice, now, .. }) = (self.status, self.view);
        write_credits(f, &status.credits)?;
        self.write_usage(f)?;
        let refreshed = status.refreshed.changed + status.refreshed.unchanged;
        if self.ends_a_run && refreshed > 0 {
            // Other bytes are a change only if a reader would see one, but the job counts those only once it has
            // had a refresh. Before that, as after a `retry`, the bytes decide.
            let visible = status.changes.since.map(|_| status.changes.changed + status.changes.uncompared);
            let changed = status.refreshed.changed.min(visible.unwrap_or(u64::MAX));
            let (documents, unchanged) = (Count(refreshed, "document"), refreshed - changed);
            writeln!(f, "This run refreshed {documents}: {changed} changed, {unchanged} unchanged.")?;
        }
        if let Some(changes) = Caveat::changes(status, advice)
            .filter(|_| !self.ends_a_run || refreshed > 0 || !status.changes.is_empty())
        {
            write!(f, "{changes}")?;
        }
        for caveat in [Caveat::stale(status), Caveat::too_stale(status, advice)].into_iter().flatten() {
            write!(f, "{caveat}")?;
        }
        if status.duplicates > 0 {
            writeln!(f, "The count of items leaves out {}.", Count(status.duplicates, "duplicate row"))?;
        }
        if status.unlisted > 0 {
            writeln!(
                f,
                "The verdict leaves out {} that the sitemaps and links no longer lead to. \
                 Exports keep any documents, with the reason `unlisted`.",
                Count(status.unlisted, "item")
            )?;
        }
        for input in &status.unread_inputs {
            write!(f, "{}", Caveat::unread(input, advice, !self.ends_a_run))?;
        }
        for scope in troubled_scopes(status).take(MAX_NAMED) {
            writeln!(f, "{}.", describe_health(scope, *now))?;
        }
        for hold in status.holds.iter().take(MAX_NAMED) {
            let left = Span(hold.until.0.since(*now));
            writeln!(f, "{} asked for a wait, which ends in {left}.", Printable(&hold.scope))?;
        }
        self.write_budgets(f)
    }

    fn write_usage(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let JobUsage { total, scopes, in_last_run } = &self.status.usage;
        let Some(all) = amounts(total) else { return Ok(()) };
        write!(f, "Responses report the use of {all}")?;
        if let Some(own) = amounts(in_last_run).filter(|own| self.ends_a_run && *own != all) {
            write!(f, "; in this run, {own}")?;
        }
        writeln!(f, ".")?;
        let mut largest: Vec<_> =
            scopes.iter().filter_map(|(it, used)| Some((it, used, amounts(used)?))).collect();
        largest.sort_by_key(|(_, used, _)| Reverse((used.tokens, used.points)));
        for (scope, _, amounts) in largest.iter().take(MAX_NAMED).filter(|_| largest.len() > 1) {
            writeln!(f, "    {}: {amounts}", short_name(scope))?;
        }
        write_left_out(f, largest.len())?;
        if total.unreported > 0 {
            writeln!(f, "That leaves out {} that reported no use.", Count(total.unreported, "response"))?;
        }
        Ok(())
    }

    /// At the end of a run, only the budgets that have held it back are of interest.
    fn write_budgets(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let now = self.view.now;
        let is_shown = |scope: &&ScopeFigures| !self.ends_a_run || scope.binding().is_some();
        let scopes = self.status.scopes.iter().filter(is_shown);
        let mut scopes: Vec<_> =
            scopes.filter_map(|scope| Some((scope, now.since(scope.budgets_at?.0)))).collect();
        scopes.sort_by_key(|(scope, age)| (scope.binding().is_none(), *age));
        for (scope, age) in scopes.iter().take(MAX_NAMED) {
            let age = if *age < MIN_BUDGET_AGE { String::new() } else { format!(", {} ago", Span(*age)) };
            writeln!(f, "Budgets of {}{age}:", short_name(&scope.scope))?;
            for budget in &scope.budgets {
                writeln!(f, "    {}", BudgetWords(budget, now))?;
            }
        }
        write_left_out(f, scopes.len())
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_verdict(f)?;
        self.write_notes(f)?;
        let warned = Caveat::warned(self.status, &self.view.advice);
        for caveat in Caveat::of_notices(&self.status.notices).into_iter().chain(warned) {
            write!(f, "\n{caveat}")?;
        }
        for (cause, examples) in self.status.unresolved.iter().zip(&self.examples) {
            write_cause(f, cause, examples)?;
        }
        let has_names = self.examples.iter().flatten().any(|item| item.custom_name().is_some());
        if self.status.unresolved.iter().any(|cause| !cause.state.resumes())
            && let Some(export) = self.view.advice.command("export --unresolved")
            && let Some(explain) =
                self.view.advice.command(if has_names { "explain CUSTOM_ID" } else { "explain URL" })
        {
            writeln!(
                f,
                "\nTo list all of these items, run {export}. For the history of one, run {explain}."
            )?;
        }
        Ok(())
    }
}

/// The scopes that are stalled or blocked, less those that only share another's trouble.
fn troubled_scopes(status: &JobStatus) -> impl Iterator<Item = &ScopeFigures> {
    let is_host = move |name: &str| status.unresolved.iter().any(|cause| cause.hosts.contains_key(name));
    let hosts: Vec<_> = status.scopes.iter().filter(|scope| is_host(&scope.scope)).collect();
    status.scopes.iter().filter(|scope| scope.health >= Health::Stalled).filter(move |scope| {
        if scope.is_credential() {
            let trouble = (scope.health, scope.figures.queued);
            !hosts.iter().any(|host| (host.health, host.figures.queued) == trouble)
        } else {
            // A gateway that refuses the account blocks the work of its targets, which have refused nothing.
            scope.health != Health::Blocked || is_host(&scope.scope)
        }
    })
}

fn write_credits(f: &mut fmt::Formatter<'_>, credits: &Credits) -> fmt::Result {
    if let Some(known) = credits.known {
        let rounded = (known * CREDIT_ROUNDING).round() / CREDIT_ROUNDING;
        writeln!(f, "Credits that gateways and searches have reported: {rounded}.")?;
    }
    if credits.unknown_attempts > 0 {
        write!(f, "The cost of {} is unknown", Count(credits.unknown_attempts, "attempt"))?;
        if !credits.unknown_request_ids.is_empty() {
            write!(f, " (request ids {})", some_of(&credits.unknown_request_ids))?;
        }
        writeln!(f, ".")?;
    }
    Ok(())
}

fn write_left_out(f: &mut fmt::Formatter<'_>, scopes: usize) -> fmt::Result {
    match scopes.saturating_sub(MAX_NAMED) as u64 {
        0 => Ok(()),
        more => writeln!(f, "    and {}, which `status --json` lists", Count(more, "more scope")),
    }
}

fn write_cause(f: &mut fmt::Formatter<'_>, cause: &Cause, examples: &[StoredItem]) -> fmt::Result {
    let reason = cause.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let optional = match cause.items - cause.required {
        0 => String::new(),
        _ if cause.required == 0 => ", optional".to_owned(),
        optional => format!(", {optional} of them optional"),
    };
    writeln!(f, "\n{} {}{reason}{optional}: {}", cause.items, cause.state, meaning(cause.outcome()))?;
    for item in examples {
        match &item.file {
            Some(file) if item.history.is_empty() && cause.state == State::Permanent => {
                write!(f, "    {file}, line {}: ", item.position.line)?;
            }
            _ => f.write_str("    ")?,
        }
        writeln!(f, "{}", Printable(&item.custom_name().unwrap_or_else(|| item.url.clone())))?;
        if let Some(detail) = &item.detail {
            writeln!(f, "      {}", Printable(detail))?;
        }
    }
    if cause.items > examples.len() as u64 && !cause.hosts.is_empty() {
        let hosts: Vec<_> =
            cause.hosts_by_count().map(|(host, items)| format!("{items} at {host}")).collect();
        writeln!(f, "    {}{}", if examples.is_empty() { "" } else { "in all, " }, some_of(&hosts))?;
    }
    writeln!(f, "  Next: {}{}", cause.next_action.as_deref().unwrap_or_default(), repeat_hint(examples))
}

fn some_of(names: &[String]) -> String {
    let others = if names.len() > MAX_NAMED { " and others" } else { "" };
    format!("{}{others}", Printable(&names[..names.len().min(MAX_NAMED)].join(", ")))
}
