//! forbear's decisions: what a response says, when to retry, and how fast to send.
//!
//! Nothing here does I/O or reads a clock. [`signal`] reads a response, [`schedule`] decides what one
//! process starts next, and [`round`] applies that process's reports to the shared state in [`scope`].
//!
//! This crate is a part of `forbear` and has no stable interface of its own.

pub mod health;
mod limit;
mod outcome;
pub mod retry;
pub mod robots;
pub mod round;
pub mod schedule;
pub mod scope;
pub mod signal;
mod time;

pub use limit::{Ceilings, Rate, Route, Scope, ScopeKind};
pub use outcome::{Outcome, Reason, State};
pub use time::Time;
