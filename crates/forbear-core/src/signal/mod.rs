//! Reads what a response says about limits and failures: whether to accept or retry it, how long to wait,
//! and how much of each budget is left.
//!
//! Providers spell these things differently, so everything is recognised by the shape of a name or a
//! value, never by the host. [`read`] builds a [`Signal`] in four steps:
//!
//! 1. `budget` reads the rate-limit headers, such as `X-RateLimit-Remaining`.
//! 2. `body` reads an error's code and message, and any wait that they state.
//! 3. `headers` reads `Retry-After` and the other headers that state one fact each.
//! 4. `classify` decides from all three how to treat the response.

mod body;
mod budget;
mod category;
mod classify;
mod clock;
mod duration;
mod headers;
mod text;
mod usage;
mod used_header;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

use self::body::ErrorDetails;
use self::budget::DeclaredBudgets;
use self::classify::Classifier;
use self::clock::ServerClock;
pub use self::used_header::UsedHeader;
use crate::cost::{Amount, QuotaUse, Usage};
use crate::{Reason, Time};

/// How many bytes of a body's start [`read`] needs. An API's error fits in them.
pub const BODY_START_BYTES: usize = 16 * 1024;

/// The status of a job that the server has begun and not finished.
const ACCEPTED: u16 = 202;

/// The parts of a response from which a [`Signal`] is read.
#[derive(Clone, Copy, Debug)]
pub struct ResponseInfo<'a> {
    pub status: u16,
    pub headers: &'a HeaderMap,
    /// The decompressed body, or its first [`BODY_START_BYTES`] bytes.
    pub body_start: &'a [u8],
    /// The last kilobyte of a body longer than [`BODY_START_BYTES`], and otherwise empty.
    pub body_end: &'a [u8],
    /// The local clock, for absolute times in a response that has no `Date`.
    pub now: Time,
}

/// How to treat a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResponseClass {
    /// Keep the body and validate it.
    Accept,
    /// Go to the `Location`.
    Redirect,
    /// Too many requests in some span of time.
    Throttled,
    /// Too many requests at once.
    TooConcurrent,
    /// A failure that a retry may not meet again.
    Transient(Reason),
    /// The same request would get the same answer.
    Permanent(Reason),
}

/// What a server's limit applies to, according to the server.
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
    /// Distinguishes this budget from the host's others, and is the same on each response. It may be empty.
    pub name: String,
    /// Whether a request costs one unit, as opposed to tokens, points or bytes.
    pub counts_requests: bool,
    /// Whether it counts only some of the host's requests, as one named by a bucket or resource header does.
    pub is_partial: bool,
    pub limit: Option<u64>,
    pub remaining: Option<u64>,
    /// How long until the budget grows again, rounded up.
    pub reset: Option<Duration>,
    /// How much earlier the real reset may be, because the server stated it coarsely.
    pub reset_error: Duration,
    /// Whether the server gave the reset as a point in time, and not as a delay.
    pub is_reset_a_date: bool,
    /// The length of time that `limit` applies to.
    pub window: Option<Duration>,
    /// Whether the server says that it refills evenly, by its limit in each window.
    pub is_bucket: bool,
}

impl Allowance {
    /// Whether nothing is left, until a time that the server states.
    pub fn is_spent(&self) -> bool {
        self.remaining == Some(0) && self.reset.is_some()
    }

    /// Whether nothing is left, and nothing says that more will come.
    pub(crate) fn is_empty_for_good(&self) -> bool {
        self.remaining == Some(0) && self.reset.is_none() && self.window.is_none()
    }
}

/// Everything that was read from one response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signal {
    pub class: ResponseClass,
    /// The least time to wait before the scope's next request. An accepted response can set it too.
    pub wait: Option<Duration>,
    /// What `wait` would be without the resets of budgets.
    pub asked_wait: Option<Duration>,
    /// The least time to wait before this item's next request. It holds no other item.
    pub item_wait: Option<Duration>,
    /// Whether the response shows that the request had no effect, so that even a write may be sent again.
    pub is_unprocessed: bool,
    /// Whether a limiter or an overloaded server has turned the request away. It very likely had no effect.
    pub is_turned_away: bool,
    pub allowances: Vec<Allowance>,
    pub counted: Option<CountedBy>,
    /// The most requests at once that the server says it takes.
    pub max_in_flight: Option<u32>,
    /// Whether to retry, if the server itself says so.
    pub retryable: Option<bool>,
    pub error_code: Option<String>,
    /// The server's error message, shortened to one line.
    pub message: Option<String>,
    pub request_id: Option<String>,
    /// Only [`read_priced`] sets it.
    pub usage: Usage,
    /// For the caller to set, by the name of each quota's scope.
    pub quota_uses: Vec<(Arc<str>, QuotaUse)>,
}

impl Signal {
    /// A signal that says nothing beyond its class.
    pub fn bare(class: ResponseClass) -> Signal {
        Signal {
            class,
            wait: None,
            asked_wait: None,
            item_wait: None,
            is_unprocessed: false,
            is_turned_away: false,
            allowances: Vec::new(),
            counted: None,
            max_in_flight: None,
            retryable: None,
            error_code: None,
            message: None,
            request_id: None,
            usage: Usage::default(),
            quota_uses: Vec::new(),
        }
    }

    /// What the response says about a quota. A running total takes the reset of the budget that it belongs to.
    pub(crate) fn quota_use(&self, scope: &str) -> Option<QuotaUse> {
        let mut found = self.quota_uses.iter().find(|(name, _)| **name == *scope)?.1;
        if let QuotaUse::Total(reading) = &mut found {
            let spent = |it: &Allowance| Some(Amount::whole(it.limit?.checked_sub(it.remaining?)?));
            let budgets = self.allowances.iter().filter(|it| spent(it) == Some(reading.used));
            let resets = budgets.filter_map(|it| it.reset).filter(|reset| *reset <= reading.window);
            reading.reset = resets.max();
        }
        Some(found)
    }
}

/// Reads the limits, the wait and the error that a response states.
pub fn read(response: &ResponseInfo<'_>) -> Signal {
    let clock = ServerClock::new(response);
    let mut budgets = DeclaredBudgets::read(response, clock);
    let details = ErrorDetails::read(response, clock);
    let stated_wait = headers::retry_after(response.headers, clock).max(details.wait);
    if let Some(reset) = stated_wait.filter(|_| response.status < 300) {
        budgets.add_second_reset(reset);
    }
    let retryable = headers::should_retry(response.headers).or(details.retryable);
    let classifier = Classifier { response, budgets: &budgets, details: &details, stated_wait, retryable };
    let class = classifier.class();
    let is_unprocessed = classifier.unprocessed() == Some(class);
    let is_turned_away = classifier.is_turned_away(class);

    let (asked_wait, item_wait) = match class {
        ResponseClass::Permanent(Reason::RequestTooLarge) => (stated_wait, None),
        // The wait on a permanent failure is about that URL alone, which is not asked for again.
        ResponseClass::Permanent(_) => (None, None),
        ResponseClass::Accept if response.status == ACCEPTED => (None, stated_wait),
        // Beside an allowance that is left, `Retry-After` only says when the window resets.
        ResponseClass::Accept if budgets.has_allowance() => (details.wait, None),
        ResponseClass::Accept | ResponseClass::Transient(_) => (stated_wait, None),
        // The next hop may be in another scope, and must wait all the same.
        ResponseClass::Redirect => (stated_wait, stated_wait),
        ResponseClass::Throttled | ResponseClass::TooConcurrent => {
            let implied = headers::advisory_wait(response.headers, clock).max(details.customary_wait);
            (stated_wait.or(implied.filter(|_| budgets.wait().is_none())), None)
        }
    };
    // A spent budget holds the scope whatever the class.
    let wait = asked_wait.max(budgets.wait());

    // A body's `scope` and `limit` describe a rate limit only in a rejection. In other failures they are
    // about permissions and page sizes.
    let is_rejection = matches!(class, ResponseClass::Throttled | ResponseClass::TooConcurrent)
        || class == ResponseClass::Permanent(Reason::CreditExhausted);
    let counted = details.scope.filter(|_| is_rejection);
    let concurrency_limit = details.limit.filter(|_| class == ResponseClass::TooConcurrent);
    let max_in_flight = details.max_in_flight.or(budgets.max_in_flight).or(concurrency_limit);
    let mut allowances = budgets.allowances;
    if allowances.is_empty() && class == ResponseClass::Throttled {
        allowances.extend(details.allowance());
    }

    Signal {
        class,
        wait: wait.filter(|wait| !wait.is_zero()),
        asked_wait: asked_wait.filter(|wait| !wait.is_zero()),
        item_wait,
        is_unprocessed,
        is_turned_away,
        allowances,
        counted: counted.or_else(|| headers::counted(response.headers)).or(details.global_scope),
        max_in_flight: max_in_flight.and_then(|count| count.try_into().ok()),
        retryable,
        error_code: details.code.into_text(),
        message: details.message.into_text(),
        request_id: headers::request_id(response.headers).or(details.request_id),
        usage: Usage::default(),
        quota_uses: Vec::new(),
    }
}

/// Like [`read`], for the response to a prompt or a GraphQL query. It also reads what the request has cost.
pub fn read_priced(response: &ResponseInfo<'_>) -> Signal {
    let mut signal = read(response);
    match usage::points(response) {
        Some((usage, allowance)) => {
            signal.usage = usage;
            signal.allowances.push(allowance);
        }
        None => signal.usage = usage::tokens(response),
    }
    signal
}

/// Whether a header bears on limits, waits or tracing, and so belongs in an attempt's history.
pub fn is_diagnostic_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    budget::is_declaration(&name) || headers::is_diagnostic(&name)
}
