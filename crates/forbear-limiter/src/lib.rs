//! A rate limiter that learns servers' limits and shares them between processes.

pub mod ledger;
pub mod route;
