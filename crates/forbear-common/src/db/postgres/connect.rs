//! Logs in to the first of an address's hosts that is available.

use std::sync::{Arc, mpsc};
use std::{io, thread};

use postgres::config::SslMode;
use postgres::{Client, Config, NoTls};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::NO_ANSWER;
use super::address::{Encryption, PostgresAddress};
use super::failure::is_transient;
use super::session::{Session, Timeouts};
use crate::error::{Context, Error, Result, bail};

/// Connects, and makes unqualified names refer to forbear's schema.
pub fn connect(address: &PostgresAddress, timeouts: Timeouts) -> Result<Session> {
    let mut result = Err(Error::new(NO_ANSWER));
    for config in address.parameters.logins()? {
        result = log_in_within_timeout(address, config);
        // As in libpq, a host that refuses the login ends the search.
        if !result.as_ref().is_err_and(is_transient) {
            break;
        }
    }
    Ok(Session::new(result?, timeouts))
}

/// libpq's `connect_timeout` covers the whole login, while the driver's covers only the TCP handshake.
fn log_in_within_timeout(address: &PostgresAddress, config: Config) -> Result<Client> {
    let Some(limit) = address.parameters.login_timeout() else { return log_in(address, config) };
    let (address, (sender, receiver)) = (address.clone(), mpsc::channel());
    let login = move || drop(sender.send(log_in(&address, config)));
    thread::Builder::new().spawn(login).context(|| "cannot start a thread")?;
    let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, "its `connect_timeout` has passed");
    receiver.recv_timeout(limit).map_err(timed_out).context(|| NO_ANSWER)?
}

fn log_in(address: &PostgresAddress, mut config: Config) -> Result<Client> {
    if let Some(password) = &address.password {
        config.password(password);
    }
    Ok(match address.encryption {
        Encryption::Never => config.ssl_mode(SslMode::Disable).connect(NoTls),
        Encryption::IfOffered => config.ssl_mode(SslMode::Prefer).connect(tls(address)?),
        Encryption::Always => config.ssl_mode(SslMode::Require).connect(tls(address)?),
    }?)
}

fn tls(address: &PostgresAddress) -> Result<MakeRustlsConnect> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .context(|| "cannot set up TLS")?;
    let builder = match &address.authorities {
        Some(path) => builder.with_root_certificates(authorities(path)?),
        None => builder.with_platform_verifier().context(|| "cannot load the system's certificates")?,
    };
    let mut config = builder.with_no_client_auth();
    // A server takes a connection that starts with TLS only if the handshake names its protocol.
    config.alpn_protocols.extend(address.parameters.starts_with_tls().then(|| b"postgresql".to_vec()));
    Ok(MakeRustlsConnect::new(config))
}

fn authorities(path: &str) -> Result<RootCertStore> {
    let certificates = CertificateDer::pem_file_iter(path).context(|| format!("cannot read {path}"))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.map_while(Result::ok));
    if roots.is_empty() {
        bail!("{path} holds no certificate in PEM form");
    }
    Ok(roots)
}
