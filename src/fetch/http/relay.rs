//! Sends another program's request to one origin, and leaves both bodies as streams.

use std::time::Duration;

use bytes::Bytes;
use forbear_common::error::Result;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use url::Url;

use super::HttpFailure;
use super::client::{self, Client, MAX_IDLE};
use super::connector::Network;
use super::failure::BoxError;
use crate::settings::ConnectionSettings;

/// The caller decides how long to wait for a response, but a connection must come within this time.
const MAX_CONNECT_TIME: Duration = Duration::from_secs(30);
/// Less than the time after which common servers close an idle connection. The shortest is gunicorn's 2 s.
const MAX_SAFE_IDLE: Duration = Duration::from_secs(1);
/// Each HTTP/2 stream has a far smaller window, so a caller that reads slowly does not stall the others.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// Which connections a request may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Any,
    /// Only one that its server cannot be about to close. It is for a request that cannot be sent again.
    Recent,
    Never,
}

pub struct Relay<B> {
    any: Client<B>,
    recent: Client<B>,
    never: Client<B>,
}

impl<B> Relay<B>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    pub fn new(url: &Url, settings: &ConnectionSettings) -> Result<Relay<B>> {
        let connector = Network::system().connector(url, settings, false)?.with_time_limit(MAX_CONNECT_TIME);
        let client = |max_idle| {
            let mut builder = client::builder(max_idle);
            Client::new(
                builder.http2_initial_connection_window_size(CONNECTION_WINDOW_BYTES),
                connector.clone(),
            )
        };
        Ok(Relay { any: client(MAX_IDLE), recent: client(MAX_SAFE_IDLE), never: client(Duration::ZERO) })
    }

    /// Waits for the response's head. The flag is that of [`super::Exchange::is_stale`].
    pub async fn send(
        &self,
        request: Request<B>,
        reuse: Reuse,
    ) -> (Result<Response<Incoming>, HttpFailure>, bool) {
        let client = match reuse {
            Reuse::Any => &self.any,
            Reuse::Recent => &self.recent,
            Reuse::Never => &self.never,
        };
        client.send(request).await
    }
}
