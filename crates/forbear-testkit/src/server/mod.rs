//! A real HTTP server whose every reply, good or broken, is chosen by the test.

mod http1;
mod http2;
mod reply;
mod responder;
mod tls;

use std::collections::HashSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{self, Runtime};

pub use self::reply::Reply;
pub use self::responder::Request;
use self::responder::Responder;
pub use self::tls::Protocol;
use self::tls::ServerTls;
use crate::wait_until;

/// A server on a free loopback port, stopped when dropped.
///
/// It answers `/robots.txt` with 404 by itself, and leaves that out of its log.
pub struct Server {
    origin: String,
    responder: Arc<Responder>,
    tls: Option<Arc<ServerTls>>,
    _runtime: Runtime,
}

impl Server {
    /// Speaks plain HTTP/1.1 with keep-alive, and answers each request as `handler` says.
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::listen(Responder::new(handler), None)
    }

    /// The same, with `/robots.txt` handled and logged like any other path.
    pub fn start_with_robots(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let mut responder = Responder::new(handler);
        responder.handles_robots = true;
        Self::listen(responder, None)
    }

    /// Speaks `protocol` over TLS, under a new authority that nobody trusts yet.
    pub fn start_tls(
        protocol: Protocol,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::listen(Responder::new(handler), Some(Arc::new(ServerTls::new(protocol))))
    }

    /// Answers every request with [`Reply::page`].
    pub fn healthy() -> Self {
        Self::start(Reply::page)
    }

    /// The same, each after `delay`.
    pub fn slow(delay: Duration) -> Self {
        Self::start(move |request| Reply::page(request).after(delay))
    }

    /// Answers every request with `reply`.
    pub fn always(reply: Reply) -> Self {
        Self::script([reply])
    }

    /// Gives each path `replies` in order, and then the last one for ever.
    pub fn script<const N: usize>(replies: [Reply; N]) -> Self {
        Self::start(move |request| replies[request.visit.min(N) - 1].clone())
    }

    fn listen(responder: Responder, tls: Option<Arc<ServerTls>>) -> Self {
        // With one thread, a finished reply leaves the in-flight count before the client's next request joins
        // it.
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let origin = format!("{scheme}://{}", listener.local_addr().unwrap());
        let responder = Arc::new(responder);
        runtime.spawn(accept(listener, responder.clone(), tls.clone()));
        Self { origin, responder, tls, _runtime: runtime }
    }

    /// The scheme, address and port, with no slash after them.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// The URLs of `/1` to `/count`.
    pub fn urls(&self, count: usize) -> Vec<String> {
        (1..=count).map(|n| self.url(&format!("/{n}"))).collect()
    }

    /// The certificate, in PEM, of the authority that signed this server's.
    pub fn authority(&self) -> &str {
        &self.tls.as_ref().expect("only a TLS server has an authority").authority
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.responder.log().requests.clone()
    }

    /// The path of every request so far, in order of arrival.
    pub fn paths(&self) -> Vec<String> {
        self.responder.log().requests.iter().map(|request| request.path.clone()).collect()
    }

    /// How many requests have arrived.
    pub fn count(&self) -> usize {
        self.responder.log().requests.len()
    }

    /// How many requests for `path` have arrived.
    pub fn visits(&self, path: &str) -> usize {
        self.responder.log().visits.get(path).copied().unwrap_or(0)
    }

    /// How many connections have carried a request.
    pub fn connections(&self) -> usize {
        self.responder.log().requests.iter().map(|request| request.connection).collect::<HashSet<_>>().len()
    }

    /// The most requests that were ever being answered at once.
    pub fn peak_in_flight(&self) -> usize {
        self.responder.log().peak_in_flight
    }

    /// The shortest time in which `limit + 1` requests arrived.
    pub fn tightest(&self, limit: usize) -> Duration {
        let requests = self.requests();
        requests.windows(limit + 1).map(|window| window[limit].arrived - window[0].arrived).min().unwrap()
    }

    /// Blocks until `count` requests have arrived.
    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        wait_until(&format!("{count} requests arrived"), || self.count() >= count);
    }
}

async fn accept(listener: TcpListener, responder: Arc<Responder>, tls: Option<Arc<ServerTls>>) {
    for connection in 1.. {
        let (stream, _) = listener.accept().await.unwrap();
        // A connection's error is dropped with its task: clients here are meant to time out and be killed.
        tokio::spawn(serve(stream, connection, responder.clone(), tls.clone()));
    }
}

async fn serve(
    stream: TcpStream,
    connection: usize,
    responder: Arc<Responder>,
    tls: Option<Arc<ServerTls>>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let Some(tls) = tls else { return http1::serve(stream, connection, &responder).await };
    let stream = tls.acceptor.accept(stream).await?;
    if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        http2::serve(stream, connection, responder).await.map_err(io::Error::other)
    } else {
        http1::serve(stream, connection, &responder).await
    }
}

/// A loopback port that refuses connections. It stays bound, so that no other server can take it.
pub struct ClosedPort(TcpSocket);

impl ClosedPort {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
        Self(socket)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.0.local_addr().unwrap())
    }
}
