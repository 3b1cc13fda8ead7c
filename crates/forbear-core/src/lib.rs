//! forbear's decisions, with no I/O, clock or runtime.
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
