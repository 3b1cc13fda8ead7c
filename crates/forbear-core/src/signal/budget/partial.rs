//! Collects the figures of one budget from several headers, and checks that they make sense together.

use std::time::Duration;

use super::header_name::BudgetField;
use crate::signal::Allowance;
use crate::signal::clock::ServerClock;
use crate::signal::duration::{self, DAY, Decimal, HOUR, MAX_WINDOW, MINUTE, SECOND, StatedDuration};
use crate::signal::text::{self, MAX_NAME_CHARS, NormalizedWords};

/// A reset of more windows than this is suspected of being in milliseconds.
const MAX_RESET_WINDOWS: u32 = 10;

const MILLIS_PER_SECOND: u32 = 1000;

/// What distinguishes a budget from the others of its family.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum BudgetKey {
    /// Its position in comma-separated lists that run in parallel.
    Position(usize),
    Window(Duration),
    Label(String),
}

/// What a budget is counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BudgetUnit {
    Requests,
    /// Tokens, points or bytes.
    Cost,
    /// Millionths of a currency's unit, since a request costs far less than a whole one.
    Money,
    InFlight,
}

impl BudgetUnit {
    pub(super) fn named(name: &str) -> BudgetUnit {
        const COSTS: &[&str] =
            &["tokens", "point", "byte", "cost", "weight", "complexity", "credit", "char", "units"];
        const CURRENCIES: &[&str] = &["usd ", "eur ", "gbp ", "dollar", "euro ", "euros "];
        let words = NormalizedWords::new(name);
        if words.contains_any(&["concurren", "flight", "inflight"]) {
            BudgetUnit::InFlight
        } else if words.contains_any(CURRENCIES) {
            BudgetUnit::Money
        } else if words.contains_any(COSTS) {
            BudgetUnit::Cost
        } else {
            BudgetUnit::Requests
        }
    }
}

/// The figures of one budget that have been read so far.
#[derive(Debug)]
pub(super) struct PartialBudget {
    pub(super) family: String,
    pub(super) key: BudgetKey,
    pub(super) unit: BudgetUnit,
    pub(super) limit: Option<u64>,
    remaining: Option<u64>,
    used: Option<u64>,
    reset: Option<StatedDuration>,
    /// Whether the reset was a bare number, which may be in seconds or in milliseconds.
    pub(super) unitless_reset: bool,
    window: Option<Duration>,
    /// Whether a count was below zero. That means "unlimited" as often as "overdrawn", so it is not used.
    negative: bool,
}

impl PartialBudget {
    pub(super) fn new(family: &str, key: BudgetKey) -> Self {
        let window = if let BudgetKey::Window(window) = key { Some(window) } else { None };
        Self {
            family: family.to_owned(),
            key,
            unit: BudgetUnit::named(family),
            limit: None,
            remaining: None,
            used: None,
            reset: None,
            unitless_reset: false,
            window,
            negative: false,
        }
    }

    /// Sets one figure. If two headers give the same count, the more cautious value is kept.
    pub(super) fn set(&mut self, field: BudgetField, value: &str, unit: Duration, clock: ServerClock<'_>) {
        match (field, value.split_once('/')) {
            (BudgetField::Resource, _) => {}
            (BudgetField::Reset, _) => self.set_reset(clock.until(value, unit)),
            (BudgetField::Window, _) => self.window = duration::window(value, unit).or(self.window),
            // `100/minute`
            (BudgetField::Limit | BudgetField::Policy, Some((limit, per)))
                if duration::period(per).is_some() =>
            {
                self.set_count(BudgetField::Limit, limit);
                self.window = duration::window(per, unit);
            }
            // `32/40`
            (_, Some((part, limit))) => {
                self.set_count(if field == BudgetField::Remaining { field } else { BudgetField::Used }, part);
                self.set_count(BudgetField::Limit, limit);
            }
            (_, None) => self.set_count(field, value),
        }
    }

    fn set_count(&mut self, field: BudgetField, value: &str) {
        let value = value.trim();
        self.negative |= value.strip_prefix('-').and_then(Decimal::parse).is_some();
        let count = Decimal::parse(value).map(if self.unit == BudgetUnit::Money {
            Decimal::millionths
        } else {
            Decimal::floor
        });
        match field {
            BudgetField::Remaining => self.remaining = least(self.remaining, count),
            BudgetField::Used => self.used = self.used.max(count),
            _ => self.limit = least(self.limit, count),
        }
    }

    /// If a reset is stated twice, the more precise value is kept, or else the later one.
    fn set_reset(&mut self, reset: Option<StatedDuration>) {
        let resets = [self.reset, reset].into_iter().flatten();
        self.reset = resets.min_by(|a, b| a.rounding.cmp(&b.rounding).then(b.length.cmp(&a.length)));
    }

    pub(super) fn remaining(&self) -> Option<u64> {
        self.remaining.or_else(|| Some(self.limit?.saturating_sub(self.used?)))
    }

    pub(super) fn is_consistent(&self) -> bool {
        !self.negative && self.limit.is_none_or(|limit| limit > 0 && self.remaining <= Some(limit))
    }

    /// Whether this is the same budget as `other`, stated without its window.
    pub(super) fn duplicates(&self, other: &PartialBudget) -> bool {
        let agree = |a: Option<u64>, b: Option<u64>| a.is_none() || b.is_none() || a == b;
        matches!(self.key, BudgetKey::Position(_))
            && self.window.is_none()
            && other.window.is_some()
            && self.family == other.family
            && agree(self.limit, other.limit)
            && agree(self.remaining(), other.remaining())
    }

    pub(super) fn merge(&mut self, duplicate: PartialBudget) {
        self.limit = self.limit.or(duplicate.limit);
        self.remaining = self.remaining.or(duplicate.remaining());
        self.negative |= duplicate.negative;
        self.unitless_reset |= duplicate.unitless_reset;
        self.set_reset(duplicate.reset);
    }

    /// Returns the allowance, if enough of its figures are known to pace requests by.
    pub(super) fn finish(&self, resource: Option<&str>, is_partial: bool) -> Option<Allowance> {
        let remaining = self.remaining();
        let reset = self.plausible_reset();
        let useful =
            remaining.is_some() || self.limit.is_some() && (self.window.is_some() || reset.is_some());
        useful.then(|| Allowance {
            name: self.name(resource),
            counts_requests: self.unit == BudgetUnit::Requests,
            is_partial,
            limit: self.limit,
            remaining,
            reset: reset.map(|reset| reset.length),
            reset_error: reset.map_or(Duration::ZERO, |reset| reset.rounding),
            is_reset_a_date: reset.is_some_and(|reset| reset.is_date),
            window: self.window,
            is_bucket: false,
        })
    }

    fn plausible_reset(&self) -> Option<StatedDuration> {
        let StatedDuration { length, rounding, is_date } = self.reset?;
        // A bare number is in milliseconds if only then does it fit in the window.
        let fits_as_millis =
            |window| length > window * MAX_RESET_WINDOWS && length <= window * MILLIS_PER_SECOND;
        let in_millis = self.unitless_reset && rounding == SECOND && self.window.is_some_and(fits_as_millis);
        let scale = if in_millis { MILLIS_PER_SECOND } else { 1 };
        Some(StatedDuration { length: length / scale, rounding: rounding / scale, is_date })
            .filter(|reset| reset.length <= MAX_WINDOW)
    }

    fn name(&self, resource: Option<&str>) -> String {
        let key = match &self.key {
            BudgetKey::Position(0) => String::new(),
            BudgetKey::Position(position) => (position + 1).to_string(),
            BudgetKey::Window(window) => window_name(*window),
            BudgetKey::Label(label) => label.clone(),
        };
        let scale = if self.unit == BudgetUnit::Money { "millionths" } else { "" };
        let parts = [resource.unwrap_or(""), &self.family, &key, scale];
        text::clip(&parts.join(" "), MAX_NAME_CHARS).unwrap_or_default()
    }
}

fn window_name(window: Duration) -> String {
    let units = [(DAY, 'd'), (HOUR, 'h'), (MINUTE, 'm')];
    match units.iter().find(|(unit, _)| window.as_nanos().is_multiple_of(unit.as_nanos())) {
        Some((unit, letter)) => format!("{}{letter}", window.as_secs() / unit.as_secs()),
        None => format!("{window:?}"),
    }
}

fn least(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).min()
}
