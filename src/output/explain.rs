//! The text of `forbear explain`: one item's outcome, its document and each of its attempts.

use std::fmt;
use std::time::Duration;

use forbear_core::State;

use super::Printable;
use super::advice::{Advice, meaning, reason_meaning, repeat_hint};
use crate::model::text::clip;
use crate::model::units::{Size, Span};
use crate::model::{HistoryEntry, StoredItem, Timestamp};
use crate::observe::Bounds;

/// A batch row keeps the whole of an error page, which is too long to show for each attempt.
const MAX_EXCERPT_CHARS: usize = 2000;

pub struct Explanation<'a> {
    pub item: &'a StoredItem,
    pub advice: &'a Advice,
    pub bounds: &'a Bounds,
}

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = self.item;
        let source = item.file.as_ref().map(|file| format!(", from line {} of {file}", item.position.line));
        writeln!(f, "{}\n  id {}{}", Printable(&item.url), Printable(&item.id), source.unwrap_or_default())?;
        if let Some(name) = item.custom_name() {
            writeln!(f, "  custom_id {}", Printable(&name))?;
        }
        let reason = item.outcome.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        writeln!(f, "  {}{reason}: {}", item.outcome.state, meaning(item.outcome))?;
        if let Some(detail) = &item.detail {
            writeln!(f, "  {}", Printable(detail))?;
        }
        if let Some(document) = &item.document {
            let which = if item.outcome.state == State::Success { "The" } else { "An earlier" };
            let (fetched, checked) = (Timestamp(document.head.fetched_at), Timestamp(document.checked_at));
            let size = Size(document.bytes);
            writeln!(f, "  {which} document is kept: {size}, fetched {fetched}, checked {checked}.")?;
            if let Some(cached_at) = document.head.cached_at {
                writeln!(f, "  It came from the gateway's cache, as of {}.", Timestamp(cached_at))?;
            }
            for evidence in &item.findings.evidence {
                writeln!(
                    f,
                    "  {}, found in \"{}\"",
                    Printable(&evidence.rule),
                    Printable(&evidence.excerpt)
                )?;
            }
            for warning in &item.findings.warnings {
                writeln!(f, "  warning: {}", Printable(warning))?;
            }
        }
        writeln!(f, "{}", if item.history.is_empty() { "\nNo request was sent." } else { "" })?;
        for attempt in &item.history {
            write_attempt(f, attempt)?;
        }
        let action = self.advice.next_action(item.outcome, self.bounds);
        action.map_or(Ok(()), |action| writeln!(f, "\nNext: {action}{}", repeat_hint([item])))
    }
}

fn write_attempt(f: &mut fmt::Formatter<'_>, attempt: &HistoryEntry) -> fmt::Result {
    let span = |millis| Span(Duration::from_millis(millis));
    let took = span(attempt.duration_ms);
    if attempt.kind == "render" {
        // The excerpt has a line for each of the page's troubles, after the cause of any failure.
        let mut lines = attempt.excerpt.iter().flat_map(|excerpt| excerpt.lines());
        match attempt.reason.and_then(|_| lines.next()) {
            Some(why) => writeln!(f, "  The browser failed after {took}: {}", Printable(why))?,
            None => writeln!(f, "  The browser rendered the page in {took}.")?,
        }
        return lines.try_for_each(|line| writeln!(f, "    {}", Printable(line)));
    }
    if attempt.kind == "redirect" {
        write!(f, "  Redirected to {}: ", Printable(&attempt.url))?;
    } else {
        write!(f, "Run {}, attempt {}, {}: ", attempt.run, attempt.attempt, attempt.observed_at)?;
    }
    if attempt.kind == "gateway" {
        f.write_str("from the service, ")?;
    }
    match attempt.http_status {
        Some(status) => write!(f, "HTTP {status} in {took}")?,
        None => write!(f, "no response after {took}")?,
    }
    if let Some(reason) = attempt.reason {
        write!(f, "; {}", reason_meaning(reason))?;
    }
    writeln!(f)?;
    let unknown_cost = attempt.is_billed.then(|| "The cost is unknown.".to_owned());
    let scope = &attempt.scope;
    let notes = [
        attempt.target_status.map(|status| format!("The target site answered HTTP {status}.")),
        attempt.credits_used.map(|credits| format!("Credits used: {credits}")).or(unknown_cost),
        attempt.excerpt.as_ref().map(|excerpt| {
            format!("The response said: {}", clip(&Printable(excerpt).to_string(), MAX_EXCERPT_CHARS))
        }),
        attempt.request_id.as_ref().map(|id| format!("The server's id for the request: {}", Printable(id))),
        attempt
            .retry_after_ms
            .map(|ms| format!("The server asked for a wait of {} for all of {scope}.", span(ms))),
        attempt.delay_ms.map(|ms| format!("The next attempt was delayed by {}.", span(ms))),
    ];
    notes.into_iter().flatten().try_for_each(|note| writeln!(f, "    {note}"))
}
