//! One budget while its figures come in from several headers, and the checks that it must pass.

use std::time::Duration;

use super::name::Field;
use crate::signal::Allowance;
use crate::signal::clock::Clock;
use crate::signal::span::{self, DAY, Decimal, HORIZON, HOUR, MINUTE, SECOND, Span};
use crate::signal::text::{self, NAME_CHARS, Words};

/// What tells a budget from the others of its family.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Key {
    /// Its place in comma lists that run in parallel.
    Place(usize),
    Window(Duration),
    Label(String),
}

/// What a budget is counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Measure {
    Requests,
    /// Tokens, points or bytes.
    Cost,
    /// Requests in flight.
    Slots,
}

impl Measure {
    pub(super) fn named(name: &str) -> Measure {
        let words = Words::of(name);
        if words.mention(&["concurren", "flight", "inflight"]) {
            Measure::Slots
        } else if words.mention(&[
            "tokens",
            "point",
            "byte",
            "cost",
            "weight",
            "complexity",
            "credit",
            "char",
            "units",
        ]) {
            Measure::Cost
        } else {
            Measure::Requests
        }
    }
}

#[derive(Debug)]
pub(super) struct Draft {
    pub(super) family: String,
    pub(super) key: Key,
    pub(super) measure: Measure,
    pub(super) limit: Option<u64>,
    remaining: Option<u64>,
    used: Option<u64>,
    reset: Option<Span>,
    /// The reset was a plain delay whose unit nothing states.
    pub(super) unitless_reset: bool,
    window: Option<Duration>,
    /// A count below zero, which stands for "unlimited" as often as for "overdrawn".
    negative: bool,
}

impl Draft {
    pub(super) fn new(family: &str, key: Key) -> Draft {
        let window = if let Key::Window(window) = key { Some(window) } else { None };
        Draft {
            family: family.to_owned(),
            key,
            measure: Measure::named(family),
            limit: None,
            remaining: None,
            used: None,
            reset: None,
            unitless_reset: false,
            window,
            negative: false,
        }
    }

    /// Takes one figure. Where two headers give the same count, the more cautious one stays.
    pub(super) fn set(&mut self, field: Field, value: &str, unit: Duration, clock: Clock<'_>) {
        match (field, value.split_once('/')) {
            (Field::Resource, _) => {}
            (Field::Reset, _) => self.offer_reset(clock.until(value, unit)),
            (Field::Window, _) => self.window = span::window(value, unit).or(self.window),
            // `100/minute`
            (Field::Limit | Field::Policy, Some((limit, per))) if span::period(per).is_some() => {
                self.count(Field::Limit, limit);
                self.window = span::window(per, unit);
            }
            // `32/40`
            (_, Some((part, limit))) => {
                self.count(if field == Field::Remaining { field } else { Field::Used }, part);
                self.count(Field::Limit, limit);
            }
            (_, None) => self.count(field, value),
        }
    }

    fn count(&mut self, field: Field, value: &str) {
        let value = value.trim();
        self.negative |= value.strip_prefix('-').and_then(Decimal::parse).is_some();
        let count = Decimal::parse(value).map(Decimal::floor);
        match field {
            Field::Remaining => self.remaining = least(self.remaining, count),
            Field::Used => self.used = self.used.max(count),
            _ => self.limit = least(self.limit, count),
        }
    }

    /// Of two statements of a reset, the finer one stays, and else the later.
    fn offer_reset(&mut self, reset: Option<Span>) {
        let offers = [self.reset, reset].into_iter().flatten();
        self.reset = offers.min_by(|a, b| a.error.cmp(&b.error).then(b.length.cmp(&a.length)));
    }

    pub(super) fn remaining(&self) -> Option<u64> {
        self.remaining.or_else(|| Some(self.limit?.saturating_sub(self.used?)))
    }

    pub(super) fn is_sane(&self) -> bool {
        !self.negative && self.limit.is_none_or(|limit| limit > 0 && self.remaining <= Some(limit))
    }

    /// Whether these are figures without a window, for the budget that `other` gives one to.
    pub(super) fn restates(&self, other: &Draft) -> bool {
        let agree = |a: Option<u64>, b: Option<u64>| a.is_none() || b.is_none() || a == b;
        matches!(self.key, Key::Place(_))
            && self.window.is_none()
            && other.window.is_some()
            && self.family == other.family
            && agree(self.limit, other.limit)
            && agree(self.remaining(), other.remaining())
    }

    pub(super) fn absorb(&mut self, twin: Draft) {
        self.limit = self.limit.or(twin.limit);
        self.remaining = self.remaining.or(twin.remaining());
        self.negative |= twin.negative;
        self.unitless_reset |= twin.unitless_reset;
        self.offer_reset(twin.reset);
    }

    /// The allowance, if there is enough of it to pace by.
    pub(super) fn finish(&self, resource: Option<&str>) -> Option<Allowance> {
        let remaining = self.remaining();
        let reset = self.plausible_reset();
        let useful =
            remaining.is_some() || self.limit.is_some() && (self.window.is_some() || reset.is_some());
        useful.then(|| Allowance {
            name: self.name(resource),
            counts_requests: self.measure == Measure::Requests,
            limit: self.limit,
            remaining,
            reset: reset.map(|reset| reset.length),
            reset_error: reset.map_or(Duration::ZERO, |reset| reset.error),
            window: self.window,
        })
    }

    fn plausible_reset(&self) -> Option<Span> {
        let Span { length, error } = self.reset?;
        // A plain delay of many windows that would fit one as milliseconds was in milliseconds.
        let in_millis = self.unitless_reset
            && error == SECOND
            && self.window.is_some_and(|window| length > window * 10 && length <= window * 1000);
        let scale = if in_millis { 1000 } else { 1 };
        Some(Span { length: length / scale, error: error / scale }).filter(|reset| reset.length <= HORIZON)
    }

    fn name(&self, resource: Option<&str>) -> String {
        let key = match &self.key {
            Key::Place(0) => String::new(),
            Key::Place(place) => (place + 1).to_string(),
            Key::Window(window) => window_name(*window),
            Key::Label(label) => label.clone(),
        };
        let parts = [resource.unwrap_or(""), &self.family, &key];
        text::clip(&parts.join(" "), NAME_CHARS).unwrap_or_default()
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
