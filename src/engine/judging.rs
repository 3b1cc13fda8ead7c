//! Bodies going to be judged, and their verdicts coming back.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use forbear_common::error::{Context, Result};
use forbear_core::Time;

use super::Engine;
use super::flights::internal_error;
use super::work::Work;
use crate::model::body::{Body, CHUNK_BYTES};
use crate::model::{Change, LaneName, RequestId, ResponseHead, StoredDocument};
use crate::validate::Validator;

/// A finished judgement, and what its body held in the meantime.
pub(super) enum Judged {
    Fetched { change: Change, weight: u64 },
    Stored { change: Change, lane: LaneName },
    Rendered(Vec<Change>),
    Relayed { change: Change, weight: u64, work: Box<Work> },
}

/// A response that has just arrived, and its jury.
pub(super) struct Trial {
    pub request: RequestId,
    pub jury: Validator,
    pub head: ResponseHead,
    pub body: Body,
}

impl Trial {
    fn hold(self) -> io::Result<Change> {
        let Trial { request, jury, head, body } = self;
        let verdicts = jury.deliberate(&head, body.len, &body.chunks, &[])?;
        Ok(Change::Fetched(request, Box::new((head, body)), verdicts))
    }

    fn hold_here(self) -> Result<Change> {
        conclude(self.request, catch_unwind(AssertUnwindSafe(|| self.hold())).ok())
    }

    pub async fn hold_off_thread(self) -> Result<Change> {
        off_thread(self.request, || self.hold()).await
    }
}

impl Engine {
    pub(super) fn judge_fetched(
        &mut self,
        now: Time,
        work: Work,
        head: ResponseHead,
        link_header: Option<String>,
        body: Body,
    ) -> Result<()> {
        self.windows.released(&work.lane, true);
        let (request, jury) = (work.claim.request, work.jury(&self.parts.settings, link_header));
        match jury.at_a_glance(&head, body.len) {
            Some(verdicts) => {
                self.outbox.push(now, Change::Fetched(request, Box::new((head, body)), verdicts))
            }
            None if jury.is_quick(body.len) => {
                self.outbox.push(now, Trial { request, jury, head, body }.hold_here()?)
            }
            None => self.begin_trial(Trial { request, jury, head, body }, |change, weight| Judged::Fetched {
                change,
                weight,
            }),
        }
        Ok(())
    }

    /// Holds a trial once a core is free. Until then its body counts against the outbox.
    pub(super) fn begin_trial(
        &mut self,
        trial: Trial,
        judged: impl FnOnce(Change, u64) -> Judged + Send + 'static,
    ) {
        let (weight, cores) =
            (trial.body.chunks.compressed_len() + trial.body.len.min(CHUNK_BYTES as u64), self.cores.clone());
        self.outbox.judging_began(weight);
        self.judging.spawn(async move {
            let _turn = cores.acquire().await;
            Ok(judged(trial.hold_off_thread().await?, weight))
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

    pub(super) fn judge_stored(&mut self, mut work: Work, document: StoredDocument) {
        work.arrive_at(document.head.base());
        let (store, turns, lane) = (self.parts.store.clone(), self.cores.clone(), work.lane.clone());
        let (request, jury) =
            (work.claim.request, work.jury(&self.parts.settings, document.head.headers.get("link").cloned()));
        self.judging.spawn(async move {
            let _turn = turns.acquire().await;
            let change = match jury.at_a_glance(&document.head, document.bytes) {
                Some(verdicts) => Change::Validated(request, document.id, verdicts),
                None => {
                    let chunks = store.body(document.id, u64::MAX).await?;
                    let mut earlier = Vec::new();
                    for document in jury.items.iter().filter_map(|item| item.earlier.as_ref()) {
                        earlier.push((document.id, store.body(document.id, u64::MAX).await?));
                    }
                    off_thread(request, move || {
                        let verdicts = jury.deliberate(&document.head, document.bytes, &chunks, &earlier)?;
                        Ok(Change::Validated(request, document.id, verdicts))
                    })
                    .await?
                }
            };
            Ok(Judged::Stored { change, lane })
        });
    }
}

async fn off_thread(
    request: RequestId,
    judge: impl FnOnce() -> io::Result<Change> + Send + 'static,
) -> Result<Change> {
    conclude(request, tokio::task::spawn_blocking(judge).await.ok())
}

/// A judgement that has panicked costs only its own request. One that cannot read the disk ends the run.
fn conclude(request: RequestId, judged: Option<io::Result<Change>>) -> Result<Change> {
    match judged {
        Some(change) => change.context(|| "cannot read a body back"),
        None => Ok(Change::Failed(request, internal_error())),
    }
}
