//! The contract's first five promises, over random lists, servers, settings and interruptions.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use fastrand::Rng;
use forbear_core::{State, Time};

use super::world::*;
use crate::model::StoredItem;
use crate::store::OutcomeFilter;

const SEEDS: u64 = 120;
const HOSTS: [&str; 3] = ["https://a.test", "https://b.test", "https://c.test"];

fn random_url(rng: &mut Rng) -> String {
    format!("{}/{}", HOSTS[rng.usize(..HOSTS.len())], rng.u32(..30))
}

fn random_reply(rng: &mut Rng, trouble: u32) -> Reply {
    let latency = Duration::from_micros(rng.u64(1..400_000));
    let reply = match rng.u32(..trouble) {
        0 => Reply::throttle(rng.u32(1..20)),
        1 => Reply::throttle(rng.u32(1..4000)),
        2 => Reply::status(503).header("retry-after", rng.u32(1..10)),
        3 => Reply::status([429, 500, 502, 503][rng.usize(..4)]),
        4 => Reply::status([403, 404][rng.usize(..2)]),
        5 | 6 => Reply::status(302).header("location", random_url(rng) + "?moved"),
        7 => Reply::page("Please sign in"),
        8 => return Reply::hang(),
        _ => Reply::page(&format!("Price: {}", rng.u32(..))),
    };
    Reply { latency, ..reply }
}

struct Limits {
    attempts: u32,
    budget: Duration,
    per_second: usize,
    concurrency: usize,
    deadline: Duration,
    max_requests: usize,
}

impl Limits {
    fn random(rng: &mut Rng) -> Limits {
        Limits {
            attempts: rng.u32(1..6),
            budget: secs([15, 100, 7200][rng.usize(..3)]),
            per_second: rng.usize(1..30),
            concurrency: rng.usize(1..9),
            deadline: secs([3, 40, 1_000_000][rng.usize(..3)]),
            max_requests: [10, 60, 1_000_000][rng.usize(..3)],
        }
    }

    fn toml(&self) -> String {
        let Limits { attempts, budget, per_second, concurrency, deadline, max_requests } = self;
        format!(
            "expect = 'Price'\nattempts = {attempts}\nbudget = '{budget:?}'\nrate = '{per_second}/s'
             concurrency = {concurrency}\ndeadline = '{deadline:?}'\nmax_requests = {max_requests}\ntimeout = '5s'"
        )
    }
}

fn every_input_has_one_outcome(lines: &[String], items: &[StoredItem]) {
    let distinct: HashSet<_> = lines.iter().collect();
    assert_eq!(items.len(), distinct.len());
    assert_eq!(items.iter().map(|item| &item.url).collect::<HashSet<_>>(), distinct);
    assert!(items.iter().all(|item| item.outcome.state != State::Pending));
}

fn failures_leave_documents_alone(before: &[StoredItem], after: &[StoredItem]) {
    for (before, after) in before.iter().zip(after) {
        assert!(after.document.is_some() || after.outcome.state != State::Success);
        assert!(after.document == before.document || after.outcome.state == State::Success);
    }
}

fn stated_waits_are_floors(seen: &[Seen]) {
    for (host, (at, reply)) in seen.iter().filter_map(|seen| Some((seen.url.host(), seen.answered.as_ref()?)))
    {
        let Some((_, wait)) = reply.headers.iter().find(|(name, _)| *name == "retry-after") else { continue };
        let until = *at + secs(wait.parse().unwrap());
        let early =
            seen.iter().find(|other| other.url.host() == host && *at < other.sent && other.sent < until);
        assert!(early.is_none(), "{early:?} falls in the wait from {at:?} to {until:?}");
    }
}

fn every_request_is_paced_and_recorded(seen: &[Seen], items: &[StoredItem], run: i64, limits: &Limits) {
    let recorded = items.iter().flat_map(|item| &item.history).filter(|attempt| attempt.run == run);
    assert_eq!(recorded.count(), seen.len());
    for request in seen {
        let earlier = || {
            seen.iter().filter(|other| other.url.host() == request.url.host() && other.sent <= request.sent)
        };
        assert!(
            earlier().filter(|other| request.sent.since(other.sent) <= secs(1)).count() <= limits.per_second
        );
        let is_open = |other: &&Seen| {
            other.answered.as_ref().map_or(other.sent + secs(5), |(at, _)| *at) > request.sent
        };
        let cut_short =
            earlier().filter(|other| other.answered.is_none() && limits.budget < secs(60)).count();
        assert!(earlier().filter(is_open).count() <= limits.concurrency + cut_short);
    }
}

fn failed_work_is_bounded(
    seen: &[Seen],
    items: &[StoredItem],
    run: i64,
    limits: &Limits,
    (began, ended): (Time, Time),
) {
    assert!(seen.len() <= limits.max_requests);
    assert!(seen.iter().all(|request| request.sent.since(began) < limits.deadline));
    assert!(ended.since(began) <= limits.deadline + secs(1));
    for item in items {
        let history: Vec<_> = item.history.iter().filter(|attempt| attempt.run == run).collect();
        assert!(history.iter().filter(|attempt| attempt.kind == "fetch").count() <= limits.attempts as usize);
        let Some((first, last)) = history.first().zip(history.last()) else { continue };
        let spent = last.observed_at.0.since(first.observed_at.0) + Duration::from_millis(first.duration_ms);
        assert!(spent <= limits.budget + Duration::from_millis(5), "{spent:?} on {}", item.url);
    }
}

async fn check(seed: u64, outcomes: &mut HashMap<String, u32>) {
    let mut rng = Rng::with_seed(seed);
    let (mut server, trouble) = (rng.fork(), [10, 25, 200][rng.usize(..3)]);
    let mut world = World::new(move |_| random_reply(&mut server, trouble));
    world.seed = seed;
    let line = |rng: &mut Rng| {
        if rng.u32(..20) == 0 { format!("not a URL {}", rng.u8(..3)) } else { random_url(rng) }
    };
    let lines: Vec<_> = (0..rng.usize(1..70)).map(|_| line(&mut rng)).collect();

    let mut before = Vec::new();
    for run in 1..=4 {
        let (limits, began, seen_before) = (Limits::random(&mut rng), world.clock.now(), world.seen().len());
        let items = if run == 3 {
            world.retry(OutcomeFilter::default(), &limits.toml()).await
        } else {
            world.run_until(&lines, &limits.toml(), secs([2, 1_000_000][rng.usize(..2)])).await
        };
        let seen = &world.seen()[seen_before..];
        every_input_has_one_outcome(&lines, &items);
        failures_leave_documents_alone(&before, &items);
        every_request_is_paced_and_recorded(seen, &items, run, &limits);
        failed_work_is_bounded(seen, &items, run, &limits, (began, world.clock.now()));
        labels(&items).into_iter().for_each(|label| *outcomes.entry(label).or_default() += 1);
        before = items;
    }
    stated_waits_are_floors(&world.seen());
}

#[tokio::test(start_paused = true)]
async fn the_promises_hold_whatever_happens() {
    let mut outcomes = HashMap::new();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        check(seed, &mut outcomes).await;
    }
    for label in [
        "success",
        "cancelled",
        "deferred/server_wait",
        "deferred/deadline",
        "deferred/request_cap",
        "retry_exhausted/timeout",
    ] {
        assert!(outcomes.contains_key(label), "no case reached {label}: {outcomes:?}");
    }
}
