//! `--min-sources`: decides which sources of a claim to fetch, so that no more are fetched than it needs.
//!
//! Only as many are tried at once as the claim lacks. The others wait here until one fails or is slow.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use forbear_core::Time;

use crate::model::RequestId;

/// A source that takes longer than this is still fetched, and the next is tried beside it.
const PATIENCE: Duration = Duration::from_secs(3);

/// A request whose items all have claims.
pub struct Candidate<T> {
    pub request: RequestId,
    pub site: String,
    pub claims: Vec<String>,
    pub work: T,
}

pub enum Decision<T> {
    Fetch(T),
    /// Its claims have enough sources.
    Skip(T),
}

pub struct Sources<T> {
    wanted: usize,
    claims: HashMap<String, Claim<T>>,
    /// The site and the claims of each request that is being fetched.
    active: HashMap<RequestId, (String, Vec<String>)>,
    /// The claims for which a search has found a source on each site. It may have joined a request under way.
    found: HashMap<String, Vec<String>>,
    /// When each request that is being fetched counts as slow, in order.
    timers: VecDeque<(Time, RequestId)>,
    /// The claims whose waiting sources must be offered again.
    changed: Vec<String>,
}

struct Claim<T> {
    sites: HashSet<String>,
    trying: HashMap<RequestId, String>,
    waiting: Vec<Candidate<T>>,
}

impl<T> Claim<T> {
    fn has(&self, site: &str) -> bool {
        self.sites.contains(site) || self.trying.values().any(|tried| tried == site)
    }
}

impl<T> Sources<T> {
    pub fn new(wanted: usize) -> Self {
        Sources {
            wanted,
            claims: HashMap::new(),
            active: HashMap::new(),
            found: HashMap::new(),
            timers: VecDeque::new(),
            changed: Vec::new(),
        }
    }

    fn claim(&mut self, name: &str) -> &mut Claim<T> {
        let new = || Claim { sites: HashSet::new(), trying: HashMap::new(), waiting: Vec::new() };
        self.claims.entry(name.to_owned()).or_insert_with(new)
    }

    pub fn add_usable(&mut self, claims: &[String], site: &str) {
        for name in claims {
            self.claim(name).sites.insert(site.to_owned());
            self.changed.push(name.clone());
        }
    }

    pub fn add_found(&mut self, claims: &[String], site: String) {
        self.found.entry(site).or_default().extend_from_slice(claims);
    }

    fn is_supported(&self, name: &str) -> bool {
        self.claims.get(name).is_some_and(|claim| claim.sites.len() >= self.wanted)
    }

    /// Returns `None` if the candidate must wait.
    pub fn offer(&mut self, now: Time, candidate: Candidate<T>) -> Option<Decision<T>> {
        let open: Vec<_> = candidate.claims.iter().filter(|name| !self.is_supported(name)).cloned().collect();
        let Some(first) = open.first() else { return Some(Decision::Skip(candidate.work)) };
        let wanted = self.wanted;
        let has_room = open.iter().any(|name| {
            let claim = self.claim(name);
            claim.trying.is_empty()
                || !claim.has(&candidate.site) && claim.sites.len() + claim.trying.len() < wanted
        });
        if !has_room {
            self.claim(first).waiting.push(candidate);
            return None;
        }
        for name in &open {
            self.claim(name).trying.insert(candidate.request, candidate.site.clone());
        }
        self.timers.push_back((now + PATIENCE, candidate.request));
        self.active.insert(candidate.request, (candidate.site, open));
        Some(Decision::Fetch(candidate.work))
    }

    /// A request has left the engine, with a result or without.
    pub fn on_ended(&mut self, request: RequestId) {
        self.stop_counting(request);
        self.active.remove(&request);
    }

    fn stop_counting(&mut self, request: RequestId) {
        for name in self.active.get(&request).cloned().unwrap_or_default().1 {
            self.claim(&name).trying.remove(&request);
            self.changed.push(name);
        }
    }

    /// Decides what can now be decided of the waiting sources.
    pub fn poll(&mut self, now: Time) -> Vec<Decision<T>> {
        while let Some((_, request)) = self.timers.pop_front_if(|(slow_at, _)| *slow_at <= now) {
            self.stop_counting(request);
        }
        let mut decisions = Vec::new();
        while let Some(name) = self.changed.pop() {
            let claim = self.claim(&name);
            let mut waiting = std::mem::take(&mut claim.waiting);
            waiting.sort_by_key(|candidate| (claim.has(&candidate.site), candidate.request));
            decisions.extend(waiting.into_iter().filter_map(|candidate| self.offer(now, candidate)));
        }
        decisions
    }

    pub fn next_wake(&self, now: Time) -> Option<Time> {
        if self.changed.is_empty() { self.timers.front().map(|(slow_at, _)| *slow_at) } else { Some(now) }
    }

    pub fn take_waiting(&mut self) -> Vec<T> {
        self.claims
            .values_mut()
            .flat_map(|claim| claim.waiting.drain(..))
            .map(|candidate| candidate.work)
            .collect()
    }

    /// Whether a request is being fetched for claims that have got enough sources since.
    pub fn is_needless(&self, request: RequestId) -> bool {
        self.active.get(&request).is_some_and(|(site, claims)| {
            claims
                .iter()
                .chain(self.found.get(site).into_iter().flatten())
                .all(|name| self.is_supported(name))
        })
    }

    /// Whether exactly this many requests are being fetched, and all are needless.
    pub fn are_needless(&self, requests: usize) -> bool {
        requests > 0
            && self.active.len() == requests
            && self.active.keys().all(|request| self.is_needless(*request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(sources: &mut Sources<RequestId>, request: RequestId, site: &str) -> Vec<i64> {
        let candidate =
            Candidate { request, site: site.to_owned(), claims: vec!["c".to_owned()], work: request };
        signed(sources.offer(Time::EPOCH, candidate))
    }

    /// A skipped request is negative.
    fn signed(decisions: impl IntoIterator<Item = Decision<RequestId>>) -> Vec<i64> {
        let sign = |decision: Decision<RequestId>| match decision {
            Decision::Fetch(request) => request,
            Decision::Skip(request) => -request,
        };
        decisions.into_iter().map(sign).collect()
    }

    #[test]
    fn another_site_takes_the_place_of_one_that_fails_or_is_slow_until_there_are_enough() {
        let (mut sources, claims) = (Sources::new(2), ["c".to_owned()]);
        let started: Vec<_> = (1..)
            .zip(["a", "a", "b", "c", "d", "e"])
            .flat_map(|(n, site)| offer(&mut sources, n, site))
            .collect();
        assert_eq!(started, [1, 3]);
        sources.add_usable(&claims, "a");
        sources.on_ended(1);
        assert_eq!(signed(sources.poll(Time::EPOCH)), [0; 0]);
        sources.on_ended(3);
        assert_eq!(signed(sources.poll(Time::EPOCH)), [4]);
        assert_eq!(signed(sources.poll(Time::EPOCH + PATIENCE)), [5]);

        sources.add_usable(&claims, "d");
        sources.on_ended(5);

        assert_eq!(signed(sources.poll(Time::EPOCH + PATIENCE)), [-6, -2]);
        assert!(sources.are_needless(1));
    }
}
