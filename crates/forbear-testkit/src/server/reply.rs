//! The response that a test server sends, and the faults with which it sends it.

use std::iter;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode};

use super::Request;
use crate::Encoding;

/// How an HTTP/1.1 client is to know where the body ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Framing {
    #[default]
    Length,
    Chunked,
    Close,
}

/// One response, built from a status and then changed or broken as the test needs.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// `None` drops the connection instead of answering.
    pub(super) status: Option<StatusCode>,
    pub(super) headers: HeaderMap,
    pub(super) framing: Framing,
    pub(super) delay: Duration,
    pub(super) interval: Duration,
    pub(super) raw: Option<Bytes>,
    pub(super) is_refusal: bool,
    body: Bytes,
    copies: usize,
    cut_after: Option<usize>,
}

impl Reply {
    /// An empty response.
    pub fn status(status: u16) -> Self {
        Self { status: Some(status.try_into().unwrap()), copies: 1, ..Self::default() }
    }

    pub fn text(body: impl Into<Bytes>) -> Self {
        Self::status(200).body("text/plain", body)
    }

    pub fn html(body: impl Into<Bytes>) -> Self {
        Self::status(200).body("text/html", body)
    }

    pub fn json(body: impl Into<Bytes>) -> Self {
        Self::status(200).body("application/json", body)
    }

    pub fn binary(body: impl Into<Bytes>) -> Self {
        Self::status(200).body("application/octet-stream", body)
    }

    /// The text `page /path`, so that every path has a different body.
    pub fn page(request: &Request) -> Self {
        Self::text(format!("page {}", request.path))
    }

    pub fn redirect(location: &str) -> Self {
        Self::status(302).header("location", location)
    }

    /// A 429 that states a wait.
    pub fn throttle(retry_after: &str) -> Self {
        Self::status(429).header("retry-after", retry_after)
    }

    /// Keeps the connection open and never answers.
    pub fn hang() -> Self {
        Self::hang_up().after(Duration::MAX)
    }

    /// Reads the request, then drops the connection without a byte.
    pub fn hang_up() -> Self {
        Self::default()
    }

    /// In HTTP/2, resets the stream with REFUSED_STREAM.
    pub fn refuse() -> Self {
        Self { is_refusal: true, ..Self::default() }
    }

    /// In HTTP/1.1, sends exactly `bytes`, and then drops the connection without TLS's closing message.
    pub fn raw(bytes: impl Into<Bytes>) -> Self {
        Self { raw: Some(bytes.into()), ..Self::default() }
    }

    /// A 200 that sends one byte every `interval`, for ever.
    pub fn drip(interval: Duration) -> Self {
        Self::text("x").chunked().repeated(usize::MAX, interval)
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.append(name, HeaderValue::from_str(value).unwrap());
        self
    }

    pub fn body(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }.header("content-type", content_type)
    }

    /// Compresses the body, and sets `Content-Encoding`.
    pub fn encoded(self, encoding: Encoding) -> Self {
        Self { body: encoding.encode(&self.body).into(), ..self }.header("content-encoding", encoding.token())
    }

    /// Stays silent for `delay` first.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends the body `copies` times over as one, pausing for `interval` before each.
    pub fn repeated(self, copies: usize, interval: Duration) -> Self {
        Self { copies, interval, ..self }
    }

    pub fn chunked(self) -> Self {
        Self { framing: Framing::Chunked, ..self }
    }

    /// States no length, so that only the closing of the connection ends the body.
    pub fn until_close(self) -> Self {
        Self { framing: Framing::Close, ..self }
    }

    /// Promises the whole body, and drops the connection (in HTTP/2, the stream) after `bytes` of it.
    pub fn cut_after(self, bytes: usize) -> Self {
        assert!(bytes < self.body.len(), "a body of {} bytes cannot be cut at {bytes}", self.body.len());
        Self { cut_after: Some(bytes), ..self }
    }

    pub(super) fn is_cut(&self) -> bool {
        self.cut_after.is_some()
    }

    pub(super) fn promised_len(&self) -> usize {
        self.body.len() * self.copies
    }

    /// What is really sent of the body. No piece is empty, since an empty chunk would end it.
    pub(super) fn pieces(&self) -> impl Iterator<Item = Bytes> {
        let (piece, copies) = match self.cut_after {
            Some(bytes) => (self.body.slice(..bytes), 1),
            None => (self.body.clone(), self.copies),
        };
        iter::repeat_n(piece, copies).take_while(|piece| !piece.is_empty())
    }
}

/// Sleeps. A zero duration returns at once, where tokio's timer would wait for its next tick.
pub(super) async fn pause(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}
