//! The one loop.
//!
//! Each turn starts whatever can start: a round with the ledger, a claim, a commit. Then it waits
//! for any of those, a response, a judgement or a timer, and hands the result on.

use std::pin::pin;
use std::time::Duration;

use forbear_common::error::{Context, Result};
use forbear_core::round::RoundReply;
use forbear_core::{Outcome, Reason, State, Time};
use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::worker::Heard;
use super::{Engine, RunEvent};
use crate::input::ImportEvent;
use crate::model::{Change, ClaimedRequest, LaneName, RequestId};
use crate::observe::LaneCount;

/// After a deadline or a signal, how long reading input and judging bodies may go on.
const GRACE: Duration = Duration::from_millis(400);

/// A call to the ledger or the store that has returned.
pub(super) enum Done {
    Answered(RoundReply),
    Counted(Vec<LaneCount>),
    Observed,
    Claimed(Vec<(LaneName, u32)>, Vec<Vec<ClaimedRequest>>),
    Committed(Vec<LaneName>, Vec<RequestId>),
    Heard(Heard),
}

impl Engine {
    pub(super) async fn turn_until_done(
        &mut self,
        import: impl Future<Output = Result<()>> + Send + 'static,
        mut imported: mpsc::UnboundedReceiver<ImportEvent>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<()> {
        let (clock, mut cancelled) = (self.parts.clock, pin!(cancelled));
        let mut importing = JoinSet::new();
        importing.spawn(import);
        let mut bad_input = Ok(());
        loop {
            let now = clock.now();
            if self.deadline.is_some_and(|deadline| now >= deadline) {
                self.halt(now, Outcome::new(State::Deferred, Reason::Deadline))?;
            }
            if self.halted.is_some_and(|(_, grace_ends)| now >= grace_ends) {
                importing.abort_all();
                self.judging.abort_all();
                self.judging.detach_all();
            }
            self.advance(now);
            if self.is_idle()
                && !self.awaits_others()
                && importing.is_empty()
                && self.outbox.is_empty()
                && self.calls.is_empty()
            {
                break;
            }
            let wake = self.next_wake(now);
            tokio::select! {
                biased;
                () = &mut cancelled, if self.halted.is_none() => self.halt(clock.now(), Outcome::CANCELLED)?,
                Some(done) = self.calls.next() => self.take(clock.now(), done?)?,
                Some(joined) = self.sending.join_next_with_id() => {
                    self.land(clock.now(), joined)?;
                    while let Some(joined) = self.sending.try_join_next_with_id() {
                        self.land(clock.now(), joined)?;
                    }
                }
                Some(judged) = self.judging.join_next() => {
                    self.take_judgement(clock.now(), judged.context(|| "judging stopped")??);
                }
                Some((request, tab)) = self.errands_given.recv() => {
                    self.fetch_for_page(clock.now(), request, tab);
                }
                news = imported.recv(), if self.is_importing => self.take_news(clock.now(), news),
                Some(ended) = importing.join_next() => {
                    bad_input = ended.unwrap_or(Ok(()));
                    if bad_input.is_err() {
                        self.halt(clock.now(), Outcome::CANCELLED)?;
                    }
                }
                () = clock.sleep_until(wake) => {}
            }
        }
        let stop = self.halted.map(|(outcome, _)| outcome).or(self.scheduler.stopped());
        let reviewed = self.last_review(clock.now(), stop).await;
        let ended = self.parts.store.end_run(self.run, clock.now(), stop).await;
        bad_input.and(ended).and(reviewed)
    }

    pub(super) fn halt(&mut self, now: Time, outcome: Outcome) -> Result<()> {
        if self.halted.is_some() {
            return Ok(());
        }
        self.halted = Some((outcome, now + GRACE));
        self.scheduler.stop(outcome);
        self.cut_off_all(now, outcome)
    }

    /// Starts the calls that are due.
    fn advance(&mut self, now: Time) {
        let (store, run) = (self.parts.store.clone(), self.run);
        if let Some(round) = self.scheduler.poll_round(now, self.holds_lease(now) && !self.outbox.is_full()) {
            let ledger = self.parts.ledger.clone();
            self.calls.push(Box::pin(async move { ledger.apply(round).await.map(Done::Answered) }));
        }
        self.take_events(now);
        if !(self.is_claiming
            || self.awaits_files
            || self.halted.is_some()
            || self.outbox.is_full()
            || self.is_sated())
        {
            let (store, wants) = (store.clone(), self.windows.wants(now, self.scheduler.stopped().is_none()));
            if !wants.is_empty() {
                self.is_claiming = true;
                self.calls.push(Box::pin(async move {
                    Ok(Done::Claimed(wants.clone(), store.claim(run, wants).await?))
                }));
            }
        }
        if self.review_due().is_some_and(|due| due <= now) {
            self.begin_review(now);
        }
        if let Some(changes) = self.outbox.take(now, self.is_idle()) {
            self.observer.on_commit(now, &changes);
            self.recording = std::mem::take(&mut self.unrecorded);
            let settled = changes.iter().filter_map(Change::finished_request).collect();
            self.calls.push(Box::pin(async move {
                Ok(Done::Committed(store.commit(run, changes).await?, settled))
            }));
        }
        self.keep_in_touch(now);
    }

    fn take_news(&mut self, now: Time, news: Option<ImportEvent>) {
        match news {
            Some(ImportEvent::Lanes(lanes)) => {
                self.observer.on_imported(now, &lanes);
                self.windows.gained(lanes);
            }
            Some(ImportEvent::Files) => (self.awaits_files, self.observer.is_streaming) = (false, true),
            None => self.is_importing = false,
        }
    }

    fn take(&mut self, now: Time, done: Done) -> Result<()> {
        match done {
            Done::Heard(heard) => self.hear(now, heard)?,
            Done::Answered(answer) => {
                let flights = self.scheduler.on_reply(now, answer);
                self.take_events(now);
                flights.into_iter().for_each(|flight| self.depart(now, flight));
            }
            Done::Counted(counts) => self.review(now, counts),
            Done::Observed => self.reviewed(),
            Done::Claimed(wants, claims) => {
                self.is_claiming = false;
                for ((lane, wanted), claims) in wants.into_iter().zip(claims) {
                    self.windows.claimed(&lane, wanted, claims.len() as u32);
                    claims.into_iter().for_each(|claim| self.admit(now, &lane, claim));
                }
            }
            Done::Committed(lanes, settled) => {
                if !settled.is_empty() {
                    (self.parts.notify)(RunEvent::Committed(&settled));
                }
                self.outbox.committed();
                self.windows.gained(lanes);
                for flight in std::mem::take(&mut self.recording) {
                    if self.scheduler.is_held(now, &flight) {
                        let route = flight.route().clone();
                        self.note_billing(now, &flight, false);
                        self.scheduler.put_back(now, flight, &route);
                    } else {
                        self.send(now, flight);
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether no more results are coming, unless a call brings more work.
    pub(super) fn is_idle(&self) -> bool {
        // With no item left, whatever still waits is the request of a tab that has closed.
        let is_all_sent = self.windows.is_drained() || self.halted.is_some() && self.scheduler.is_empty();
        is_all_sent && !self.is_importing && self.judging.is_empty()
    }

    fn next_wake(&self, now: Time) -> Time {
        let halt =
            self.halted.map_or(self.deadline, |(_, grace_ends)| Some(grace_ends).filter(|end| *end > now));
        [self.scheduler.next_wake(), self.outbox.due(), self.next_contact(), self.review_due(), halt]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(Time::NEVER)
    }
}
