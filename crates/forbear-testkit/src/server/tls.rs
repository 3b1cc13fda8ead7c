//! The TLS side of a server.

use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use crate::certificate::TestCertificate;

/// The newest protocol that a TLS server offers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http1,
    /// HTTP/2, or HTTP/1.1 for a client that does not ask for it.
    Http2,
}

pub(super) struct ServerTls {
    pub acceptor: TlsAcceptor,
    /// The authority's certificate, in PEM.
    pub authority: String,
}

impl ServerTls {
    pub fn new(protocol: Protocol) -> Self {
        let TestCertificate { certificate, key, authority } = TestCertificate::generate();
        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))
            .unwrap();
        config.alpn_protocols = match protocol {
            Protocol::Http1 => vec![b"http/1.1".into()],
            Protocol::Http2 => vec![b"h2".into(), b"http/1.1".into()],
        };
        Self { acceptor: Arc::new(config).into(), authority }
    }
}
