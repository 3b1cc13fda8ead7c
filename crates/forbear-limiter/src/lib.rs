//! A rate limiter that learns servers' limits and shares them between processes.

mod dispatcher;
pub mod ledger;
pub mod route;

pub use self::dispatcher::{Dispatcher, HasUrl};
