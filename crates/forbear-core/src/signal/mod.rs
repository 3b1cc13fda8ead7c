//! What a response says, apart from its content: how to take it, how long to wait, what is left.

use std::time::Duration;

use http::HeaderMap;

use crate::{Reason, Time};

/// How much of a body's start [`read`] needs.
pub const BODY_PREFIX: usize = 16 * 1024;

/// A response, as far as signals are read from it.
#[derive(Clone, Copy, Debug)]
pub struct Response<'a> {
    pub status: u16,
    pub headers: &'a HeaderMap,
    /// The decompressed body, or its first [`BODY_PREFIX`] bytes.
    pub body: &'a [u8],
    /// The last kilobyte of a body longer than [`BODY_PREFIX`], and otherwise empty.
    pub tail: &'a [u8],
    /// The local clock, for absolute times in a response that has no `Date`.
    pub now: Time,
}

/// How to take a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Keep the body and judge it.
    Accept,
    /// Go to the `Location`.
    Redirect,
    /// Too many requests in some span of time.
    Throttled,
    /// Too many requests at once.
    Crowded,
    /// A failure that may pass.
    Transient(Reason),
    /// The same request would get the same answer.
    Permanent(Reason),
}

/// What the server says that it counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counted {
    /// A token, key, user, account, team or project.
    Credential,
    /// One route or resource of the host.
    Endpoint,
    /// The client's address, or everything on the host.
    Host,
}

/// One budget that a response declares. A response may declare several.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    /// Tells this budget from the host's others, and is the same on each response. May be empty.
    pub name: String,
    /// Whether a request costs one unit, as opposed to tokens, points or bytes.
    pub counts_requests: bool,
    pub limit: Option<u64>,
    pub remaining: Option<u64>,
    /// How long until the budget grows again. Never early.
    pub reset: Option<Duration>,
    /// How much earlier than `reset` that may really be, given how coarsely it was stated.
    pub reset_error: Duration,
    /// The span that `limit` applies to.
    pub window: Option<Duration>,
}

/// Everything that was read from one response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signal {
    pub class: Class,
    /// The floor before the next request in the scope, also after an accepted response.
    pub wait: Option<Duration>,
    pub allowances: Vec<Allowance>,
    pub counted: Option<Counted>,
    /// The most requests at once that the server says it takes.
    pub max_in_flight: Option<u32>,
    /// Set only where the server itself says so.
    pub retryable: Option<bool>,
    pub error_code: Option<String>,
    /// The server's own short words on a failure.
    pub message: Option<String>,
    pub request_id: Option<String>,
}

impl Signal {
    /// A signal that says nothing beyond its class.
    pub fn bare(class: Class) -> Signal {
        Signal {
            class,
            wait: None,
            allowances: Vec::new(),
            counted: None,
            max_in_flight: None,
            retryable: None,
            error_code: None,
            message: None,
            request_id: None,
        }
    }
}

/// Reads a response.
pub fn read(_response: &Response<'_>) -> Signal {
    Signal::bare(Class::Accept)
}

/// Whether a header bears on limits, waits or tracing, and so belongs in an attempt's history.
pub fn is_telling(_name: &str) -> bool {
    false
}
