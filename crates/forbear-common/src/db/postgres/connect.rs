//! Opens a connection, with timeouts by which each side notices that the other has gone.

use std::sync::Arc;
use std::time::Duration;

use postgres::config::SslMode;
use postgres::{Client, Config, NoTls};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{Encryption, PostgresAddress};
use super::schema::SCHEMA;
use crate::error::{Context, Result, bail};

/// Bounds the wait for a machine that neither accepts nor refuses the connection.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// With the next constant, this makes an idle connection notice within seconds that its server has gone.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(2);
const MAX_KEEPALIVE_TRIES: u32 = 3;
/// How long the server's machine may leave a packet unacknowledged.
const MAX_UNACKNOWLEDGED: Duration = Duration::from_secs(8);

/// The time limits that the server applies to a session. Zero means no limit.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    pub statement: Duration,
    /// Ends the session of a frozen process, and so frees its locks.
    pub idle_in_transaction: Duration,
}

/// Connects, and makes unqualified names refer to forbear's schema.
pub fn connect(address: &PostgresAddress, timeouts: Timeouts) -> Result<Client> {
    let mut config = Config::new();
    config
        .host(&address.host)
        .port(address.port)
        .application_name("forbear")
        .connect_timeout(CONNECT_TIMEOUT)
        .keepalives_idle(KEEPALIVE_INTERVAL)
        .keepalives_interval(KEEPALIVE_INTERVAL)
        .keepalives_retries(MAX_KEEPALIVE_TRIES)
        .tcp_user_timeout(MAX_UNACKNOWLEDGED);
    if let Some(user) = &address.user {
        config.user(user);
    }
    if let Some(password) = &address.password {
        config.password(password);
    }
    if let Some(database) = &address.database {
        config.dbname(database);
    }
    let mut client = match address.encryption {
        Encryption::Never => config.ssl_mode(SslMode::Disable).connect(NoTls),
        Encryption::IfOffered => config.ssl_mode(SslMode::Prefer).connect(tls(address)?),
        Encryption::Always => config.ssl_mode(SslMode::Require).connect(tls(address)?),
    }?;
    client.batch_execute(&format!(
        "SET search_path = {SCHEMA};
         SET default_transaction_isolation = 'read committed';
         SET statement_timeout = {};
         SET idle_in_transaction_session_timeout = {};",
        timeouts.statement.as_millis(),
        timeouts.idle_in_transaction.as_millis(),
    ))?;
    Ok(client)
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
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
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
