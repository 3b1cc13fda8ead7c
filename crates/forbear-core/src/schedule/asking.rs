//! The scheduler's side of a round: what to ask the ledger, and what to make of its answer.

use std::collections::HashMap;
use std::time::Duration;

use super::lane::{LaneId, Odds, ScopeId};
use super::{InFlight, Scheduler, SchedulerEvent, trouble};
use crate::round::{Grant, PermitReply, PermitRequest, Round, RoundReply, Wait, WaitCause};
use crate::scope::HEARTBEAT;
use crate::{Outcome, Reason, Time};

/// How many parked lanes a scope lets ask in one round, so that a quota over thousands of hosts
/// does not wake them all for each start.
const LANES_RELEASED: usize = 16;
/// Bounds the time for which one round keeps the ledger from other processes.
const MAX_IN_A_ROUND: usize = 256;
/// Shorter waits are not worth a search for the tasks whose budget they outlast.
const LONG_WAIT: Duration = Duration::from_millis(100);

/// The round that is with the ledger.
#[derive(Debug, Default)]
pub(super) struct Asked {
    scopes: Vec<ScopeId>,
    positions: HashMap<ScopeId, usize>,
    /// Each with the credit that is set aside for one start, and for how many.
    lanes: Vec<(LaneId, f64, u32)>,
}

impl Asked {
    fn position(&mut self, scope: ScopeId) -> usize {
        *self.positions.entry(scope).or_insert_with(|| {
            self.scopes.push(scope);
            self.scopes.len() - 1
        })
    }
}

impl<T> Scheduler<T> {
    /// The next round to take to the ledger. There is one at a time.
    ///
    /// With `may_start` false the round only reports, which is how the caller pushes back.
    pub fn poll_round(&mut self, now: Time, may_start: bool) -> Option<Round> {
        self.enforce_limits(now);
        if self.asked.is_some() {
            return None;
        }
        let mut asked = Asked::default();
        self.wake(now, &mut asked);
        let room = if may_start { self.room() } else { 0 };
        let mut asks = Vec::new();
        while asks.len() < MAX_IN_A_ROUND.min(room as usize)
            && let Some(id) = self.ready.pop_front()
        {
            let ready = self.lanes[id].ready(now, room);
            if ready == 0 {
                self.place(now, id);
            } else if let want @ 1.. = self.reserve(id, ready) {
                let lane = &self.lanes[id];
                let scopes = lane.scopes.iter().map(|&scope| asked.position(scope)).collect();
                asks.push(PermitRequest { scopes, want });
                asked.lanes.push((id, lane.price, want));
            }
        }
        if asked.scopes.is_empty() {
            return None;
        }
        let visits = asked.scopes.iter().map(|&scope| self.scopes[scope].visit(now, false)).collect();
        self.asked = Some(asked);
        Some(Round { process: self.process, updates: visits, requests: asks, room })
    }

    /// The last round of a run: it hands over what is unreported and gives up our place in each
    /// scope. Its answer is of no use.
    pub fn release_all(&mut self, now: Time) -> Round {
        let visits = self.scopes.iter_mut().map(|scope| scope.visit(now, true)).collect();
        Round { process: self.process, updates: visits, requests: Vec::new(), room: 0 }
    }

    fn wake(&mut self, now: Time, asked: &mut Asked) {
        while let Some(&(_, lane)) = self.sleeping.first().filter(|(at, _)| *at <= now) {
            self.place(now, lane);
        }
        while asked.scopes.len() < MAX_IN_A_ROUND
            && let Some(&(_, scope)) = self.agenda.first().filter(|(at, _)| *at <= now)
        {
            self.schedule(scope, None);
            asked.position(scope);
            let parked = &mut self.scopes[scope].parked;
            self.ready.extend(parked.drain(..parked.len().min(LANES_RELEASED)));
        }
    }

    fn room(&self) -> u32 {
        let unsent = self.limits.max_requests.map_or(u64::MAX, |most| most.saturating_sub(self.sent));
        let free = self.limits.max_in_flight.saturating_sub(self.in_flight);
        unsent.try_into().map_or(free, |unsent| free.min(unsent))
    }

    /// Takes the ledger's answer, and returns the requests to send at once.
    pub fn on_reply(&mut self, now: Time, answer: RoundReply) -> Vec<InFlight<T>> {
        self.enforce_limits(now);
        let Some(asked) = self.asked.take() else { return Vec::new() };
        for (&scope, news) in asked.scopes.iter().zip(answer.snapshots) {
            self.events.extend(self.scopes[scope].hear(now, news).into_iter().map(SchedulerEvent::Endpoint));
        }
        let mut flights = Vec::new();
        let mut rechecks = HashMap::new();
        let mut passed_over = Vec::new();
        for (&(lane, price, want), reply) in asked.lanes.iter().zip(answer.replies) {
            let PermitReply { grants, blocked } = self.vetted(now, lane, reply);
            self.note_wait(now, lane, blocked);
            let served = !grants.is_empty();
            let before = flights.len();
            flights.extend(grants.into_iter().filter_map(|tickets| self.launch(now, lane, tickets, price)));
            self.settle(price * (f64::from(want) - (flights.len() - before) as f64), 0.0);
            let Some((position, wait)) = blocked else {
                self.place(now, lane);
                continue;
            };
            let scope = self.lanes[lane].scopes[position];
            self.give_up_if_hopeless(now, lane, scope, wait);
            rechecks.insert(scope, now + wait.recheck);
            if served { self.scopes[scope].parked.push_back(lane) } else { passed_over.push((scope, lane)) }
        }
        for (scope, lane) in passed_over.into_iter().rev() {
            self.scopes[scope].parked.push_front(lane);
        }
        for id in asked.scopes {
            let scope = &self.scopes[id];
            let recheck = (!scope.parked.is_empty()).then(|| rechecks.get(&id).copied().unwrap_or(now));
            let heartbeat = (scope.in_flight > 0).then_some(now + HEARTBEAT);
            self.schedule(id, [scope.due, recheck, heartbeat].into_iter().flatten().min());
        }
        self.enforce_limits(now);
        flights
    }

    /// Withdraws grants that what we have seen since asking has overtaken.
    fn vetted(&self, now: Time, lane: LaneId, reply: PermitReply) -> PermitReply {
        if reply.grants.is_empty() {
            return reply;
        }
        let blocked = self.lanes[lane].scopes.iter().enumerate().find_map(|(position, &scope)| {
            let scope = &self.scopes[scope];
            let wait = match scope.hold_left(now) {
                Some(left) => Wait { cause: WaitCause::Hold, lasts: left, recheck: left },
                None if scope.has_bad_news() => {
                    Wait { cause: WaitCause::Response, lasts: Duration::ZERO, recheck: Duration::ZERO }
                }
                None => return None,
            };
            Some((position, wait))
        });
        if blocked.is_some() { PermitReply { grants: Vec::new(), blocked } } else { reply }
    }

    fn launch(&mut self, now: Time, lane: LaneId, tickets: Vec<Grant>, price: f64) -> Option<InFlight<T>> {
        let is_troubled = self.lanes[lane].scopes.iter().any(|&scope| self.scopes[scope].trouble.is_some());
        let odds = match () {
            () if is_troubled || tickets.iter().any(|ticket| ticket.probe) => Odds::Probe,
            () if tickets.iter().any(|ticket| ticket.risky) => Odds::Risky,
            () => Odds::Good,
        };
        let mut task = loop {
            let task = self.lanes[lane].pop(now, odds, &mut self.rng)?;
            self.waiting -= 1;
            if !task.progress.outlasts_budget(now) {
                break task;
            }
            let outcome = task.progress.out_of_budget();
            self.end(task, outcome);
        };
        if task.hops == 0 {
            task.progress.begin_attempt(now);
        }
        self.lanes[lane].scopes.iter().for_each(|&scope| self.scopes[scope].in_flight += 1);
        self.in_flight += 1;
        self.sent += 1;
        Some(InFlight {
            task,
            lane,
            route: self.lanes[lane].route.clone(),
            tickets,
            sent: now,
            price,
            cost: price,
        })
    }

    /// Ends at once the work that cannot sit through `wait`.
    fn give_up_if_hopeless(&mut self, now: Time, lane: LaneId, scope: ScopeId, wait: Wait) {
        let route = &self.lanes[lane].route;
        let until = now + wait.lasts;
        let deferral = match wait.cause {
            WaitCause::Hold => Some((Reason::ServerWait, route.longest_hold)),
            WaitCause::Pause => {
                Some((Reason::CircuitOpen, trouble::patience(route.patience, self.scopes[scope].proven)))
            }
            WaitCause::Pace | WaitCause::Response => None,
        };
        let deferred = deferral.map(|(reason, _)| Outcome::deferred_until(reason, until));
        if let Some(((_, longest), outcome)) = deferral.zip(deferred)
            && (wait.lasts > longest || until >= self.deadline())
        {
            return self.stop_lane(lane, outcome);
        }
        if wait.lasts >= LONG_WAIT {
            for task in self.lanes[lane].take_expiring(until) {
                self.waiting -= 1;
                let outcome = deferred.unwrap_or_else(|| task.progress.out_of_budget());
                self.end(task, outcome);
            }
        }
    }
}
