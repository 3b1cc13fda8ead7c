//! Requests coming from the store's queue.

use std::sync::Arc;

use forbear_core::{Outcome, Reason, Route, State, Time};

use super::Engine;
use super::gate::Visitor;
use super::work::Work;
use crate::model::request::FetchMode;
use crate::model::{Change, ClaimedRequest, Failed, LaneName, Role, StoredResult};

impl Engine {
    pub(super) fn admit(&mut self, now: Time, lane: &LaneName, mut claim: ClaimedRequest) {
        let (request, stored, settings) = (claim.request, claim.stored.take(), self.parts.settings.clone());
        let work = Work::new(claim, lane.clone(), &settings);
        let change = match stored {
            _ if work.claim.items.is_empty() || work.is_refresh_of_a_write() => Change::Unwanted(request),
            Some(StoredResult::Failure(failed)) => Change::Failed(request, failed),
            Some(StoredResult::Response(document)) => return self.judge_stored(*work, document),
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
        self.observer.on_claimed(now, &work.lane, work.claim.request);
        if let Err(Failed { outcome, detail }) = self.book(&mut work) {
            work.detail = detail;
            return self.fail(now, *work, outcome);
        }
        let has_role = |role| work.claim.items.iter().any(|item| item.provenance.role == role);
        if !has_role(Role::Sitemap) {
            if self.pages_left == 0 && !has_role(Role::Input) {
                return self.fail(now, *work, Outcome::new(State::Deferred, Reason::PageCap));
            }
            self.pages_left = self.pages_left.saturating_sub(1);
        }
        let must_wait = work.mode != FetchMode::Fetch && work.relay.is_none() && self.backlog.is_full();
        let visitor = Visitor::First(work, Arc::new(route));
        if must_wait { self.backlog.waiting.push_back(visitor) } else { self.pass_gate(now, visitor) }
    }
}
