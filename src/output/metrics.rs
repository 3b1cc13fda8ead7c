//! The figures in Prometheus's text format.

use std::fmt;

use forbear_core::health::Health;
use forbear_core::{State, Time};

use crate::model::Timestamp;
use crate::observe::{Breaker, Figures, ScopeFigures};
use crate::output::status::JobStatus;

/// Only the scopes that matter most get series of their own. All of them count in the job's.
const MAX_SCOPES: usize = 50;

type Family = (&'static str, &'static str, fn(&Figures) -> Option<f64>);

/// Each is given for the job, and as `forbear_scope_…` for each scope.
const FAMILIES: [Family; 13] = [
    ("requests_total", "Requests sent.", |of| Some(of.counts.attempts as f64)),
    ("throttled_total", "Requests that were throttled.", |of| Some(of.counts.throttled as f64)),
    ("failed_total", "Requests that failed in another way.", |of| Some(of.counts.failed as f64)),
    ("retries_total", "Attempts after an item's first.", |of| Some(of.counts.retries as f64)),
    ("completed_total", "Items accepted, or failed for good.", |of| Some(of.counts.completed as f64)),
    ("accepted_total", "Documents accepted.", |of| Some(of.counts.accepted as f64)),
    ("holds_total", "Waits that servers stated.", |of| Some(of.counts.holds as f64)),
    ("waited_seconds_total", "Time under holds, pauses and the pace.", |of| {
        Some(seconds(of.counts.waited_ms))
    }),
    ("accepted_per_second", "Documents accepted a second.", |of| Some(of.accepted_per_second)),
    ("queued", "Items yet to be worked.", |of| Some(of.queued as f64)),
    ("oldest_queued_seconds", "Age of the oldest queued item.", |of| of.oldest_queued_ms.map(seconds)),
    ("eta_seconds", "Expected time to the end of the queue.", |of| of.eta_ms.map(seconds)),
    ("last_accepted_timestamp_seconds", "When a document was last accepted.", |of| {
        of.last_accepted_at.map(date)
    }),
];

/// A job's status at a time. What is unknown has no series.
pub struct Metrics<'a>(pub &'a JobStatus, pub Time);

impl fmt::Display for Metrics<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.job(f)?;
        self.scopes(f)
    }
}

impl Metrics<'_> {
    fn job(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Metrics(status, now) = self;
        let plain = |value: Option<f64>| value.map(|value| (String::new(), value));
        for (name, help, value) in FAMILIES {
            family(f, name, help, plain(value(&status.figures)))?;
        }
        let exhausted = status
            .unresolved
            .iter()
            .filter(|cause| matches!(cause.state, State::RetryExhausted | State::BudgetExhausted));
        let gauges = [
            ("complete", "Whether the verdict is complete.", Some(f64::from(status.complete))),
            (
                "required_exhausted",
                "Required items out of attempts or time.",
                Some(exhausted.map(|cause| cause.required).sum::<u64>() as f64),
            ),
            (
                "oldest_checked_timestamp_seconds",
                "The oldest check of a usable document.",
                status.oldest_checked_at.map(date),
            ),
            ("updated_timestamp_seconds", "When these figures were read.", Some(date(Timestamp(*now)))),
        ];
        gauges.into_iter().try_for_each(|(name, help, value)| family(f, name, help, plain(value)))?;
        let items = status.counts.iter().map(|(state, items)| (format!("state=\"{state}\""), *items as f64));
        family(f, "items", "Items by state.", items)?;
        let scopes = Health::ALL.map(|health| {
            let count = status.scopes.iter().filter(|scope| scope.health == health).count();
            (format!("health=\"{}\"", health.name()), count as f64)
        });
        family(f, "scopes", "Scopes by health.", scopes)
    }

    fn scopes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Metrics(status, now) = self;
        let scopes = || status.scopes.iter().take(MAX_SCOPES).map(|scope| (label(scope), scope));
        for (name, help, value) in FAMILIES {
            let series = scopes().filter_map(|(label, scope)| Some((label, value(&scope.figures)?)));
            family(f, &format!("scope_{name}"), help, series)?;
        }
        let health = scopes().flat_map(|(label, scope)| {
            Health::ALL.map(|health| {
                (format!("{label},health=\"{}\"", health.name()), f64::from(scope.health == health))
            })
        });
        family(f, "scope_health", "1 for the health that the scope has.", health)?;
        let paces = scopes().filter_map(|(label, scope)| {
            scope.pace.map(|pace| (format!("{label},source=\"{}\"", pace.source.name()), pace.per_second))
        });
        family(f, "scope_pace_per_second", "The slowest known limit.", paces)?;
        let held = |scope: &ScopeFigures| scope.held_until.map_or(0.0, |end| end.0.since(*now).as_secs_f64());
        family(
            f,
            "scope_held_seconds",
            "What is left of a stated wait.",
            scopes().map(|(label, scope)| (label, held(scope))),
        )?;
        let open = scopes().map(|(label, scope)| (label, f64::from(scope.breaker == Breaker::Open)));
        family(f, "scope_breaker_open", "Whether only probes are sent.", open)
    }
}

fn family(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (String, f64)>,
) -> fmt::Result {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    writeln!(f, "# HELP forbear_{name} {help}\n# TYPE forbear_{name} {kind}")?;
    series.into_iter().try_for_each(|(labels, value)| match &*labels {
        "" => writeln!(f, "forbear_{name} {value}"),
        labels => writeln!(f, "forbear_{name}{{{labels}}} {value}"),
    })
}

fn label(scope: &ScopeFigures) -> String {
    format!("scope=\"{}\"", scope.scope.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

fn seconds(millis: u64) -> f64 {
    millis as f64 / 1e3
}

fn date(stamp: Timestamp) -> f64 {
    stamp.0.micros() as f64 / 1e6
}
