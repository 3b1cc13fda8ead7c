//! Items that a gateway fetches. One may take several steps, each queued and retried by itself:
//! a fetch and then a render, or a render, a screenshot and the download of its picture.

use std::sync::Arc;

use forbear_core::retry::RetryPolicy;
use forbear_core::schedule::{InFlight, Next};
use forbear_core::{Outcome, Reason, State, Time};

use super::Engine;
use super::flights::INTERNAL_ERROR;
use super::judging::{Judged, Trial};
use super::relay::{self, Relay, Relayed, Step};
use super::work::Work;
use crate::fetch::address::seems_public;
use crate::fetch::gateway::GatewayReply;
use crate::fetch::http::Exchange;
use crate::model::body::Body;
use crate::model::gateway::GatewayService;
use crate::model::request::{FetchMode, RequestSpec, parse_url};
use crate::model::{Change, Failed, HistoryEntry, ItemResult, ResponseHead, Role};
use crate::store::SendFilter;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

impl Engine {
    /// Readies work for its gateway, if it has one, or says why it cannot go there.
    pub(super) fn book(&self, work: &mut Work) -> Result<(), Failed> {
        let (settings, claim) = (&self.parts.settings, &work.claim);
        let Some(gateway) = settings.gateway(&claim.spec.url) else { return Ok(()) };
        let refuse = |reason: Reason, why| Err(Failed { outcome: reason.on_arrival(), detail: Some(why) });
        if let Some(why) = settings.gateway_refusal(&claim.spec) {
            return refuse(Reason::GatewayUnsupported, why);
        }
        if claim.items.iter().any(|item| item.provenance.role == Role::Sitemap) {
            let why = "a gateway gives Markdown, which a sitemap cannot be read from";
            return refuse(Reason::GatewayUnsupported, why.to_owned());
        }
        if work.chain.public_only && !seems_public(&claim.spec.url) {
            return refuse(Reason::PrivateAddress, "a public page led to a private address".to_owned());
        }
        // A retry would gain nothing from the copy that has failed.
        let fresh = claim.is_refresh || self.run.sends == SendFilter::Selected;
        work.relay = Some(Box::new(Relay::new(gateway.clone(), GatewayService::first(work.mode), fresh)));
        work.claim.previous = None;
        Ok(())
    }

    pub(super) fn read_relayed(
        &mut self,
        now: Time,
        mut flight: InFlight<Box<Work>>,
        exchange: &Exchange,
        relayed: Option<Relayed>,
    ) {
        let reply = relayed.as_ref().map(|relayed| &relayed.reply);
        let (landing, mut attempt, detail) = relay::account(self.run, now, &flight, exchange, reply);
        if let Some(cost) = attempt.credits_used.or((!attempt.is_billed).then_some(0.0)) {
            flight.bill(cost);
        }
        let (number, work) = (flight.attempt(), flight.work_mut());
        work.detail = detail;
        let request = work.claim.request;
        self.observe(now, &flight, &attempt);
        let next = self.scheduler.on_completion(now, flight, &landing);
        if let Next::Retrying(delay) = next {
            attempt.delay_ms = Some(super::reading::millis(delay));
        }
        self.record(now, request, false, attempt);
        match (next, relayed, &exchange.response) {
            (Next::Retrying(_), ..) => {}
            (Next::Ended(work, outcome), ..) => self.fail(now, *work, outcome),
            (Next::Accepted(mut work), Some(Relayed { reply, page }), Ok(response)) => {
                work.relay.iter_mut().for_each(|relay| relay.failures += number - 1);
                if work.service() == Some(GatewayService::Screenshot) {
                    return self.send_for_picture(now, work, &reply, response.is_public);
                }
                let head = relay::head(&work, response, &reply, now);
                self.page_relayed(now, work, (head, page), &reply);
            }
            (Next::Accepted(work), ..) => self.fail(now, *work, INTERNAL_ERROR),
            (Next::Redirected(hop), ..) => self.fail(now, *hop.into_work(), INTERNAL_ERROR),
        }
    }

    fn page_relayed(
        &mut self,
        now: Time,
        mut work: Box<Work>,
        page: (ResponseHead, Body),
        reply: &GatewayReply,
    ) {
        let warning =
            reply.fields.warning.as_ref().map(|words| GatewayReply::clip(&work.secrets.words(words)));
        let Some(relay) = &mut work.relay else { return };
        relay.warning = warning.map(|words| format!("{} warns: {words}", relay.gateway.provider.name()));
        relay.seems_a_shell = reply.looks_like_shell;
        if work.mode == FetchMode::Screenshot {
            relay.page = Some(page);
            return self.take_step(now, work, Step::Order(GatewayService::Screenshot));
        }
        self.judge_relayed(work, page);
    }

    fn send_for_picture(&mut self, now: Time, mut work: Box<Work>, reply: &GatewayReply, public_only: bool) {
        match parse_url(reply.fields.snapshot_url.as_deref().unwrap_or_default(), None) {
            Ok(url) => self.take_step(now, work, Step::Download(RequestSpec::get(url), public_only)),
            Err(why) => {
                work.detail = Some(format!("its address is of no use: {why}"));
                self.fail(now, *work, Reason::InvalidShape.on_arrival());
            }
        }
    }

    pub(super) fn picture_arrived(&mut self, now: Time, mut work: Box<Work>, picture: &Body) {
        let png = picture.read().ok().filter(|bytes| bytes.starts_with(PNG));
        match work.relay.as_mut().and_then(|relay| relay.page.take_if(|_| png.is_some())) {
            Some((head, body)) => self.judge_relayed(work, (head, Body { screenshot: png, ..body })),
            None => {
                work.detail = Some("it is not a PNG".to_owned());
                self.fail(now, *work, Reason::InvalidShape.on_arrival());
            }
        }
    }

    /// Queues an item's next step, with the attempts and the time that the earlier ones have left it.
    fn take_step(&mut self, now: Time, mut work: Box<Work>, step: Step) {
        let (settings, policy) = (&self.parts.settings, work.policy());
        let Some(relay) = &mut work.relay else { return };
        let route = match &step {
            Step::Order(service) => settings.route_via(&relay.gateway, *service, &work.claim.spec.url),
            Step::Download(spec, _) => settings.route(&spec.url, settings.credential(spec, &spec.url)),
        };
        let attempts = policy.attempts.saturating_sub(relay.failures).max(1);
        relay.step = step;
        work.restart();
        let budget = work.expires.since(now);
        if budget.is_zero() {
            return self.fail(now, *work, Outcome::new(State::BudgetExhausted, Reason::Timeout));
        }
        self.scheduler.push(now, &Arc::new(route), RetryPolicy { attempts, budget, ..policy }, work);
    }

    fn judge_relayed(&mut self, work: Box<Work>, (head, body): (ResponseHead, Body)) {
        let mut jury = work.jury_meanwhile(&self.parts.settings);
        jury.scout.final_url = head.base().parse().unwrap_or_else(|_| work.claim.spec.url.clone());
        let trial = Trial { request: work.claim.request, jury, head, body };
        self.begin_trial(trial, |change, weight| Judged::Relayed { change, weight, work });
    }

    /// Ends an item with its verdicts, unless they call for a render.
    pub(super) fn relayed_judged(&mut self, now: Time, mut work: Box<Work>, mut change: Change) {
        let may_render = work.mode == FetchMode::Auto && work.service() == Some(GatewayService::Fetch);
        if let (Change::Fetched(_, _, verdicts), Some(relay)) = (&mut change, &mut work.relay) {
            let findings = verdicts.iter_mut().filter_map(|verdict| verdict.result.as_mut().ok());
            findings.for_each(|findings| {
                findings.warnings.extend(relay.warning.clone());
                if relay.seems_a_shell && findings.evidence.is_empty() {
                    findings.warnings.push(
                        "the gateway's page has next to no text, as a JavaScript shell or a challenge has"
                            .to_owned(),
                    );
                }
            });
            let wants_render = |verdict: &ItemResult| match &verdict.result {
                Ok(findings) => relay.seems_a_shell && findings.evidence.is_empty(),
                Err((reason, _)) => *reason == Reason::ExpectedContentMissing || verdict.needs_javascript,
            };
            if may_render && relay.gateway.provider.has_separate_render() && verdicts.iter().any(wants_render)
            {
                relay.fallback = verdicts.iter().all(|verdict| verdict.result.is_ok()).then_some(change);
                return self.take_step(now, work, Step::Order(GatewayService::Render));
            }
        }
        self.windows.released(&work.lane, true);
        self.outbox.push(now, change);
    }

    /// Has the job note a request that may cost credits before it leaves, or that it has not left after all.
    pub(super) fn note_billing(&mut self, now: Time, flight: &InFlight<Box<Work>>, is_billed: bool) {
        if flight.route().price > 0 {
            let attempt = HistoryEntry { is_billed, ..super::reading::attempt(self.run, now, flight, None) };
            self.outbox.push(now, Change::Billing(flight.work().claim.request, Box::new(attempt)));
        }
    }
}
