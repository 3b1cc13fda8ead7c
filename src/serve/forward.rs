//! Takes one request through its attempts: waits its turn, sends it, and shows the gate the response.

use std::mem;
use std::time::Duration;

use forbear_common::clock::after;
use forbear_common::error::Result;
use forbear_core::Reason;
use forbear_core::signal::{BODY_START_BYTES, ResponseClass};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, SET_COOKIE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, Version, request, response};
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::debug;
use url::Url;

use super::answer::{Answer, forbid_retry};
use super::body::PartlyRead;
use super::delivery::Delivery;
use super::headers::remove_hop_by_hop;
use super::links::LinkRewriter;
use super::metrics::{Counted, Gauge};
use super::sample::Sampler;
use super::upstream::Upstream;
use crate::fetch::http::HttpFailure;
use crate::fetch::http::relay::Reuse;
use crate::gate::{Call, CallRequest, Gate, Verdict};
use crate::model::redact::Secrets;
use crate::settings::Additions;

/// A longer request body is streamed, so it has no cost and one attempt. A prompt with several images fits.
const MAX_BUFFERED_BODY_BYTES: usize = 16 << 20;
/// So is a body that takes longer than this to arrive, which may be live.
const MAX_BUFFERING_TIME: Duration = Duration::from_secs(5);
/// Bounds all buffered request bodies together.
const MAX_BUFFERED_BYTES: usize = 256 << 20;
/// Neither the caller nor the gate learns of a response until its start has been read, so that must be brief.
const MAX_START_TIME: Duration = Duration::from_millis(500);

/// What all requests share.
pub struct Forwarder {
    pub gate: Gate,
    pub max_wait: Option<Duration>,
    /// A caller takes all upstreams for one host, so with several origins it would send each the others' cookies.
    pub drops_cookies: bool,
    pub secrets: Secrets,
    pub buffered_bytes: Gauge,
    /// Refuses the requests that are waiting.
    pub stop_waiting: CancellationToken,
}

/// A request as it goes upstream.
struct Outgoing {
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: PartlyRead,
}

/// A response, with as much of its body as the gate must see before its verdict.
struct Received {
    head: response::Parts,
    body: PartlyRead,
    sampler: Option<Sampler>,
}

impl Forwarder {
    /// `address` is the request's URL at the upstream, and `host` is the caller's name for the proxy.
    pub async fn forward(
        &self,
        upstream: &Upstream,
        address: String,
        host: &HeaderValue,
        request::Parts { method, mut headers, .. }: request::Parts,
        body: Incoming,
    ) -> Result<Response<Delivery>, Answer> {
        let (settings, figures) = (self.gate.settings(), &upstream.figures);
        figures.counts().requests += 1;
        let url = Url::parse(&address).map_err(|error| Answer::bad_request(&format!("bad URL: {error}")))?;
        let relay = upstream.relay(&url, settings).map_err(|error| {
            Answer::new(StatusCode::BAD_GATEWAY, Reason::InternalError.name(), &format!("{error:#}"))
        })?;
        let (body, _buffered) = self.buffer(body).await?;
        let has_body = headers.contains_key(CONTENT_LENGTH) || headers.contains_key(TRANSFER_ENCODING);
        remove_hop_by_hop(&mut headers);
        let whole_body = body.as_whole().map(|body| &**body);
        let can_repeat = whole_body.is_some();
        let mut call = self.gate.call(CallRequest {
            method: &method,
            url: &url,
            headers: &headers,
            body: whole_body.filter(|body| !body.is_empty()),
            can_repeat,
            max_wait: self.max_wait,
        });
        let additions = settings.additions(&url, &url);
        let uri = with_added_query(address, &url, &additions)?;
        let mut outgoing = Outgoing { method, uri, headers, body };
        outgoing.complete_headers(&additions, has_body);

        let usual_reuse = if can_repeat && call.is_repeatable() { Reuse::Any } else { Reuse::Recent };
        let (mut reuse, mut attempt) = (usual_reuse, 0);
        loop {
            attempt += 1;
            self.wait(&mut call, upstream).await?;
            let in_flight = figures.in_flight.add(1);
            // A caller has timeouts of its own, and its leaving ends the request. So by default only the budget
            // bounds the wait for a head, and nothing bounds a body.
            let timeout = Some(call.profile().timeout).filter(|_| !call.profile().timeout_is_soft);
            let max_head_time = timeout.unwrap_or(call.profile().policy.budget);
            let deadline = after(Instant::now(), max_head_time);
            let (result, is_stale) = timeout_at(deadline, relay.send(outgoing.next_attempt(), reuse))
                .await
                .unwrap_or_else(|_| (Err(HttpFailure::timeout(max_head_time, "no response")), false));
            let result = match result {
                Ok(response) => Received::read(response, &call).await,
                Err(failure) => Err(failure),
            };
            self.record(upstream, &outgoing.method, &url, attempt, &result);

            let reached = result.as_ref().map_or_else(|failure| failure.reached, Received::may_have_acted);
            if is_stale && can_repeat && call.on_stale_connection(reached) {
                reuse = Reuse::Never;
                continue;
            }
            reuse = usual_reuse;
            let Received { head, body, mut sampler } = match result {
                Ok(received) => received,
                Err(failure) => match call.on_failure(failure.class, failure.reached) {
                    Verdict::Retry => continue,
                    Verdict::GiveUp => return Err(Answer::of_failure(&failure).without_retry()),
                    Verdict::Deliver => return Err(Answer::of_failure(&failure)),
                },
            };
            let verdict =
                call.on_response(head.status, &head.headers, sampler.as_mut().map_or(&[], Sampler::start));
            if verdict != Verdict::Retry {
                let delivery = Delivery::new(body, call, sampler, timeout.map(|_| deadline), in_flight);
                let mut response = Response::from_parts(head, delivery);
                let host = host.to_str().unwrap_or_default();
                let links = LinkRewriter { upstream, url: &url, host, added_query: &additions.query };
                self.adapt(&mut response, &links, verdict);
                return Ok(response);
            }
        }
    }

    /// Reads a request's body into memory if it may be. It counts as buffered until the second value is dropped.
    async fn buffer(&self, body: Incoming) -> Result<(PartlyRead, Counted), Answer> {
        let (mut body, mut buffered) = (PartlyRead::new(body, false), self.buffered_bytes.add(0));
        let mut has_room = true;
        if body.size_hint().lower() <= MAX_BUFFERED_BODY_BYTES as u64 {
            body.read_start(MAX_BUFFERING_TIME, |chunk| {
                has_room = buffered.grow(chunk.len()) <= MAX_BUFFERED_BYTES;
                has_room && buffered.amount() <= MAX_BUFFERED_BODY_BYTES
            })
            .await;
        }
        if !has_room {
            let limit = MAX_BUFFERED_BYTES >> 20;
            return Err(Answer::overloaded(&format!(
                "the proxy already holds {limit} MiB of request bodies"
            )));
        }
        if body.is_broken() {
            return Err(Answer::bad_request("the request's body is malformed or cut short"));
        }
        Ok((body, buffered))
    }

    async fn wait(&self, call: &mut Call, upstream: &Upstream) -> Result<(), Answer> {
        let (began, _waiting) = (Instant::now(), upstream.figures.waiting.add(1));
        let result = self.stop_waiting.run_until_cancelled(call.wait()).await;
        upstream.figures.counts().waited += began.elapsed();
        let stopping =
            || Answer::new(StatusCode::SERVICE_UNAVAILABLE, "shutting_down", "the proxy is stopping");
        Ok(result.ok_or_else(stopping)??)
    }

    fn record(
        &self,
        upstream: &Upstream,
        method: &Method,
        url: &Url,
        attempt: u32,
        result: &Result<Received, HttpFailure>,
    ) {
        let status = result.as_ref().map(|received| received.head.status.as_u16());
        debug!(
            "{method} {} attempt {attempt}: {}",
            self.secrets.mask_url(url),
            status.map_or_else(ToString::to_string, |status| status.to_string())
        );
        let mut counts = upstream.figures.counts();
        counts.retries += u64::from(attempt > 1);
        *counts.attempts.entry(status.ok()).or_default() += 1;
    }

    /// Makes the upstream's head fit for the caller.
    fn adapt(&self, response: &mut Response<Delivery>, links: &LinkRewriter<'_>, verdict: Verdict) {
        *response.version_mut() = Version::HTTP_11;
        remove_hop_by_hop(response.headers_mut());
        links.rewrite(response.headers_mut());
        if self.drops_cookies {
            response.headers_mut().remove(SET_COOKIE);
        }
        if verdict == Verdict::GiveUp {
            forbid_retry(response);
        }
    }
}

/// The caller's own text stays as it is, although `url` has some of its characters escaped.
fn with_added_query(mut address: String, url: &Url, additions: &Additions) -> Result<Uri, Answer> {
    if !additions.query.is_empty() {
        let mut longer = url.clone();
        additions.add_query(&mut longer);
        address += longer.as_str().get(url.as_str().len()..).unwrap_or_default();
    }
    Uri::try_from(address).map_err(|error| Answer::bad_request(&format!("bad URL: {error}")))
}

impl Outgoing {
    fn complete_headers(&mut self, additions: &Additions, has_body: bool) {
        for (name, value) in &additions.headers {
            self.headers.entry(name).or_insert_with(|| value.clone());
        }
        self.headers.remove(CONTENT_LENGTH);
        match self.body.size_hint().exact() {
            Some(_) if !has_body => None,
            Some(length) => self.headers.insert(CONTENT_LENGTH, length.into()),
            None => self.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        };
    }

    /// A body that is streamed can be taken only once.
    fn next_attempt(&mut self) -> Request<PartlyRead> {
        let copy = self.body.as_whole().cloned().map(PartlyRead::whole);
        let mut request = Request::new(copy.unwrap_or_else(|| mem::take(&mut self.body)));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        request
    }
}

impl Received {
    async fn read(response: Response<Incoming>, call: &Call) -> Result<Received, HttpFailure> {
        let (head, body) = response.into_parts();
        let length = body.size_hint().exact();
        let ends_with_connection = length.is_none()
            && head.version < Version::HTTP_2
            && !head.headers.contains_key(TRANSFER_ENCODING);
        let mut body = PartlyRead::new(body, ends_with_connection);
        let needs_start = start_may_change_verdict(&head, length, call);
        let mut sampler = (needs_start || call.has_cost())
            .then(|| Sampler::new(&head.headers, call.sample(), call.has_cost()));
        if let Some(sampler) = sampler.as_mut().filter(|_| needs_start) {
            let mut read = 0;
            body.read_start(MAX_START_TIME, |chunk| {
                sampler.push(chunk);
                read += chunk.len();
                read.max(sampler.start().len()) < BODY_START_BYTES
            })
            .await;
        }
        if body.is_broken() && head.status.is_success() {
            let class = ResponseClass::Transient(Reason::Truncated);
            return Err(HttpFailure {
                class,
                detail: "the body stopped before its end".into(),
                reached: true,
            });
        }
        Ok(Received { head, body, sampler })
    }

    fn may_have_acted(&self) -> bool {
        self.head.status != StatusCode::MISDIRECTED_REQUEST
    }
}

/// A failure's body may state a wait, and a small success in JSON may be a rejection. Events are never held back.
fn start_may_change_verdict(head: &response::Parts, length: Option<u64>, call: &Call) -> bool {
    let label = head.headers.get(CONTENT_TYPE).and_then(|label| label.to_str().ok());
    let media_type = forbear_content::media_type(label).unwrap_or_default();
    let is_json = media_type.ends_with("/json") || media_type.ends_with("+json");
    let is_small = length.is_none_or(|length| length <= BODY_START_BYTES as u64);
    media_type != "text/event-stream"
        && (!head.status.is_success() || is_json && is_small || call.profile().throttle.reads_body())
}
