//! Turns the network's errors into reasons and plain words.

use std::time::Duration;
use std::{fmt, io};

use forbear_common::error::causes;
use forbear_core::Reason;
use forbear_core::signal::ResponseClass;

use super::HttpFailure;
use crate::model::units::{Size, Span};

impl HttpFailure {
    pub(super) fn new(class: ResponseClass, detail: String) -> HttpFailure {
        HttpFailure { class, detail, reached: true }
    }

    pub fn timeout(after: Duration, what: &str) -> HttpFailure {
        HttpFailure::new(ResponseClass::Transient(Reason::Timeout), format!("{what} after {}", Span(after)))
    }

    pub(super) fn too_large(limit: u64) -> HttpFailure {
        HttpFailure::new(
            ResponseClass::Permanent(Reason::TooLarge),
            format!("the body is larger than {}", Size(limit)),
        )
    }

    pub(super) fn private_address() -> HttpFailure {
        let detail = "a public page led to a private or local address, which is not fetched".to_owned();
        HttpFailure { class: ResponseClass::Permanent(Reason::PrivateAddress), detail, reached: false }
    }

    pub(super) fn truncated(received: u64, promised: Option<u64>) -> HttpFailure {
        let of = promised.map(|promised| format!(" of {promised}")).unwrap_or_default();
        HttpFailure::new(
            ResponseClass::Transient(Reason::Truncated),
            format!("the body stopped after {received}{of} bytes"),
        )
    }

    /// A request that got no response.
    pub(super) fn of_request(error: reqwest::Error) -> HttpFailure {
        if let Some(failure) = causes(&error).find_map(|cause| cause.downcast_ref::<HttpFailure>()) {
            return failure.clone();
        }
        // The URL may hold a credential.
        let error = error.without_url();
        let cause = causes(&error).last().map(ToString::to_string).unwrap_or_default();
        let (class, what) = if error.is_dns() && is_unknown_name(&cause) {
            (ResponseClass::Permanent(Reason::Dns), "the host name does not resolve")
        } else if error.is_dns() {
            (ResponseClass::Transient(Reason::Connection), "the host name could not be looked up")
        } else if error.is_connect() && causes(&error).any(|cause| cause.is::<rustls::Error>()) {
            (ResponseClass::Permanent(Reason::Tls), "no trusted TLS connection")
        } else if error.is_builder() {
            (ResponseClass::Permanent(Reason::InvalidInput), "the request cannot be sent")
        } else if error.is_connect() {
            (ResponseClass::Transient(Reason::Connection), "cannot connect")
        } else {
            (ResponseClass::Transient(Reason::Connection), "the connection broke before a response")
        };
        HttpFailure {
            class,
            detail: format!("{what}: {cause}"),
            reached: !(error.is_connect() || error.is_builder()),
        }
    }

    /// A body that could not be read, from the error that came through its decoders.
    pub(super) fn of_body(error: &io::Error) -> HttpFailure {
        if let Some(failure) = causes(error).find_map(|cause| cause.downcast_ref::<HttpFailure>()) {
            failure.clone()
        } else if is_cut_short(error) {
            HttpFailure::new(
                ResponseClass::Transient(Reason::Truncated),
                "the compressed body stopped before its end".to_owned(),
            )
        } else {
            HttpFailure::new(
                ResponseClass::Permanent(Reason::InvalidEncoding),
                format!("the body does not decompress: {error}"),
            )
        }
    }
}

/// The deflate decoders tell of a missing end only by this text.
fn is_cut_short(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::UnexpectedEof || error.to_string() == "unexpected BufError"
}

/// Whether a resolver's message means that there is no such name, as opposed to no answer.
///
/// The standard library passes on only the text. These are the ones of glibc, musl, macOS and Windows.
fn is_unknown_name(message: &str) -> bool {
    [
        "not known",
        "No address associated",
        "does not resolve",
        "no usable address",
        "os error 11001",
        "os error 11004",
    ]
    .iter()
    .any(|words| message.contains(words))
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
