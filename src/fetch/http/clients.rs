//! Connection pools, one for each origin, within the limit on open files.
//!
//! A single pool would keep idle connections to every origin of a long list, and run out of file descriptors.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use forbear_common::error::{Context, Result};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Client, ClientBuilder};
use rustls::client::WantsClientCert;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::BuilderVerifierExt;
use url::{Origin, Url};

use super::descriptors::DescriptorBudget;
use super::resolver::{PoolResolver, Resolver};
use crate::settings::{ConnectionSettings, DEFAULT_USER_AGENT, Proxy};

pub(super) struct Clients {
    max_pools: usize,
    pools: Mutex<PoolCache>,
    resolver: Arc<Resolver>,
    /// Reading the system's certificates takes longer than a local request, so it is done on first use.
    system_tls: OnceLock<TlsResult>,
}

#[derive(Clone)]
pub(super) struct Pool {
    pub client: Client,
    pub is_proxied: bool,
}

#[derive(Default)]
struct PoolCache {
    uses: u64,
    /// Each pool, with the value of `uses` when it was last used.
    by_key: HashMap<PoolKey, (Pool, u64)>,
}

#[derive(PartialEq, Eq, Hash)]
struct PoolKey {
    origin: Origin,
    kind: [Option<Arc<str>>; 2],
    /// A connection that was opened without the address check must not serve a request that needs it.
    public_only: bool,
}

impl Clients {
    pub fn new(descriptors: DescriptorBudget, resolver: Resolver) -> Clients {
        let (max_pools, resolver) = (descriptors.pools, Arc::new(resolver));
        Clients { max_pools, pools: Mutex::default(), resolver, system_tls: OnceLock::new() }
    }

    pub fn get(&self, url: &Url, connection: &ConnectionSettings, public_only: bool) -> Result<Pool> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        pools.uses += 1;
        let now = pools.uses;
        let key = PoolKey { origin: url.origin(), kind: connection.pool_key.clone(), public_only };
        if let Some((pool, used)) = pools.by_key.get_mut(&key) {
            *used = now;
            return Ok(pool.clone());
        }
        if pools.by_key.len() >= self.max_pools {
            let oldest = pools.by_key.values().map(|(_, used)| *used).min();
            pools.by_key.retain(|_, (_, used)| Some(*used) != oldest);
        }
        let pool = self.build(url, connection, public_only)?;
        pools.by_key.insert(key, (pool.clone(), now));
        Ok(pool)
    }

    fn build(&self, url: &Url, connection: &ConnectionSettings, public_only: bool) -> Result<Pool> {
        let (proxy, is_proxy_secure) = proxy_for(url, &connection.proxy)?.unzip();
        let is_proxied = proxy.is_some();
        let tls = match &connection.authorities {
            Some(roots) => trust_only(roots.clone()),
            None if url.scheme() == "https" || is_proxy_secure == Some(true) => {
                self.system_tls.get_or_init(trust_system).clone()
            }
            None => trust_only(RootCertStore::empty()),
        };
        // Behind a proxy, the only name that we look up is the proxy's own.
        let resolver =
            PoolResolver { resolver: self.resolver.clone(), public_only: public_only && !is_proxied };
        let client = client_builder(proxy, tls)?
            .dns_resolver(resolver)
            .retry(reqwest::retry::never())
            .http1_title_case_headers()
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .build();
        Ok(Pool { client: client.context(|| "cannot set up the HTTP client")?, is_proxied })
    }
}

/// A client for a service of the user's own, outside the job's pools and limits.
pub fn standalone_client(url: &Url) -> Result<Client> {
    let (proxy, is_proxy_secure) = proxy_for(url, &Proxy::FromEnvironment)?.unzip();
    let needs_tls = url.scheme() == "https" || is_proxy_secure == Some(true);
    let tls = if needs_tls { trust_system() } else { trust_only(RootCertStore::empty()) };
    client_builder(proxy, tls)?.build().context(|| "cannot set up the HTTP client")
}

fn client_builder(proxy: Option<reqwest::Proxy>, tls: TlsResult) -> Result<ClientBuilder> {
    let builder = Client::builder()
        .no_proxy()
        .tls_backend_preconfigured(tls.context(|| "cannot load the system's certificates")?)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(DEFAULT_USER_AGENT);
    Ok(if let Some(proxy) = proxy { builder.proxy(proxy) } else { builder })
}

/// The proxy that `url` goes through, if any, and whether the connection to that proxy uses TLS.
fn proxy_for(url: &Url, proxy: &Proxy) -> Result<Option<(reqwest::Proxy, bool)>> {
    let matcher = match proxy {
        Proxy::None => return Ok(None),
        Proxy::FromEnvironment => Matcher::from_env(),
        Proxy::At(proxy) => {
            let exempt = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default();
            Matcher::builder().all(proxy.as_str()).no(exempt).build()
        }
    };
    let origin = url.origin().ascii_serialization().parse();
    let Some(found) = origin.ok().and_then(|origin| matcher.intercept(&origin)) else { return Ok(None) };
    let mut proxy = reqwest::Proxy::all(found.uri().to_string()).context(|| "cannot use the proxy")?;
    if let Some(auth) = found.basic_auth() {
        proxy = proxy.custom_http_auth(auth.clone());
    }
    Ok(Some((proxy, found.uri().scheme_str() == Some("https"))))
}

type TlsResult<T = ClientConfig> = Result<T, rustls::Error>;

fn trust_system() -> TlsResult {
    Ok(finish_tls(begin_tls()?.with_platform_verifier()?))
}

fn trust_only(roots: impl Into<Arc<RootCertStore>>) -> TlsResult {
    Ok(finish_tls(begin_tls()?.with_root_certificates(roots)))
}

fn begin_tls() -> TlsResult<ConfigBuilder<ClientConfig, WantsVerifier>> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()
}

fn finish_tls(builder: ConfigBuilder<ClientConfig, WantsClientCert>) -> ClientConfig {
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    config
}
