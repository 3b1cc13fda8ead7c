//! The states of scopes in this process's memory. Idle ones are evicted, so a process can live for weeks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use forbear_core::Time;
use forbear_core::round::{self, Round, RoundReply, ScopeUpdate};
use forbear_core::scope::{ScopeState, ScopeView};

/// A smaller map costs too little memory to be worth searching for idle scopes.
const MIN_SCOPES_TO_EVICT: usize = 1024;
/// How long a scope is kept after its last round, its hold and its rate windows have all ended. An evicted
/// scope starts again as a new one, so this is far longer than the pauses of a scope that is in use.
const MAX_IDLE: Duration = Duration::from_secs(3600);
/// Past this many scopes, a copy is kept only for a limit, a hold or a pause. Any other scope can begin anew,
/// since each round brings its ceilings and its requests in flight.
const MAX_PLAIN_COPIES: usize = 2048;

#[derive(Debug, Default)]
pub(super) struct ScopeMap {
    scopes: HashMap<Arc<str>, TrackedScope>,
    /// The next eviction waits until the map is twice this size, so its cost for each new scope is constant.
    len_after_eviction: usize,
    /// A map that has stopped growing is searched again once its scopes have had time to become idle.
    evicted_at: Time,
}

#[derive(Debug)]
struct TrackedScope {
    state: KeptState,
    held_until: Option<Time>,
    /// When the last round, the hold and every rate window have ended. It is tracked here because a
    /// state no longer shows the rates of a process that has left, although its starts still count.
    idle_from: Time,
}

#[derive(Debug)]
enum KeptState {
    Live(Box<ScopeState>),
    /// A copy that may never be needed takes a quarter of the memory as JSON.
    Saved(Arc<str>),
}

/// A state as a database has stored it.
pub struct SavedState {
    pub json: Arc<str>,
    held_until: Option<Time>,
    /// Whether the scope has a limit, a hold or a pause that a new one would lack.
    is_limited: bool,
}

impl SavedState {
    pub fn new(state: &ScopeState, json: Arc<str>, now: Time) -> SavedState {
        let view = state.view(now);
        let is_limited = knows_a_limit(state, &view) || view.held_until.is_some() || view.probe_at.is_some();
        SavedState { json, held_until: view.held_until, is_limited }
    }
}

fn knows_a_limit(state: &ScopeState, view: &ScopeView) -> bool {
    view.learned_rate.is_some()
        || view.learned_concurrency.is_some()
        || !view.declared.is_empty()
        || state.has_endpoints()
}

impl ScopeMap {
    /// Applies a round to the states in the map.
    pub fn apply(&mut self, round: &Round, now: Time) -> RoundReply {
        let mut take = |name| {
            self.scopes.get_mut(name).map(|scope| match &mut scope.state {
                KeptState::Live(state) => std::mem::take(&mut **state),
                KeptState::Saved(json) => ScopeState::from_json(json.as_bytes()),
            })
        };
        let mut states: Vec<_> =
            round.updates.iter().map(|update| take(&update.scope).unwrap_or_default()).collect();
        let reply = round::apply(round, &mut states, now);
        for (update, state) in round.updates.iter().zip(states) {
            self.keep(update, state.held_until(now), KeptState::Live(state.into()), now);
        }
        self.evict_if_due(now);
        reply
    }

    /// Keeps copies of the states in which a round elsewhere has left its scopes.
    pub fn store(&mut self, round: &Round, states: Vec<SavedState>, now: Time) {
        for (update, SavedState { json, held_until, is_limited }) in round.updates.iter().zip(states) {
            let is_limited = is_limited || !update.longest_window().is_zero();
            if is_limited || self.scopes.len() < MAX_PLAIN_COPIES || self.scopes.contains_key(&update.scope) {
                self.keep(update, held_until, KeptState::Saved(json), now);
            }
        }
        self.evict_if_due(now);
    }

    fn keep(&mut self, update: &ScopeUpdate, held_until: Option<Time>, state: KeptState, now: Time) {
        let before = self.scopes.get(&update.scope).map_or(now, |scope| scope.idle_from);
        let idle_from = before.max(now + update.longest_window()).max(held_until.unwrap_or(now));
        self.scopes.insert(update.scope.clone(), TrackedScope { state, held_until, idle_from });
    }

    fn evict_if_due(&mut self, now: Time) {
        let is_due = self.scopes.len() >= 2 * self.len_after_eviction || now >= self.evicted_at + MAX_IDLE;
        if is_due && self.scopes.len() >= MIN_SCOPES_TO_EVICT {
            self.scopes.retain(|_, scope| scope.is_needed(now));
            (self.len_after_eviction, self.evicted_at) = (self.scopes.len(), now);
        }
    }

    /// The scopes that are held, and until when.
    pub fn holds(&self, now: Time) -> Vec<(Arc<str>, Time)> {
        let holds =
            self.scopes.iter().map(|(name, scope)| (name, scope.held_until.filter(|until| *until > now)));
        holds.filter_map(|(name, until)| Some((name.clone(), until?))).collect()
    }
}

impl TrackedScope {
    fn is_needed(&self, now: Time) -> bool {
        if now < self.idle_from + MAX_IDLE {
            return true;
        }
        let state = match &self.state {
            KeptState::Live(state) => &**state,
            KeptState::Saved(json) => &ScopeState::from_json(json.as_bytes()),
        };
        // A process counts for as long as it has requests in flight or is waiting to start one. Learning a limit
        // again would cost rejections, so it is kept as long as a database would keep it.
        let view = state.view(now);
        view.processes > 0 || knows_a_limit(state, &view) && now < state.expires()
    }
}

#[cfg(test)]
mod tests {
    use forbear_common::clock::Clock;
    use tokio::time::advance;

    use super::*;
    use crate::ledger::MemoryLedger;
    use crate::ledger::conformance::{HOUR, TestProcess, once_in, one_slot, scope};

    /// Sends one request to each of a run of new hosts, and returns the size of the map afterwards.
    async fn use_new_hosts(ledger: &Arc<MemoryLedger>, prefix: &str, count: usize) -> usize {
        for n in 0..count {
            TestProcess::new(ledger.clone(), &[scope(&format!("{prefix}-{n}"))]).run(None).await;
        }
        ledger.scopes.lock().unwrap().scopes.len()
    }

    #[tokio::test(start_paused = true)]
    async fn the_map_stays_bounded_over_weeks_of_new_hosts() {
        let ledger = Arc::new(MemoryLedger::new(Clock::start()));
        for day in 0..21 {
            assert!(use_new_hosts(&ledger, &day.to_string(), 300).await < MIN_SCOPES_TO_EVICT);
            advance(24 * HOUR).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn scopes_that_were_used_lately_are_kept_however_many() {
        let ledger = Arc::new(MemoryLedger::new(Clock::start()));
        use_new_hosts(&ledger, "early", MIN_SCOPES_TO_EVICT).await;
        advance(MAX_IDLE / 2).await;

        assert_eq!(use_new_hosts(&ledger, "late", MIN_SCOPES_TO_EVICT).await, 2 * MIN_SCOPES_TO_EVICT);
    }

    #[tokio::test(start_paused = true)]
    async fn holds_rate_windows_and_requests_in_flight_survive_eviction() {
        let ledger = Arc::new(MemoryLedger::new(Clock::start()));
        let process = |scope| TestProcess::new(ledger.clone(), &[scope]);
        let week = 7 * 24 * HOUR;
        process(scope("idle")).run(None).await;
        process(scope("held")).run(Some(week)).await;
        // This leaves the hold as the only reason to keep the scope.
        if let KeptState::Live(state) =
            &mut ledger.scopes.lock().unwrap().scopes.get_mut("held").unwrap().state
        {
            state.forget();
        }
        process(once_in("weekly", week)).run(None).await;
        advance(week - HOUR).await;
        let mut busy = process(one_slot("busy"));
        let _in_flight = busy.start().await.unwrap();

        use_new_hosts(&ledger, "new", MIN_SCOPES_TO_EVICT).await;

        assert!(!ledger.scopes.lock().unwrap().scopes.contains_key("idle"));
        assert!(process(scope("held")).poll().await.is_none());
        assert!(process(once_in("weekly", week)).poll().await.is_none());
        assert!(process(one_slot("busy")).poll().await.is_none());
    }

    /// Keeps the rounds that it is given, as a ledger in a file does.
    #[derive(Default)]
    struct Copying(std::sync::Mutex<(ScopeMap, ScopeMap)>);

    #[async_trait::async_trait]
    impl crate::ledger::Ledger for Copying {
        async fn apply(&self, round: Round) -> forbear_common::error::Result<RoundReply> {
            let ((file, copies), now) = (&mut *self.0.lock().unwrap(), Time::EPOCH + HOUR);
            let reply = file.apply(&round, now);
            let saved = round.updates.iter().map(|update| match &file.scopes[&update.scope].state {
                KeptState::Live(state) => SavedState::new(state, state.to_json().unwrap().into(), now),
                KeptState::Saved(_) => unreachable!(),
            });
            copies.store(&round, saved.collect(), now);
            Ok(reply)
        }
    }

    #[tokio::test]
    async fn of_very_many_scopes_only_those_with_a_limit_are_copied() {
        let ledger = Arc::new(Copying::default());
        let process = |scope| TestProcess::new(ledger.clone(), &[scope]);
        for host in 0..MAX_PLAIN_COPIES + 10 {
            process(scope(&format!("plain-{host}"))).run(None).await;
        }
        process(scope("held")).run(Some(HOUR)).await;
        process(once_in("hourly", HOUR)).run(None).await;

        let copies = &mut ledger.0.lock().unwrap().1;
        assert!(copies.scopes.contains_key("held") && copies.scopes.contains_key("hourly"));
        assert_eq!(copies.scopes.len(), MAX_PLAIN_COPIES + 2);
        // Although the map no longer grows, its idle scopes make room in the end.
        copies.evict_if_due(Time::EPOCH + 24 * HOUR);
        assert!(!copies.scopes.contains_key("plain-0"));
    }

    fn idle(json: &str) -> TrackedScope {
        TrackedScope { state: KeptState::Saved(json.into()), held_until: None, idle_from: Time::EPOCH }
    }

    #[test]
    fn a_learned_limit_is_kept_until_its_state_expires() {
        let json = r#"{"crowding": {"slots": 2}}"#;
        let (expires, scope) = (ScopeState::from_json(json.as_bytes()).expires(), idle(json));

        assert!(scope.is_needed(expires - HOUR) && !scope.is_needed(expires));
    }

    #[test]
    fn an_open_breaker_alone_does_not_keep_an_idle_scope() {
        let mut stored: serde_json::Value =
            serde_json::from_str(include_str!("../../../forbear-core/src/scope/stored-1.json")).unwrap();
        let json = serde_json::json!({"episode": stored["episode"].take()}).to_string();
        let scope = idle(&json);

        assert!(ScopeState::from_json(json.as_bytes()).view(Time::EPOCH).probe_at.is_some());
        assert!(!scope.is_needed(Time::EPOCH + MAX_IDLE));
    }
}
