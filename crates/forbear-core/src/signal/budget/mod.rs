//! The budgets that a response's headers declare, so that a client can slow down before a rejection.

mod draft;
mod name;
mod sheet;

use std::time::Duration;

use http::header::AGE;

use self::draft::Measure;
use self::name::Name;
pub(super) use self::name::is_declaration;
use self::sheet::Sheet;
use super::clock::Clock;
use super::{Allowance, ResponseInfo, text};

/// Each one becomes state that its scope keeps.
const MAX_ALLOWANCES: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Budgets {
    pub(super) allowances: Vec<Allowance>,
    pub(super) max_in_flight: Option<u64>,
    /// A declared concurrency limit is fully taken.
    pub(super) no_free_slot: bool,
}

impl Budgets {
    pub(super) fn read(response: &ResponseInfo<'_>, clock: Clock<'_>) -> Budgets {
        let mut budgets = Budgets::default();
        if is_from_cache(response) {
            return budgets;
        }
        let mut sheet = Sheet::new(clock);
        for header in response.headers.keys() {
            if let Some(name) = Name::parse(header.as_str()) {
                let lines = response.headers.get_all(header).iter().filter_map(|line| line.to_str().ok());
                sheet.enter(&name, lines.flat_map(text::members));
            }
        }
        sheet.join_twins();
        for (draft, resource) in sheet.sane_drafts() {
            if draft.measure == Measure::Slots {
                budgets.max_in_flight = budgets.max_in_flight.into_iter().chain(draft.limit).min();
                budgets.no_free_slot |= draft.remaining() == Some(0);
            } else {
                budgets.allowances.extend(draft.finish(resource));
            }
        }
        if budgets.allowances.len() > MAX_ALLOWANCES {
            budgets.allowances.sort_by_key(|allowance| allowance.remaining.unwrap_or(u64::MAX));
            budgets.allowances.truncate(MAX_ALLOWANCES);
        }
        budgets
    }

    pub(super) fn any_spent(&self) -> bool {
        self.allowances.iter().any(|allowance| allowance.remaining == Some(0))
    }

    /// How long until every spent budget has grown again, as far as the server says.
    pub(super) fn wait(&self) -> Option<Duration> {
        let waits =
            self.allowances.iter().filter_map(|allowance| match (allowance.remaining, allowance.limit) {
                (Some(0), _) => allowance.reset,
                // This very request spent a budget of one.
                (None, Some(1)) if allowance.counts_requests => allowance.reset.or(allowance.window),
                _ => None,
            });
        waits.filter(|wait| !wait.is_zero()).max()
    }
}

/// A cached page repeats the figures of whoever fetched it first.
fn is_from_cache(response: &ResponseInfo<'_>) -> bool {
    response.status < 400 && response.headers.get(AGE).is_some_and(|age| age != "0")
}
