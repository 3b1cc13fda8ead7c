//! Logs in to the first of an address's hosts that is available.

use std::sync::mpsc;
use std::{io, thread};

use postgres::config::SslMode;
use postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::NO_ANSWER;
use super::address::{Encryption, PostgresAddress};
use super::failure::is_transient;
use super::session::{Session, Timeouts};
use crate::error::{Context, Error, Result};
use crate::tls::{trusting_file, trusting_system};

/// Connects, and makes unqualified names refer to forbear's schema.
pub fn connect(address: &PostgresAddress, timeouts: Timeouts) -> Result<Session> {
    let mut result = Err(Error::new(NO_ANSWER));
    for config in address.parameters.logins()? {
        let name = config.get_application_name().unwrap_or_default().to_owned();
        result = log_in_within_timeout(address, config).map(|client| Session::new(client, name, timeouts));
        // As in libpq, a host that refuses the login ends the search.
        if !result.as_ref().is_err_and(is_transient) {
            break;
        }
    }
    result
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
    let mut config = address.authorities.as_deref().map_or_else(trusting_system, trusting_file)?;
    // A server takes a connection that starts with TLS only if the handshake names its protocol.
    config.alpn_protocols.extend(address.parameters.starts_with_tls().then(|| b"postgresql".to_vec()));
    Ok(MakeRustlsConnect::new(config))
}
