//! Turns the network's errors into reasons and plain messages.

use std::time::Duration;
use std::{fmt, io};

use forbear_common::error::causes;
use forbear_core::Reason;
use forbear_core::signal::ResponseClass::{self, Permanent, Transient};

use crate::model::units::{Size, Span};

/// Why there is no response, or no whole body.
#[derive(Clone, Debug)]
pub struct HttpFailure {
    pub class: ResponseClass,
    pub detail: String,
    /// Whether the request may have reached the server. It is false only if the request provably never left.
    pub reached: bool,
}

impl HttpFailure {
    fn new(class: ResponseClass, detail: impl Into<String>) -> Self {
        Self { class, detail: detail.into(), reached: true }
    }

    pub fn timeout(after: Duration, what: &str) -> Self {
        Self::new(Transient(Reason::Timeout), format!("{what} after {}", Span(after)))
    }

    pub(super) fn too_large(limit: u64) -> Self {
        Self::new(Permanent(Reason::TooLarge), format!("the body is larger than {}", Size(limit)))
    }

    pub(super) fn private_address() -> Self {
        let detail = "a public page led to a private or local address, which is not fetched".to_owned();
        Self { class: Permanent(Reason::PrivateAddress), detail, reached: false }
    }

    pub(super) fn truncated(received: u64, promised: Option<u64>) -> Self {
        let of = promised.map(|promised| format!(" of {promised}")).unwrap_or_default();
        Self::new(Transient(Reason::Truncated), format!("the body stopped after {received}{of} bytes"))
    }

    /// Classifies the error of a request that got no response.
    pub(super) fn of_request(error: reqwest::Error) -> Self {
        if let Some(failure) = causes(&error).find_map(|cause| cause.downcast_ref::<HttpFailure>()) {
            return failure.clone();
        }
        // The URL may hold a credential.
        let error = error.without_url();
        let cause = causes(&error).last().map(ToString::to_string).unwrap_or_default();
        let (class, what) = if error.is_dns() && is_unknown_name(&cause) {
            (Permanent(Reason::Dns), "the host name does not resolve")
        } else if error.is_dns() {
            (Transient(Reason::Connection), "the host name could not be looked up")
        } else if error.is_connect() && causes(&error).any(|cause| cause.is::<rustls::Error>()) {
            (Permanent(Reason::Tls), "no trusted TLS connection")
        } else if error.is_builder() {
            (Permanent(Reason::InvalidInput), "the request cannot be sent")
        } else if error.is_connect() {
            (Transient(Reason::Connection), "cannot connect")
        } else {
            (Transient(Reason::Connection), "the connection broke before a response")
        };
        let reached = !(error.is_connect() || error.is_builder());
        Self { class, detail: format!("{what}: {cause}"), reached }
    }

    /// Classifies an error from reading a body, which may have passed through its decoders.
    pub(super) fn of_body(error: &io::Error) -> Self {
        if let Some(failure) = causes(error).find_map(|cause| cause.downcast_ref::<HttpFailure>()) {
            failure.clone()
        } else if is_cut_short(error) {
            Self::new(Transient(Reason::Truncated), "the compressed body stopped before its end")
        } else {
            Self::new(Permanent(Reason::InvalidEncoding), format!("the body does not decompress: {error}"))
        }
    }
}

/// The deflate decoders report a missing end only with this text.
fn is_cut_short(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::UnexpectedEof || error.to_string() == "unexpected BufError"
}

/// Whether a resolver's message means that there is no such name, as opposed to no answer.
///
/// The standard library passes on only the text. The Unix texts are those of glibc, musl and macOS.
fn is_unknown_name(message: &str) -> bool {
    let unix = ["not known", "No address associated", "does not resolve", "no usable address"];
    let windows = ["os error 11001", "os error 11004"];
    unix.iter().chain(&windows).any(|text| message.contains(text))
}

impl fmt::Display for HttpFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for HttpFailure {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_definite_answer_from_the_resolver_is_permanent() {
        assert!(is_unknown_name("failed to lookup address information: Name or service not known"));
        assert!(is_unknown_name("nodename nor servname provided, or not known"));
        assert!(!is_unknown_name(
            "failed to lookup address information: Temporary failure in name resolution"
        ));
        assert!(!is_unknown_name("Too many open files (os error 24)"));
    }
}
