//! A simulated server: its limits, its faults, and how it speaks of them.

use fastrand::Rng;
use http::{HeaderMap, HeaderName};

use super::limiter::{Limiter, Verdict};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    /// A bare 429.
    #[default]
    Silent,
    /// A bare 503.
    Nginx,
    RetryAfter,
    /// `RateLimit` and `RateLimit-Policy`, with the reset in whole seconds from now.
    Ietf,
    /// `X-RateLimit-*`, with the reset as a time in whole seconds, and no word of the window.
    Epoch,
}

/// Times are seconds from the start of the simulation.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub limiter: Option<Limiter>,
    pub dialect: Dialect,
    /// When the limit changes, and to what.
    pub changes: Vec<(f64, u64)>,
    pub max_in_flight: Option<usize>,
    /// Requests beyond this many at once wait their turn.
    pub workers: Option<usize>,
    /// A page takes this long, give or take half.
    pub latency: f64,
    /// Requests a second that someone else sends, at random, from the same allowance.
    pub rival: f64,
    /// After a rejection, every request is rejected until there has been none for this long.
    pub ban: f64,
    pub outage: Option<(f64, f64)>,
    /// The share of requests that fail with a random 5xx.
    pub flaky: f64,
    /// One request in this many is rejected, whatever the pace.
    pub rejects_every: Option<u64>,
    /// One page in this many always fails, with this status.
    pub broken: Option<(usize, u16)>,
}

pub(super) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub ready: f64,
    pub is_rejection: bool,
}

/// A site that is running.
pub(super) struct Server {
    site: Site,
    /// The date at which the simulation began.
    epoch: f64,
    rng: Rng,
    busy_until: Vec<f64>,
    banned_until: f64,
    rival_next: f64,
    requests: u64,
}

impl Server {
    pub fn new(site: Site, epoch: f64, rng: Rng) -> Server {
        Server { site, epoch, rng, busy_until: Vec::new(), banned_until: 0.0, rival_next: 0.0, requests: 0 }
    }

    pub fn answer(&mut self, now: f64, page: usize) -> Reply {
        let mut reply = Reply { status: 503, headers: HeaderMap::new(), ready: now, is_rejection: false };
        if self.site.outage.is_some_and(|(from, until)| (from..until).contains(&now)) {
            return reply;
        }
        self.busy_until.retain(|until| *until > now);
        let is_crowded = self.site.max_in_flight.is_some_and(|most| self.busy_until.len() >= most);
        let verdict = if is_crowded || now < self.banned_until { None } else { Some(self.admit(now)) };
        reply.headers = verdict.map(|verdict| self.headers(now, verdict)).unwrap_or_default();
        reply.is_rejection = !verdict.is_some_and(|verdict| verdict.admitted);
        if reply.is_rejection {
            self.banned_until = now + self.site.ban;
            reply.status = if self.site.dialect == Dialect::Nginx { 503 } else { 429 };
            return reply;
        }
        reply.status = match self.site.broken {
            Some((every, status)) if page % every == every / 2 => status,
            _ if self.rng.f64() < self.site.flaky => [500, 502, 503, 503, 504][self.rng.usize(..5)],
            _ => 200,
        };
        self.busy_until.sort_by(f64::total_cmp);
        let turn = self.site.workers.and_then(|workers| self.busy_until.len().checked_sub(workers));
        reply.ready =
            turn.map_or(now, |turn| self.busy_until[turn]) + self.site.latency * (0.5 + self.rng.f64());
        self.busy_until.push(reply.ready);
        reply
    }

    fn admit(&mut self, now: f64) -> Verdict {
        self.requests += 1;
        if self.site.rejects_every.is_some_and(|every| self.requests.is_multiple_of(every)) {
            return Verdict { admitted: false, remaining: 0, reset: 1.0 };
        }
        let Some(limiter) = &mut self.site.limiter else {
            return Verdict { admitted: true, remaining: 0, reset: 0.0 };
        };
        while self.site.rival > 0.0 && self.rival_next < now {
            limiter.admit(self.epoch + self.rival_next);
            self.rival_next -= (1.0 - self.rng.f64()).ln() / self.site.rival;
        }
        if let Some((_, limit)) = self.site.changes.iter().rfind(|(at, _)| *at <= now) {
            limiter.limit = *limit;
        }
        limiter.admit(self.epoch + now)
    }

    fn headers(&self, now: f64, Verdict { admitted, remaining, reset }: Verdict) -> HeaderMap {
        let Some(Limiter { limit, window, .. }) = &self.site.limiter else { return HeaderMap::new() };
        let mut headers = match self.site.dialect {
            Dialect::Silent | Dialect::Nginx => return HeaderMap::new(),
            Dialect::RetryAfter => Vec::new(),
            Dialect::Ietf => vec![
                ("ratelimit-policy", format!("\"all\";q={limit};w={window}")),
                ("ratelimit", format!("\"all\";r={remaining};t={}", reset.ceil())),
            ],
            Dialect::Epoch => vec![
                (
                    "date",
                    jiff::Timestamp::from_second((self.epoch + now) as i64)
                        .unwrap()
                        .strftime("%a, %d %b %Y %T GMT")
                        .to_string(),
                ),
                ("x-ratelimit-limit", limit.to_string()),
                ("x-ratelimit-remaining", remaining.to_string()),
                ("x-ratelimit-reset", (self.epoch + now + reset).ceil().to_string()),
            ],
        };
        headers.extend((!admitted).then(|| ("retry-after", reset.ceil().to_string())));
        headers
            .into_iter()
            .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()))
            .collect()
    }
}
