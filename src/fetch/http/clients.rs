//! Connection pools, one for each origin, within the limit on open files.
//!
//! A single pool would keep idle connections to every origin of a long list.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use forbear_common::error::{Context, Result};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Client;
use rustls::client::WantsClientCert;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::BuilderVerifierExt;
use url::{Origin, Url};

use super::resolver::{PoolResolver, Resolver};
use crate::settings::{Connection, OWN_USER_AGENT, Proxy};

/// Descriptors left for the job, the ledger, inputs and the runtime.
const RESERVED: u64 = 48;
/// A request can hold a socket and a spilled body, and leave another body waiting for the store.
const FOR_A_REQUEST: u64 = 3;
const IDLE_FOR_AN_ORIGIN: u64 = 8;
const MAX_POOLS: u64 = 1024;

/// How the process's open files are shared out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptors {
    pub in_flight: u32,
    pools: usize,
}

impl Descriptors {
    /// Raises the process's limit towards what `in_flight` needs, and fits into the result.
    pub fn claim(in_flight: u32) -> Descriptors {
        let wanted = RESERVED + u64::from(in_flight) * FOR_A_REQUEST + MAX_POOLS * IDLE_FOR_AN_ORIGIN;
        Descriptors::within(rlimit::increase_nofile_limit(wanted).unwrap_or(wanted), in_flight)
    }

    fn within(limit: u64, in_flight: u32) -> Descriptors {
        let free = limit.saturating_sub(RESERVED);
        let in_flight = (free / (FOR_A_REQUEST + 1)).clamp(1, in_flight.into());
        let pools = (free.saturating_sub(in_flight * FOR_A_REQUEST) / IDLE_FOR_AN_ORIGIN).clamp(1, MAX_POOLS);
        Descriptors { in_flight: in_flight as u32, pools: pools as usize }
    }
}

pub(super) struct Clients {
    most: usize,
    pools: Mutex<Pools>,
    resolver: Arc<Resolver>,
    /// Reading the system's certificates takes longer than a local request, so it waits for https.
    system_tls: OnceLock<Result<ClientConfig, rustls::Error>>,
}

#[derive(Clone)]
pub(super) struct Pool {
    pub client: Client,
    pub is_proxied: bool,
}

#[derive(Default)]
struct Pools {
    uses: u64,
    by_key: HashMap<Key, (Pool, u64)>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    origin: Origin,
    kind: [Option<Arc<str>>; 2],
    /// A connection that was made unchecked must not serve a request that needs the check.
    public_only: bool,
}

impl Clients {
    pub fn new(descriptors: Descriptors, resolver: Resolver) -> Clients {
        let (most, resolver) = (descriptors.pools, Arc::new(resolver));
        Clients { most, pools: Mutex::default(), resolver, system_tls: OnceLock::new() }
    }

    pub fn get(&self, url: &Url, connection: &Connection, public_only: bool) -> Result<Pool> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        pools.uses += 1;
        let (key, now) =
            (Key { origin: url.origin(), kind: connection.kind.clone(), public_only }, pools.uses);
        if let Some((pool, used)) = pools.by_key.get_mut(&key) {
            *used = now;
            return Ok(pool.clone());
        }
        if pools.by_key.len() >= self.most {
            let oldest = pools.by_key.values().map(|(_, used)| *used).min();
            pools.by_key.retain(|_, (_, used)| Some(*used) != oldest);
        }
        let pool = self.build(url, connection, public_only)?;
        pools.by_key.insert(key, (pool.clone(), now));
        Ok(pool)
    }

    fn build(&self, url: &Url, connection: &Connection, public_only: bool) -> Result<Pool> {
        let (proxy, is_proxy_secure) = proxy_for(url, &connection.proxy)?.unzip();
        let is_proxied = proxy.is_some();
        let tls = match &connection.authorities {
            Some(roots) => tls_config(|tls| Ok(tls.with_root_certificates(roots.clone()))),
            None if url.scheme() == "https" || is_proxy_secure == Some(true) => {
                self.system_tls.get_or_init(|| tls_config(BuilderVerifierExt::with_platform_verifier)).clone()
            }
            None => tls_config(|tls| Ok(tls.with_root_certificates(RootCertStore::empty()))),
        };
        // Behind a proxy, the only name that we look up is the proxy's own.
        let resolver =
            PoolResolver { resolver: self.resolver.clone(), public_only: public_only && !is_proxied };
        let client = (proxy.into_iter().fold(Client::builder().no_proxy(), reqwest::ClientBuilder::proxy))
            .tls_backend_preconfigured(tls.context(|| "cannot load the system's certificates")?)
            .dns_resolver(resolver)
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(OWN_USER_AGENT)
            .http1_title_case_headers()
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .build();
        Ok(Pool { client: client.context(|| "cannot set up the HTTP client")?, is_proxied })
    }
}

/// A client for a service of the user's own, outside the job's pools and limits.
pub fn standalone_client(url: &Url) -> Result<Client> {
    let (proxy, is_proxy_secure) = proxy_for(url, &Proxy::AsTheEnvironmentSays)?.unzip();
    let tls = match url.scheme() == "https" || is_proxy_secure == Some(true) {
        true => tls_config(BuilderVerifierExt::with_platform_verifier),
        false => tls_config(|tls| Ok(tls.with_root_certificates(RootCertStore::empty()))),
    };
    (proxy.into_iter().fold(Client::builder().no_proxy(), reqwest::ClientBuilder::proxy))
        .tls_backend_preconfigured(tls.context(|| "cannot load the system's certificates")?)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(OWN_USER_AGENT)
        .build()
        .context(|| "cannot set up the HTTP client")
}

/// The proxy that `url` goes through, if any, and whether that itself speaks TLS.
fn proxy_for(url: &Url, proxy: &Proxy) -> Result<Option<(reqwest::Proxy, bool)>> {
    let matcher = match proxy {
        Proxy::None => return Ok(None),
        Proxy::AsTheEnvironmentSays => Matcher::from_env(),
        Proxy::At(proxy) => {
            let exempt = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default();
            Matcher::builder().all(proxy.as_str()).no(exempt).build()
        }
    };
    let origin = url.origin().ascii_serialization().parse();
    let Some(found) = origin.ok().and_then(|origin| matcher.intercept(&origin)) else { return Ok(None) };
    let proxy = reqwest::Proxy::all(found.uri().to_string()).context(|| "cannot use the proxy")?;
    let proxy = found.basic_auth().cloned().into_iter().fold(proxy, reqwest::Proxy::custom_http_auth);
    Ok(Some((proxy, found.uri().scheme_str() == Some("https"))))
}

type Tls<Stage> = ConfigBuilder<ClientConfig, Stage>;

fn tls_config(
    trust: impl FnOnce(Tls<WantsVerifier>) -> Result<Tls<WantsClientCert>, rustls::Error>,
) -> Result<ClientConfig, rustls::Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = trust(builder)?.with_no_client_auth();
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
