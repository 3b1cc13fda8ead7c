//! Sends one HTTP request and reads its response. Nothing here retries, follows a redirect or keeps a cookie.

mod client;
mod connector;
mod descriptors;
mod download;
mod failure;
mod part_files;
mod pools;
mod proxy;
mod receive;
#[cfg(feature = "cli")]
pub mod relay;
mod resolver;
mod reuse;
mod send;
mod socks;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use forbear_common::error::Result;
use forbear_core::signal::BODY_START_BYTES;
use http::{HeaderMap, Method, StatusCode};
use url::Url;

pub use self::client::{Client, request};
pub use self::descriptors::DescriptorBudget;
pub use self::failure::{HttpFailure, lacks_close_notify};
pub use self::receive::decoded;
pub use self::send::HttpTransport;
use crate::model::body::Body;

/// How much of a long body's end is kept, for the rate-limit signals that come last in a body.
const TAIL_BYTES: usize = 1024;

/// The engine's access to the network, which its tests replace.
#[async_trait]
pub trait Transport: Send + Sync {
    /// An `Err` is a fault of this machine, such as a full disk, and ends the run.
    async fn send(&self, request: HttpRequest) -> Result<Exchange>;
}

#[derive(Clone, Debug)]
pub struct HttpRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    pub timeout: Duration,
    /// How long the request may take if its body keeps arriving steadily.
    pub max_duration: Duration,
    pub max_body: u64,
    /// Set when a public page led here, so that a private or loopback address is refused.
    pub public_only: bool,
    /// Set to send it on a new connection, which nothing else uses.
    pub is_alone: bool,
    /// If it is set, a body that is cut off is kept under this key, and the next request with the key asks for the rest.
    pub download: Option<i64>,
}

/// The result of one request.
#[derive(Debug)]
pub struct Exchange {
    /// The time to the response's head, or to the failure.
    pub took: Duration,
    pub response: Result<HttpResponse, HttpFailure>,
    /// Whether it failed on a connection that the server was giving up, so that a new one may well serve it.
    pub is_stale: bool,
}

#[derive(Debug)]
pub struct HttpResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub sample: BodySample,
    /// Whether it came from a public address.
    pub is_public: bool,
    /// Read only for a successful status.
    pub body: Option<Result<Body, HttpFailure>>,
    /// Whether the body had no stated length, and its TLS connection ended without the closing message.
    pub may_be_cut: bool,
    /// Whether the body was cut off, but has brought its download a good step further.
    pub has_progressed: bool,
}

/// A page that only redirects by a `<meta>` refresh is smaller than this, inline styles included.
const FIRST_BYTES: usize = 64 * 1024;

/// The parts of a body that are read before it is validated, kept so that it need not be decompressed.
#[derive(Debug, Default)]
pub struct BodySample {
    pub first: Vec<u8>,
    /// Empty unless the body goes on past [`BodySample::start`].
    pub tail: Vec<u8>,
    /// How much of the body `first` keeps, if that is more than usual.
    room: usize,
    length: usize,
}

impl BodySample {
    /// A sample that holds all of a body of up to `bytes`.
    pub fn keeping(bytes: usize) -> BodySample {
        BodySample { room: bytes, ..BodySample::default() }
    }

    /// The whole body if it has been kept, and otherwise its end.
    pub fn whole_or_end(&self) -> &[u8] {
        if self.length == self.first.len() { &self.first } else { &self.tail }
    }

    /// The part that signals are read from.
    pub fn start(&self) -> &[u8] {
        &self.first[..self.first.len().min(BODY_START_BYTES)]
    }

    /// Adds the body's next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        let rest = &bytes[bytes.len().min(BODY_START_BYTES - self.start().len())..];
        let room = self.room.max(FIRST_BYTES) - self.first.len();
        self.first.extend_from_slice(&bytes[..bytes.len().min(room)]);
        self.length = self.length.saturating_add(bytes.len());
        if !rest.is_empty() {
            if self.tail.is_empty() {
                self.tail.extend_from_slice(&self.first[BODY_START_BYTES - TAIL_BYTES..BODY_START_BYTES]);
            }
            self.tail.extend_from_slice(&rest[rest.len().saturating_sub(TAIL_BYTES)..]);
            self.tail.drain(..self.tail.len() - TAIL_BYTES);
        }
    }
}
