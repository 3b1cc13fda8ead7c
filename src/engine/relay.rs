//! One exchange with a gateway: the request, and what the scheduler and the job learn from the reply.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use forbear_common::error::{Context, Result};
use forbear_core::schedule::{Completion, InFlight};
use forbear_core::signal::{self, CountedBy, ResponseClass};
use forbear_core::{Reason, Time};

use super::reading;
use super::work::Work;
use crate::fetch::address::seems_public;
use crate::fetch::gateway::{self, GatewayReply, GatewayRequest};
use crate::fetch::http::{Exchange, HttpRequest, HttpResponse};
use crate::model::body::{Body, BodyWriter};
use crate::model::gateway::{Gateway, GatewayService, Provider};
use crate::model::request::{FetchMode, RequestSpec, parse_url};
use crate::model::{Change, HistoryEntry, ResponseHead};
use crate::settings::Settings;
use crate::store::RunInfo;

/// Where an item stands with its gateway.
#[derive(Debug)]
pub struct Relay {
    pub gateway: Arc<Gateway>,
    pub step: Step,
    fresh: bool,
    /// Attempts that earlier steps have lost.
    pub failures: u32,
    /// The page, while its picture is being got.
    pub page: Option<(ResponseHead, Body)>,
    pub warning: Option<String>,
    pub seems_a_shell: bool,
    /// An accepted fetch, which stands if the render after it fails.
    pub fallback: Option<Change>,
}

#[derive(Debug)]
pub enum Step {
    Order(GatewayService),
    /// Of a picture, and whether its address must be public.
    Download(RequestSpec, bool),
}

/// A reply, with its Markdown as a body.
pub struct Relayed {
    pub reply: GatewayReply,
    pub page: Body,
}

impl Relay {
    pub fn new(gateway: Arc<Gateway>, service: GatewayService, fresh: bool) -> Relay {
        let (failures, page, warning, seems_a_shell, fallback) = Default::default();
        Relay { gateway, step: Step::Order(service), fresh, failures, page, warning, seems_a_shell, fallback }
    }

    /// The request that stands in for `direct`. Of that, only the URL and the limits go into it.
    pub fn request(&self, service: GatewayService, direct: HttpRequest, settings: &Settings) -> HttpRequest {
        let order =
            GatewayRequest { target: &direct.url, service, fresh: self.fresh, timeout: direct.timeout };
        let (url, mut headers, body) = gateway::request(&self.gateway, &order);
        let agent = settings.user_agent(&url).parse().ok();
        headers.extend(agent.map(|agent| (http::header::USER_AGENT, agent)));
        HttpRequest {
            method: self.gateway.provider.method(),
            url,
            headers,
            body,
            public_only: false,
            ..direct
        }
    }
}

/// Takes a whole reply out of its JSON, off the I/O threads.
pub async fn unwrap(
    (provider, service): (Provider, GatewayService),
    exchange: Exchange,
    spill_dir: Arc<Path>,
) -> Result<(Exchange, Option<Relayed>)> {
    let read =
        move |HttpResponse { status, headers, sample: glimpse, body, .. }: &HttpResponse| -> io::Result<Relayed> {
            let mut json = Vec::new();
            match body {
                Some(Ok(body)) => drop(body.chunks.reader().read_to_end(&mut json)?),
                _ => json.extend(&glimpse.start),
            }
            let mut reply = gateway::read(provider, service, status.as_u16(), headers, &json);
            if let Some(Err(failure)) = body {
                (reply.class, reply.fields.message) = (failure.class, Some(failure.detail.clone()));
            }
            let mut spool = BodyWriter::new(spill_dir);
            spool.write(reply.fields.markdown.take().unwrap_or_default().as_bytes())?;
            Ok(Relayed { reply, page: spool.finish()? })
        };
    let unwrapped = tokio::task::spawn_blocking(move || {
        let relayed = exchange.response.as_ref().ok().map(read).transpose();
        relayed.map(|relayed| (exchange, relayed))
    });
    unwrapped.await.context(|| "reading a gateway's reply stopped")?.context(|| "cannot keep a body on disk")
}

/// How the request ended, its entry in the history, and words for its item if it failed.
pub fn account(
    run: RunInfo,
    now: Time,
    flight: &InFlight<Box<Work>>,
    exchange: &Exchange,
    reply: Option<&GatewayReply>,
) -> (Completion, HistoryEntry, Option<String>) {
    let (Ok(response), Some(reply)) = (&exchange.response, reply) else {
        let landing = reading::landing(flight.work(), exchange, now);
        let (attempt, detail) = reading::account(run, now, flight, None, &landing);
        let is_billed = attempt.is_billed && landing.0.reached;
        return (
            landing.0,
            HistoryEntry { is_billed, ..attempt },
            detail.map(|why| format!("the gateway: {why}")),
        );
    };
    let (said, secrets) = (&reply.fields, &flight.work().secrets);
    let landing = (landing(response, reply, exchange, now), None);
    let (attempt, _) = reading::account(run, now, flight, Some(response), &landing);
    let attempt = HistoryEntry {
        target_status: said.target_status,
        error_code: said.code.as_ref().map(|code| GatewayReply::clip(&secrets.mask(code))),
        credits_used: said.credits,
        is_billed: attempt.is_billed && !reply.is_refused,
        ..attempt
    };
    let detail = attempt.reason.map(|reason| {
        let words = match (reason, said.message.as_ref().or(said.code.as_ref())) {
            (_, Some(words)) => format!(": {}", GatewayReply::clip(&secrets.words(words))),
            (Reason::InvalidJson, _) => ", but not in JSON".to_owned(),
            (Reason::InvalidShape, _) => ", but without what was asked for".to_owned(),
            _ => String::new(),
        };
        let target = said.target_status.map(|status| format!(", and reports HTTP {status} for the page"));
        format!("the gateway answered HTTP {}{}{words}", response.status.as_u16(), target.unwrap_or_default())
    });
    (landing.0, attempt, detail)
}

fn landing(response: &HttpResponse, reply: &GatewayReply, exchange: &Exchange, now: Time) -> Completion {
    // Waits and allowances are read as from any server, but never out of the page that a reply holds.
    let (status, body) = match reply.class {
        ResponseClass::Throttled | ResponseClass::TooConcurrent => (429, &response.sample.start[..]),
        ResponseClass::Transient(_) => (503, &[][..]),
        _ => (response.status.as_u16(), &[][..]),
    };
    let mut signal = signal::read(&signal::ResponseInfo {
        status,
        headers: &response.headers,
        body_start: body,
        body_end: &[],
        now,
    });
    let is_the_targets = reply.fields.blames_target && signal.wait.is_none() && signal.allowances.is_empty();
    signal.counted = Some(if is_the_targets { CountedBy::Host } else { CountedBy::Credential });
    (signal.class, signal.retryable) = (reply.class, reply.fields.retryable);
    Completion { signal, status: Some(response.status.as_u16()), took: exchange.took, reached: true }
}

/// What is stored of a page beside its Markdown.
pub fn head(
    work: &Work,
    response: &HttpResponse,
    GatewayReply { fields: said, .. }: &GatewayReply,
    now: Time,
) -> ResponseHead {
    let (target, secrets) = (&work.claim.spec.url, &work.secrets);
    let final_url = said.final_url.as_deref().and_then(|url| parse_url(url, None).ok());
    ResponseHead {
        status: said.target_status.unwrap_or(response.status.as_u16()),
        url: secrets.url(target),
        final_url: final_url.as_ref().map(|url| secrets.url(url)),
        mode: match work.mode {
            FetchMode::Auto if work.service() == Some(GatewayService::Render) => FetchMode::Render,
            FetchMode::Auto => FetchMode::Fetch,
            mode => mode,
        },
        title: said.title.as_ref().map(|title| GatewayReply::clip(&secrets.mask(title))),
        cached_at: said.cached_at,
        content_type: Some(gateway::MARKDOWN.to_owned()),
        headers: [("content-type".to_owned(), gateway::MARKDOWN.to_owned())].into(),
        fetched_at: now,
        is_public: response.is_public || seems_public(target) || final_url.as_ref().is_some_and(seems_public),
    }
}
