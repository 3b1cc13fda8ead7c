//! A run's progress in words: one line, or a few that are redrawn in place.

use std::time::Duration;

use forbear_core::health::{Health, Stall, WaitReason};
use forbear_core::{State, Time};

use super::status::JobStatus;
use super::{Count, Printable};
use crate::model::text::clip;
use crate::observe::{Breaker, ScopeFigures};

const MAX_SCOPES: usize = 5;
const BAR: usize = 24;
/// Wider than this, a row is hard to follow across.
const WIDEST: usize = 100;

const BOLD: &str = "1";
const FAINT: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";

/// A status, and the time that has passed since it was read.
pub struct Progress<'a> {
    pub status: &'a JobStatus,
    pub read_at: Time,
    pub now: Time,
}

#[derive(Clone, Copy, Debug)]
pub struct Screen {
    pub columns: usize,
    pub has_colour: bool,
}

impl Screen {
    fn paint(self, style: &str, text: &str) -> String {
        if self.has_colour && !text.is_empty() {
            format!("\x1b[{style}m{text}\x1b[0m")
        } else {
            text.to_owned()
        }
    }
}

impl Progress<'_> {
    pub fn line(&self) -> String {
        let worst = self.notable().next().filter(|scope| scope.health != Health::Healthy);
        let worst = worst.map(|scope| {
            format!("; {} is {} ({})", Printable(&scope.scope), scope.health.name(), why(scope, self.now))
        });
        format!("{}{}; {}{}", self.counts(), self.eta(), self.traffic(), worst.unwrap_or_default())
    }

    pub fn frame(&self, screen: Screen) -> Vec<String> {
        let width = screen.columns.min(WIDEST);
        let cells = |items: u64| (items * BAR as u64 / self.status.items.max(1)) as usize;
        let (good, ended) = (cells(self.accepted()), cells(self.accepted() + self.failed()));
        let bar = [(GREEN, "━", good), (RED, "━", ended - good), (FAINT, "─", BAR.saturating_sub(ended))];
        let bar = bar.map(|(style, cell, cells)| screen.paint(style, &cell.repeat(cells))).concat();
        let headline = fit(&(self.counts() + &self.eta()), width.saturating_sub(BAR + 1));
        let mut lines = vec![format!("{bar} {}", screen.paint(BOLD, &headline)), fit(&self.traffic(), width)];

        let scopes: Vec<_> = self.notable().take(MAX_SCOPES).collect();
        let longest = scopes.iter().map(|scope| name(scope).chars().count()).max().unwrap_or_default();
        let room = longest.min(width.saturating_sub(61).max(12)).max(5);
        let rest = width.saturating_sub(room + 37);
        if !scopes.is_empty() {
            let heading = format!("{:room$} {:10} {:>7}  {:15} why", "scope", "health", "queued", "pace");
            lines.extend([String::new(), screen.paint(FAINT, &fit(&heading, width))]);
        }
        for scope in scopes {
            let style = match scope.health {
                Health::Healthy => GREEN,
                Health::Recovering => YELLOW,
                Health::Stalled | Health::Blocked => RED,
            };
            let pace = scope.pace.map(|pace| format!("{} {}", rate(pace.per_second), pace.source.name()));
            lines.push(format!(
                "{:room$} {} {:>7}  {:15} {}",
                fit(&name(scope), room),
                screen.paint(style, &format!("{:10}", scope.health.name())),
                scope.figures.queued,
                pace.as_deref().unwrap_or("no limit known"),
                fit(&why(scope, self.now), rest),
            ));
        }
        let more = self.notable().count().saturating_sub(MAX_SCOPES) as u64;
        lines.extend(
            (more > 0).then(|| screen.paint(FAINT, &format!("and {} with work", Count(more, "more scope")))),
        );
        lines
    }

    /// Scopes with work or in trouble. A credential's only repeat their host, unless they hold it up.
    fn notable(&self) -> impl Iterator<Item = &ScopeFigures> {
        self.status.scopes.iter().filter(|scope| {
            let is_credential = scope.scope.starts_with("credential:") || scope.scope.contains('#');
            scope.health != Health::Healthy || (scope.figures.queued > 0 && !is_credential)
        })
    }

    fn accepted(&self) -> u64 {
        self.status.counts.get(&State::Success).copied().unwrap_or_default()
    }

    fn failed(&self) -> u64 {
        let counts = self.status.counts.iter();
        counts
            .filter(|(state, _)| **state != State::Success && !state.resumes())
            .map(|(_, items)| items)
            .sum()
    }

    fn counts(&self) -> String {
        let failed = if self.failed() > 0 { format!(", {} failed", self.failed()) } else { String::new() };
        format!("{} of {} accepted{failed}", self.accepted(), self.status.items)
    }

    fn eta(&self) -> String {
        let left =
            self.status.figures.eta_ms.map(|eta| (self.read_at + Duration::from_millis(eta)).since(self.now));
        left.filter(|left| !left.is_zero()).map(|left| format!(", ETA {}", span(left))).unwrap_or_default()
    }

    fn traffic(&self) -> String {
        let figures = &self.status.figures;
        let parts = [
            Some(format!("{} accepted", rate(figures.accepted_per_second))),
            Some(Count(figures.counts.attempts, "request").to_string()),
            figures.throttled_share.map(|share| format!("{:.1}% throttled", share * 100.0)),
            figures.retries_per_item.map(|retries| format!("{retries:.2} retries an item")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// What keeps a scope's work from going faster.
pub fn why(scope: &ScopeFigures, now: Time) -> String {
    let waiting = scope.waiting.as_ref();
    let left = waiting.and_then(|waiting| waiting.until).or(scope.held_until).map(|end| end.0.since(now));
    let left = left.unwrap_or_default();
    match (scope.stall, waiting.map(|waiting| waiting.awaits)) {
        (Some(Stall::FallingBehind), _) => "behind its input".to_owned(),
        (Some(Stall::Abandoned), _) => "its run has gone".to_owned(),
        _ if scope.health == Health::Blocked => "refused or unpaid".to_owned(),
        (_, Some(WaitReason::RetryAfter)) => format!("held {}: Retry-After", span(left)),
        (_, Some(WaitReason::Reset)) => format!("held {}: limit reset", span(left)),
        (_, Some(WaitReason::Probe)) => format!("next probe in {}", span(left)),
        (Some(Stall::NoSuccess), _) => "nothing succeeds".to_owned(),
        (_, Some(WaitReason::Pace)) if left.as_secs() >= 2 => format!("paced: next in {}", span(left)),
        (_, Some(WaitReason::Pace)) => "paced".to_owned(),
        (_, Some(WaitReason::OtherScope)) => {
            format!(
                "for {}",
                Printable(waiting.and_then(|waiting| waiting.scope.as_deref()).unwrap_or_default())
            )
        }
        (_, None) if scope.held_until.is_some() => format!("held {}", span(left)),
        (_, Some(WaitReason::Slot)) if scope.breaker == Breaker::Open => "probing".to_owned(),
        (_, Some(WaitReason::Slot) | None) => "fetching".to_owned(),
    }
}

fn name(scope: &ScopeFigures) -> String {
    Printable(scope.scope.trim_start_matches("https://").trim_start_matches("http://")).to_string()
}

/// In whole units, rounded up, so that a countdown changes once a second at most.
fn span(span: Duration) -> String {
    match span.as_secs() + u64::from(span.subsec_nanos() > 0) {
        seconds @ ..100 => format!("{seconds} s"),
        seconds @ ..6000 => format!("{} min", seconds.div_ceil(60)),
        seconds @ ..172_800 => format!("{:.1} h", seconds as f64 / 3600.0),
        seconds => format!("{} days", seconds.div_ceil(86_400)),
    }
}

fn rate(per_second: f64) -> String {
    let (count, unit) = match per_second {
        0.0 | 1.0.. => (per_second, "s"),
        _ if per_second * 60.0 >= 1.0 => (per_second * 60.0, "min"),
        _ => (per_second * 3600.0, "h"),
    };
    format!("{}/{unit}", if count < 10.0 { (count * 10.0).round() / 10.0 } else { count.round() })
}

fn fit(text: &str, width: usize) -> String {
    if text.chars().count() <= width {
        return text.to_owned();
    }
    clip(text, width.saturating_sub(1))
}
