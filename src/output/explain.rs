//! One item's attempts in plain words.

use std::fmt;
use std::time::Duration;

use forbear_core::{Outcome, State};

use super::Printable;
use super::advice::{Advice, meaning};
use crate::model::units::{Size, Span};
use crate::model::{HistoryEntry, StoredItem, Timestamp};

pub struct Explanation<'a> {
    pub item: &'a StoredItem,
    pub advice: &'a Advice,
}

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = self.item;
        let source = item.file.as_ref().map(|file| format!(", from line {} of {file}", item.position.line));
        writeln!(f, "{}\n  id {}{}", Printable(&item.url), Printable(&item.id), source.unwrap_or_default())?;
        let reason = item.outcome.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        writeln!(f, "  {}{reason}: {}", item.outcome.state, meaning(item.outcome))?;
        if let Some(detail) = &item.detail {
            writeln!(f, "  {}", Printable(detail))?;
        }
        if let Some(document) = &item.document {
            let kept =
                if item.outcome.state == State::Success { "document" } else { "an earlier document is kept" };
            writeln!(
                f,
                "  {kept}: {}, fetched {}, checked {}",
                Size(document.bytes),
                Timestamp(document.head.fetched_at),
                Timestamp(document.checked_at)
            )?;
            if let Some(cached_at) = document.head.cached_at {
                writeln!(f, "  from the gateway's cache, as of {}", Timestamp(cached_at))?;
            }
            for evidence in &item.findings.evidence {
                writeln!(f, "  {}, in \"{}\"", Printable(&evidence.rule), Printable(&evidence.excerpt))?;
            }
            for warning in &item.findings.warnings {
                writeln!(f, "  warning: {}", Printable(warning))?;
            }
        }
        writeln!(f, "{}", if item.history.is_empty() { "\nNo request was sent." } else { "" })?;
        item.history.iter().try_for_each(|attempt| tell(f, attempt))?;
        self.advice.next_action(item.outcome).map_or(Ok(()), |action| writeln!(f, "\nNext: {action}."))
    }
}

fn tell(f: &mut fmt::Formatter<'_>, attempt: &HistoryEntry) -> fmt::Result {
    let span = |millis| Span(Duration::from_millis(millis));
    if attempt.kind == "render" {
        let failure = attempt.excerpt.as_deref().map(|why| format!("; it failed: {}", Printable(why)));
        return writeln!(
            f,
            "  in the browser for {}{}",
            span(attempt.duration_ms),
            failure.unwrap_or_default()
        );
    }
    if attempt.kind == "redirect" {
        write!(f, "  redirected to {}: ", Printable(&attempt.url))?;
    } else {
        write!(f, "Run {}, attempt {}, {}: ", attempt.run, attempt.attempt, attempt.observed_at)?;
    }
    if attempt.kind == "gateway" {
        f.write_str("from the gateway, ")?;
    }
    match attempt.http_status {
        Some(status) => write!(f, "HTTP {status} in {}", span(attempt.duration_ms))?,
        None => write!(f, "no response after {}", span(attempt.duration_ms))?,
    }
    if let Some(reason) = attempt.reason {
        write!(f, "; {}", meaning(Outcome::new(State::Pending, reason)))?;
    }
    writeln!(f)?;
    let unknown_cost = attempt.is_billed.then(|| "its cost is unknown".to_owned());
    let notes = [
        attempt.target_status.map(|status| format!("the page's own status: HTTP {status}")),
        attempt.credits_used.map(|credits| format!("credits used: {credits}")).or(unknown_cost),
        attempt.excerpt.as_ref().map(|excerpt| format!("it said: {}", Printable(excerpt))),
        attempt.request_id.as_ref().map(|id| format!("its id for the request: {}", Printable(id))),
        attempt.retry_after_ms.map(|wait| {
            format!("it asked for a wait of {}, which holds all of {}", span(wait), attempt.scope)
        }),
        attempt.delay_ms.map(|delay| format!("the next attempt was put off by {}", span(delay))),
    ];
    notes.into_iter().flatten().try_for_each(|note| writeln!(f, "    {note}"))
}
