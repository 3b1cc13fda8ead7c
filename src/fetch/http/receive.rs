//! A body's bytes as they arrive: on time, within the size limit, and decompressed.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use async_compression::tokio::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use bytes::Bytes;
use forbear_common::clock::after;
use futures_util::StreamExt;
use http::header::CONTENT_ENCODING;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{Instant, timeout_at};
use tokio_util::io::StreamReader;

use super::HttpFailure;

pub const ACCEPT_ENCODING: &str = "gzip, deflate, br, zstd";
/// A body that arrives at this many bytes a second counts as steady.
const STEADY: f64 = 50_000.0;
/// Each layer of compression has buffers of its own, and no honest server needs more than two.
const MAX_LAYERS: usize = 3;
const BUFFER: usize = 64 * 1024;
const GZIP_START: u8 = 0x1f;
/// More than this after the last member is no padding, and could be a bomb in an outer layer.
const MAX_PADDING: u64 = 1 << 20;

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
    async fn next(&mut self) -> Result<Option<Bytes>, HttpFailure> {
        let Timer { began, timeout, longest } = self.timer;
        let until = self.earned.max(after(began, timeout)).min(after(began, longest));
        // A timer loses to a chunk that is ready, so a fast and endless body needs this check too.
        let late = || HttpFailure::timeout(began.elapsed(), "the body was still arriving");
        let chunk = timeout_at(until, self.response.chunk())
            .await
            .ok()
            .filter(|_| Instant::now() <= until)
            .ok_or_else(late)?;
        let Some(chunk) = chunk.map_err(|_| HttpFailure::truncated(self.received, self.promised))? else {
            return Ok(None);
        };
        self.received += chunk.len() as u64;
        if self.received > self.limit {
            return Err(HttpFailure::too_large(self.limit));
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
    if codings.len() > MAX_LAYERS {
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
        "gzip" | "x-gzip" => members(reader, GZIP_START, GzipDecoder::new, GzipDecoder::into_inner),
        "br" => whole!(BrotliDecoder, reader),
        "zstd" => whole!(ZstdDecoder, reader),
        "deflate" => {
            let start = reader.read_u16().await?;
            let reader = io::Cursor::new(start.to_be_bytes()).chain(reader);
            let has_zlib_header = start & 0x0f00 == 0x0800 && start % 31 == 0;
            if has_zlib_header {
                members(Box::pin(reader), start.to_be_bytes()[0], ZlibDecoder::new, ZlibDecoder::into_inner)
            } else {
                whole!(DeflateDecoder, reader)
            }
        }
        // Servers put `none` and character sets here, and browsers ignore them.
        _ => reader,
    })
}

/// Decodes each member that begins with `first_byte`. Like browsers, it ignores what follows them.
fn members<D: AsyncRead + Send + Unpin + 'static>(
    reader: Reader,
    first_byte: u8,
    open: fn(Reader) -> D,
    close: fn(D) -> Reader,
) -> Reader {
    let chunks = futures_util::stream::try_unfold(open(reader), move |mut decoder| async move {
        let mut chunk = Vec::with_capacity(BUFFER);
        while decoder.read_buf(&mut chunk).await? == 0 {
            let mut rest = close(decoder);
            if rest.fill_buf().await?.first() != Some(&first_byte) {
                return skip_padding(rest).await.map(|()| None);
            }
            decoder = open(rest);
            tokio::task::coop::consume_budget().await;
        }
        Ok(Some((Bytes::from(chunk), decoder)))
    });
    Box::pin(StreamReader::new(chunks.fuse()))
}

/// Reads to the end, which shows whether the response itself ended whole.
async fn skip_padding(rest: Reader) -> io::Result<()> {
    if tokio::io::copy_buf(&mut rest.take(MAX_PADDING + 1), &mut tokio::io::sink()).await? > MAX_PADDING {
        return Err(io::Error::other("too much follows its end"));
    }
    Ok(())
}

fn buffered(reader: impl AsyncRead + Send + 'static) -> Reader {
    Box::pin(BufReader::with_capacity(BUFFER, reader))
}
