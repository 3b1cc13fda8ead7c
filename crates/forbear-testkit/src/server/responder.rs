//! The part of a server that every protocol shares: the test's handler, and a log of the requests.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use http::{HeaderMap, Version};

use super::Reply;

/// A request as the server saw it.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path with its query, or the target of a CONNECT.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub is_http2: bool,
    pub arrived: Instant,
    /// Which connection carried it, from 1.
    pub connection: usize,
    /// Which request to this server it is, from 1.
    pub number: usize,
    /// Which request for this path it is, from 1.
    pub visit: usize,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

#[derive(Default)]
pub(super) struct RequestLog {
    pub requests: Vec<Request>,
    pub visits: HashMap<String, usize>,
    pub peak_in_flight: usize,
    in_flight: usize,
}

pub(super) struct Responder {
    handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    log: Mutex<RequestLog>,
    pub handles_robots: bool,
}

impl Responder {
    pub fn new(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self { handler: Box::new(handler), log: Mutex::default(), handles_robots: false }
    }

    pub fn log(&self) -> MutexGuard<'_, RequestLog> {
        self.log.lock().unwrap()
    }

    /// Logs a request and chooses its reply. It counts as in flight until the guard is dropped.
    pub fn answer(
        &self,
        request: http::Request<Vec<u8>>,
        connection: usize,
    ) -> (Reply, Option<InFlightGuard<'_>>) {
        let (head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or_else(|| head.uri.to_string(), ToString::to_string);
        if path == "/robots.txt" && !self.handles_robots {
            return (Reply::status(404), None);
        }

        let mut log = self.log();
        let visit = *log.visits.entry(path.clone()).and_modify(|visits| *visits += 1).or_insert(1);
        let request = Request {
            method: head.method.to_string(),
            path,
            headers: head.headers,
            body,
            is_http2: head.version == Version::HTTP_2,
            arrived: Instant::now(),
            connection,
            number: log.requests.len() + 1,
            visit,
        };
        log.requests.push(request.clone());
        log.in_flight += 1;
        log.peak_in_flight = log.peak_in_flight.max(log.in_flight);
        drop(log);

        ((self.handler)(&request), Some(InFlightGuard(self)))
    }
}

pub(super) struct InFlightGuard<'a>(&'a Responder);

impl Drop for InFlightGuard<'_> {
    fn drop(&mut self) {
        self.0.log().in_flight -= 1;
    }
}
