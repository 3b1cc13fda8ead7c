//! Opens a tunnel through a SOCKS proxy.

use std::net::{IpAddr, SocketAddr};

use http::Uri;
use http::uri::Scheme;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::ServiceExt;
use tower::util::BoxService;

use super::failure::BoxError;
use super::resolver::PoolResolver;

const DEFAULT_PORT: u16 = 1080;

pub(super) fn is_socks(proxy: &Intercept) -> bool {
    proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
}

/// A connector that leads to `target`, whatever it is asked for. With `socks4a` and `socks5h` the proxy looks up
/// the target's name, and otherwise `resolver` does.
pub(super) async fn tunnel(
    proxy: &Intercept,
    target: &Uri,
    tcp: HttpConnector<PoolResolver>,
    resolver: &PoolResolver,
) -> Result<BoxService<Uri, TokioIo<TcpStream>, BoxError>, BoxError> {
    let scheme = proxy.uri().scheme_str().unwrap_or_default();
    let (host, port) = host_and_port(target, if target.scheme() == Some(&Scheme::HTTPS) { 443 } else { 80 });
    let destination: Uri = if matches!(scheme, "socks4" | "socks5") && !host.starts_with('[') {
        let is_usable = |address: &IpAddr| address.is_ipv4() || scheme == "socks5";
        let address = resolver.addresses(host).await?.into_iter().find(is_usable);
        SocketAddr::new(address.ok_or("the host has no address that this proxy takes")?, port).to_string()
    } else {
        format!("{host}:{port}")
    }
    .parse()?;

    let (host, port) = host_and_port(proxy.uri(), DEFAULT_PORT);
    let address = format!("{scheme}://{host}:{port}").parse()?;
    let socks = match (scheme, proxy.raw_auth()) {
        ("socks4" | "socks4a", _) => BoxService::new(SocksV4::new(address, tcp).map_err(BoxError::from)),
        (_, login) => {
            let mut socks = SocksV5::new(address, tcp);
            if let Some((user, password)) = login {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            BoxService::new(socks.map_err(BoxError::from))
        }
    };
    Ok(BoxService::new(socks.map_request(move |_| destination.clone())))
}

fn host_and_port(uri: &Uri, default_port: u16) -> (&str, u16) {
    (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(default_port))
}
