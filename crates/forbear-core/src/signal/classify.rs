//! How to take a response: a chain of small classifiers, each of which decides or abstains.
//!
//! What the server says comes before its status, which only speaks when all the rest abstain.

use std::time::Duration;

use http::header::{CONTENT_RANGE, LOCATION};

use super::body::Complaint;
use super::budget::Budgets;
use super::topic::Topic;
use super::{ResponseClass, ResponseInfo, headers};
use crate::Reason;

/// All that the classifiers go by.
pub(super) struct Evidence<'a> {
    pub(super) response: &'a ResponseInfo<'a>,
    pub(super) budgets: &'a Budgets,
    pub(super) complaint: &'a Complaint,
    /// A wait that was asked for outright, as opposed to a budget's reset.
    pub(super) stated_wait: Option<Duration>,
    pub(super) retryable: Option<bool>,
}

impl Evidence<'_> {
    pub(super) fn class(&self) -> ResponseClass {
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

    fn challenge(&self) -> Option<ResponseClass> {
        (self.response.status == 451 || headers::is_challenge(self.response.headers))
            .then_some(ResponseClass::Permanent(Reason::AccessPolicy))
    }

    fn delivery(&self) -> Option<ResponseClass> {
        match self.response.status {
            206 if !self.has_whole_range() => Some(ResponseClass::Transient(Reason::Truncated)),
            200..300 if !self.complaint.overrules_success => Some(ResponseClass::Accept),
            _ => None,
        }
    }

    fn redirect(&self) -> Option<ResponseClass> {
        let has_target = || self.response.headers.get(LOCATION).is_some_and(|target| !target.is_empty());
        match self.response.status {
            301..=303 | 307 | 308 if has_target() => Some(ResponseClass::Redirect),
            300..400 => Some(ResponseClass::Permanent(Reason::NotRetryable)),
            _ => None,
        }
    }

    /// Stern words that come with a time to return are a throttle.
    fn refusal(&self) -> Option<ResponseClass> {
        (self.complaint.topic == Some(Topic::Refusal)
            && self.stated_wait.is_none()
            && self.retryable != Some(true))
        .then_some(ResponseClass::Permanent(Reason::AccessPolicy))
    }

    /// A quota that says when it comes back is only a long throttle.
    fn credit(&self) -> Option<ResponseClass> {
        let comes_back = self.stated_wait.or(self.budgets.wait()).is_some();
        let spent = match self.complaint.topic? {
            Topic::Credit => true,
            Topic::LongQuota => !comes_back,
            Topic::Quota => !comes_back && matches!(self.response.status, 402 | 403),
            _ => false,
        };
        (spent && self.retryable != Some(true)).then_some(ResponseClass::Permanent(Reason::CreditExhausted))
    }

    fn veto(&self) -> Option<ResponseClass> {
        (self.retryable == Some(false)).then(|| match self.by_status() {
            permanent @ ResponseClass::Permanent(_) => permanent,
            _ => ResponseClass::Permanent(Reason::NotRetryable),
        })
    }

    fn named_limit(&self) -> Option<ResponseClass> {
        match self.complaint.topic? {
            Topic::Contention => Some(ResponseClass::Transient(Reason::ServerError)),
            Topic::Concurrency => Some(ResponseClass::TooConcurrent),
            Topic::Rate | Topic::LongQuota | Topic::Credit => Some(self.rejection()),
            // With any other status, the quota may be one of disk space.
            Topic::Quota => {
                matches!(self.response.status, 200..300 | 402 | 403 | 429).then(|| self.rejection())
            }
            Topic::Refusal => self.stated_wait.map(|_| ResponseClass::Throttled),
        }
    }

    /// Limiters borrow other statuses, and give themselves away by a wait or an empty budget.
    fn implied_limit(&self) -> Option<ResponseClass> {
        let full = self.budgets.any_spent() || self.is_crowded();
        let limited = match self.response.status {
            429 => true,
            403 | 418 | 420 => full || self.stated_wait.is_some(),
            503 => full,
            _ => false,
        };
        limited.then(|| self.rejection())
    }

    fn invitation(&self) -> Option<ResponseClass> {
        (self.retryable == Some(true)).then(|| match self.by_status() {
            transient @ ResponseClass::Transient(_) => transient,
            _ => ResponseClass::Transient(Reason::ServerError),
        })
    }

    fn by_status(&self) -> ResponseClass {
        match self.response.status {
            401 | 407 => ResponseClass::Permanent(Reason::Unauthorized),
            402 => ResponseClass::Permanent(Reason::CreditExhausted),
            403 => ResponseClass::Permanent(Reason::Forbidden),
            404 | 410 => ResponseClass::Permanent(Reason::NotFound),
            408 => ResponseClass::Transient(Reason::Timeout),
            425 | 500 | 502..=504 | 520..=524 | 529 => ResponseClass::Transient(Reason::ServerError),
            _ => ResponseClass::Permanent(Reason::NotRetryable),
        }
    }

    /// Which limit a rejection is from, when its words fit either.
    fn rejection(&self) -> ResponseClass {
        if self.is_crowded() && !self.budgets.any_spent() {
            ResponseClass::TooConcurrent
        } else {
            ResponseClass::Throttled
        }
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
