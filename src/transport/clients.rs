//! Connection pools, one for each origin, within the limit on open files.
//!
//! A single pool would keep idle connections to every origin of a long list.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use reqwest::Client;
use rustls::ClientConfig;
use rustls_platform_verifier::BuilderVerifierExt;
use url::{Origin, Url};

use crate::error::{Context, Result};

const USER_AGENT: &str = concat!("forbear/", env!("CARGO_PKG_VERSION"));
/// Descriptors left for the job, the ledger, inputs and the runtime.
const RESERVED: u64 = 48;
/// A request can hold a socket and a spilled body, and leave another body waiting for the store.
const FOR_A_REQUEST: u64 = 3;
const IDLE_FOR_AN_ORIGIN: u64 = 8;
const MOST_POOLS: u64 = 1024;

/// How the process's open files are shared out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptors {
    pub in_flight: u32,
    pools: usize,
}

impl Descriptors {
    /// Raises the process's limit towards what `in_flight` needs, and fits into the result.
    pub fn claim(in_flight: u32) -> Descriptors {
        let wanted = RESERVED + u64::from(in_flight) * FOR_A_REQUEST + MOST_POOLS * IDLE_FOR_AN_ORIGIN;
        Descriptors::within(rlimit::increase_nofile_limit(wanted).unwrap_or(wanted), in_flight)
    }

    fn within(limit: u64, in_flight: u32) -> Descriptors {
        let free = limit.saturating_sub(RESERVED);
        let in_flight = (free / (FOR_A_REQUEST + 1)).clamp(1, in_flight.into());
        let pools =
            (free.saturating_sub(in_flight * FOR_A_REQUEST) / IDLE_FOR_AN_ORIGIN).clamp(1, MOST_POOLS);
        Descriptors { in_flight: in_flight as u32, pools: pools as usize }
    }
}

#[derive(Debug)]
pub(super) struct Clients {
    most: usize,
    pools: Mutex<Pools>,
    /// Reading the system's certificates takes longer than a local request, so it waits for https.
    trusting: OnceLock<Result<ClientConfig, rustls::Error>>,
}

#[derive(Debug, Default)]
struct Pools {
    uses: u64,
    by_origin: HashMap<Origin, (Client, u64)>,
}

impl Clients {
    pub fn new(descriptors: Descriptors) -> Clients {
        Clients { most: descriptors.pools, pools: Mutex::default(), trusting: OnceLock::new() }
    }

    pub fn get(&self, url: &Url) -> Result<Client> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        pools.uses += 1;
        let (origin, now) = (url.origin(), pools.uses);
        if let Some((client, used)) = pools.by_origin.get_mut(&origin) {
            *used = now;
            return Ok(client.clone());
        }
        if pools.by_origin.len() >= self.most {
            let oldest = pools.by_origin.values().map(|(_, used)| *used).min();
            pools.by_origin.retain(|_, (_, used)| Some(*used) != oldest);
        }
        let client = self.build(url.scheme() == "https")?;
        pools.by_origin.insert(origin, (client.clone(), now));
        Ok(client)
    }

    fn build(&self, secure: bool) -> Result<Client> {
        let tls =
            if secure { self.trusting.get_or_init(|| tls_config(true)).clone() } else { tls_config(false) };
        Client::builder()
            .tls_backend_preconfigured(tls.context(|| "cannot load the system's certificates")?)
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(USER_AGENT)
            .http1_title_case_headers()
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .build()
            .context(|| "cannot set up the HTTP client")
    }
}

fn tls_config(trusting: bool) -> Result<ClientConfig, rustls::Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = if trusting {
        builder.with_platform_verifier()?
    } else {
        builder.with_root_certificates(rustls::RootCertStore::empty())
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_low_limit_on_open_files_lowers_what_is_in_flight() {
        assert_eq!(Descriptors::within(1 << 20, 256), Descriptors { in_flight: 256, pools: 1024 });
        assert_eq!(Descriptors::within(256, 256), Descriptors { in_flight: 52, pools: 6 });
        assert_eq!(Descriptors::within(10, 256), Descriptors { in_flight: 1, pools: 1 });
    }
}
