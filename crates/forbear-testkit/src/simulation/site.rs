//! A simulated server: its limits, its faults, and the headers that it sends about them.

use fastrand::Rng;
use http::{HeaderMap, HeaderName};

use super::limiter::{Admission, Limiter};

/// How a server tells its clients about its limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LimitDialect {
    /// A bare 429.
    #[default]
    Silent,
    /// A bare 503.
    Nginx,
    RetryAfter,
    /// `RateLimit` and `RateLimit-Policy`, with the reset in whole seconds from now.
    Ietf,
    /// `X-RateLimit-*`, with the reset as a time in whole seconds, and no window.
    Epoch,
}

/// How a server behaves. Times are seconds from the start of the simulation.
#[derive(Clone, Debug, Default)]
pub struct SimulatedSite {
    pub limiter: Option<Limiter>,
    pub dialect: LimitDialect,
    /// When the limit changes, and to what.
    pub changes: Vec<(f64, u64)>,
    pub max_in_flight: Option<usize>,
    /// Requests beyond this many at once wait their turn.
    pub workers: Option<usize>,
    /// A page takes this long, give or take half.
    pub latency: f64,
    /// Requests a second that someone else sends, at random, from the same allowance.
    pub other_client_rate: f64,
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

pub(super) struct SimulatedResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub ready: f64,
    pub is_rejection: bool,
}

/// A site that is running.
pub(super) struct SimulatedServer {
    site: SimulatedSite,
    /// The date at which the simulation began.
    epoch: f64,
    rng: Rng,
    busy_until: Vec<f64>,
    banned_until: f64,
    other_client_next: f64,
    requests: u64,
}

impl SimulatedServer {
    pub fn new(site: SimulatedSite, epoch: f64, rng: Rng) -> SimulatedServer {
        SimulatedServer {
            site,
            epoch,
            rng,
            busy_until: Vec::new(),
            banned_until: 0.0,
            other_client_next: 0.0,
            requests: 0,
        }
    }

    pub fn respond(&mut self, now: f64, page: usize) -> SimulatedResponse {
        let mut response =
            SimulatedResponse { status: 503, headers: HeaderMap::new(), ready: now, is_rejection: false };
        if self.site.outage.is_some_and(|(from, until)| (from..until).contains(&now)) {
            return response;
        }
        self.busy_until.retain(|until| *until > now);
        let is_crowded = self.site.max_in_flight.is_some_and(|max| self.busy_until.len() >= max);
        let admission = if is_crowded || now < self.banned_until { None } else { Some(self.admit(now)) };
        response.headers = admission.map(|admission| self.headers(now, admission)).unwrap_or_default();
        response.is_rejection = !admission.is_some_and(|admission| admission.admitted);
        if response.is_rejection {
            self.banned_until = now + self.site.ban;
            response.status = if self.site.dialect == LimitDialect::Nginx { 503 } else { 429 };
            return response;
        }
        response.status = match self.site.broken {
            Some((every, status)) if page % every == every / 2 => status,
            _ if self.rng.f64() < self.site.flaky => [500, 502, 503, 503, 504][self.rng.usize(..5)],
            _ => 200,
        };
        self.busy_until.sort_by(f64::total_cmp);
        let queue_position = self.site.workers.and_then(|workers| self.busy_until.len().checked_sub(workers));
        response.ready = queue_position.map_or(now, |queue_position| self.busy_until[queue_position])
            + self.site.latency * (0.5 + self.rng.f64());
        self.busy_until.push(response.ready);
        response
    }

    fn admit(&mut self, now: f64) -> Admission {
        self.requests += 1;
        if self.site.rejects_every.is_some_and(|every| self.requests.is_multiple_of(every)) {
            return Admission { admitted: false, remaining: 0, reset: 1.0 };
        }
        let Some(limiter) = &mut self.site.limiter else {
            return Admission { admitted: true, remaining: 0, reset: 0.0 };
        };
        while self.site.other_client_rate > 0.0 && self.other_client_next < now {
            limiter.admit(self.epoch + self.other_client_next);
            self.other_client_next -= (1.0 - self.rng.f64()).ln() / self.site.other_client_rate;
        }
        if let Some((_, limit)) = self.site.changes.iter().rfind(|(at, _)| *at <= now) {
            limiter.limit = *limit;
        }
        limiter.admit(self.epoch + now)
    }

    fn headers(&self, now: f64, Admission { admitted, remaining, reset }: Admission) -> HeaderMap {
        let Some(Limiter { limit, window, .. }) = &self.site.limiter else { return HeaderMap::new() };
        let mut headers = match self.site.dialect {
            LimitDialect::Silent | LimitDialect::Nginx => return HeaderMap::new(),
            LimitDialect::RetryAfter => Vec::new(),
            LimitDialect::Ietf => vec![
                ("ratelimit-policy", format!("\"all\";q={limit};w={window}")),
                ("ratelimit", format!("\"all\";r={remaining};t={}", reset.ceil())),
            ],
            LimitDialect::Epoch => vec![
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
