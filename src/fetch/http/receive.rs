//! Reads a body as it arrives: enforces the limits on time and size, and decompresses it.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_compression::tokio::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use bytes::Bytes;
use forbear_common::clock::after;
use futures_util::StreamExt;
use http::header::{CONTENT_ENCODING, TRANSFER_ENCODING};
use http::{HeaderMap, Version};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{Instant, timeout_at};
use tokio_util::io::StreamReader;

use super::{HttpFailure, failure};
use crate::model::body::{SmallGzip, inflate};

pub const ACCEPT_ENCODING: &str = "gzip, deflate, br, zstd";
/// A body that keeps up this speed may take longer than the timeout. A trickle may not.
const MIN_BYTES_PER_SECOND: f64 = 50_000.0;
/// A body has this long to get up to that speed.
const RAMP_UP_TIME: Duration = Duration::from_secs(1);
/// Each layer of compression has buffers of its own, and no honest server needs more than two.
const MAX_LAYERS: usize = 3;
/// Trades the memory of each decoder against the number of reads.
const BUFFER_BYTES: usize = 64 * 1024;
/// The first byte of gzip's magic number.
const GZIP_START: u8 = 0x1f;
/// Bounds the padding after the last member, which could be a decompression bomb in an outer layer.
const MAX_PADDING_BYTES: u64 = 1 << 20;

pub type BodyStream = Pin<Box<dyn AsyncBufRead + Send>>;
/// Set when a body ends in the way that [`super::HttpResponse::may_be_cut`] describes.
pub type CutFlag = Arc<OnceLock<()>>;

/// A request must end `timeout` after it `began`, or `longest` after it if its body keeps arriving steadily.
#[derive(Clone, Copy, Debug)]
pub struct Deadlines {
    pub began: Instant,
    pub timeout: Duration,
    pub max_duration: Duration,
}

/// The body before decompression.
struct RawBody {
    body: Incoming,
    promised: Option<u64>,
    /// Whether only the closing of the connection shows where the body ends.
    ends_with_connection: bool,
    deadlines: Deadlines,
    /// Each chunk moves this deadline on by the time that it would take at the minimum speed.
    steady_until: Instant,
    received: u64,
    limit: u64,
    cut_flag: CutFlag,
}

impl RawBody {
    async fn next(&mut self) -> Result<Option<Bytes>, HttpFailure> {
        let Deadlines { began, timeout, max_duration } = self.deadlines;
        let until = self.steady_until.max(after(began, timeout)).min(after(began, max_duration));
        // `timeout_at` never fires while chunks are ready, so a fast and endless body needs the second check.
        let late = || HttpFailure::timeout(began.elapsed(), "the body was still arriving");
        let chunk = timeout_at(until, self.body.frame())
            .await
            .ok()
            .filter(|_| Instant::now() <= until)
            .ok_or_else(late)?;
        let chunk = match chunk {
            // The only other kind of frame holds the trailers, which come last.
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            None => return Ok(None),
            Some(Err(error)) if self.ends_with_connection && failure::lacks_close_notify(&error) => {
                self.cut_flag.get_or_init(|| ());
                return Ok(None);
            }
            Some(Err(_)) => return Err(HttpFailure::truncated(self.received, self.promised)),
        };
        self.received += chunk.len() as u64;
        if self.received > self.limit {
            return Err(HttpFailure::too_large(self.limit));
        }
        // However fast the body began, it may not then pause for longer than one timeout.
        self.steady_until = (self.steady_until
            + Duration::from_secs_f64(chunk.len() as f64 / MIN_BYTES_PER_SECOND))
        .min(after(Instant::now(), timeout));
        Ok(Some(chunk))
    }
}

/// A body as it came, and the codings that it came in.
pub struct Encoded {
    reader: BodyStream,
    encoding: String,
    /// The length that the server has stated.
    pub promised: Option<u64>,
    pub cut_flag: CutFlag,
}

/// Pass the errors of its methods, and those of its reader, to [`HttpFailure::of_body`].
impl Encoded {
    pub fn of(
        body: Incoming,
        (version, headers): (Version, &HeaderMap),
        deadlines: Deadlines,
        limit: u64,
    ) -> Encoded {
        let values = headers.get_all(CONTENT_ENCODING).iter().filter_map(|value| value.to_str().ok());
        let encoding = values.collect::<Vec<_>>().join(",");

        let (promised, cut_flag) = (body.size_hint().exact(), CutFlag::default());
        let raw = RawBody {
            body,
            promised,
            ends_with_connection: promised.is_none()
                && version < Version::HTTP_2
                && !headers.contains_key(TRANSFER_ENCODING),
            deadlines,
            steady_until: Instant::now() + RAMP_UP_TIME,
            received: 0,
            limit,
            cut_flag: cut_flag.clone(),
        };
        let chunks = futures_util::stream::try_unfold(raw, |mut raw| async {
            io::Result::Ok(raw.next().await.map_err(io::Error::other)?.map(|chunk| (chunk, raw)))
        });
        Encoded { reader: Box::pin(StreamReader::new(chunks.fuse())), encoding, promised, cut_flag }
    }

    /// Takes the whole body if it is gzip that can be stored as it is. Otherwise nothing is taken.
    pub async fn take_small_gzip(&mut self, limit: u64) -> io::Result<Option<SmallGzip>> {
        if self.encoding != "gzip" {
            return Ok(None);
        }
        let mut gzip = Vec::new();
        while let bytes @ [_, ..] = self.reader.fill_buf().await?
            && gzip.len() < BUFFER_BYTES
        {
            gzip.extend_from_slice(bytes);
            let read = bytes.len();
            self.reader.consume(read);
        }
        if gzip.len() < BUFFER_BYTES
            && let Some(plain) =
                inflate(&gzip).filter(|plain| plain.len() as u64 <= limit && plain.len() > 2 * gzip.len())
        {
            return Ok(Some(SmallGzip { gzip, plain }));
        }
        let rest = std::mem::replace(&mut self.reader, Box::pin(tokio::io::empty()));
        self.reader = Box::pin(io::Cursor::new(gzip).chain(rest));
        Ok(None)
    }

    pub async fn decompressed(self) -> io::Result<BodyStream> {
        if self.encoding.is_empty() { Ok(self.reader) } else { decoded(&self.encoding, self.reader).await }
    }
}

/// Undoes the codings that a `Content-Encoding` lists.
pub async fn decoded(encoding: &str, mut reader: BodyStream) -> io::Result<BodyStream> {
    let codings: Vec<_> = encoding.split(',').map(|name| name.trim().to_ascii_lowercase()).collect();
    if codings.len() > MAX_LAYERS {
        return Err(io::Error::other("it has too many layers of compression"));
    }
    for coding in codings.iter().rev() {
        if !reader.fill_buf().await?.is_empty() {
            reader = decode(coding, reader).await?;
        }
    }
    Ok(reader)
}

async fn decode(coding: &str, mut reader: BodyStream) -> io::Result<BodyStream> {
    // Reading on past the first member also shows whether the response itself ended whole.
    macro_rules! all_members {
        ($decoder:ident, $reader:expr) => {{
            let mut decoder = $decoder::new($reader);
            decoder.multiple_members(true);
            Box::pin(BufReader::with_capacity(BUFFER_BYTES, decoder))
        }};
    }
    Ok(match coding {
        "gzip" | "x-gzip" => members(reader, GZIP_START, GzipDecoder::new, GzipDecoder::into_inner),
        "br" => all_members!(BrotliDecoder, reader),
        "zstd" => all_members!(ZstdDecoder, reader),
        "deflate" => {
            let start = reader.read_u16().await?;
            let reader = io::Cursor::new(start.to_be_bytes()).chain(reader);
            // Servers send both zlib and raw deflate under this name. This is the header check of RFC 1950.
            let has_zlib_header = start & 0x0f00 == 0x0800 && start % 31 == 0;
            if has_zlib_header {
                members(Box::pin(reader), start.to_be_bytes()[0], ZlibDecoder::new, ZlibDecoder::into_inner)
            } else {
                all_members!(DeflateDecoder, reader)
            }
        }
        // Servers put `none` and character sets here, and browsers ignore them.
        _ => reader,
    })
}

/// Decodes each member that begins with `first_byte`. Like browsers, it ignores what follows them.
fn members<D: AsyncRead + Send + Unpin + 'static>(
    reader: BodyStream,
    first_byte: u8,
    open: fn(BodyStream) -> D,
    close: fn(D) -> BodyStream,
) -> BodyStream {
    let chunks = futures_util::stream::try_unfold(open(reader), move |mut decoder| async move {
        let mut chunk = Vec::with_capacity(BUFFER_BYTES);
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
async fn skip_padding(rest: BodyStream) -> io::Result<()> {
    if tokio::io::copy_buf(&mut rest.take(MAX_PADDING_BYTES + 1), &mut tokio::io::sink()).await?
        > MAX_PADDING_BYTES
    {
        return Err(io::Error::other("too much data follows the end of the compressed stream"));
    }
    Ok(())
}
