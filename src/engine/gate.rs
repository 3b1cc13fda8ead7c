//! robots.txt, which each request passes before it queues for its scopes.
//!
//! An origin's file is an errand of the engine's own. It spends from the same budget as any request,
//! and the origin's work waits here until it is in.

use std::collections::HashMap;
use std::io::Read;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use forbear_core::robots::{self, Robots};
use forbear_core::schedule::Hop;
use forbear_core::{Outcome, Rate, Reason, Route, State, Time};
use url::{Position, Url};

use super::work::{Purpose, Work};
use super::{Engine, RunEvent};
use crate::model::body::Body;
use crate::model::{Change, Failed};

/// As long as RFC 9309 lets a copy be used.
const KEPT: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(super) struct Gate(HashMap<String, Entry>);

enum Entry {
    /// With how many times the errand has been run.
    Asking(Vec<Visitor>, usize),
    Known {
        robots: Robots,
        until: Time,
    },
    Closed(Failed),
}

/// A request, and the route that it is to queue on.
pub(super) enum Visitor {
    First(Box<Work>, Arc<Route>),
    Redirected(Hop<Box<Work>>, Arc<Route>),
}

impl Visitor {
    fn work(&mut self) -> &mut Work {
        match self {
            Visitor::First(work, _) => work,
            Visitor::Redirected(hop, _) => hop.work_mut(),
        }
    }

    fn into_work(self) -> Box<Work> {
        match self {
            Visitor::First(work, _) => work,
            Visitor::Redirected(hop, _) => hop.into_work(),
        }
    }
}

impl Gate {
    /// How a stopped lane's work ends: if it is robots.txt that kept failing, that is the reason.
    pub fn explain(&self, lane: &str, outcome: Outcome) -> Outcome {
        let entry = lane.split(' ').next().and_then(|origin| self.0.get(origin));
        let is_unknown = matches!(entry, Some(Entry::Asking(..) | Entry::Closed(_)));
        if is_unknown && outcome.reason == Some(Reason::CircuitOpen) {
            Outcome { reason: Some(Reason::RobotsUnavailable), ..outcome }
        } else {
            outcome
        }
    }
}

/// What it means for an origin that its robots.txt did not come.
enum Ruling {
    NoFile,
    /// What failed the errand would have failed the requests that wait, and says nothing of later ones.
    FailsTheWaiting(Failed),
    Closes(Failed),
}

/// `status` is that of the errand's last response. `has_moved` says that it was led off the origin.
fn rule(failed: Failed, status: Option<u16>, has_moved: bool) -> Ruling {
    let is_of_the_host = !has_moved && status.is_none();
    match (failed.outcome.state, failed.outcome.reason) {
        (State::Permanent, Some(Reason::PrivateAddress))
        | (State::RetryExhausted, Some(Reason::Connection))
            if is_of_the_host =>
        {
            Ruling::FailsTheWaiting(failed)
        }
        (State::Permanent, _) if is_of_the_host => Ruling::Closes(failed),
        (State::Permanent, _) if status.is_none_or(|status| status < 500) => Ruling::NoFile,
        (State::Deferred | State::Cancelled, reason) if reason != Some(Reason::CircuitOpen) => {
            Ruling::Closes(failed)
        }
        _ => Ruling::Closes(Failed {
            outcome: Outcome {
                state: State::Deferred,
                reason: Some(Reason::RobotsUnavailable),
                ..failed.outcome
            },
            detail: failed.detail.map(|why| format!("robots.txt cannot be read: {why}")),
        }),
    }
}

fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

impl Engine {
    pub(super) fn pass_gate(&mut self, now: Time, mut visitor: Visitor) {
        let (work, settings) = (visitor.work(), &self.parts.settings);
        let url = &work.chain.url;
        if work.is_errand()
            || work.relay.is_some()
            || !settings.obeys_robots(url)
            || work.credential(settings).is_some()
        {
            return self.let_in(now, visitor);
        }
        match self.gate.0.get_mut(&origin(url)) {
            Some(Entry::Asking(waiting, _)) => waiting.push(visitor),
            Some(Entry::Known { robots, until }) if now < *until => {
                if robots.allows(&url[Position::BeforePath..]) {
                    return self.let_in(now, visitor);
                }
                let detail = format!("{}/robots.txt disallows {}", origin(url), work.secrets.url(url));
                self.turn_away(
                    now,
                    visitor,
                    Failed { outcome: Reason::RobotsDisallowed.on_arrival(), detail: Some(detail) },
                );
            }
            Some(Entry::Closed(failed)) => {
                let failed = failed.clone();
                self.turn_away(now, visitor, failed);
            }
            Some(Entry::Known { .. }) | None => {
                let (url, public_only) = (url.clone(), work.chain.public_only);
                self.gate.0.insert(origin(&url), Entry::Asking(vec![visitor], 1));
                self.send_for_robots(now, &url, public_only);
            }
        }
    }

    fn let_in(&mut self, now: Time, visitor: Visitor) {
        match visitor {
            Visitor::First(work, route) => self.scheduler.push(now, &route, work.policy(), work),
            Visitor::Redirected(hop, route) => self.scheduler.follow(now, hop, &route),
        }
    }

    fn turn_away(&mut self, now: Time, visitor: Visitor, Failed { outcome, detail }: Failed) {
        if let Visitor::First(work, _) = &visitor
            && outcome.state.resumes()
            && self.windows.close(&work.lane)
        {
            self.outbox.push(now, Change::LaneStopped(work.lane.clone(), outcome));
        }
        let outcome = match &visitor {
            Visitor::First(..) => outcome,
            Visitor::Redirected(hop, _) => hop.ending(outcome),
        };
        let mut work = visitor.into_work();
        work.detail = detail;
        self.fail(now, *work, outcome);
    }

    fn send_for_robots(&mut self, now: Time, page: &Url, public_only: bool) {
        let work = Work::for_robots(page, public_only, &self.parts.settings);
        let route = Arc::new(self.parts.settings.route(&work.chain.url, None));
        self.scheduler.push(now, &route, work.policy(), work);
    }

    pub(super) fn robots_arrived(&mut self, now: Time, errand: &Work, body: &Body) {
        let (url, mut bytes) = (&errand.claim.spec.url, Vec::new());
        // The body has just been written, and a part of it is as far as any reader goes.
        let _ = body.chunks.reader().take(robots::MAX_BYTES as u64).read_to_end(&mut bytes);
        let robots = Robots::parse(&bytes, self.parts.settings.user_agent(url));
        if let Some(delay) = robots.crawl_delay().filter(|delay| !delay.is_zero()) {
            let scope = origin(url);
            (self.parts.notify)(RunEvent::CrawlDelay { scope: &scope, delay });
            self.scheduler.restrict(&scope, Rate { count: NonZeroU32::MIN, window: delay });
        }
        self.open_gate(now, url, Some(Entry::Known { robots, until: now + KEPT }));
    }

    pub(super) fn robots_failed(&mut self, now: Time, errand: Work, outcome: Outcome) {
        let Work { claim, chain, status, detail, purpose: Purpose::Robots(attempts), .. } = errand else {
            return;
        };
        let (url, has_moved) = (&claim.spec.url, chain.url.origin() != claim.spec.url.origin());
        let Some(Entry::Asking(waiting, errands)) = self.gate.0.get_mut(&origin(url)) else { return };
        let ruling = rule(Failed { outcome, detail }, status, has_moved);
        if let Ruling::NoFile = ruling {
            let entry = Entry::Known { robots: Robots::default(), until: now + KEPT };
            return self.open_gate(now, url, Some(entry));
        }
        // An outage costs waiting: the errand gets the attempts that the waiting work would have had.
        if outcome.state == State::RetryExhausted && *errands < waiting.len() {
            *errands += 1;
            return self.send_for_robots(now, url, chain.public_only && !has_moved);
        }
        if let Some(request) = waiting.first_mut().map(|visitor| visitor.work().claim.request) {
            attempts
                .into_iter()
                .for_each(|attempt| self.outbox.push(now, Change::Attempt(request, Box::new(attempt))));
        }
        if let Ruling::FailsTheWaiting(failed) = &ruling {
            let is_spared =
                |work: &Work| outcome.reason == Some(Reason::PrivateAddress) && !work.chain.public_only;
            let refused: Vec<_> = waiting.extract_if(.., |visitor| !is_spared(visitor.work())).collect();
            refused.into_iter().for_each(|visitor| self.turn_away(now, visitor, failed.clone()));
        }
        let entry = if let Ruling::Closes(failed) = ruling { Some(Entry::Closed(failed)) } else { None };
        self.open_gate(now, url, entry);
    }

    fn open_gate(&mut self, now: Time, url: &Url, entry: Option<Entry>) {
        let before = self.gate.0.remove(&origin(url));
        self.gate.0.extend(entry.map(|entry| (origin(url), entry)));
        if let Some(Entry::Asking(waiting, _)) = before {
            waiting.into_iter().for_each(|visitor| self.pass_gate(now, visitor));
        }
    }
}
