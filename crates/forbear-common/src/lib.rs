//! What forbear's limiter and its job both need: the error type, the clock, hashes, TLS and database
//! connections.
//!
//! This crate is a part of `forbear` and has no stable interface of its own.

pub mod clock;
mod cores;
pub mod db;
pub mod digest;
pub mod error;
pub mod tls;

pub use self::cores::cores;
