//! The answer to a request that was never sent, or not sent again.

use std::fmt;
use std::time::Duration;

use forbear_core::Reason;
use forbear_limiter::AcquireError;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use serde_json::json;
use tokio::time::Instant;

/// Marks a response as forbear's own. Its value is the reason.
const REFUSAL_HEADER: HeaderName = HeaderName::from_static("x-forbear-refusal");
/// Providers' SDKs obey it, so their retries do not multiply ours.
pub const SHOULD_RETRY_HEADER: HeaderName = HeaderName::from_static("x-should-retry");

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: Reason,
    /// How long until a request could start, if that is known.
    pub retry_after: Option<Duration>,
    pub message: String,
    /// How the last attempt ended, if it is a retry that is refused.
    pub last_attempt: Option<LastAttempt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastAttempt {
    Answered(StatusCode),
    Unanswered,
}

impl Refusal {
    pub(super) fn of(error: AcquireError, last_attempt: Option<LastAttempt>) -> Refusal {
        let (reason, not_before) = match error {
            AcquireError::Refused { reason, not_before } => (reason, not_before),
            _ => (Reason::InternalError, None),
        };
        let message = match (&error, reason) {
            (AcquireError::Ledger(cause), _) => format!("{error}: {cause:#}"),
            (AcquireError::Refused { .. }, Reason::Deadline) => {
                "the request would wait for longer than it may".into()
            }
            (_, Reason::ServerWait) => {
                "the server has asked for a longer wait than the settings allow".into()
            }
            (_, Reason::CircuitOpen) => "the server keeps failing or throttling".into(),
            (_, Reason::ScopeBlocked) => "the server keeps refusing this client or its credential".into(),
            (_, Reason::RequestTooLarge) => "the request costs more than its whole budget".into(),
            _ => error.to_string(),
        };
        Refusal {
            reason,
            retry_after: not_before.map(|time| time.saturating_duration_since(Instant::now())),
            message,
            last_attempt,
        }
    }

    pub fn response(&self) -> Response<String> {
        // A 429 would tell the caller that the request has had no effect.
        let status = match (self.last_attempt, self.reason) {
            (Some(LastAttempt::Answered(status)), _) if status.is_server_error() => status,
            (Some(LastAttempt::Unanswered), _) => StatusCode::BAD_GATEWAY,
            (_, Reason::InvalidInput) => StatusCode::BAD_REQUEST,
            (_, Reason::RequestTooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            (_, Reason::InternalError) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::TOO_MANY_REQUESTS,
        };
        let mut response = own_response(status, self.reason.name(), &self.to_string());
        let headers = response.headers_mut();
        headers.insert(SHOULD_RETRY_HEADER, HeaderValue::from_static("false"));
        if !matches!(self.reason, Reason::InvalidInput | Reason::RequestTooLarge) {
            let seconds = self.retry_after.map_or(1, |wait| wait.as_secs_f64().ceil() as u64).max(1);
            headers.insert(RETRY_AFTER, seconds.into());
        }
        response
    }
}

/// An error that forbear answers with itself. Its body has the shape of the errors that providers' SDKs show.
pub fn own_response(status: StatusCode, code: &'static str, message: &str) -> Response<String> {
    let error = json!({"type": "forbear_refusal", "code": code, "message": message});
    let mut response = Response::new(json!({"error": error}).to_string());
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(REFUSAL_HEADER, HeaderValue::from_static(code));
    response
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.last_attempt {
            None => f.write_str("forbear did not send the request"),
            Some(LastAttempt::Answered(status)) => {
                write!(f, "the request got HTTP {status}, and forbear did not send it again")
            }
            Some(LastAttempt::Unanswered) => {
                f.write_str("the request got no whole response, and forbear did not send it again")
            }
        }?;
        write!(f, ": {}", self.message)
    }
}
