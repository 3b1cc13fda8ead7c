//! Says why a TLS connection failed, and what is likely to mend it.

use rustls::pki_types::UnixTime;
use rustls::{AlertDescription as Alert, CertificateError, Error};

const SECONDS_PER_DAY: u64 = 24 * 3600;
/// A certificate may list hundreds of names, and a few are enough to recognise it.
const MAX_NAMES: usize = 5;

/// `to_trust` is the setting that names certificates to trust, and `for_plain` is the way to do without TLS.
pub fn explain(error: &Error, to_trust: &str, for_plain: &str) -> String {
    match error {
        Error::InvalidCertificate(fault) => format!("the server's certificate {}", certificate(fault, to_trust)),
        Error::InvalidMessage(_) => format!("the server does not speak TLS; check the port, or use {for_plain}"),
        Error::AlertReceived(Alert::ProtocolVersion) | Error::PeerIncompatible(_) => {
            "the server has no version of TLS in common with forbear; it must offer TLS 1.2 or 1.3".into()
        }
        Error::AlertReceived(Alert::CertificateRequired | Alert::BadCertificate) => {
            "the server wants a client certificate that it trusts; name one with --cert, \
             or for PostgreSQL go through a local proxy that holds it"
                .into()
        }
        Error::AlertReceived(Alert::HandshakeFailure | Alert::InsufficientSecurity) => {
            "the server refused the handshake; it may want a client certificate, offer only outdated ciphers, \
             or not serve this host name"
                .into()
        }
        Error::AlertReceived(Alert::UnrecognisedName) => {
            "the server has no certificate for this host name; check the name".into()
        }
        other => other.to_string(),
    }
}

fn certificate(fault: &CertificateError, to_trust: &str) -> String {
    use CertificateError::*;
    // rustls passes the faults that it has no name for on as text.
    let is = |name: &str| matches!(fault, Other(other) if other.to_string() == name);
    match fault {
        ExpiredContext { time, not_after } => {
            format!("expired {} ago; have it renewed, or check this machine's clock", days(*not_after, *time))
        }
        NotValidYetContext { time, not_before } => {
            format!("becomes valid only in {}; check this machine's clock", days(*time, *not_before))
        }
        NotValidForNameContext { expected, presented } if presented.is_empty() => {
            format!("does not name {}; have it made again with that subjectAltName", expected.to_str())
        }
        NotValidForNameContext { expected, presented } => {
            let names: Vec<_> = presented.iter().take(MAX_NAMES).map(|name| bare_name(name)).collect();
            format!("is for {}, and not for {}; use a name that it has", names.join(", "), expected.to_str())
        }
        UnknownIssuer | BadSignature => format!(
            "is from an unknown issuer; name it or its authority with {to_trust}, \
             or have the server send its whole chain"
        ),
        _ if is("CaUsedAsEndEntity") => format!("is self-signed and unknown; name it with {to_trust}"),
        _ if is("UnsupportedCertVersion") => {
            "is in the outdated form X.509 v1; have it made again with a subjectAltName".into()
        }
        other => format!("cannot be accepted: {other}"),
    }
}

/// rustls writes a name as `DnsName("example.com")` or `IpAddress(192.0.2.1)`.
fn bare_name(name: &str) -> &str {
    name.split_once('(').map_or(name, |(_, name)| name.trim_matches(['"', ')']))
}

fn days(from: UnixTime, to: UnixTime) -> String {
    match to.as_secs().saturating_sub(from.as_secs()) / SECONDS_PER_DAY {
        0 => "less than a day".into(),
        1 => "a day".into(),
        days => format!("{days} days"),
    }
}
