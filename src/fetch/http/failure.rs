//! Turns the network's errors into reasons and plain words.

use std::time::Duration;
use std::{fmt, io};

use forbear_common::error::causes;
use forbear_core::Reason;
use forbear_core::signal::Class;

use super::Failure;
use crate::model::units::{Size, Span};

impl Failure {
    pub(super) fn new(class: Class, detail: String) -> Failure {
        Failure { class, detail, reached: true }
    }

    pub fn timeout(after: Duration, what: &str) -> Failure {
        Failure::new(Class::Transient(Reason::Timeout), format!("{what} after {}", Span(after)))
    }

    pub(super) fn too_large(limit: u64) -> Failure {
        Failure::new(Class::Permanent(Reason::TooLarge), format!("the body is larger than {}", Size(limit)))
    }

    pub(super) fn private_address() -> Failure {
        let detail = "a public page led to a private or local address, which is not fetched".to_owned();
        Failure { class: Class::Permanent(Reason::PrivateAddress), detail, reached: false }
    }

    pub(super) fn truncated(received: u64, promised: Option<u64>) -> Failure {
        let of = promised.map(|promised| format!(" of {promised}")).unwrap_or_default();
        Failure::new(
            Class::Transient(Reason::Truncated),
            format!("the body stopped after {received}{of} bytes"),
        )
    }

    /// A request that got no response.
    pub(super) fn of_request(error: reqwest::Error) -> Failure {
        if let Some(failure) = causes(&error).find_map(|cause| cause.downcast_ref::<Failure>()) {
            return failure.clone();
        }
        // The URL may hold a credential.
        let error = error.without_url();
        let cause = causes(&error).last().map(ToString::to_string).unwrap_or_default();
        let (class, what) = if error.is_dns() && is_unknown_name(&cause) {
            (Class::Permanent(Reason::Dns), "the host name does not resolve")
        } else if error.is_dns() {
            (Class::Transient(Reason::Connection), "the host name could not be looked up")
        } else if error.is_connect() && causes(&error).any(|cause| cause.is::<rustls::Error>()) {
            (Class::Permanent(Reason::Tls), "no trusted TLS connection")
        } else if error.is_builder() {
            (Class::Permanent(Reason::InvalidInput), "the request cannot be sent")
        } else if error.is_connect() {
            (Class::Transient(Reason::Connection), "cannot connect")
        } else {
            (Class::Transient(Reason::Connection), "the connection broke before a response")
        };
        Failure {
            class,
            detail: format!("{what}: {cause}"),
            reached: !(error.is_connect() || error.is_builder()),
        }
    }

    /// A body that could not be read, from the error that came through its decoders.
    pub(super) fn of_body(error: &io::Error) -> Failure {
        if let Some(failure) = causes(error).find_map(|cause| cause.downcast_ref::<Failure>()) {
            failure.clone()
        } else if is_cut_short(error) {
            Failure::new(
                Class::Transient(Reason::Truncated),
                "the compressed body stopped before its end".to_owned(),
            )
        } else {
            Failure::new(
                Class::Permanent(Reason::InvalidEncoding),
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

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Failure {}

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
