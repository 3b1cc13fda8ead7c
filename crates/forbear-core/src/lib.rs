//! forbear's decisions, with no I/O, clock or runtime.
//!
//! This crate is a part of `forbear` and has no stable interface of its own.

mod outcome;
pub mod signal;
mod time;

pub use outcome::{Outcome, Reason, State};
pub use time::Time;
