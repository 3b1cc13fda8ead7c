//! A certificate for the loopback address, from an authority made for one server.

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub(crate) struct TestCertificate {
    pub certificate: Certificate,
    pub key: KeyPair,
    /// The authority's certificate, in PEM.
    pub authority: String,
}

impl TestCertificate {
    pub fn generate() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "forbear test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();

        let key = KeyPair::generate().unwrap();
        let subject = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        Self { certificate: subject.signed_by(&key, &authority).unwrap(), key, authority: authority.pem() }
    }

    /// One that is its own authority, and is marked as one, as `openssl req -x509` does.
    pub fn self_signed() -> Self {
        let key = KeyPair::generate().unwrap();
        let mut subject = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        subject.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = subject.self_signed(&key).unwrap();
        Self { authority: certificate.pem(), certificate, key }
    }
}
