//! What a response says, apart from its content: how to take it, how long to wait, what is left.
//!
//! Every provider has its own dialect, so everything here goes by the shape of a name or a value and
//! nothing by host. Headers and body are read apart, and `classify` weighs what they yield.

mod body;
mod budget;
mod classify;
mod clock;
mod headers;
mod span;
mod text;
mod topic;

use std::time::Duration;

use http::HeaderMap;

use self::body::Complaint;
use self::budget::Budgets;
use self::classify::Evidence;
use self::clock::Clock;
use crate::{Reason, Time};

/// How much of a body's start [`read`] needs.
pub const BODY_PREFIX: usize = 16 * 1024;

/// A response, as far as signals are read from it.
#[derive(Clone, Copy, Debug)]
pub struct ResponseInfo<'a> {
    pub status: u16,
    pub headers: &'a HeaderMap,
    /// The decompressed body, or its first [`BODY_PREFIX`] bytes.
    pub body_start: &'a [u8],
    /// The last kilobyte of a body longer than [`BODY_PREFIX`], and otherwise empty.
    pub body_end: &'a [u8],
    /// The local clock, for absolute times in a response that has no `Date`.
    pub now: Time,
}

/// How to take a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResponseClass {
    /// Keep the body and judge it.
    Accept,
    /// Go to the `Location`.
    Redirect,
    /// Too many requests in some span of time.
    Throttled,
    /// Too many requests at once.
    TooConcurrent,
    /// A failure that may pass.
    Transient(Reason),
    /// The same request would get the same answer.
    Permanent(Reason),
}

/// What the server says that it counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountedBy {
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

impl Allowance {
    /// Whether nothing is left, until a time that the server states.
    pub fn is_spent(&self) -> bool {
        self.remaining == Some(0) && self.reset.is_some()
    }
}

/// Everything that was read from one response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signal {
    pub class: ResponseClass,
    /// The floor before the next request in the scope, also after an accepted response.
    pub wait: Option<Duration>,
    pub allowances: Vec<Allowance>,
    pub counted: Option<CountedBy>,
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
    pub fn bare(class: ResponseClass) -> Signal {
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
pub fn read(response: &ResponseInfo<'_>) -> Signal {
    let clock = Clock::of(response);
    let budgets = Budgets::read(response, clock);
    let complaint = Complaint::read(response, clock);
    let stated_wait = headers::wait(response.headers, clock).max(complaint.wait);
    let retryable = headers::should_retry(response.headers).or(complaint.retryable);
    let class =
        Evidence { response, budgets: &budgets, complaint: &complaint, stated_wait, retryable }.class();

    // A missing page says nothing about its neighbours, but it spends from their budget.
    let holds = !matches!(class, ResponseClass::Permanent(_));
    let wait = stated_wait.filter(|_| holds).max(budgets.wait());

    // In other failures, a body's `scope` and `limit` are about permissions and page sizes.
    let limited = matches!(
        class,
        ResponseClass::Throttled
            | ResponseClass::TooConcurrent
            | ResponseClass::Permanent(Reason::CreditExhausted)
    );
    let counted = complaint.scope.filter(|_| limited);
    let crowd = complaint.limit.filter(|_| class == ResponseClass::TooConcurrent);
    let mut allowances = budgets.allowances;
    if allowances.is_empty() && class == ResponseClass::Throttled {
        allowances.extend(complaint.allowance());
    }

    Signal {
        class,
        wait: wait.filter(|wait| !wait.is_zero()),
        allowances,
        counted: counted.or_else(|| headers::counted(response.headers)).or(complaint.breadth),
        max_in_flight: complaint
            .max_in_flight
            .or(budgets.max_in_flight)
            .or(crowd)
            .and_then(|n| n.try_into().ok()),
        retryable,
        error_code: complaint.code.into_text(),
        message: complaint.message.into_text(),
        request_id: headers::request_id(response.headers).or(complaint.request_id),
    }
}

/// Whether a header bears on limits, waits or tracing, and so belongs in an attempt's history.
pub fn is_diagnostic_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    budget::is_declaration(&name) || headers::is_telling(&name)
}
