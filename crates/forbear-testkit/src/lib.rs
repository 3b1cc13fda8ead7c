//! Real servers that misbehave on cue, and a sandbox in which to run the `forbear` binary against them.
//!
//! Everything here listens on a free loopback port, cleans up when dropped, and panics on any error:
//! the only callers are tests.

#![allow(clippy::unwrap_used)]

mod bodies;
mod certificate;
mod check;
mod nginx;
#[cfg(unix)]
mod postgres;
mod process;
mod sandbox;
mod server;
pub mod simulation;

pub use bodies::{Encoding, gzip_bomb, noise, sha256};
pub use check::{assert_all_have, assert_has, in_parallel, millis, secs, wait_until};
pub use nginx::{Access, LimitReq, Nginx};
#[cfg(unix)]
pub use postgres::Postgres;
pub use process::{Finished, Running, Signal};
pub use sandbox::Sandbox;
pub use server::{ClosedPort, Protocol, Reply, Request, Server};
