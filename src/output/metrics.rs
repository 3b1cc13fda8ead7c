//! A job's figures in Prometheus's text format.

use std::fmt;

use forbear_core::health::Health;
use forbear_core::{State, Time};

use crate::model::Timestamp;
use crate::observe::{Breaker, Figures, ScopeFigures};
use crate::output::status::{Cause, JobStatus};

/// Bounds the number of series. Only the first scopes get their own, but the job's series count them all.
const MAX_SCOPES: usize = 50;

/// A metric's name, its help text, and how to read its value.
type MetricFamily = (&'static str, &'static str, fn(&Figures) -> Option<f64>);

/// Each of these is given as `forbear_…` for the job, and as `forbear_scope_…` for each scope.
const FAMILIES: [MetricFamily; 13] = [
    ("requests_total", "Requests sent.", |it| Some(it.counts.attempts as f64)),
    ("throttled_total", "Requests that were throttled.", |it| Some(it.counts.throttled as f64)),
    ("failed_total", "Requests that failed other than by throttling.", |it| Some(it.counts.failed as f64)),
    ("retries_total", "Attempts after an item's first.", |it| Some(it.counts.retries as f64)),
    ("completed_total", "Items accepted, or failed for good.", |it| Some(it.counts.completed as f64)),
    ("accepted_total", "Documents accepted.", |it| Some(it.counts.accepted as f64)),
    ("holds_total", "Waits that servers asked for.", |it| Some(it.counts.holds as f64)),
    ("waited_seconds_total", "Time spent waiting for holds, pauses and the pace.", |it| {
        Some(seconds(it.counts.waited_ms))
    }),
    ("accepted_per_second", "Documents accepted per second.", |it| Some(it.accepted_per_second)),
    ("queued", "Items waiting to be fetched.", |it| Some(it.queued as f64)),
    ("oldest_queued_seconds", "Age of the oldest queued item.", |it| it.oldest_queued_ms.map(seconds)),
    ("eta_seconds", "Expected time to the end of the queue.", |it| it.eta_ms.map(seconds)),
    ("last_accepted_timestamp_seconds", "When a document was last accepted.", |it| {
        it.last_accepted_at.map(unix_seconds)
    }),
];

/// Prints a job's status, which was read at the given time. A value that is unknown has no series.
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
        let unlabelled = |value: Option<f64>| value.map(|value| (String::new(), value));
        for (name, help, value) in FAMILIES {
            write_family(f, name, help, unlabelled(value(&status.figures)))?;
        }
        let is_exhausted =
            |cause: &&Cause| matches!(cause.state, State::RetryExhausted | State::BudgetExhausted);
        let exhausted: u64 = status.unresolved.iter().filter(is_exhausted).map(|cause| cause.required).sum();
        let oldest = status.oldest_checked_at.map(unix_seconds);
        let updated = unix_seconds(Timestamp(*now));
        for (name, help, value) in [
            ("complete", "Whether the verdict is complete.", Some(f64::from(status.complete))),
            (
                "required_exhausted",
                "Required items that ran out of attempts or time.",
                Some(exhausted as f64),
            ),
            ("oldest_checked_timestamp_seconds", "When the stalest usable document was checked.", oldest),
            ("updated_timestamp_seconds", "When these figures were read.", Some(updated)),
        ] {
            write_family(f, name, help, unlabelled(value))?;
        }
        let items = status.counts.iter().map(|(state, items)| (format!("state=\"{state}\""), *items as f64));
        write_family(f, "items", "Items by state.", items)?;
        let scopes = Health::ALL.map(|health| {
            let count = status.scopes.iter().filter(|scope| scope.health == health).count();
            (format!("health=\"{}\"", health.name()), count as f64)
        });
        write_family(f, "scopes", "Scopes by health.", scopes)
    }

    fn scopes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Metrics(status, now) = self;
        let scopes = || status.scopes.iter().take(MAX_SCOPES).map(|scope| (label(scope), scope));
        for (name, help, value) in FAMILIES {
            let series = scopes().filter_map(|(label, scope)| Some((label, value(&scope.figures)?)));
            write_family(f, &format!("scope_{name}"), help, series)?;
        }
        let health = scopes().flat_map(|(label, scope)| {
            Health::ALL.map(|health| {
                (format!("{label},health=\"{}\"", health.name()), f64::from(scope.health == health))
            })
        });
        write_family(f, "scope_health", "1 for the current health of the scope, else 0.", health)?;
        let paces = scopes().filter_map(|(label, scope)| {
            scope.pace.map(|pace| (format!("{label},source=\"{}\"", pace.source.name()), pace.per_second))
        });
        write_family(f, "scope_pace_per_second", "The slowest known limit.", paces)?;
        let held = |scope: &ScopeFigures| scope.held_until.map_or(0.0, |end| end.0.since(*now).as_secs_f64());
        let holds = scopes().map(|(label, scope)| (label, held(scope)));
        write_family(f, "scope_held_seconds", "What is left of a wait that the server asked for.", holds)?;
        let open = scopes().map(|(label, scope)| (label, f64::from(scope.breaker == Breaker::Open)));
        write_family(f, "scope_breaker_open", "Whether only probes are sent.", open)
    }
}

fn write_family(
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

fn unix_seconds(stamp: Timestamp) -> f64 {
    stamp.0.micros() as f64 / 1e6
}
