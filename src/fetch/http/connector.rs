//! Opens connections: directly or through a proxy, with or without TLS.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use forbear_common::error::Result;
use forbear_common::tls;
use futures_util::future::BoxFuture;
use http::header::USER_AGENT;
use http::uri::Scheme;
use http::{HeaderMap, HeaderValue, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use rustls::ClientConfig;
use tokio::time::timeout;
use tower::{Service, ServiceExt};
use url::Url;

use super::failure::BoxError;
use super::proxy::find_proxy;
use super::resolver::{PoolResolver, Resolver};
use super::{HttpFailure, reuse, socks};
use crate::settings::{ConnectionSettings, DEFAULT_USER_AGENT};

/// Probes at this interval keep a quiet connection open through a NAT, and show when its peer has gone.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;
/// No probe is sent while data is unacknowledged, so that case needs a limit of its own.
#[cfg(target_os = "linux")]
const MAX_UNACKNOWLEDGED_TIME: Duration = Duration::from_secs(30);

/// What the connectors of different origins share.
pub(super) struct Network {
    resolver: Arc<Resolver>,
    /// Reading the system's certificates takes longer than a local request, so it is done on first use.
    system_tls: OnceLock<ClientConfig>,
    /// Even this one has a large cache of sessions, which its copies share.
    unused_tls: OnceLock<ClientConfig>,
}

/// Connects to one origin. The client copies it for each request.
#[derive(Clone)]
pub(super) struct Connector {
    resolver: PoolResolver,
    tls: Arc<ClientConfig>,
    /// The proxy, and the TLS settings for it, which do not offer HTTP/2.
    proxy: Option<Arc<(Intercept, Arc<ClientConfig>)>>,
    /// Covers the look-up, any tunnel and the handshake.
    time_limit: Duration,
}

impl Network {
    pub fn system() -> Network {
        Network::new(Resolver::system())
    }

    pub fn new(resolver: Resolver) -> Network {
        Network { resolver: Arc::new(resolver), system_tls: OnceLock::new(), unused_tls: OnceLock::new() }
    }

    /// A connector for the origin of `url`. With `public_only`, it refuses a name that has a private address.
    pub fn connector(
        &self,
        url: &Url,
        settings: &ConnectionSettings,
        public_only: bool,
    ) -> Result<Connector> {
        let proxy = find_proxy(url, &settings.proxy);
        let is_proxy_secure =
            proxy.as_ref().is_some_and(|proxy| proxy.uri().scheme() == Some(&Scheme::HTTPS));
        let mut tls = match &settings.authorities {
            Some(tls) => ClientConfig::clone(tls),
            None if url.scheme() == "https" || is_proxy_secure => {
                shared(&self.system_tls, tls::trusting_system)?
            }
            None => shared(&self.unused_tls, tls::trusting_nothing)?,
        };
        if let Some(identity) = &settings.identity {
            tls.client_auth_cert_resolver = identity.clone();
            // A resumed session would keep the identity of the connection that began it.
            tls.resumption = rustls::client::Resumption::default();
        }
        let proxy = proxy.map(|proxy| Arc::new((proxy, Arc::new(tls.clone()))));
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

        let resolver = PoolResolver { resolver: self.resolver.clone(), public_only };
        Ok(Connector { resolver, tls: Arc::new(tls), proxy, time_limit: Duration::MAX })
    }
}

fn shared(cell: &OnceLock<ClientConfig>, make: fn() -> Result<ClientConfig>) -> Result<ClientConfig> {
    let tls = cell.get().cloned().map_or_else(make, Ok)?;
    Ok(cell.get_or_init(|| tls).clone())
}

impl Connector {
    pub fn with_time_limit(self, time_limit: Duration) -> Connector {
        Connector { time_limit, ..self }
    }

    pub fn is_proxied(&self) -> bool {
        self.proxy.is_some()
    }

    /// A request carries it only where there is no tunnel, since inside one it would reach the server.
    pub fn proxy_authorization(&self, target: &Uri) -> Option<&HeaderValue> {
        let (proxy, _) = self.proxy.as_deref()?;
        proxy.basic_auth().filter(|_| target.scheme() == Some(&Scheme::HTTP) && !socks::is_socks(proxy))
    }

    async fn connect(self, target: Uri) -> Result<Stream, BoxError> {
        let Connector { resolver, tls, proxy, .. } = self;
        // A proxy is the user's own choice, and may well have a private address.
        let public_only = resolver.public_only && proxy.is_none();
        let mut tcp = HttpConnector::new_with_resolver(PoolResolver { public_only, ..resolver.clone() });
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE_INTERVAL));
        tcp.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
        tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(MAX_UNACKNOWLEDGED_TIME));

        let Some((proxy, proxy_tls)) = proxy.as_deref() else {
            return Stream::open(HttpsConnector::from((tcp, tls)), target, false).await;
        };
        if socks::is_socks(proxy) {
            let tunnel = socks::tunnel(proxy, &target, tcp, &resolver).await?;
            return Stream::open(HttpsConnector::from((tunnel, tls)), target, false).await;
        }
        let to_proxy = HttpsConnector::from((tcp, proxy_tls.clone()));
        if target.scheme() == Some(&Scheme::HTTP) {
            return Stream::open(to_proxy, proxy.uri().clone(), true).await;
        }
        let agent = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static(DEFAULT_USER_AGENT))]);
        let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy).with_headers(agent);
        if let Some(authorization) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(authorization.clone());
        }
        Stream::open(HttpsConnector::from((tunnel, tls)), target, false).await
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let (limit, connecting) = (self.time_limit, self.clone().connect(target));
        Box::pin(async move {
            let late = |_| HttpFailure { reached: false, ..HttpFailure::timeout(limit, "no connection") };
            timeout(limit, connecting).await.map_err(late)?.inspect(|_| reuse::note_opened())
        })
    }
}

trait Io: Read + Write + Connection + Send + Unpin {}

impl<T: Read + Write + Connection + Send + Unpin> Io for T {}

pub(super) struct Stream {
    io: Box<dyn Io>,
    /// Set for a connection to a proxy with no tunnel, on which each request must name its whole URL.
    is_to_proxy: bool,
}

impl Stream {
    fn open<C>(connector: C, target: Uri, is_to_proxy: bool) -> BoxFuture<'static, Result<Stream, BoxError>>
    where
        C: Service<Uri, Response: Io + 'static, Error = BoxError, Future: Send> + Send + 'static,
    {
        Box::pin(async move { Ok(Stream { io: Box::new(connector.oneshot(target).await?), is_to_proxy }) })
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        self.io.connected().proxy(self.is_to_proxy)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
