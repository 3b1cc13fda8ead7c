//! The real [`Transport`]: it sends a request to the network, and reads the response within its limits.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use forbear_common::clock::after;
use forbear_common::error::{Context, Result};
use forbear_core::signal::{BODY_START_BYTES, ResponseClass};
use http::header::{ACCEPT_ENCODING, RANGE};
use http::response::Parts;
use http::{HeaderValue, Response};
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::HttpInfo;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::connector::Network;
use super::descriptors::DescriptorBudget;
use super::download::Download;
use super::part_files::PartFiles;
use super::pools::Pools;
use super::receive::{self, Deadlines, Encoded};
use super::resolver::Resolver;
use super::{BodySample, Exchange, HttpFailure, HttpRequest, HttpResponse, Transport, client};
use crate::fetch::address;
use crate::model::body::Body;
use crate::settings::Settings;

/// Other requests keep starting until a rejection's body has been read, so that read must be brief.
const MAX_ERROR_BODY_TIME: Duration = Duration::from_millis(500);
/// Reading a short error page to its end keeps the connection for the next request.
const MAX_ERROR_BODY_BYTES: u64 = 4 * BODY_START_BYTES as u64;

pub struct HttpTransport {
    settings: Arc<Settings>,
    pools: Pools,
    spill_dir: Arc<Path>,
    parts: Arc<PartFiles>,
}

#[async_trait]
impl Transport for HttpTransport {
    async fn send(&self, request: HttpRequest) -> Result<Exchange> {
        let HttpRequest {
            method,
            url,
            mut headers,
            body,
            timeout,
            max_duration,
            max_body,
            public_only,
            is_alone,
            download,
        } = request;
        let unsent = |failure| Ok(Exchange { took: Duration::ZERO, response: Err(failure), is_stale: false });
        let seems_public = address::seems_public(&url);
        if public_only && !seems_public {
            return unsent(HttpFailure::private_address());
        }

        let client = self.pools.client(&url, &self.settings.connection(&url), public_only, is_alone)?;
        let cannot_write = || format!("cannot write a body to {}", self.spill_dir.display());
        let key = download.filter(|_| !headers.contains_key(RANGE));
        let download =
            Download::open(self.parts.clone(), key, self.spill_dir.clone()).await.context(cannot_write)?;
        download.ask(&url, &mut headers);
        headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static(receive::ACCEPT_ENCODING));
        let request = match client::request(method, &url, headers, body.unwrap_or_default()) {
            Ok(request) => request,
            Err(failure) => return unsent(failure),
        };

        let deadlines = Deadlines { began: Instant::now(), timeout, max_duration };
        let head = timeout_at(after(deadlines.began, timeout), client.send(request)).await;
        let (head, is_stale) =
            head.unwrap_or_else(|_| (Err(HttpFailure::timeout(timeout, "no response")), false));
        let took = deadlines.began.elapsed();
        let response = match head {
            Ok(response) => response,
            Err(failure) => return Ok(Exchange { took, response: Err(failure), is_stale }),
        };

        let peer = response.extensions().get::<HttpInfo>().filter(|_| !client.is_proxied());
        let is_public = peer.map_or(seems_public, |peer| address::is_public(peer.remote_addr().ip()));
        let response = read_response(response, &url, is_public, deadlines, max_body, download)
            .await
            .context(cannot_write)?;
        Ok(Exchange { took, response: Ok(response), is_stale })
    }
}

impl HttpTransport {
    pub fn new(
        descriptors: DescriptorBudget,
        spill_dir: Arc<Path>,
        settings: Arc<Settings>,
    ) -> HttpTransport {
        HttpTransport::with_resolver(descriptors, spill_dir, settings, Resolver::system())
    }

    pub(super) fn with_resolver(
        descriptors: DescriptorBudget,
        spill_dir: Arc<Path>,
        settings: Arc<Settings>,
        resolver: Resolver,
    ) -> HttpTransport {
        let folder = spill_dir
            .join(format!(".forbear-parts-{:016x}", RandomState::new().hash_one(std::process::id())));
        HttpTransport {
            settings,
            pools: Pools::new(descriptors, Network::new(resolver)),
            spill_dir,
            parts: Arc::new(PartFiles::new(folder, false)),
        }
    }

    /// Keeps the downloads that are cut off in this folder, where a later run finds them.
    pub fn keeping_parts_in(self, folder: PathBuf) -> HttpTransport {
        HttpTransport { parts: Arc::new(PartFiles::new(folder, true)), ..self }
    }
}

/// Reads the body of a success, or the start of any other. An error is the disk's.
async fn read_response(
    response: Response<Incoming>,
    url: &Url,
    is_public: bool,
    deadlines: Deadlines,
    max_body: u64,
    mut download: Download,
) -> std::io::Result<HttpResponse> {
    let (Parts { mut status, mut headers, version, .. }, incoming) = response.into_parts();
    let (mut may_be_cut, mut has_progressed) = (false, false);
    let body = match download.begin(url, &mut status, &mut headers) {
        Err(failure) => Some(Err(failure)),
        Ok(()) if status.is_success() => {
            let encoded = Encoded::of(incoming, (version, &headers), deadlines, max_body);
            let cut_flag = encoded.cut_flag.clone();
            let body = read_body(encoded, max_body, &mut download).await?;
            may_be_cut = cut_flag.get().is_some();
            match body.as_ref().map_err(|failure| failure.class) {
                Ok(_) => {}
                Err(ResponseClass::Transient(_)) => has_progressed = download.keep()?,
                Err(_) => download.discard(),
            }
            Some(body)
        }
        Ok(()) => {
            let timeout =
                deadlines.timeout.saturating_sub(deadlines.began.elapsed()).min(MAX_ERROR_BODY_TIME);
            let deadlines = Deadlines { began: Instant::now(), timeout, max_duration: timeout };
            sample_body(
                Encoded::of(incoming, (version, &headers), deadlines, u64::MAX),
                &mut download.sample,
            )
            .await;
            None
        }
    };
    Ok(HttpResponse { status, headers, sample: download.sample, has_progressed, is_public, body, may_be_cut })
}

/// Reads a whole body. The outer error is the disk's, and the inner one the server's.
async fn read_body(
    mut encoded: Encoded,
    max_body: u64,
    download: &mut Download,
) -> std::io::Result<Result<Body, HttpFailure>> {
    if encoded.promised.is_some_and(|length| length.saturating_add(download.len()) > max_body) {
        return Ok(Err(HttpFailure::too_large(max_body)));
    }
    match encoded.take_small_gzip(max_body).await {
        Ok(Some(whole)) => return Ok(Ok(download.finish_with(whole))),
        Ok(None) => {}
        Err(error) => return Ok(Err(HttpFailure::of_body(&error))),
    }
    let mut reader = match encoded.decompressed().await {
        Ok(reader) => reader,
        Err(error) => return Ok(Err(HttpFailure::of_body(&error))),
    };
    loop {
        let bytes = match reader.fill_buf().await {
            Ok([]) => return download.finish(),
            Ok(bytes) if download.len() + bytes.len() as u64 > max_body => {
                return Ok(Err(HttpFailure::too_large(max_body)));
            }
            Ok(bytes) => bytes,
            Err(error) => return Ok(Err(HttpFailure::of_body(&error))),
        };
        download.write(bytes)?;
        let read = bytes.len();
        reader.consume(read);
        // Decompressing need not wait for the network, so without this it could not be cancelled.
        tokio::task::coop::consume_budget().await;
    }
}

/// Reads the start of a body that will not be kept. Errors are ignored, because the status is known already.
async fn sample_body(encoded: Encoded, sample: &mut BodySample) {
    let mut start = Vec::new();
    if let Ok(reader) = encoded.decompressed().await {
        let _ = reader.take(MAX_ERROR_BODY_BYTES).read_to_end(&mut start).await;
    }
    sample.push(&start);
}
