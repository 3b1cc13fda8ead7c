//! The responses that the proxy makes itself.

use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Response, StatusCode};

use crate::fetch::http::HttpFailure;
use crate::gate::{Refusal, SHOULD_RETRY_HEADER, own_response};

/// Why a caller gets no response from an upstream.
#[derive(Debug)]
pub struct Answer {
    /// The reason that the response gives, by which the metrics count it.
    pub code: &'static str,
    pub response: Box<Response<String>>,
}

impl Answer {
    pub fn new(status: StatusCode, code: &'static str, message: &str) -> Answer {
        let mut response = own_response(status, code, &format!("forbear: {message}"));
        let headers = response.headers_mut();
        if status == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(RETRY_AFTER, 1.into());
        } else if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        Answer { code, response: Box::new(response) }
    }

    pub fn bad_request(message: &str) -> Answer {
        Answer::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn overloaded(message: &str) -> Answer {
        Answer::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", message)
    }

    pub fn of_failure(failure: &HttpFailure) -> Answer {
        let reason = failure.reason();
        let is_timeout = reason == forbear_core::Reason::Timeout;
        let status = if is_timeout { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::BAD_GATEWAY };
        Answer::new(status, reason.name(), &format!("the request to the upstream failed: {failure}"))
    }

    pub fn without_retry(mut self) -> Answer {
        forbid_retry(&mut self.response);
        self
    }
}

impl From<Refusal> for Answer {
    fn from(refusal: Refusal) -> Answer {
        Answer { code: refusal.reason.name(), response: Box::new(refusal.response()) }
    }
}

pub fn forbid_retry<B>(response: &mut Response<B>) {
    response.headers_mut().insert(SHOULD_RETRY_HEADER, HeaderValue::from_static("false"));
}
