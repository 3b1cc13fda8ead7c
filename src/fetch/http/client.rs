//! An HTTP/1.1 and HTTP/2 client for one origin, with its own pool of connections.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use forbear_common::error::Result;
use http::header::{ACCEPT, AUTHORIZATION, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper_util::client::legacy::{self, Builder};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::connector::{Connector, Network};
use super::failure::{BoxError, MAX_HEADER_KIB, MAX_HEADERS};
use super::{HttpFailure, reuse};
use crate::settings::{ConnectionSettings, DEFAULT_USER_AGENT};

/// How long a connection that nothing uses is kept.
pub(super) const MAX_IDLE: Duration = Duration::from_secs(90);

pub struct Client<B = Full<Bytes>> {
    pool: legacy::Client<Connector, B>,
    connector: Connector,
}

/// The settings of every client. One whose `max_idle` is zero opens a connection for each request.
pub(super) fn builder(max_idle: Duration) -> Builder {
    let mut builder = legacy::Client::builder(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(max_idle)
        .pool_max_idle_per_host(if max_idle.is_zero() { 0 } else { usize::MAX })
        // This repeats only a request of which no byte was written.
        .retry_canceled_requests(true)
        .http1_title_case_headers(true)
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_allow_spaces_after_header_name_in_responses(true)
        .http1_ignore_invalid_headers_in_responses(true)
        .http1_max_headers(MAX_HEADERS)
        .http2_max_header_list_size(MAX_HEADER_KIB * 1024);
    builder
}

impl Client {
    /// A client for a service of the user's own, outside the job's pools and limits.
    pub fn standalone(url: &Url) -> Result<Client> {
        let connector = Network::system().connector(url, &ConnectionSettings::default(), false)?;
        Ok(Client::new(&builder(MAX_IDLE), connector))
    }
}

impl<B> Client<B>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    pub(super) fn new(builder: &Builder, connector: Connector) -> Client<B> {
        Client { pool: builder.build(connector.clone()), connector }
    }

    pub(super) fn is_proxied(&self) -> bool {
        self.connector.is_proxied()
    }

    /// Waits for the response's head. The flag is that of [`super::Exchange::is_stale`].
    pub async fn send(&self, mut request: Request<B>) -> (Result<Response<Incoming>, HttpFailure>, bool) {
        if let Some(authorization) = self.connector.proxy_authorization(request.uri()) {
            request.headers_mut().entry(PROXY_AUTHORIZATION).or_insert_with(|| authorization.clone());
        }
        let is_read = request.method().is_safe();
        let (result, is_stale) = reuse::send(self.pool.request(request)).await;
        (result.map_err(|error| HttpFailure::of_request(&error, self.is_proxied(), is_read)), is_stale)
    }
}

/// A request of our own, with the usual headers where it lacks them. A user and a password in `url` become an
/// `Authorization` header.
pub fn request(
    method: Method,
    url: &Url,
    mut headers: HeaderMap,
    body: Bytes,
) -> Result<Request<Full<Bytes>>, HttpFailure> {
    if let Some(authorization) = basic_authorization(url) {
        headers.entry(AUTHORIZATION).or_insert(authorization);
    }
    headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(DEFAULT_USER_AGENT));
    let address =
        [&url[..Position::BeforeUsername], &url[Position::BeforeHost..Position::AfterQuery]].concat();

    let mut request = Request::new(Full::new(body));
    *request.uri_mut() = Uri::try_from(address).map_err(HttpFailure::unsendable)?;
    (*request.method_mut(), *request.headers_mut()) = (method, headers);
    Ok(request)
}

fn basic_authorization(url: &Url) -> Option<HeaderValue> {
    let password = url.password().or((!url.username().is_empty()).then_some(""))?;
    let pair: Vec<u8> = [url.username(), ":", password].into_iter().flat_map(percent_decode_str).collect();
    let mut value = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_user_and_password_of_a_url_go_in_a_header_unless_it_has_one() {
        let sent =
            |url: &str, headers| request(Method::GET, &url.parse().unwrap(), headers, Bytes::new()).unwrap();

        let request = sent("https://ann:p%40ss@[::1]:8443/a%20b?c=d#e", HeaderMap::new());
        assert_eq!(request.uri(), "https://[::1]:8443/a%20b?c=d");
        assert_eq!(request.headers()[AUTHORIZATION], "Basic YW5uOnBAc3M=");
        assert_eq!(sent("http://ann@a.test/", HeaderMap::new()).headers()[AUTHORIZATION], "Basic YW5uOg==");
        assert!(!sent("http://a.test/", HeaderMap::new()).headers().contains_key(AUTHORIZATION));

        let own = HeaderMap::from_iter([(AUTHORIZATION, HeaderValue::from_static("Bearer own"))]);
        assert_eq!(sent("http://ann:x@a.test/", own).headers()[AUTHORIZATION], "Bearer own");
    }
}
