//! How to take a response: a chain of small classifiers, each of which decides or abstains.
//!
//! What the server says comes before its status, which only speaks when all the rest abstain.

use std::time::Duration;

use http::header::{CONTENT_RANGE, LOCATION};

use super::body::Complaint;
use super::budget::Budgets;
use super::topic::Topic;
use super::{Class, Response, headers};
use crate::Reason;

/// All that the classifiers go by.
pub(super) struct Evidence<'a> {
    pub(super) response: &'a Response<'a>,
    pub(super) budgets: &'a Budgets,
    pub(super) complaint: &'a Complaint,
    /// A wait that was asked for outright, as opposed to a budget's reset.
    pub(super) stated_wait: Option<Duration>,
    pub(super) retryable: Option<bool>,
}

impl Evidence<'_> {
    pub(super) fn class(&self) -> Class {
        let chain = [
            Self::challenge,
            Self::delivery,
            Self::redirect,
            Self::refusal,
            Self::credit,
            Self::veto,
            Self::named_limit,
            Self::implied_limit,
            Self::invitation,
        ];
        chain.iter().find_map(|classifier| classifier(self)).unwrap_or_else(|| self.by_status())
    }

    fn challenge(&self) -> Option<Class> {
        (self.response.status == 451 || headers::is_challenge(self.response.headers))
            .then_some(Class::Permanent(Reason::AccessPolicy))
    }

    fn delivery(&self) -> Option<Class> {
        match self.response.status {
            206 if !self.has_whole_range() => Some(Class::Transient(Reason::Truncated)),
            200..300 if !self.complaint.overrules_success => Some(Class::Accept),
            _ => None,
        }
    }

    fn redirect(&self) -> Option<Class> {
        let has_target = || self.response.headers.get(LOCATION).is_some_and(|target| !target.is_empty());
        match self.response.status {
            301..=303 | 307 | 308 if has_target() => Some(Class::Redirect),
            300..400 => Some(Class::Permanent(Reason::NotRetryable)),
            _ => None,
        }
    }

    /// Stern words that come with a time to return are a throttle.
    fn refusal(&self) -> Option<Class> {
        (self.complaint.topic == Some(Topic::Refusal)
            && self.stated_wait.is_none()
            && self.retryable != Some(true))
        .then_some(Class::Permanent(Reason::AccessPolicy))
    }

    /// A quota that says when it comes back is only a long throttle.
    fn credit(&self) -> Option<Class> {
        let comes_back = self.stated_wait.or(self.budgets.wait()).is_some();
        let spent = match self.complaint.topic? {
            Topic::Credit => true,
            Topic::LongQuota => !comes_back,
            Topic::Quota => !comes_back && matches!(self.response.status, 402 | 403),
            _ => false,
        };
        (spent && self.retryable != Some(true)).then_some(Class::Permanent(Reason::CreditExhausted))
    }

    fn veto(&self) -> Option<Class> {
        (self.retryable == Some(false)).then(|| match self.by_status() {
            permanent @ Class::Permanent(_) => permanent,
            _ => Class::Permanent(Reason::NotRetryable),
        })
    }

    fn named_limit(&self) -> Option<Class> {
        match self.complaint.topic? {
            Topic::Contention => Some(Class::Transient(Reason::ServerError)),
            Topic::Concurrency => Some(Class::Crowded),
            Topic::Rate | Topic::LongQuota | Topic::Credit => Some(self.rejection()),
            // With any other status, the quota may be one of disk space.
            Topic::Quota => {
                matches!(self.response.status, 200..300 | 402 | 403 | 429).then(|| self.rejection())
            }
            Topic::Refusal => self.stated_wait.map(|_| Class::Throttled),
        }
    }

    /// Limiters borrow other statuses, and give themselves away by a wait or an empty budget.
    fn implied_limit(&self) -> Option<Class> {
        let full = self.budgets.any_spent() || self.is_crowded();
        let limited = match self.response.status {
            429 => true,
            403 | 418 | 420 => full || self.stated_wait.is_some(),
            503 => full,
            _ => false,
        };
        limited.then(|| self.rejection())
    }

    fn invitation(&self) -> Option<Class> {
        (self.retryable == Some(true)).then(|| match self.by_status() {
            transient @ Class::Transient(_) => transient,
            _ => Class::Transient(Reason::ServerError),
        })
    }

    fn by_status(&self) -> Class {
        match self.response.status {
            401 | 407 => Class::Permanent(Reason::Unauthorized),
            402 => Class::Permanent(Reason::CreditExhausted),
            403 => Class::Permanent(Reason::Forbidden),
            404 | 410 => Class::Permanent(Reason::NotFound),
            408 => Class::Transient(Reason::Timeout),
            425 | 500 | 502..=504 | 520..=524 | 529 => Class::Transient(Reason::ServerError),
            _ => Class::Permanent(Reason::NotRetryable),
        }
    }

    /// Which limit a rejection is from, when its words fit either.
    fn rejection(&self) -> Class {
        if self.is_crowded() && !self.budgets.any_spent() { Class::Crowded } else { Class::Throttled }
    }

    fn is_crowded(&self) -> bool {
        self.complaint.max_in_flight.is_some() || self.budgets.no_free_slot
    }

    /// Whether `Content-Range` runs from the first byte to the last.
    fn has_whole_range(&self) -> bool {
        let range = self.response.headers.get(CONTENT_RANGE).and_then(|range| {
            let (last, length) = range.to_str().ok()?.trim().strip_prefix("bytes 0-")?.split_once('/')?;
            Some((last.parse::<u64>().ok()?, length.parse::<u64>().ok()?))
        });
        range.is_some_and(|(last, length)| last.checked_add(1) == Some(length))
    }
}
