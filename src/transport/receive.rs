//! A body's bytes as they arrive: on time, within the size limit, and decompressed.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use async_compression::tokio::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{Instant, timeout_at};
use tokio_util::io::StreamReader;

use super::Failure;
use crate::clock::after;

pub const ACCEPT_ENCODING: &str = "gzip, deflate, br, zstd";
/// A body that arrives at this many bytes a second counts as steady.
const STEADY: f64 = 50_000.0;
/// Each layer of compression has buffers of its own, and no honest server needs more than two.
const MOST_LAYERS: usize = 3;
const BUFFER: usize = 64 * 1024;

pub type Reader = Pin<Box<dyn AsyncBufRead + Send>>;

/// When a request must be over.
#[derive(Clone, Copy, Debug)]
pub struct Timer {
    pub began: Instant,
    pub timeout: Duration,
    pub longest: Duration,
}

struct Wire {
    response: reqwest::Response,
    promised: Option<u64>,
    timer: Timer,
    /// The time that the bytes so far have paid for.
    earned: Instant,
    received: u64,
    limit: u64,
}

impl Wire {
    async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        let Timer { began, timeout, longest } = self.timer;
        let until = self.earned.max(after(began, timeout)).min(after(began, longest));
        // A timer loses to a chunk that is ready, so a fast and endless body needs this check too.
        let late = || Failure::timeout(began.elapsed(), "the body was still arriving");
        let chunk = timeout_at(until, self.response.chunk())
            .await
            .ok()
            .filter(|_| Instant::now() <= until)
            .ok_or_else(late)?;
        let Some(chunk) = chunk.map_err(|_| Failure::truncated(self.received, self.promised))? else {
            return Ok(None);
        };
        self.received += chunk.len() as u64;
        if self.received > self.limit {
            return Err(Failure::too_large(self.limit));
        }
        // A fast start earns no more than one timeout of silence.
        self.earned = (self.earned + Duration::from_secs_f64(chunk.len() as f64 / STEADY))
            .min(after(Instant::now(), timeout));
        Ok(Some(chunk))
    }
}

/// The decompressed body. Its errors are for [`Failure::of_body`].
pub async fn reader(response: reqwest::Response, timer: Timer, limit: u64) -> io::Result<Reader> {
    let values = response.headers().get_all(CONTENT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    let codings: Vec<_> =
        values.flat_map(|value| value.split(',')).map(|name| name.trim().to_ascii_lowercase()).collect();
    let promised = response.content_length();
    let wire = Wire {
        response,
        promised,
        timer,
        earned: Instant::now() + Duration::from_secs(1),
        received: 0,
        limit,
    };
    let mut reader: Reader =
        Box::pin(StreamReader::new(futures_util::stream::try_unfold(wire, |mut wire| async {
            io::Result::Ok(wire.next().await.map_err(io::Error::other)?.map(|chunk| (chunk, wire)))
        })));
    if codings.len() > MOST_LAYERS {
        return Err(io::Error::other("it is compressed too many times over"));
    }
    for coding in codings.iter().rev() {
        if !reader.fill_buf().await?.is_empty() {
            reader = decode(coding, reader).await?;
        }
    }
    Ok(reader)
}

async fn decode(coding: &str, mut reader: Reader) -> io::Result<Reader> {
    // Reading on past the first member also shows whether the response itself ended whole.
    macro_rules! whole {
        ($decoder:ident, $reader:expr) => {{
            let mut decoder = $decoder::new($reader);
            decoder.multiple_members(true);
            buffered(decoder)
        }};
    }
    Ok(match coding {
        "gzip" | "x-gzip" => whole!(GzipDecoder, reader),
        "br" => whole!(BrotliDecoder, reader),
        "zstd" => whole!(ZstdDecoder, reader),
        "deflate" => {
            let start = reader.read_u16().await?;
            let reader = io::Cursor::new(start.to_be_bytes()).chain(reader);
            let has_zlib_header = start & 0x0f00 == 0x0800 && start % 31 == 0;
            if has_zlib_header { whole!(ZlibDecoder, reader) } else { whole!(DeflateDecoder, reader) }
        }
        // Servers put `none` and character sets here, and browsers ignore them.
        _ => reader,
    })
}

fn buffered(reader: impl AsyncRead + Send + 'static) -> Reader {
    Box::pin(BufReader::with_capacity(BUFFER, reader))
}
