//! How a request ended, and which of its scopes the result applies to.

use std::time::Duration;

use crate::signal::{Allowance, CountedBy, ResponseClass, Signal};
use crate::{Reason, Route, ScopeKind};

/// Refusals in a row block a scope when their weights reach this.
pub(super) const BLOCKING_WEIGHT: u32 = 10;
/// A 402 without a credential may be one page's paywall, so it takes three to block the scope.
const PAYWALL_WEIGHT: u32 = 4;
/// A rejected credential or a refusal of automated access usually applies to every URL. Five block.
const DENIAL_WEIGHT: u32 = 2;
/// A 403 is often about one page only, so it takes ten to block the scope.
const FORBIDDEN_WEIGHT: u32 = 1;

/// A route's first scope is its host. `Route::first_of` returns this if it finds none of the kinds.
const HOST_POSITION: usize = 0;

const PAYMENT_REQUIRED: u16 = 402;
/// The status with which nginx enforces a limit by default.
const UNAVAILABLE: u16 = 503;

/// How a request ended. One that got no whole response has a signal with only its class.
#[derive(Clone, Debug)]
pub struct Completion {
    pub signal: Signal,
    pub status: Option<u16>,
    /// The time to the response's head, or to the failure.
    pub took: Duration,
    /// False only where the request provably never left.
    pub reached: bool,
}

impl Completion {
    /// A request that ended with no response.
    pub fn without_response(class: ResponseClass, took: Duration, reached: bool) -> Completion {
        Completion { signal: Signal::bare(class), status: None, took, reached }
    }

    /// Why the request failed, if it did.
    pub fn reason(&self) -> Option<Reason> {
        match self.signal.class {
            ResponseClass::Permanent(reason) => Some(reason),
            _ => self.retry_reason(),
        }
    }

    /// Why the request is worth repeating, if it is.
    pub(super) fn retry_reason(&self) -> Option<Reason> {
        match self.signal.class {
            ResponseClass::Throttled | ResponseClass::TooConcurrent => Some(Reason::Throttled),
            ResponseClass::Transient(reason) => Some(reason),
            ResponseClass::Accept | ResponseClass::Redirect | ResponseClass::Permanent(_) => None,
        }
    }

    pub(super) fn may_be_limit(&self) -> bool {
        self.signal.class == ResponseClass::Throttled || self.status == Some(UNAVAILABLE)
    }

    /// The position of the scope that the result and its wait apply to.
    pub(super) fn scope_position(&self, route: &Route) -> usize {
        let is_spent = self.signal.allowances.iter().any(Allowance::is_spent);
        match self.signal.class {
            // A target's failures must not stop its gateway's other work.
            ResponseClass::Transient(_) if self.signal.counted == Some(CountedBy::Host) => {
                route.first_of(&[ScopeKind::Target, ScopeKind::Endpoint])
            }
            // One host's failures must not stop the other hosts of an account.
            ResponseClass::Transient(_) if self.status.is_some() => route.first_of(&[ScopeKind::Endpoint]),
            ResponseClass::Transient(_) => HOST_POSITION,
            _ if is_spent => self.budget_position(route),
            _ => route.counted_in(self.signal.counted),
        }
    }

    /// The position of the scope whose budgets the response declares. Each credential has its own.
    pub(super) fn budget_position(&self, route: &Route) -> usize {
        match self.signal.counted {
            None => route.first_of(&[ScopeKind::Endpoint, ScopeKind::Account, ScopeKind::Client]),
            counted => route.counted_in(counted),
        }
    }

    /// If the response refuses more than its own URL, returns that scope's position and the weight.
    pub(super) fn refusal(&self, route: &Route) -> Option<(usize, u32)> {
        let client = Some(route.first_of(&[ScopeKind::Client])).filter(|position| *position != HOST_POSITION);
        let account = route.counted_in(Some(CountedBy::Credential));
        let is_relayed = route.first_of(&[ScopeKind::Target]) != HOST_POSITION;
        match (self.reason()?, client) {
            // From a gateway, these are about the account and not the page.
            (Reason::Unauthorized | Reason::CreditExhausted, _) if is_relayed => {
                Some((account, BLOCKING_WEIGHT))
            }

            (Reason::CreditExhausted, None) if self.status == Some(PAYMENT_REQUIRED) => {
                Some((account, PAYWALL_WEIGHT))
            }
            (Reason::CreditExhausted, _) => Some((account, BLOCKING_WEIGHT)),
            (Reason::AccessPolicy, _) => Some((HOST_POSITION, DENIAL_WEIGHT)),
            (Reason::Unauthorized, Some(client)) => Some((client, DENIAL_WEIGHT)),
            (Reason::Forbidden, Some(client)) => Some((client, FORBIDDEN_WEIGHT)),
            _ => None,
        }
    }
}
