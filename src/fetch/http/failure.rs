//! Turns the network's errors into reasons and plain messages.

use std::error::Error;
use std::time::Duration;
use std::{fmt, io};

use forbear_common::error::causes;
use forbear_common::tls;
use forbear_core::Reason;
use forbear_core::signal::ResponseClass::{self, Permanent, Transient};

use crate::model::units::{Size, Span};

/// The most headers in an HTTP/1 response. A site that sets many cookies can send a few hundred.
pub(super) const MAX_HEADERS: usize = 1000;
/// The size of a response's headers. The library fixes this one for HTTP/1, and HTTP/2 is given the same.
pub(super) const MAX_HEADER_KIB: u32 = 408;

// The HTTP library tells these cases apart only by their text.
const NEVER_WRITTEN: &str = "client error (Canceled)";
const LOOKUP_FAILED: &str = "dns error";
const TUNNEL_WANTS_PASSWORD: &str = "tunnel error: proxy authorization required";
const SOCKS_WANTS_PASSWORD: &str = "credentials not accepted";
const TUNNEL_REFUSED: &str = "tunnel error: unsuccessful";

pub type AnyError = dyn Error + 'static;
pub type BoxError = Box<dyn Error + Send + Sync>;

/// Why there is no response, or no whole body.
#[derive(Clone, Debug)]
pub struct HttpFailure {
    pub class: ResponseClass,
    pub detail: String,
    /// Whether the request may have reached the server. It is false only if it provably was not processed.
    pub reached: bool,
}

impl HttpFailure {
    fn new(class: ResponseClass, detail: impl Into<String>) -> Self {
        Self { class, detail: detail.into(), reached: true }
    }

    pub fn timeout(after: Duration, what: &str) -> Self {
        Self::new(Transient(Reason::Timeout), format!("{what} after {}", Span(after)))
    }

    pub fn reason(&self) -> Reason {
        match self.class {
            Permanent(reason) | Transient(reason) => reason,
            _ => Reason::Connection,
        }
    }

    pub(super) fn too_large(limit: u64) -> Self {
        Self::new(Permanent(Reason::TooLarge), format!("the body is larger than {}", Size(limit)))
    }

    pub(super) fn private_address() -> Self {
        let detail = "a public page led to a private or local address, which is not fetched".to_owned();
        Self { class: Permanent(Reason::PrivateAddress), detail, reached: false }
    }

    pub(super) fn unsendable(why: impl fmt::Display) -> Self {
        let detail = format!("the request cannot be sent: {why}");
        Self { class: Permanent(Reason::InvalidInput), detail, reached: false }
    }

    pub(super) fn truncated(received: u64, promised: Option<u64>) -> Self {
        let of = promised.map(|promised| format!(" of {promised}")).unwrap_or_default();
        Self::new(Transient(Reason::Truncated), format!("the body stopped after {received}{of} bytes"))
    }

    /// Classifies the error of a request that got no response.
    pub fn of_request(error: &AnyError, is_proxied: bool, is_read: bool) -> Self {
        if let Some(failure) = find::<HttpFailure>(error) {
            return failure.clone();
        }
        let cause = causes(error).last().map(ToString::to_string).unwrap_or_default();
        let is_dns = causes(error).any(|cause| cause.to_string() == LOOKUP_FAILED);
        if let Some(fault) = tls_fault(error, &cause) {
            let detail = tls::explain(&fault, "--cacert FILE", "http://");
            return Self { class: Permanent(Reason::Tls), detail, reached: false };
        }
        let broken = |what: &str| (Transient(Reason::Connection), format!("{what}: {cause}"));
        let name = if is_proxied { "the proxy's name" } else { "the host name" };
        let (class, detail) = if is_dns && is_unknown_name(&cause) {
            (Permanent(Reason::Dns), format!("{name} does not resolve: {cause}"))
        } else if is_dns {
            broken(&format!("{name} could not be looked up"))
        } else if cause == TUNNEL_WANTS_PASSWORD {
            let detail = "the proxy answered 407; put a valid user:password@ in the proxy's address";
            (Permanent(Reason::Unauthorized), detail.to_owned())
        } else if cause.ends_with(SOCKS_WANTS_PASSWORD) {
            let detail = "the proxy refused the password; put a valid user:password@ in the proxy's address";
            (Permanent(Reason::Unauthorized), detail.to_owned())
        } else if cause == TUNNEL_REFUSED {
            let detail = "the proxy refused to open a tunnel; it forbids this host, or cannot reach it";
            (Transient(Reason::Connection), detail.to_owned())
        } else if is_connect(error) {
            broken(if is_proxied { "cannot connect through the proxy" } else { "cannot connect" })
        } else if find(error).is_some_and(hyper::Error::is_user) {
            // A streamed request body has failed, which is no fault of the server's.
            (Permanent(Reason::InvalidInput), format!("the request cannot be sent whole: {cause}"))
        } else if let Some(detail) = refused_head(error) {
            // A write may have taken effect, so it must end as any other whose response is lost.
            (if is_read { Permanent(Reason::NotRetryable) } else { Transient(Reason::Connection) }, detail)
        } else if is_unprocessed(error) {
            broken("the server did not take the request")
        } else if find(error).is_some_and(hyper::Error::is_parse) {
            broken("the response is not valid HTTP")
        } else {
            broken("the connection broke before a response")
        };
        Self { class, detail, reached: !(is_connect(error) || is_unprocessed(error)) }
    }

    /// Classifies an error from reading a body, which may have passed through its decoders.
    pub(super) fn of_body(error: &io::Error) -> Self {
        if let Some(failure) = find::<HttpFailure>(error) {
            failure.clone()
        } else if is_cut_short(error) {
            Self::new(Transient(Reason::Truncated), "the compressed body stopped before its end")
        } else {
            Self::new(Permanent(Reason::InvalidEncoding), format!("the body does not decompress: {error}"))
        }
    }
}

fn is_connect(error: &AnyError) -> bool {
    find(error).is_some_and(hyper_util::client::legacy::Error::is_connect)
}

/// Whether the request was never written, or HTTP/2 guarantees that it was not processed (RFC 9113, 8.7).
pub(super) fn is_unprocessed(error: &AnyError) -> bool {
    // Only the streams after the last one that a GOAWAY names get it as their error.
    let is_turned_away = |http2: &h2::Error| {
        http2.is_remote() && (http2.is_go_away() || http2.reason() == Some(h2::Reason::REFUSED_STREAM))
    };
    find(error).is_some_and(is_turned_away) || causes(error).any(|cause| cause.to_string() == NEVER_WRITTEN)
}

/// Whether an open connection failed as a whole, and not just for this request.
pub(super) fn is_connection_lost(error: &AnyError) -> bool {
    let is_own_fault =
        |http: &hyper::Error| http.is_parse_too_large() || find(http).is_some_and(h2::Error::is_reset);
    !is_connect(error) && find(error).is_some_and(|http| !is_own_fault(http))
}

/// Whether the peer closed a TLS connection without the closing message.
pub fn lacks_close_notify(error: &AnyError) -> bool {
    find::<io::Error>(error).is_some_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
}

/// The fault that has kept a TLS connection from being made. `cause` is the text of the innermost error.
fn tls_fault(error: &AnyError, cause: &str) -> Option<rustls::Error> {
    // In TLS 1.3 this alert comes after the handshake, and HTTP/2 passes on only its text.
    let wants_certificate = rustls::Error::AlertReceived(rustls::AlertDescription::CertificateRequired);
    let in_handshake = find::<rustls::Error>(error).filter(|_| is_connect(error));
    in_handshake.cloned().or((cause == wants_certificate.to_string()).then_some(wants_certificate))
}

/// Why the library has refused a response's headers, if it has.
fn refused_head(error: &AnyError) -> Option<String> {
    if find(error).is_some_and(hyper::Error::is_parse_too_large) {
        return Some(format!(
            "the response has over {MAX_HEADERS} headers, or over {MAX_HEADER_KIB} KiB of them"
        ));
    }
    // HTTP/2 reports headers that are too large and headers that are malformed alike.
    let refusals = [h2::Reason::PROTOCOL_ERROR, h2::Reason::COMPRESSION_ERROR, h2::Reason::ENHANCE_YOUR_CALM];
    let reason = find::<h2::Error>(error).filter(|http2| http2.is_library())?.reason()?;
    refusals
        .contains(&reason)
        .then(|| format!("the response has over {MAX_HEADER_KIB} KiB of headers, or is not valid HTTP/2"))
}

fn find<T: Error + 'static>(error: &AnyError) -> Option<&T> {
    causes(error).find_map(|cause| cause.downcast_ref())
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

impl Error for HttpFailure {}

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
