//! A job in figures.

use forbear_core::{Outcome, Time};
use serde::Serialize;

use super::Hold;

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub tallies: Vec<ItemCount>,
    pub requests: u64,
    pub requests_in_last_run: u64,
    pub throttled: u64,
    /// Of the documents that the last run refreshed.
    pub refreshed: Refreshed,
    /// When the usable document that has gone longest unchecked was checked.
    pub oldest_check: Option<Time>,
    pub credits: Credits,
    pub duplicates: u64,
    /// The names of the inputs that were not read to their end.
    pub unread: Vec<String>,
    pub holds: Vec<Hold>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Refreshed {
    pub changed: u64,
    pub unchanged: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Credits {
    /// The sum of those that gateways have reported, if any has.
    pub known: Option<f64>,
    /// Attempts that may have been billed, and did not say.
    pub unknown_attempts: u64,
    /// Of the first thousand of those that have one.
    pub unknown_request_ids: Vec<String>,
}

impl Refreshed {
    pub fn count(&mut self, is_same: bool) {
        *if is_same { &mut self.unchanged } else { &mut self.changed } += 1;
    }
}

/// How many items are alike in all of these.
#[derive(Clone, Debug)]
pub struct ItemCount {
    pub lane: String,
    pub outcome: Outcome,
    pub required: bool,
    pub usable: bool,
    pub claims: Vec<String>,
    pub items: u64,
}
