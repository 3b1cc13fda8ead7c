//! A job's status in words: the verdict, then what is unresolved by cause, and what would help.

use std::fmt;

use forbear_common::error::Result;
use forbear_core::health::Health;
use forbear_core::{State, Time};

use super::advice::{Advice, meaning};
use super::progress::why;
use super::status::{Cause, JobStatus, Verdict};
use super::{Count, JobView, Printable};
use crate::model::units::Span;
use crate::model::{Credits, ItemQuery, Refreshed, StoredItem};

/// How many items, hosts or ids stand for a longer list.
const SHOWN: usize = 3;

pub struct Summary<'a> {
    status: &'a JobStatus,
    /// For each cause.
    examples: Vec<Vec<StoredItem>>,
    advice: &'a Advice,
    now: Time,
    ends_a_run: bool,
}

impl<'a> Summary<'a> {
    pub async fn of(status: &'a JobStatus, view: &'a JobView<'_>) -> Result<Summary<'a>> {
        let JobView { store, advice, now, .. } = view;
        let mut examples = Vec::new();
        for cause in &status.unresolved {
            // What is left over is a matter of its hosts, and no one item's.
            let limit = if cause.state.resumes() { 0 } else { SHOWN as u32 };
            examples.push(store.items(ItemQuery::Examples { outcome: cause.outcome(), limit }).await?);
        }
        Ok(Summary { status, examples, advice, now: *now, ends_a_run: false })
    }

    /// The summary as the run that has just ended gives it.
    pub fn ending_a_run(self) -> Summary<'a> {
        Summary { ends_a_run: true, ..self }
    }

    fn headline(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.status;
        // A thousand successes must not hide one missing source.
        for claim in status.claims.iter().filter(|claim| !claim.supported) {
            writeln!(
                f,
                "Unsupported claim \"{}\": it lacks {}.",
                Printable(&claim.name),
                some_of(&claim.missing)
            )?;
        }
        let verdict = match status.verdict {
            Verdict::Complete => "Complete",
            Verdict::Partial => "Partial (only optional items are missing)",
            Verdict::Insufficient => "Insufficient",
        };
        write!(
            f,
            "{verdict}: {} of {} accepted, in {}",
            status.usable,
            Count(status.items, "item"),
            Count(status.requests, "request")
        )?;
        if status.throttled > 0 {
            write!(f, " ({} throttled)", status.throttled)?;
        }
        if self.ends_a_run && status.requests_in_last_run < status.requests {
            write!(f, "; this run sent {}", status.requests_in_last_run)?;
        }
        writeln!(f, ".")?;
        spending(f, &status.credits)?;
        let Refreshed { changed, unchanged } = status.refreshed;
        if self.ends_a_run && changed + unchanged > 0 {
            writeln!(
                f,
                "Refreshed {}: {changed} changed, {unchanged} unchanged.",
                Count(changed + unchanged, "document")
            )?;
        }
        if status.stale > 0 {
            writeln!(f, "Not refreshed, and kept as stale: {}.", Count(status.stale, "document"))?;
        }
        if status.too_stale > 0 {
            writeln!(f, "Over --max-stale, and withheld: {}.", Count(status.too_stale, "document"))?;
            writeln!(f, "  Next: {}.", self.advice.refresh())?;
        }
        if status.duplicates > 0 {
            writeln!(f, "{} counted once.", Count(status.duplicates, "duplicate row"))?;
        }
        for input in &status.unread_inputs {
            let name = if input == "-" { "Standard input" } else { input };
            writeln!(f, "{name} has not been read to its end, so more items may be missing.")?;
            let unless = if self.ends_a_run { "" } else { "wait if a run is under way; otherwise " };
            writeln!(f, "  Next: {unless}{}.", self.advice.read_again(input == "-"))?;
        }
        for scope in status.scopes.iter().filter(|scope| scope.health >= Health::Stalled).take(SHOWN) {
            let (name, health) = (Printable(&scope.scope), scope.health.name());
            writeln!(f, "{name} is {health} ({}).", why(scope, self.now))?;
        }
        for hold in status.holds.iter().take(SHOWN) {
            writeln!(
                f,
                "{} asked for no requests for another {}.",
                hold.scope,
                Span(hold.until.0.since(self.now))
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.headline(f)?;
        for (cause, examples) in self.status.unresolved.iter().zip(&self.examples) {
            describe(f, cause, examples)?;
        }
        let has_failures = self.status.unresolved.iter().any(|cause| !cause.state.resumes());
        match self.advice.command("export --unresolved").zip(self.advice.command("explain URL")) {
            Some((export, explain)) if has_failures => {
                writeln!(f, "\n{export} lists them all; {explain} tells of one.")
            }
            _ => Ok(()),
        }
    }
}

fn spending(f: &mut fmt::Formatter<'_>, credits: &Credits) -> fmt::Result {
    if let Some(known) = credits.known {
        writeln!(f, "Credits that gateways have reported: {}.", (known * 1e6).round() / 1e6)?;
    }
    if credits.unknown_attempts > 0 {
        write!(f, "Of unknown cost: {}", Count(credits.unknown_attempts, "attempt"))?;
        if !credits.unknown_request_ids.is_empty() {
            write!(f, " (request ids {})", some_of(&credits.unknown_request_ids))?;
        }
        writeln!(f, ".")?;
    }
    Ok(())
}

fn describe(f: &mut fmt::Formatter<'_>, cause: &Cause, examples: &[StoredItem]) -> fmt::Result {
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
        writeln!(f, "{}", Printable(&item.url))?;
        if let Some(detail) = &item.detail {
            writeln!(f, "      {}", Printable(detail))?;
        }
    }
    if cause.items > examples.len() as u64 && !cause.hosts.is_empty() {
        let mut hosts: Vec<_> = cause.hosts.iter().collect();
        hosts.sort_by_key(|(_, items)| std::cmp::Reverse(**items));
        let hosts: Vec<_> = hosts.into_iter().map(|(host, items)| format!("{items} at {host}")).collect();
        writeln!(f, "    {}{}", if examples.is_empty() { "" } else { "in all, " }, some_of(&hosts))?;
    }
    writeln!(f, "  Next: {}.", cause.next_action.as_deref().unwrap_or_default())
}

fn some_of(names: &[String]) -> String {
    let mut text = Printable(&names[..names.len().min(SHOWN)].join(", ")).to_string();
    if names.len() > SHOWN {
        text.push_str(" and others");
    }
    text
}
