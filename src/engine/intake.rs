//! Requests coming from the store's queue, and bodies going to be judged.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use forbear_core::{Outcome, Reason, Route, State, Time};

use super::Engine;
use super::flights::internal_error;
use super::gate::Visitor;
use super::work::Work;
use crate::body::{Body, CHUNK};
use crate::discover::Role;
use crate::error::{Context, Result};
use crate::policy::request::Mode;
use crate::store::{Change, Claim, Document, Failed, Head, LaneName, RequestId, Stored};

/// A finished judgement, and what its body held in the meantime.
pub(super) enum Judged {
    Fetched { change: Change, weight: u64 },
    Stored { change: Change, lane: LaneName },
    Rendered(Vec<Change>),
    Relayed { change: Change, weight: u64, work: Box<Work> },
}

impl Engine {
    pub(super) fn admit(&mut self, now: Time, lane: &LaneName, mut claim: Claim) {
        let (request, stored, settings) = (claim.request, claim.stored.take(), self.parts.settings.clone());
        let work = Work::new(claim, lane.clone(), &settings);
        let change = match stored {
            _ if work.claim.items.is_empty() || work.is_refresh_of_a_write() => Change::Unwanted(request),
            Some(Stored::Failure(failed)) => Change::Failed(request, failed),
            Some(Stored::Response(document)) => return self.judge_stored(*work, document),
            None => {
                let route = settings.first_route(&work.claim.spec);
                let route = self.endpoints.narrowed(&route, &work.chain.url).unwrap_or(route);
                if route.name == *lane {
                    return self.take_up(now, work, route);
                }
                // The settings, or what is known of its host, have changed since it was queued.
                Change::Moved(request, route.name)
            }
        };
        self.windows.released(lane, false);
        self.outbox.push(now, change);
    }

    fn take_up(&mut self, now: Time, mut work: Box<Work>, route: Route) {
        self.observer.taken_up(now, &work.lane, work.claim.request);
        if let Err(Failed { outcome, detail }) = self.book(&mut work) {
            work.detail = detail;
            return self.fail(now, *work, outcome);
        }
        let has_role = |role| work.claim.items.iter().any(|item| item.lead.role == role);
        if !has_role(Role::Sitemap) {
            if self.pages_left == 0 && !has_role(Role::Input) {
                return self.fail(now, *work, Outcome::new(State::Deferred, Reason::PageCap));
            }
            self.pages_left = self.pages_left.saturating_sub(1);
        }
        let must_wait = work.mode != Mode::Fetch && work.relay.is_none() && self.backlog.is_full();
        let visitor = Visitor::First(work, Arc::new(route));
        if must_wait { self.backlog.waiting.push_back(visitor) } else { self.pass_gate(now, visitor) }
    }

    pub(super) fn judge_fetched(
        &mut self,
        now: Time,
        work: Work,
        head: Head,
        link_header: Option<String>,
        body: Body,
    ) {
        self.windows.released(&work.lane, true);
        let (request, weight, jury) = (
            work.claim.request,
            body.chunks.weight() + body.len.min(CHUNK as u64),
            work.jury(&self.parts.settings, link_header),
        );
        if let Some(verdicts) = jury.at_a_glance(&head, body.len) {
            return self.outbox.push(now, Change::Fetched(request, Box::new((head, body)), verdicts));
        }
        if jury.is_quick(body.len) {
            let verdicts =
                catch_unwind(AssertUnwindSafe(|| jury.deliberate(&head, body.len, &body.chunks, &[])));
            let change = match verdicts {
                Ok(Ok(verdicts)) => Change::Fetched(request, Box::new((head, body)), verdicts),
                _ => Change::Failed(request, internal_error()),
            };
            return self.outbox.push(now, change);
        }
        self.outbox.judging_began(weight);
        let turns = self.cores.clone();
        self.judging.spawn(async move {
            let _turn = turns.acquire().await;
            let change = off_thread(request, move || {
                let verdicts = jury.deliberate(&head, body.len, &body.chunks, &[])?;
                Ok(Change::Fetched(request, Box::new((head, body)), verdicts))
            });
            Ok(Judged::Fetched { change: change.await?, weight })
        });
    }

    pub(super) fn take_judgement(&mut self, now: Time, judged: Judged) {
        let change = match judged {
            Judged::Fetched { change, weight } => {
                self.outbox.judging_ended(weight);
                change
            }
            Judged::Rendered(changes) => {
                changes.into_iter().for_each(|change| self.outbox.push(now, change));
                return self.rendering_ended(now);
            }
            Judged::Relayed { change, weight, work } => {
                self.outbox.judging_ended(weight);
                return self.relayed_judged(now, work, change);
            }
            Judged::Stored { change, lane } => {
                self.windows.released(&lane, false);
                change
            }
        };
        self.outbox.push(now, change);
    }

    fn judge_stored(&mut self, mut work: Work, document: Document) {
        work.arrive_at(document.head.base());
        let (store, turns, lane) = (self.parts.store.clone(), self.cores.clone(), work.lane.clone());
        let (request, jury) =
            (work.claim.request, work.jury(&self.parts.settings, document.head.headers.get("link").cloned()));
        self.judging.spawn(async move {
            let _turn = turns.acquire().await;
            let change = match jury.at_a_glance(&document.head, document.bytes) {
                Some(verdicts) => Change::Judged(request, document.id, verdicts),
                None => {
                    let chunks = store.body(document.id, u64::MAX).await?;
                    let mut earlier = Vec::new();
                    for document in jury.items.iter().filter_map(|item| item.earlier.as_ref()) {
                        earlier.push((document.id, store.body(document.id, u64::MAX).await?));
                    }
                    off_thread(request, move || {
                        let verdicts = jury.deliberate(&document.head, document.bytes, &chunks, &earlier)?;
                        Ok(Change::Judged(request, document.id, verdicts))
                    })
                    .await?
                }
            };
            Ok(Judged::Stored { change, lane })
        });
    }
}

/// Runs a judgement off the I/O threads. A panic in it costs only its own request.
pub(super) async fn off_thread(
    request: RequestId,
    judge: impl FnOnce() -> std::io::Result<Change> + Send + 'static,
) -> Result<Change> {
    match tokio::task::spawn_blocking(judge).await {
        Ok(change) => change.context(|| "cannot read a body back"),
        Err(_) => Ok(Change::Failed(request, internal_error())),
    }
}
